"""Which words steer the answer: hold it fixed, remove each, and see how far the model moves."""

from argparse import Namespace
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from heedmap.errors import InputError
from heedmap.explain.steering_report import steering_json, steering_table
from heedmap.progress import Reporter
from heedmap.runs.controls import control_edits, cosmetic_edits
from heedmap.runs.measurement import Json, Measurement, require, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.removals import Parts, require_in_prompt
from heedmap.runs.rerun import estimate_reruns, rerun, taking_out
from heedmap.runs.results import Control, Method, Removal, Steering, Unit
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation, Spans
from heedmap.text.table import Table

MANY_WORDS = 100  # past this, sentences go first
WORDS_IN_STRONG_SENTENCES = 60
VERBS: dict[Method, str] = {"delete": "Removing", "hide": "Hiding"}


@dataclass(frozen=True)
class Steer(Measurement[Steering]):
    by: Unit | None = None  # None: words, and past MANY_WORDS sentences first
    method: Method = "delete"

    name = "steering"
    label = "Measuring steering"
    result_type = Steering

    def plan(self, run: Run) -> Steering:
        """All that will be removed first, with attention and without effects."""
        parts, by = Parts(run), self.by
        words = parts.units("token" if by == "token" else "word")
        plan = Steering(by or "word", words, method=self.method)
        if by == "sentence" or (by is None and len(words) > MANY_WORDS):
            return replace(plan, sentences=parts.units("sentence"))
        return plan if by == "token" else replace(plan, groups=parts.groups(words))

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Steering]:
        earlier = run.result(self)
        steering = replace(self.plan(run), phrases=earlier.phrases if earlier else ())
        yield steering
        first = steering.sentences or steering.words + steering.groups
        units = "sentences" if steering.sentences else f"{steering.unit}s"
        steering = yield from _remove(model, run, steering, first, units, reporter)
        if steering.sentences and steering.unit == "word":
            words = _in_strongest_sentences(steering)
            steering = replace(steering, groups=Parts(run).groups(words))
            parts = words + steering.groups
            steering = yield from _remove(model, run, steering, parts, "words", reporter)
        yield replace(steering, complete=True)

    def estimate(self, model: Model, run: Run) -> float:
        """Without tokenising: on average a removal shares half of the typed tokens."""
        plan = self.plan(run)
        count = len(plan.sentences or plan.words + plan.groups)
        if plan.sentences and plan.unit == "word":
            count += WORDS_IN_STRONG_SENTENCES * 5 // 4  # with their groups
        controls = cosmetic_edits(run.request.conversation)
        return estimate_reruns(model, run, count + len(controls), 0.5)

    def is_done(self, run: Run) -> bool:
        steering = run.result(self)
        return steering is not None and steering.complete

    @classmethod
    def check_options(cls, options: Namespace, conversation: Conversation) -> None:
        for name in ("hide", "deep", "phrase") if options.no_steer else ():
            if getattr(options, name, None):
                raise InputError(f"--{name} measures steering, so it cannot go with --no-steer.")

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> list[Self]:
        return [] if options.no_steer else [cls(options.by, "hide" if options.hide else "delete")]

    def report(self, run: Run, result: Steering, chosen: Sequence[int]) -> Json:
        return {self.name: steering_json(run, result, chosen)}

    def tables(self, run: Run, result: Steering, chosen: Sequence[int]) -> Iterable[Table]:
        return [steering_table(run, result, chosen)]

    def validate(self, run: Run, result: Steering) -> None:
        lengths = dict(enumerate(len(each.content) for each in run.request.conversation.messages))
        shape = (len(run.predictions),)
        for part in result.removals:
            inside = [0 <= start < end <= lengths.get(at, 0) for at, start, end in part.spans]
            require(any(inside) and all(inside), "a part does not lie inside its prompt")
            if part.deep_per_token is not None:
                require_arrays(shape, deep_per_token=part.deep_per_token)
        effects = [part.effect for part in result.removals if part.effect]
        for effect in effects + [control.effect for control in result.controls]:
            require_arrays(shape, kl=effect.kl, logprobs=effect.logprobs)


@dataclass(frozen=True)
class SteerPhrase(Measurement[Steering]):
    """Adds one phrase to a steering result."""

    steer: Steer
    spans: Spans

    name = "phrase"
    label = "Measuring the phrase"

    @property
    def key(self) -> Steer:
        return self.steer

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Steering]:
        steering = run.result(self) or self.steer.plan(run)
        # A word that a long prompt left out is filled in, not listed twice.
        left_out = (word for word in steering.words if word.spans == self.spans and not word.effect)
        if (phrase := next(left_out, None)) is None:
            phrase = Parts(run).removal(self.spans)
            others = (other for other in steering.phrases if other.spans != self.spans)
            steering = replace(steering, phrases=(*others, phrase))
        yield [steering, *_remove(model, run, steering, [phrase], "the phrase", reporter)][-1]

    def estimate(self, model: Model, run: Run) -> float:
        conversation, (message, start, _) = run.request.conversation, self.spans[0]
        controls = () if run.result(self) else cosmetic_edits(conversation)
        lengths = [len(each.content) for each in conversation.messages]
        before = (sum(lengths[:message]) + start) / sum(lengths)
        return estimate_reruns(model, run, 1 + len(controls), before)

    def is_done(self, run: Run) -> bool:
        steering = run.result(self)
        return any(part.spans == self.spans for part in steering.phrases) if steering else False

    @classmethod
    def check_options(cls, options: Namespace, conversation: Conversation) -> None:
        for text in options.phrase:
            require_in_prompt(conversation, text)

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> list[Self]:
        found = (Parts(run).find(text).spans for text in options.phrase)
        return [cls(steer, spans) for steer in Steer.asked(options, run) for spans in found]


def _remove(
    model: Model,
    run: Run,
    steering: Steering,
    parts: Sequence[Removal],
    called: str,
    reporter: Reporter,
) -> Generator[Steering, None, Steering]:
    """Measures each part alone. Controls go first, so that every word arrives with its verdict."""
    edits = {} if steering.controls else control_edits(model.tokenizer, run.request.conversation)
    changes = [*edits.values(), *(taking_out(run, [part], steering.method) for part in parts)]
    names = list(edits)
    for effects in rerun(model, run, changes, f"{VERBS[steering.method]} {called}", reporter):
        controls = [Control(names[at], effect) for at, effect in effects.items() if at < len(names)]
        measured = {
            part: replace(part, effect=effects[at])
            for at, part in enumerate(parts, len(names))
            if at in effects
        }
        steering = replace(updated(steering, measured), controls=(*steering.controls, *controls))
        yield steering
    return steering


def updated(steering: Steering, changes: dict[Removal, Removal]) -> Steering:
    def swap(removals: tuple[Removal, ...]) -> tuple[Removal, ...]:
        return tuple(changes.get(removal, removal) for removal in removals)

    return replace(
        steering,
        words=swap(steering.words),
        sentences=swap(steering.sentences),
        groups=swap(steering.groups),
        phrases=swap(steering.phrases),
    )


def _in_strongest_sentences(steering: Steering) -> tuple[Removal, ...]:
    chosen: list[Removal] = []
    for sentence in sorted(steering.sentences, key=lambda sentence: -(sentence.kl or 0)):
        inside = [w for w in steering.words if sentence.overlaps(*w.spans[0])]
        if chosen and len(chosen) + len(inside) > WORDS_IN_STRONG_SENTENCES:
            break
        chosen += inside
    return tuple(chosen)
