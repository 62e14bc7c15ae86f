"""The `why` question: which edits to run, from coarse to fine. `finding` reads the results."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from heedmap.errors import InputError
from heedmap.explain.ablate import ablate, estimate_fresh, estimate_reruns
from heedmap.explain.answer_words import answer_words, text_of, vocabulary
from heedmap.explain.causes import Cause, Why
from heedmap.explain.continuations import find_runners_up
from heedmap.explain.edits import UNCHANGED, Edit, Method, control_edits
from heedmap.explain.finding import Finding
from heedmap.explain.parts import Parts
from heedmap.explain.phrases import possible_phrases
from heedmap.explain.point import point_of, with_point
from heedmap.explain.verdict import HORIZON, Judge, Subject
from heedmap.progress import SILENT, Reporter
from heedmap.runs.fit import require_fit
from heedmap.runs.measurement import Measurement, require, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.conversation import Span
from heedmap.text.wording import label, quoted, shorten

EMPTY_RIVAL = "The rival is empty. Give the text that the model could have written."
USUAL_CHECKS = 10
EVERY_WORD = 1 << 30
# For estimates. A word is also rerun without its repeats, which start early in the prompt.
_USUAL_SHARED, _USUAL_FRESH = 0.35, 5
_SENTENCES = 12  # of a longer prompt, those that the answer attends to most
_PHRASES = 3
_ALWAYS_WRITTEN = 3  # fresh answers for the strongest causes, whether or not they may be strong


@dataclass(frozen=True)
class WhyQuestion(Measurement[Why]):
    tokens: tuple[int, ...] = ()  # of the answer; none means its point
    versus: str | None = None
    method: Method = "delete"
    # These say how much to rerun. Asking for more adds to the same result.
    check: int = USUAL_CHECKS  # how many words
    instructions: bool = True  # every sentence of the system prompt, with its fresh answer
    within: Span | None = None  # every word of this part too

    name = "why"
    label = "Finding the causes"
    result_type = Why

    @property
    def key(self) -> Self:
        return type(self)(self.tokens, self.versus, self.method)

    def finding(self, run: Run) -> Finding | None:
        why = run.result(self)
        return Finding(run, why) if why else None

    def measure(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
        require_fit(model, run, reporter)
        run = with_point(model, run, reporter)
        why = replace(run.result(self) or self._plan(model, run, reporter), complete=False)
        why = replace(why, instructions=self.instructions)
        yield (run := run.with_result(self, why))

        def check(run: Run, edits: Iterable[Edit], label: str) -> Generator[Run, None, Run]:
            return (yield from put_to_the_test(model, run, why.subject, edits, reporter, label))

        if self.check or self.within:
            found = Finding(run, why)
            coarse = self._coarse_edits(found)
            if len(why.words) > self.check:  # The sentences' results choose among the words.
                run, coarse = (yield from check(run, coarse, "Checking sentences")), []
                found = Finding(run, why)
            words = [edit for each in self._words(found) for edit in (each.alone, each.edit)]
            run = yield from check(run, [*coarse, *words], "Checking words")
            why = replace(why, phrases=tuple(possible_phrases(Finding(run, why))[:_PHRASES]))
            phrases = [Edit.without([span], self.method) for span in why.phrases]
            run = yield from check(run.with_result(self, why), phrases, "Checking phrases")
            found = Finding(run, why)
            edits, tokens = self._fresh_edits(found), found.judge.fresh_tokens
            run = yield from ablate(model, run, edits, reporter, "Answering afresh", fresh=tokens)
        else:
            run = yield from check(run, [], "Reading the answer")
        if why.subject.point and not why.runners_up and _is_short(run, why.subject):
            why = replace(why, runners_up=find_runners_up(model, run, why.subject, reporter.check))
        yield run.with_result(self, replace(why, complete=True))

    def estimate(self, model: Model, run: Run) -> float:
        parts, found = Parts(run), self.finding(run)
        words, sentences = len(parts.units("word")), len(parts.units("sentence"))
        left = max(0, min(self.check, words) - (found.checked if found else 0))
        coarse = 0 if found else min(sentences, _SENTENCES) + _PHRASES
        system = run.request.conversation.system if self.instructions and not found else None
        fresh = (_USUAL_FRESH + (system or "").count(".")) * (self.method == "delete")
        held = min(len(run.predictions), run.reply_start + HORIZON)
        reruns = estimate_reruns(model, run, 2 * left + coarse, _USUAL_SHARED, held)
        return reruns + estimate_fresh(model, run, fresh, held) if self.check else 0

    def is_done(self, run: Run) -> bool:
        why = run.result(self)
        if why is None or not why.complete:
            return False
        if replace(self, instructions=True) == self.key:
            return True
        found = Finding(run, why)
        # A prompt's only word cannot be taken away.
        return len(why.words) < 2 or all(each.outcome for each in self._words(found))

    def validate(self, run: Run, result: Why) -> None:
        subject, conversation = result.subject, run.request.conversation
        inside = all(0 <= at < len(run.predictions) for at in (*subject.tokens, *subject.point))
        require(bool(subject.tokens) and inside, "its tokens are not the answer's")
        lengths = dict(enumerate(len(message.content) for message in conversation.messages))
        parts = [part.spans for part in (*result.words, *result.sentences)]
        require(all(parts), "a part has no span")
        spans = [*result.options, *result.phrases, *(span for part in parts for span in part)]
        require(all(0 <= a < b <= lengths.get(at, 0) for at, a, b in spans), "a part lies outside")
        require_arrays([len(result.words)], True, relevance=result.relevance)

    def _plan(self, model: Model, run: Run, reporter: Reporter) -> Why:
        subject, parts = find_subject(run, self.tokens, self.versus), Parts(run)
        if subject.versus is not None:
            model.tokenizer.require_readable(subject.versus, "rival")
        if notice := spacing_notice(run, subject.tokens, subject.versus):
            reporter.notice(notice)
        words, point = parts.units("word"), point_of(run)
        read = _attention_to_prompt(run, subject, reporter)
        relevance = np.array([read[parts.tokens(word.spans)].sum() for word in words], np.float32)
        options = point.options if subject == point.subject(run) else ()
        return Why(subject, self.method, words, parts.units("sentence"), relevance, options)

    def _coarse_edits(self, found: Finding) -> list[Edit]:
        sentences = sorted(found.sentences, key=lambda each: -(each.relevance or 0))
        # Each definition and call, and of each result the sentence that is attended to most.
        tools = {s.span.message: s for s in sentences[::-1] if s.role.startswith("tool")}.values()
        wanted = [
            each.edit
            for place, each in enumerate(sentences if len(sentences) > 1 else ())
            if place < _SENTENCES
            or each.holds_point
            or each.asks
            or self._is_instruction(each)
            or each in tools
        ]
        return [*wanted, *filter(None, (found.input_edit, found.repeat_edit))]

    def _is_instruction(self, sentence: Cause) -> bool:
        return self.instructions and sentence.role == "system"

    def _words(self, found: Finding) -> list[Cause]:
        """The point's own mentions, then the words of the sentences that matter, by attention."""
        matter = [each for each in found.sentences if found.matters(each)]

        def priority(word: Cause) -> tuple[bool, bool, bool, float]:
            inside = any(each.holds(word) for each in matter)
            aside = word.is_option or (word.is_function_word and self.versus is None)
            return (
                aside,
                not inside,
                not (word.holds_point or found.in_input(word)),
                -(word.relevance or 0),
            )

        within = self.within
        asked = [word for word in found.words if within and word.part.overlaps(*within)]
        return [*sorted(found.words, key=priority)[: self.check], *asked]

    def _fresh_edits(self, found: Finding) -> list[Edit]:
        if self.method == "hide":
            return []
        measured = [each for each in (*found.sentences, *found.listed) if each.outcome]
        moved = [
            c
            for c in found.listed
            if c.outcome and c.outcome.verdict != "unclear" and not c.grammar
        ]
        return [
            *(each.edit for each in (found.source and found.source.sentence, found.lead) if each),
            *(each.edit for each in moved[:_ALWAYS_WRITTEN]),
            *(each.edit for each in measured if found.judge.needs_fresh(each.edit)),
            *(each.edit for each in found.sentences if self._is_instruction(each)),
            *filter(None, (found.input_edit, found.repeat_edit)),
        ]


@dataclass(frozen=True)
class TryEdit(Measurement[None]):
    """One more edit for a finding's subject, with its fresh answer. `Finding.cause` reads it."""

    edit: Edit
    subject: Subject

    name = "edit"
    label = "Answering afresh"

    def measure(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
        require_fit(model, run, reporter)
        run = yield from put_to_the_test(
            model, run, self.subject, [self.edit], reporter, self.label
        )
        tokens = Judge(run, self.subject).fresh_tokens
        yield from ablate(model, run, [self.edit], reporter, self.label, fresh=tokens)

    def estimate(self, model: Model, run: Run) -> float:
        return estimate_reruns(model, run, 1, 0.5) + estimate_fresh(model, run, 1)

    def is_done(self, run: Run) -> bool:
        judge = Judge(run, self.subject)
        written = self.edit.kind == "mask" or judge.cache[self.edit].fresh is not None
        return written and judge.outcome(self.edit) is not None


def put_to_the_test(
    model: Model, run: Run, subject: Subject, edits: Iterable[Edit], reporter: Reporter, label: str
) -> Generator[Run, None, Run]:
    """All the reruns that a `Judge` needs for these edits, short of their fresh answers.

    Controls go first, so that every edit arrives with its verdict.
    """
    judge, rival, edits = Judge(run, subject), subject.rival, list(edits)
    every = [UNCHANGED, *control_edits(run.request.conversation), *edits]
    run = yield from ablate(model, run, every, reporter, label, judge.horizon, rival)
    echoed = [edit for edit in map(Judge(run, subject).with_echoes, edits) if edit.echoes]
    run = yield from ablate(model, run, echoed, reporter, label, subject.tokens, rival)
    if run.stop == "given":
        run = yield from ablate(model, run, [UNCHANGED], reporter, label, fresh=judge.fresh_tokens)
    return run


def find_subject(run: Run, tokens: Sequence[int] = (), versus: str | None = None) -> Subject:
    """What a question asks about. With no tokens, that is the answer's point."""
    count, point = len(run.predictions), point_of(run)
    if tokens and not 0 <= min(tokens) <= max(tokens) < count:
        raise InputError(f"The answer's tokens are numbered 0 to {count - 1}.")
    if versus is None:
        return Subject.of(tokens) if tokens else point.subject(run)
    if not versus:
        raise InputError(EMPTY_RIVAL)
    if not tokens:
        words, wanted = answer_words(run), vocabulary(versus)
        first = Subject.whole(run).tokens[0]
        opens_alike = vocabulary(run.reply)[:1] == wanted[:1]
        if run.stop == "given":
            tokens = range(first, count)
        elif point.tokens and not (run.request.conversation.raw or opens_alike):
            tokens, versus = point.tokens, as_rival(run, point.tokens[0], versus)
        else:  # The rival stands in for as many of the answer's first words as it has.
            last = words[: max(1, len(wanted))][-1].tokens[-1] if words else first
            tokens = range(first, last + 1)
    if text_of(run, tokens) == versus:
        raise InputError(
            f"The answer already says {quoted(versus)} there. Give a rival that differs."
        )
    return Subject.of(range(min(tokens), max(tokens) + 1), versus)


def as_rival(run: Run, token: int, word: str) -> str:
    """A typed word with the space that the answer has in that place."""
    spaced = run.answer_tokens[token].text.startswith(" ") and not word.startswith(" ")
    return f" {word}" if spaced else word


def spacing_notice(run: Run, chosen: Sequence[int], versus: str | None) -> str | None:
    """A notice for a rival that lacks the answer's leading space.

    To a model, "John" and " John" are different words, and people seldom mean the first.
    """
    if versus is None or not versus[:1].isalnum():
        return None
    meant = as_rival(run, min(chosen, default=0), versus)
    if meant == versus:
        return None
    return (
        f"The answer has a space there, and the rival {quoted(versus)} has none, which "
        f"makes it another token. You may mean “ {shorten(label(versus))}”, with its space."
    )


def newest_finding(run: Run) -> Finding | None:
    question = run.newest(WhyQuestion.name)
    return question.finding(run) if isinstance(question, WhyQuestion) else None


def _is_short(run: Run, subject: Subject) -> bool:
    """A long stretch has no one place in which another word could stand."""
    return subject.point == subject.tokens and len(text_of(run, subject.tokens).split()) <= 4


def _attention_to_prompt(run: Run, subject: Subject, reporter: Reporter) -> np.ndarray:
    """[token]: value-weighted attention from the rows that write the subject, and those before.

    The earlier rows count because the subject may read the answer's copy of a word.
    """
    first, last = subject.tokens[0], min(subject.tokens[-1], subject.tokens[0] + HORIZON)
    read = np.zeros(len(run.tokens), np.float32)
    stretches = {range(max(0, first - HORIZON), last + 1), range(first, last + 1)}
    for tokens in stretches:
        rows = np.array([run.row_writing(token) for token in tokens])
        sums = run.activations.sum_weights(rows, 1, True, reporter.check)
        read[: rows[-1] + 1] += (
            np.abs(np.concatenate(sums)).mean(axis=0) / len(rows) / len(stretches)
        )
    return read
