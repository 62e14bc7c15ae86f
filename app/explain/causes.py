"""The parts of a prompt, each with what the ablations say of it. It needs no model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from heedmap.arrays import Floats
from heedmap.explain.answer_words import (
    AnswerWord,
    answer_words,
    is_grammar,
    same_word,
    text_of,
    vocabulary,
    word_key,
)
from heedmap.explain.calls import find_call
from heedmap.explain.continuations import RunnerUp
from heedmap.explain.edits import Edit, Method
from heedmap.explain.parts import Part
from heedmap.explain.request import find_input, find_request
from heedmap.explain.verdict import Judge, Outcome, Subject, Verdict
from heedmap.runs.run import Run
from heedmap.text.conversation import Span, Spans

MOST_CAUSES = 4  # of one word of the answer
A_SHARE = 1 / 3  # of an effect: less is too little to name beside it
_FULL_BAR = 3.0  # log-odds at least, and enough to take the subject's chance under a tenth


@dataclass(frozen=True, eq=False)
class Why:
    """What `why` asks of a run. The numbers are in the run's ablations."""

    subject: Subject
    method: Method
    words: tuple[Part, ...]  # of every message, in order
    sentences: tuple[Part, ...]
    relevance: Floats  # [word]: the attention that orders the reruns
    options: Spans = ()  # those that the prompt lists, if the subject is one of them
    phrases: Spans = ()  # neighbouring words that were also taken away together
    runners_up: tuple[RunnerUp, ...] = ()
    instructions: bool = True  # whether each sentence of the system prompt is reported
    complete: bool = False


@dataclass(frozen=True, eq=False)
class Cause:
    """A part of the prompt, and what happens without it."""

    kind: Literal["word", "phrase", "sentence"]
    part: Part
    role: str  # of its message
    edit: Edit  # takes it away with its repeats
    alone: Edit  # takes away this mention only
    outcome: Outcome | None  # of `edit`; None until it is rerun
    effect: float | None  # of `alone`, with the whole opening held
    verdict: Verdict | None  # None until it is known, which may wait for a fresh answer
    relevance: float | None = None
    bar: float = 0.0  # the score, from −1 to 1
    grammar: bool = False  # set apart in a dim group
    holds_point: bool = False  # it says what the answer says
    asks: bool = False  # it lies in the request
    is_option: bool = False

    @property
    def text(self) -> str:
        return self.part.text

    @property
    def span(self) -> Span:
        return self.part.span

    @property
    def score(self) -> float | None:
        """What ranks it and sets its bar. Positive where the subject is less likely without it."""
        return self.outcome.effect if self.outcome else None

    @property
    def mentions(self) -> int:
        return len(self.edit.spans)

    @property
    def effect_with_repeats(self) -> float | None:
        return self.score if self.outcome and self.outcome.edit != self.alone else None

    @property
    def answer_without(self) -> str | None:
        return self.outcome.fresh.reply if self.outcome and self.outcome.fresh else None

    @property
    def is_function_word(self) -> bool:
        return self.kind == "word" and is_grammar(self.text)

    def holds(self, other: "Cause") -> bool:
        return self.part.overlaps(*other.span)


@dataclass(frozen=True)
class Link:
    """A word of the prompt without which a word of the answer is less likely."""

    cause: Cause
    word: AnswerWord
    before: float
    after: float
    share: float  # of the answer word's strongest link


class Causes:
    """Each part is worked out when it is first read, so keep one for as long as its run."""

    def __init__(self, run: Run, why: Why) -> None:
        self.run, self.why, self.subject = run, why, why.subject
        self.judge = Judge(run, why.subject)
        self.conversation = run.request.conversation
        self.text = text_of(run, self.subject.point or self.subject.tokens)
        call = find_call(run)
        self.tool = call.tool if call and call.name == self.subject.point else None
        self.answer_words = answer_words(run)
        self.request = find_request(self.conversation)
        self._point = [key for key in vocabulary(self.text) if not is_grammar(key)]

    @property
    def has_point(self) -> bool:
        return bool(self.subject.point)

    @cached_property
    def words(self) -> tuple[Cause, ...]:
        """Every word, in the conversation's order."""
        mentions: dict[str, list[Span]] = {}
        for word in self.why.words:
            mentions.setdefault(word_key(word.text), []).append(word.span)
        pairs = zip(self.why.words, self.why.relevance.tolist(), strict=True)
        return self._with_bars(
            self._cause("word", w, w.spans if is_grammar(w.text) else mentions[word_key(w.text)], r)
            for w, r in pairs
        )

    @cached_property
    def sentences(self) -> tuple[Cause, ...]:
        def relevance(sentence: Part) -> float:
            inside = [sentence.overlaps(*word.span) for word in self.why.words]
            return float(self.why.relevance[inside].sum())

        return self._with_bars(
            self._cause("sentence", each, each.spans, relevance(each))
            for each in self.why.sentences
        )

    @cached_property
    def phrases(self) -> tuple[Cause, ...]:
        """Neighbours that act together: they share the work, or cover for each other."""

        def act_together(phrase: Cause) -> bool:
            if not phrase.outcome or phrase.outcome.verdict == "unclear":
                return False
            joint = phrase.outcome.effect
            first, *others = sorted((w.score or 0 for w in self.words_in(phrase)), reverse=True)
            # Several words that each hold up a point say more by themselves.
            share_the_work = others[0] >= A_SHARE * first and (
                len(others) == 1 or not self.has_point
            )
            return joint > 0 and (share_the_work or first < joint / 2)

        return tuple(filter(act_together, (self.cause([span]) for span in self.why.phrases)))

    @cached_property
    def listed(self) -> tuple[Cause, ...]:
        """The words and phrases that were rerun, strongest first, and grammar words last.

        A phrase stands for its words, and a repeated word stands once.
        """
        free = (w for w in self.words if not any(phrase.holds(w) for phrase in self.phrases))
        measured = [each for each in free if each.outcome]
        once = {
            each.edit: each for each in sorted(measured, key=lambda each: each.effect or -np.inf)
        }
        causes = (*self.phrases, *once.values())
        return tuple(sorted(causes, key=lambda each: (each.grammar, -abs(each.score or 0))))

    @property
    def checked(self) -> int:
        return sum(word.effect is not None for word in self.words)

    @cached_property
    def input_edit(self) -> Edit | None:
        """Where the subject is one of several options: the edit that takes the input away."""
        spans = find_input(self.conversation, self.why.options) if self.why.options else ()
        return Edit.without(spans, self.why.method) if spans else None

    @cached_property
    def decisions(self) -> tuple[AnswerWord, ...]:
        """The answer's other content words that hang on a word of the prompt, the firmest first."""
        own = set(self.subject.point)
        others = (w for w in self.answer_words if w.is_content and own.isdisjoint(w.tokens))
        firmest = {w: links[0] for w in others if (links := self.causes_of(w))}
        lost = [w for w, link in firmest.items() if link.after < A_SHARE * link.before]
        return tuple(sorted(lost, key=lambda w: firmest[w].after - firmest[w].before))

    def cause(self, spans: Iterable[Span]) -> Cause:
        """Any text of the prompt as a cause. `TryEdit` measures its edit."""
        spans = tuple(spans)
        part = Part(self.conversation.quote(spans[0]), spans, 0.0)
        return self._with_bars([self._cause("phrase", part, spans)])[0]

    def words_in(self, part: Cause) -> list[Cause]:
        return [word for word in self.words if part.holds(word)]

    def sentence_of(self, part: Cause) -> Cause | None:
        return next((each for each in self.sentences if each.holds(part)), None)

    def matters(self, sentence: Cause) -> bool:
        if self.input_edit and self.in_input(sentence):
            return True
        return sentence.asks or (sentence.outcome is not None and sentence.bar > A_SHARE / 2)

    def causes_of(self, word: AnswerWord) -> list[Link]:
        """Strongest first, for any word of the answer, from the reruns that have been made."""
        tokens, own = list(word.tokens), float(self.run.logprobs[list(word.tokens)].sum())
        floor, falls = Judge(self.run, Subject.of(tokens), self.judge.cache).noise_floor, {}
        for cause in self.listed:
            held = self.judge.cache[cause.edit].held
            if held and held.covers(tokens) and not cause.grammar:
                falls[cause] = own - float(held.logprobs[tokens].sum())
        top = max(falls.values(), default=0)
        return [
            Link(cause, word, float(np.exp(own)), float(np.exp(own - fall)), fall / top)
            for cause, fall in sorted(falls.items(), key=lambda each: -each[1])[:MOST_CAUSES]
            if fall >= max(2 * floor, A_SHARE * top)
        ]

    def decided_by(self, cause: Cause) -> list[Link]:
        links = (link for word in self.answer_words for link in self.causes_of(word))
        return [link for link in links if link.cause.edit == cause.edit or link.cause.holds(cause)]

    @cached_property
    def _option_words(self) -> set[str]:
        return {
            key for span in self.why.options for key in vocabulary(self.conversation.quote(span))
        }

    @cached_property
    def _option_list(self) -> Spans:
        """The options, with the words that join those on one line."""
        pairs = (
            Span(*a[:2], b.end) for a, b in pairwise(self.why.options) if a.message == b.message
        )
        return (*self.why.options, *(s for s in pairs if "\n" not in self.conversation.quote(s)))

    def defines(self, part: Part) -> bool:
        """Whether it is the definition of the tool that is called, or its name in JSON."""
        own = self.conversation.messages[part.message]
        if not (self.tool and own.is_json):
            return False
        whole = part.name and self.conversation.tool_name(part.message) == self.tool
        return bool(whole) or word_key(part.text) in self._point

    def in_input(self, cause: Cause) -> bool:
        return bool(self.input_edit) and any(
            cause.part.overlaps(*span) for span in (self.input_edit or Edit()).spans
        )

    def _cause(
        self,
        kind: Literal["word", "phrase", "sentence"],
        part: Part,
        mentions: Iterable[Span],
        relevance: float | None = None,
    ) -> Cause:
        edit, alone = (Edit.without(each, self.why.method) for each in (mentions, part.spans))
        outcome = self.judge.outcome(edit)
        waits = outcome and not self.why.complete and self.judge.needs_fresh(edit)
        keys = vocabulary(part.text) if kind != "word" else (word_key(part.text),)
        is_listed = word_key(part.text) in self._option_words or any(
            part.overlaps(*each) for each in self._option_list
        )
        return Cause(
            kind,
            part,
            self.conversation.messages[part.message].role,
            edit,
            alone,
            outcome,
            self.judge.effect(alone),
            outcome.verdict if outcome and not waits else None,
            None if relevance is None or np.isnan(relevance) else relevance,
            grammar=kind == "word" and self.subject.versus is None and is_grammar(part.text),
            holds_point=self.has_point and any(same_word(a, b) for a in self._point for b in keys),
            asks=part.overlaps(*self.request),
            is_option=kind == "word" and (is_listed or self.defines(part)),
        )

    def _with_bars(self, causes: Iterable[Cause]) -> tuple[Cause, ...]:
        return tuple(
            replace(each, bar=float(np.clip(each.score / self._full_bar, -1, 1)))
            if each.score
            else each
            for each in causes
        )

    @cached_property
    def _full_bar(self) -> float:
        """One scale for all, so that 99.99% falling to 99.9% fills no bar."""
        kind = Edit.without((), self.why.method).kind
        edits = (each.edit for each in self.judge.cache.items if each.edit.kind == kind)
        effects = (abs(self.judge.effect(edit) or 0) for edit in edits)
        return max(_FULL_BAR, (self.judge.margin or 0) + _FULL_BAR, *effects)
