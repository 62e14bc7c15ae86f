"""A comparison in words: what changed in the answer, which change did it, and how firmly."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from heedmap.explain.why.answer_words import AnswerWord, answer_words
from heedmap.explain.why.verdicts import VERDICTS, is_close_call, judge
from heedmap.runs.comparison import Comparison
from heedmap.runs.differences import Difference, differences, framing_differences
from heedmap.runs.measurement import Json
from heedmap.runs.results import Verdict
from heedmap.runs.run import Run
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import (
    chance,
    chance_arrow,
    chance_change,
    counted,
    label,
    quoted,
    shorten,
)

_LONGEST_PHRASE = 4  # words
_LEAD_IN = 3  # words
_MOST_OF_IT = 0.5  # of the whole fall in log-probability
_LONGEST_QUOTE = 48
_NEVER = 1e-30
_END = "(the end)"


@dataclass(frozen=True)
class Swing:
    """The chance of some words of one side's answer, under each wording."""

    side: int
    words: AnswerWord
    chances: tuple[float, float]  # under A, and under B
    verdict: Verdict
    size: float


@dataclass(frozen=True)
class Culprit:
    """One difference between the wordings, tried by itself."""

    difference: Difference  # from A to B
    chance: float  # of the swing's words, in their own wording with only this changed
    share: float  # of the whole swing


class ComparisonVerdict:
    """Says in words what a comparison found.

    It needs no model. Each part is worked out when it is first read.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self._at = comparison, comparison.parts_at
        self._runs = comparison.a, comparison.b
        self._readings = comparison.over_a, comparison.over_b
        self._wordings = comparison.a.request.conversation, comparison.b.request.conversation
        self._framing = framing_differences(*self._wordings)
        self.differences = differences(*self._wordings)

    @property
    def text(self) -> str:
        return f"{self.headline} {self.reasons}".strip()

    @property
    def reasons(self) -> str:
        """A cause that is about other words than the headline's follows their mention."""
        parts = [self.cause, self.firmness]
        elsewhere = self.culprits and (self._at is None or self.near_tie)
        return " ".join(filter(None, reversed(parts) if elsewhere else parts))

    @cached_property
    def headline(self) -> str:
        """What changed in the answer."""
        if self._at is None:
            same = self._wordings[0] == self._wordings[1]
            return "The two wordings are the same." if same else "The answer stays the same."
        first, second = (self._goes_on(side) for side in (0, 1))
        lead_in = _lead_in(self._runs[0], self._at)
        return f"{f'After “{lead_in}”, ' if lead_in else ''}A {first} and B {second}."

    @cached_property
    def near_tie(self) -> bool:
        """Whether they part at a choice that was close, or that a cosmetic edit moves as much."""
        if self._at is None or len(self._partings) < 2:
            return False
        return self._close or all(swing.verdict == "unclear" for swing in self._first_tokens)

    @cached_property
    def swing(self) -> Swing | None:
        """The words whose chance shows the change best. None if no chance moves enough."""
        if self._at is not None and not self.near_tie:
            return max(self._partings, key=lambda s: VERDICTS.index(s.verdict), default=None)
        words = [word for word in answer_words(self._runs[0]) if word.is_content]
        enough = ("strong", "weak") if self._at is None else ("strong",)
        moved = [swing for swing in self._swings(0, words) if swing.verdict in enough]
        return max(moved, key=lambda s: (s.verdict == "strong", abs(s.size)), default=None)

    @cached_property
    def culprits(self) -> tuple[Culprit, ...]:
        """Where several differences were each tried alone: the strongest first."""
        if self.swing is None:
            return ()
        side, tokens = self.swing.side, list(self.swing.words.tokens)
        reading, own = self._readings[side], float(self._runs[side].logprobs[tokens].sum())
        whole = own - float(reading.shift.logprobs[tokens].sum())
        found = []
        for tried in reading.tried:
            difference = tried.difference.undone() if side else tried.difference
            alone = float(tried.effect.logprobs[tokens].sum())
            found.append(Culprit(difference, float(np.exp(alone)), (own - alone) / (whole or 1)))
        return tuple(sorted(found, key=lambda culprit: -culprit.share))

    @property
    def culprits_heading(self) -> str:
        assert self.swing
        how = "undone" if self.swing.side else "alone"
        return f"chance of {quoted(self.swing.words.text)} with this change {how}"

    def chances(self, culprit: Culprit) -> str:
        """As in "78% → 1%"."""
        assert self.swing
        return chance_arrow(self.swing.chances[self.swing.side], culprit.chance)

    @cached_property
    def cause(self) -> str:
        """Which changed words did it."""
        count = len(self.differences)
        if self._framing:
            more = f", and {counted(count, 'change')} of wording" if count else ""
            return f"B has {' and '.join(self._framing)}{more}."
        if not count:
            return ""
        if count == 1:
            (only,) = self.differences
            if self._at is None or self.swing is None:
                return f"B only {_named(only, ('changes', 'adds', 'removes'))}."
            return f"{_named(only, ('Changing', 'Adding', 'Removing'))} did it."
        if not self.culprits:
            return f"The wordings differ in {count:,} places."
        leaders = [_named(c.difference) for c in self.culprits if c.share >= _MOST_OF_IT]
        if len(leaders) == 1:
            return f"Of the {count} changes, {leaders[0]} does most of it."
        if leaders:
            return f"Of the {count} changes, {' and '.join(leaders[:2])} each do much of it."
        return f"None of the {count} changes does it alone: they act together."

    @cached_property
    def firmness(self) -> str:
        """Whether it is more than a near tie."""
        swing = self.swing
        if self._at is None:
            if self._wordings[0] == self._wordings[1]:
                return ""
            if swing is None:
                return "No word’s chance moves more than a cosmetic edit would move it."
            return f"Yet {_moves(swing)}."
        if not self.near_tie:
            return f"That is more than a near tie: {_moves(swing)}." if swing else ""
        if swing:
            return f"They part at a near tie, but it goes further: in A’s answer, {_moves(swing)}."
        if self._runs[0].request.sampling.temperature:
            return "That may be the luck of the draw: the chances hardly move."
        names = " and ".join(quoted(self._first_word(side)) for side in (0, 1))
        under_a, under_b = (" and ".join(map(chance, np.exp(pair))) for pair in self._rivals)
        how = "That only tips a near tie" if self._close else "A cosmetic edit could do as much"
        return f"{how}: {names} get {under_a} from A, and {under_b} from B."

    def report(self) -> Json:
        swing = self.swing
        return {
            "text": self.text,
            "near_tie": self.near_tie,
            "swing": swing
            and {
                "side": "ab"[swing.side],
                "text": swing.words.text,
                "tokens": list(swing.words.tokens),
                "chances": list(swing.chances),
            },
            "changes": [
                {"old": c.difference.old, "new": c.difference.new, "chance": c.chance}
                for c in self.culprits
            ],
        }

    def table(self) -> Table:
        """Each difference by itself, where there are several."""
        top = max([1.0, *(culprit.share for culprit in self.culprits)])
        rows = tuple(
            (each.difference.brief(), BarCell(self.chances(each), max(each.share, 0), top))
            for each in self.culprits
        )
        return Table(self.text, ("change", self.culprits_heading) if rows else (), rows)

    @cached_property
    def _partings(self) -> list[Swing]:
        """Each answer's first words that the other lacks."""
        phrases = ((side, _phrase(run, self._at or 0)) for side, run in enumerate(self._runs))
        return [self._swings(side, [phrase])[0] for side, phrase in phrases if phrase]

    @cached_property
    def _first_tokens(self) -> list[Swing]:
        token = AnswerWord("", 0, 0, (self._at or 0,), False)
        return [self._swings(side, [token])[0] for side in (0, 1)]

    @property
    def _close(self) -> bool:
        return all(is_close_call((max(pair), min(pair))) for pair in self._rivals)

    @property
    def _rivals(self) -> list[tuple[float, ...]]:
        """Under each wording, the log-probabilities of A's token and B's where they part."""
        chances = zip(*(swing.chances for swing in self._first_tokens), strict=True)
        return [tuple(np.log(np.maximum(pair, _NEVER)).tolist()) for pair in chances]

    def _swings(self, side: int, phrases: list[AnswerWord]) -> list[Swing]:
        reading = self._readings[side]
        effects = reading.shift, *(control.effect for control in reading.controls)
        logprobs = np.stack([self._runs[side].logprobs, *(each.logprobs for each in effects)])
        found = []
        for words in phrases:
            summed = logprobs[:, list(words.tokens)].sum(axis=1, keepdims=True)
            changes = judge(summed, list(range(2, len(logprobs))))
            own, other = changes.after[:2, 0].tolist()
            verdict, size = VERDICTS[changes.levels[1, 0]], float(changes.sizes[1, 0])
            found.append(Swing(side, words, (other, own) if side else (own, other), verdict, size))
        return found

    def _goes_on(self, side: int) -> str:
        phrase = _phrase(self._runs[side], self._at or 0)
        if phrase is None or phrase.text == _END:
            return "stops"
        return f"writes {quoted(phrase.text)}" if phrase.text.strip() else _spaces(phrase.text)

    def _first_word(self, side: int) -> str:
        text = self._partings[side].words.text
        return text if text == _END else next(iter(text.split()), text)


def _named(
    difference: Difference, verbs: tuple[str, ...] = ("changing", "adding", "removing")
) -> str:
    old, new = difference.quotes(_LONGEST_QUOTE)
    changing, adding, removing = verbs
    if old and new:
        change, where = f"{changing} {old} to {new}", "in"
    else:
        change, where = (f"{adding} {new}", "to") if new else (f"{removing} {old}", "from")
    return f"{change} {where} the instructions" if difference.turn is None else change


def _moves(swing: Swing) -> str:
    before, after = swing.chances
    subject = "stopping there" if swing.words.text == _END else quoted(swing.words.text)
    way = "falls" if after < before else "rises"
    if chance(before) == chance(after):  # too small to print, as a sampled word's may be
        factor = max(before, after) / max(min(before, after), _NEVER)
        return f"the small chance of {subject} {way} {min(factor, 1e6):,.0f}-fold"
    return f"the chance of {subject} {chance_change(before, after)}"


def _spaces(text: str) -> str:
    return "starts a new line" if "\n" in text else "writes a space"


def _phrase(run: Run, at: int) -> AnswerWord | None:
    """From the word that holds this token to the first word that is more than grammar."""
    if at >= len(run.predictions):
        return None
    token, ends = run.answer_tokens[at], run.stop == "end" and at == len(run.predictions) - 1
    words = [word for word in answer_words(run) if word.tokens[-1] >= at][:_LONGEST_PHRASE]
    is_mark = not any(at in word.tokens for word in words) and token.text.strip(" ")
    if ends or is_mark or not words:
        return AnswerWord(_END if ends else token.text, token.start, token.end, (at,), False)
    spoken = takewhile(lambda word: any(map(str.isalnum, word.text)), words)
    last = next((word for word in spoken if word.is_content), words[0])
    start, tokens = words[0].start, tuple(range(at, last.tokens[-1] + 1))
    return AnswerWord(run.answer[start : last.end], start, last.end, tokens, last.is_content)


def _lead_in(run: Run, at: int) -> str:
    """The last few words that both answers share."""
    phrase = _phrase(run, at)
    shared = run.answer[: phrase.start if phrase else None].split()
    words = " ".join(shared[-_LEAD_IN:]).rstrip(",;")
    return f"{'…' if len(shared) > _LEAD_IN else ''}{shorten(label(words))}" if words else ""
