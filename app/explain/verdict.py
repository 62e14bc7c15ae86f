"""Judging an edit: the one rule that every question uses. It needs no model.

An edit is strong if it moves the model's predictions further than cosmetic edits do, and the
answer written afresh loses its point, or plainly changes in length or kind. It is weak if it only
moves them, and otherwise unclear.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from heedmap.explain.ablate import Ablation, Ablations, Held, Rival, ablations
from heedmap.explain.answer_words import answer_words, is_grammar, vocabulary, word_key
from heedmap.explain.edits import UNCHANGED, Edit
from heedmap.runs.alignment import parting
from heedmap.runs.fresh import Answer
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation, Spans
from heedmap.text.words import find_words

Verdict = Literal["strong", "weak", "unclear"]
Change = Literal["point", "length", "kind"]

HORIZON = 48  # answer tokens: by then the held answer has told the model all that the prompt did
_LEAST_FLOOR = 0.1  # nats, times the root of the number of tokens
_CONTROL_FLOORS = 2
_STRONG_FLOORS = 7
_LENGTH_FACTOR, _LENGTH_WORDS = 2, 8
_SHORT_POINT = 4  # words
_SAME_KIND = 0.25  # the share of content words that two answers of one kind have in common


@dataclass(frozen=True)
class Subject:
    """What is asked about: some tokens of the answer, perhaps against a rival."""

    tokens: tuple[int, ...]
    versus: str | None = None
    point: tuple[int, ...] = ()  # the tokens whose text a fresh answer can lose; none in a poem

    @classmethod
    def of(cls, tokens: Sequence[int], versus: str | None = None) -> "Subject":
        return cls(tuple(tokens), versus, tuple(tokens))

    @classmethod
    def whole(cls, run: Run) -> "Subject":
        """The reply's first tokens or, if the reasoning never ended, those of that."""
        return cls(_stretch(run, run.reply_start if run.reply_start < len(run.predictions) else 0))

    @property
    def rival(self) -> Rival | None:
        return None if self.versus is None else Rival(self.tokens[0], self.versus)


@dataclass(frozen=True)
class Outcome:
    """What one edit does to a subject. Chances are read with the answer's opening held."""

    edit: Edit  # as it was measured: with the opening's echoes, if it has any
    effect: float  # the fall in the subject's log-odds, or in log p(subject) − log p(rival)
    before: float  # its chance; with a rival, its share of the two
    after: float
    verdict: Verdict
    fresh: Answer | None  # what the model writes after the edit, if that has been written
    change: Change | None  # how that differs from its own answer, beyond the wording
    instead: str | None  # the word of `fresh` that stands in the point's place
    parts_at: int | None  # the first token at which `fresh` differs
    near_tie: bool  # it differs only because a close choice went the other way


class Judge:
    """Reads a run's ablations for one subject."""

    def __init__(self, run: Run, subject: Subject, cache: Ablations | None = None) -> None:
        self.run, self.subject, self.cache = run, subject, cache or ablations(run)
        self._floors: dict[tuple[int, ...], float] = {}

    @cached_property
    def margin(self) -> float | None:
        """The subject's log-odds, or its lead over the rival. None until that is scored."""
        return self._margin(self.cache[UNCHANGED])

    @cached_property
    def own(self) -> Answer | None:
        """What the model writes with no edit, which a given answer need not be."""
        if self.run.stop == "given":
            return self.cache[UNCHANGED].fresh
        return Answer.of(self.run)

    @property
    def horizon(self) -> range:
        """The answer tokens that a rerun holds."""
        return range(max(*Subject.whole(self.run).tokens, *self.subject.tokens) + 1)

    @property
    def fresh_tokens(self) -> int:
        """Enough to see an answer grow to twice its length."""
        return _LENGTH_FACTOR * max(HORIZON, max((0, *self.subject.point)) - self.run.reply_start)

    @property
    def noise_floor(self) -> float:
        """The shift below which an edit cannot be told from a cosmetic one."""
        return self._floor(self.subject.tokens)

    @property
    def strong_from(self) -> float:
        """From here a fresh answer is always written. Where none can tell, the edit is strong."""
        return self.noise_floor * _STRONG_FLOORS

    def effect(self, edit: Edit) -> float | None:
        margin = self._margin(self.cache[edit])
        return None if margin is None or self.margin is None else self.margin - margin

    def answer_kl(self, edit: Edit) -> float | None:
        """The shift of the answer as a whole, as far as it is held."""
        held = self.cache[edit].held
        kl = float(held.kl[: len(self.horizon)].sum()) if held else np.nan
        return None if np.isnan(kl) else kl

    @property
    def control_kl(self) -> float:
        shifts = (self.answer_kl(control.edit) for control in self.cache.controls)
        return float(np.median([each for each in shifts if each is not None] or [0]))

    def with_echoes(self, edit: Edit) -> Edit:
        """The edit, which also takes from the held opening the words that only echo what it takes.

        "The capital of Kenya is" would otherwise cover for a deleted "Kenya". A word that the
        model would write anyway is no echo, so this needs the edit's own rerun first.
        """
        held = self.cache[edit].held
        if not self._opening or edit.kind in ("heads", "control"):
            return edit
        if edit.kind != "mask" and not (held and held.covers(self.subject.tokens)):
            return edit
        deleting = Edit.without(edit.spans) if edit.kind == "mask" else edit
        conversation = self.run.request.conversation
        had, left = _words_of(conversation), _words_of(deleting.apply(conversation))
        if held and edit.kind != "mask":
            gone = [
                at for key, at in self._opening if left[key] < had[key] and self._departs(held, at)
            ]
        else:
            gone = [at for key, at in self._opening if not left[key]]
        return replace(edit, echoes=tuple(sorted({token for tokens in gone for token in tokens})))

    def outcome(self, edit: Edit) -> Outcome | None:
        """None until the edit has been rerun."""
        plain = self.cache[edit]
        if self.margin is None or not (plain.held or edit.spans in self._echoed):
            return None
        echoed = self.cache[self.with_echoes(edit)]
        measured = plain if self._margin(echoed) is None else echoed
        margin, shift = self._margin(measured), self._shift(measured, self.subject.tokens)
        if margin is None or shift is None:
            return None
        fresh = plain.fresh if plain.fresh and plain.fresh.has_reply and self.own else None
        change = self._change(fresh, plain) if fresh else None
        moves = shift >= self.noise_floor
        strong = shift >= self.strong_from
        if fresh and (change or self.writes_point):
            strong = change is not None and (moves or self._floors_moved(plain) >= 1)
        parts_at = parting(self.own.tokens, fresh.tokens) if fresh and self.own else None
        close = self.run.stop != "given" and any(
            each.near_tie for each in self.run.predictions[parts_at:][: parts_at is not None]
        )
        return Outcome(
            measured.edit,
            self.margin - margin,
            self._chance(self.margin),
            self._chance(margin),
            "strong" if strong else "weak" if moves else "unclear",
            fresh,
            change,
            self._instead(fresh.reply) if fresh and change == "point" else None,
            parts_at,
            close and not strong,
        )

    def needs_fresh(self, edit: Edit) -> bool:
        """Whether the edit may prove strong, so that its verdict waits for a fresh answer."""
        found, plain = self.outcome(edit), self.cache[edit]
        if not found or plain.fresh or edit.kind == "mask" or not self.writes_point:
            return False
        return found.verdict != "unclear" or self._floors_moved(plain) >= 1

    def _departs(self, held: Held, tokens: Sequence[int]) -> bool:
        """Whether the model would write something else at one of these tokens."""
        return any(self.run.base.answer[at] not in held.top_ids[at, :1] for at in tokens)

    @cached_property
    def _echoed(self) -> set[Spans]:
        return {each.edit.spans for each in self.cache.items if each.edit.echoes}

    @cached_property
    def _opening(self) -> list[tuple[str, tuple[int, ...]]]:
        """The content words before the subject that the prompt has too."""
        typed, first = _words_of(self.run.request.conversation), self.subject.tokens[0]
        written = answer_words(self.run, with_reasoning=True)
        words = (w for w in written if w.is_content and w.tokens[-1] < first)
        return [(word_key(w.text), w.tokens) for w in words if word_key(w.text) in typed]

    @cached_property
    def _point_words(self) -> list[str]:
        point, words = set(self.subject.point), answer_words(self.run)
        keys = [word_key(word.text) for word in words if point.intersection(word.tokens)]
        return [key for key in keys if not is_grammar(key)] or keys

    @cached_property
    def writes_point(self) -> bool:
        """Whether the model's own answer has the point to lose. It may lack that of a given one."""
        if not self.subject.point or self.own is None:
            return self.own is not None
        return bool(self._point_words) and self._has_point(self.own.reply)

    def _has_point(self, text: str) -> bool:
        words, wanted = vocabulary(text), self._point_words
        places = [words.index(key) for key in wanted if key in words]
        # "10 pm" is not "9 pm". A longer stretch may be reworded, and half of it is enough.
        if len(places) < (len(wanted) if len(wanted) <= _SHORT_POINT else len(wanted) / 2):
            return False
        rivals = (key for key in vocabulary(self.subject.versus or "") if key not in wanted)
        rival = next((key for key in rivals if not is_grammar(key)), None)
        assert self.own
        was_first = rival not in _before(vocabulary(self.own.reply), wanted)
        return not (was_first and rival in words[: min(places)])

    def _change(self, fresh: Answer, ablation: Ablation) -> Change | None:
        assert self.own
        if self.subject.point and self.writes_point and not self._has_point(fresh.reply):
            return "point"
        (ours, we_end), (theirs, they_end) = map(self._as_far_as_written, (self.own, fresh))
        (short, ends), (long, _) = sorted(((len(ours), we_end), (len(theirs), they_end)))
        if ends and long >= max(_LENGTH_FACTOR * short, short + _LENGTH_WORDS):
            return "length"
        if self.subject.point or self._floors_moved(ablation) < _STRONG_FLOORS / 2:
            return None
        lines = sorted(answer.reply.strip().count("\n") for answer in (self.own, fresh))
        if lines[0] == 0 and lines[1] > 1:  # Verse or a list, against prose.
            return "kind"
        a, b = ({w for w in words[:short] if not is_grammar(w)} for words in (ours, theirs))
        return "kind" if 2 * len(a & b) < _SAME_KIND * (len(a) + len(b)) else None

    def _as_far_as_written(self, answer: Answer) -> tuple[Sequence[str], bool]:
        """Its words and whether it ends, so that one written in full gets the same verdict."""
        cut = answer.tokens[answer.reply_start + self.fresh_tokens :]
        text = answer.reply[: cut[0].start - len(answer.text) or None] if cut else answer.reply
        return vocabulary(text), answer.stop == "end" and not cut

    def _instead(self, text: str) -> str | None:
        assert self.own
        ours, words = vocabulary(self.own.reply), find_words(text, [])
        theirs = [word_key(word.text) for word in words]
        if (rival := vocabulary(self.subject.versus or "")) and set(rival) <= set(theirs):
            return words[theirs.index(rival[0])].text if len(rival) == 1 else None
        at = len(_before(ours, self._point_words))
        # The same place has the same words before it.
        before = ours[max(0, at - 2) : at]
        places = [
            n + len(before)
            for n in range(len(theirs))
            if tuple(theirs[n : n + len(before)]) == before
        ]
        place = places[0] if places and (at or len(theirs) <= len(ours)) else len(theirs)
        if len(theirs) == len(ours) and ours[at - 1 : at] == tuple(theirs[at - 1 : at]):
            place = at
        return words[place].text if place < len(theirs) and not is_grammar(theirs[place]) else None

    def _chance(self, margin: float) -> float:
        """A whole answer's is too small to read, so its tokens' geometric mean stands for it."""
        count = 1 if self.subject.point else len(self.subject.tokens)
        return float(np.exp(-np.logaddexp(0, -margin) / count))

    def _margin(self, ablation: Ablation) -> float | None:
        held, tokens, rival = ablation.held, list(self.subject.tokens), self.subject.rival
        if not held or not held.covers(tokens):
            return None
        logprob = -np.logaddexp(0, -held.log_odds[tokens].astype(np.float64)).sum()
        other = ablation.rival(rival) if rival else np.log(max(-np.expm1(logprob), 1e-300))
        return None if other is None else float(logprob - other)

    def _shift(self, ablation: Ablation, tokens: tuple[int, ...]) -> float | None:
        """KL over these tokens. With a rival it is over the two texts alone."""
        held, is_subject = ablation.held, tokens == self.subject.tokens
        if not held or not held.covers(tokens):
            return None
        kl = float(held.kl[list(tokens)].sum())
        if not (is_subject and (self.subject.rival or np.isnan(kl))):
            return None if np.isnan(kl) else kl
        if self.margin is None or (margin := self._margin(ablation)) is None:
            return None
        own, edited = (-np.logaddexp(0, [-each, each]) for each in (self.margin, margin))
        # A choice that is all but certain has next to no KL to lose, so its log-odds count too.
        return float(max(np.exp(own) @ (own - edited), _LEAST_FLOOR * abs(self.margin - margin)))

    def _floor(self, tokens: tuple[int, ...]) -> float:
        if tokens not in self._floors:
            shifts = [self._shift(control, tokens) for control in self.cache.controls]
            usual = float(np.median([each for each in shifts if each is not None] or [0]))
            self._floors[tokens] = max(_CONTROL_FLOORS * usual, _LEAST_FLOOR * len(tokens) ** 0.5)
        return self._floors[tokens]

    def _floors_moved(self, ablation: Ablation) -> float:
        """How far the point, the reply or the reasoning's start moves, whichever is most."""
        whole, start = Subject.whole(self.run).tokens, _stretch(self.run, 0)
        stretches = filter(None, {self.subject.point, whole, start})
        return max((self._shift(ablation, each) or 0) / self._floor(each) for each in stretches)


def _stretch(run: Run, start: int) -> tuple[int, ...]:
    return tuple(range(start, min(len(run.predictions), start + HORIZON)))


def _before(words: Sequence[str], wanted: list[str]) -> Sequence[str]:
    return words[: next((at for at, word in enumerate(words) if word in wanted), len(words))]


def _words_of(conversation: Conversation) -> Counter[str]:
    return Counter(key for message in conversation.messages for key in vocabulary(message.content))
