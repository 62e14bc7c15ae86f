"""Steering: how far the whole answer moves without each part of the prompt."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import regex

from heedmap.explain.ablate import Held, ablate, ablations, estimate_fresh, estimate_reruns
from heedmap.explain.edits import UNCHANGED, Edit, Method, control_edits
from heedmap.explain.parts import Part, Parts, Unit
from heedmap.explain.point import point_of, with_point
from heedmap.explain.verdict import Judge, Outcome, Subject
from heedmap.progress import SILENT, Reporter
from heedmap.runs.fit import require_fit
from heedmap.runs.measurement import Measurement, require
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.conversation import Spans

MANY_WORDS = 100  # past this, sentences go first
WORDS_IN_STRONG_SENTENCES = 60
_WRITTEN = 12  # fresh answers for this many of the strongest parts
VERBS: dict[Method, str] = {"delete": "Removing", "hide": "Hiding"}
PartKind = Literal["word", "group", "phrase", "sentence"]


@dataclass(frozen=True)
class Steering:
    """The parts that are ranked. Their numbers are in the run's ablations."""

    unit: Unit
    method: Method
    words: tuple[Part, ...]  # of every message, in order
    sentences: tuple[Part, ...] = ()
    groups: tuple[Part, ...] = ()
    phrases: tuple[Part, ...] = ()
    complete: bool = False

    @property
    def parts(self) -> list[tuple[PartKind, Part]]:
        kinds: tuple[PartKind, ...] = "word", "group", "phrase", "sentence"
        return [(kind, part) for kind in kinds for part in getattr(self, f"{kind}s")]

    def edit(self, part: Part) -> Edit:
        return Edit.without(part.spans, self.method)


@dataclass(frozen=True)
class Steer(Measurement[Steering]):
    by: Unit | None = None  # None: words, and past MANY_WORDS sentences first
    method: Method = "delete"
    phrases: tuple[Spans, ...] = ()  # to take away as well
    afresh: bool = True  # write the fresh answers that the verdicts rest on

    name = "steering"
    label = "Measuring steering"
    result_type = Steering

    @property
    def key(self) -> "Steer":
        return Steer(self.by, self.method)

    def plan(self, run: Run) -> Steering:
        """All that will be removed first."""
        parts, by = Parts(run), self.by
        words = parts.units("token" if by == "token" else "word")
        earlier = run.result(self)
        phrases = dict.fromkeys(
            (*(earlier.phrases if earlier else ()), *map(parts.part, self.phrases))
        )
        plan = Steering(by or "word", self.method, words, phrases=tuple(phrases))
        if by == "sentence" or (by is None and len(words) > MANY_WORDS):
            return replace(plan, sentences=parts.units("sentence"))
        return plan if by == "token" else replace(plan, groups=parts.groups(words))

    def measure(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
        require_fit(model, run, reporter)
        plan, every_token = self.plan(run), range(len(run.predictions))

        def remove(run: Run, parts: Sequence[Part], called: str) -> Generator[Run, None, Run]:
            edits = [UNCHANGED, *control_edits(run.request.conversation), *map(plan.edit, parts)]
            label = f"{VERBS[self.method]} {called}"
            return (
                yield from ablate(
                    model, run.with_result(self, plan), edits, reporter, label, every_token
                )
            )

        first = (plan.sentences or plan.words + plan.groups) + plan.phrases
        run = yield from remove(run, first, "sentences" if plan.sentences else f"{plan.unit}s")
        if plan.sentences and plan.unit == "word":
            words = _in_strongest_sentences(Ranking(run, plan))
            plan = replace(plan, groups=Parts(run).groups(words))
            run = yield from remove(run, words + plan.groups, "words")
        if self.afresh and self.method == "delete":
            run, label = with_point(model, run, reporter), "Answering afresh"
            tokens = Ranking(run, plan).judge.fresh_tokens
            run = yield from ablate(model, run, [UNCHANGED], reporter, label, fresh=tokens)
            ranking = Ranking(run, plan)
            likely = (
                r for at, r in enumerate(ranking.measured) if at < _WRITTEN or r.verdict == "strong"
            )
            edits = filter(ranking.judge.needs_fresh, (plan.edit(row.part) for row in likely))
            run = yield from ablate(model, run, edits, reporter, label, fresh=tokens)
        yield run.with_result(self, replace(plan, complete=True))

    def estimate(self, model: Model, run: Run) -> float:
        """Without tokenising: on average a removal shares half of the typed tokens."""
        plan = self.plan(run)
        count = len(plan.sentences or plan.words + plan.groups) + len(plan.phrases)
        if plan.sentences and plan.unit == "word":
            count += WORDS_IN_STRONG_SENTENCES * 5 // 4  # with their groups
        fresh = min(count, 4) if self.afresh and self.method == "delete" else 0
        count += len(control_edits(run.request.conversation))
        return estimate_reruns(model, run, count, 0.5) + estimate_fresh(model, run, fresh)

    def is_done(self, run: Run) -> bool:
        steering = run.result(self)
        if steering is None or not steering.complete:
            return False
        return {part.spans for part in steering.phrases} >= set(self.phrases)

    def validate(self, run: Run, result: Steering) -> None:
        lengths = dict(enumerate(len(each.content) for each in run.request.conversation.messages))
        for _, part in result.parts:
            inside = [0 <= start < end <= lengths.get(at, 0) for at, start, end in part.spans]
            require(any(inside) and all(inside), "a part does not lie inside its prompt")


@dataclass(frozen=True, eq=False)
class Ranked:
    part: Part
    kind: PartKind
    source: str  # what its conversation calls its message
    held: Held | None = None  # None: not measured alone
    kl: float | None = None  # over the chosen answer tokens
    outcome: Outcome | None = None
    copied: bool = False  # most of its effect lies where the answer repeats it
    escapes_hiding: bool = False  # it holds the prompt's last token, which sees itself

    @property
    def verdict(self) -> str | None:
        return self.outcome.verdict if self.outcome else None


class Ranking:
    """A steering result's parts by their KL, over the chosen answer tokens or over all."""

    def __init__(self, run: Run, steering: Steering, chosen: Sequence[int] = ()) -> None:
        self.run, self.steering = run, steering
        self.tokens = tuple(chosen or range(len(run.predictions)))
        self.judge = Judge(run, Subject(self.tokens, None, tuple(chosen) or point_of(run).tokens))
        rows = (self._ranked(kind, part) for kind, part in steering.parts)
        # Strongest first, then those not measured in prompt order.
        self.rows = tuple(sorted(rows, key=lambda row: 1 if row.kl is None else -row.kl))
        self.measured = tuple(row for row in self.rows if row.kl is not None)
        self.strongest = max((row.kl or 0 for row in self.rows), default=0)

    def _ranked(self, kind: PartKind, part: Part) -> Ranked:
        run, edit = self.run, self.steering.edit(part)
        source, held = run.request.conversation.source(part.message), ablations(run)[edit].held
        if not held or not held.covers(range(len(run.predictions))):
            return Ranked(part, kind, source)
        last, kl = run.tokens[run.prompt_length - 1], float(held.kl[list(self.tokens)].sum())
        escapes = edit.kind == "mask" and part.overlaps(last.message, last.start, last.end)
        copied = bool(held.kl[self._copies(part)].sum() > kl / 2)
        return Ranked(part, kind, source, held, kl, self.judge.outcome(edit), copied, escapes)

    def _copies(self, part: Part) -> list[int]:
        """The chosen tokens in which the answer repeats it."""
        text, answer = self.run.answer, self.run.answer_tokens
        if part.text.casefold() not in text.casefold():
            return []  # as below, without compiling a pattern for every word
        spaced = r"[\p{WB=ALetter}\p{WB=Numeric}]"
        edge = rf"(?!(?<={spaced}){spaced})"  # anywhere but inside a word
        pattern = f"{edge}{regex.escape(part.text)}{edge}"
        places = [found.span() for found in regex.finditer(pattern, text, regex.IGNORECASE)]
        return [
            at
            for at in self.tokens
            if any(answer[at].start < b and a < answer[at].end for a, b in places)
        ]


def steering_of(run: Run) -> Steering | None:
    shown = run.newest(Steer.name)
    return run.result(shown) if shown else None


def rank(run: Run, chosen: Sequence[int] = ()) -> Ranking | None:
    steering = steering_of(run)
    return Ranking(run, steering, chosen) if steering else None


def _in_strongest_sentences(ranking: Ranking) -> tuple[Part, ...]:
    chosen: list[Part] = []
    for sentence in (row.part for row in ranking.rows if row.kind == "sentence"):
        inside = [word for word in ranking.steering.words if sentence.overlaps(*word.span)]
        if chosen and len(chosen) + len(inside) > WORDS_IN_STRONG_SENTENCES:
            break
        chosen += inside
    return tuple(chosen)
