"""How the texts of two wordings differ: a few changes that a reader can follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import regex

from heedmap.engine.engine import common_prefix
from heedmap.runs.alignment import common_subsequence
from heedmap.text.conversation import Conversation
from heedmap.text.wording import counted, quoted
from heedmap.text.words import find_sentences

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_PIECE = regex.compile(rf"[\w--{_UNSPACED}]+(?:['’.][\w--{_UNSPACED}]+)*|(?!\s)\X", regex.V1)
_REWRITTEN_FROM = 3  # pieces: one that matches beside so long a change does so by chance


@dataclass(frozen=True)
class Difference:
    """One stretch of a message, and what the other wording has in its place."""

    turn: int | None  # among the messages after the system prompt; None is the system prompt
    start: int
    old: str
    new: str

    def applied_to(self, conversation: Conversation) -> Conversation:
        text = _texts(conversation)[self.turn]
        text = text[: self.start] + self.new + text[self.start + len(self.old) :]
        if self.turn is None:
            return conversation.with_system(text or None)
        first_turn = 0 if conversation.system is None else 1
        return conversation.with_content(first_turn + self.turn, text)

    def brief(self, length: int = 40) -> str:
        """As in “simply” → “rigorously”, for a card or a table."""
        old, new = self.quotes(length)
        return f"{old} → {new}" if old and new else f"+ {new}" if new else f"− {old}"

    def quotes(self, length: int) -> tuple[str, str]:
        """The old text and the new one. Spaces show only where nothing else differs."""
        texts = self.old.strip(), self.new.strip()
        shown = texts if texts[0] != texts[1] else (self.old, self.new)
        old, new = (quoted(text, length) if text else "" for text in shown)
        return old, new


class _Gap(NamedTuple):
    """A stretch of each text, between two parts that match."""

    start: int
    end: int
    other_start: int
    other_end: int


def changed_stretches(a: str, b: str) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The stretches of each text that the other lacks, word by word: for marking two answers."""
    gaps = _word_changes(a, b, _Gap(0, len(a), 0, len(b)))
    ours, theirs = [gap[:2] for gap in gaps], [gap[2:] for gap in gaps]
    return [span for span in ours if span[0] < span[1]], [
        span for span in theirs if span[0] < span[1]
    ]


def differences(a: Conversation, b: Conversation) -> tuple[Difference, ...]:
    """The changes from A to B in reading order, for the messages that both have."""
    ours, theirs = _texts(a), _texts(b)
    return tuple(
        Difference(turn, start, text[start:end], theirs[turn][other_start:other_end])
        for turn, text in ours.items()
        if theirs.get(turn, text) != text
        for start, end, other_start, other_end in _changes(text, theirs[turn])
    )


def framing_differences(a: Conversation, b: Conversation) -> list[str]:
    """What B has in place of A's number of turns and template settings."""
    more = len(_texts(b)) - len(_texts(a))
    turns = counted(abs(more), "more message" if more > 0 else "fewer message")
    found = {
        turns: more != 0,
        f"{'no' if b.raw else 'the'} chat template": a.raw != b.raw,
        f"{'a' if b.start_token else 'no'} start token": a.start_token != b.start_token,
        f"{'' if b.special_tokens else 'no '}special tokens": a.special_tokens != b.special_tokens,
        f"thinking {'on' if b.thinking else 'off'}": a.thinking != b.thinking,
    }
    return [text for text, differs in found.items() if differs]


def _texts(conversation: Conversation) -> dict[int | None, str]:
    turns = conversation.with_system(None).messages
    return {None: conversation.system or "", **{at: m.content for at, m in enumerate(turns)}}


def _changes(a: str, b: str) -> Iterator[_Gap]:
    """Sentences are matched first, so that a rule which is added or dropped is one change."""
    if a > b:  # so that swapping the sides finds the same changes
        yield from (_Gap(*gap[2:], *gap[:2]) for gap in _changes(b, a))
        return
    ours, theirs = ([(s.start, s.end) for s in find_sentences(text)] for text in (a, b))
    for whole in _unmatched(a, b, _Gap(0, len(a), 0, len(b)), ours, theirs):
        gap = _trimmed(a, b, whole)
        here = _sentence_edges(ours, gap.start, gap.end)
        there = _sentence_edges(theirs, gap.other_start, gap.other_end)
        if gap.start == gap.end:
            here = here[:1] * len(there)
        elif gap.other_start == gap.other_end:
            there = there[:1] * len(here)
        elif len(here) != len(there):
            here, there = [gap.start, gap.end], [gap.other_start, gap.other_end]
        for part, other_part in zip(pairwise(here), pairwise(there), strict=True):
            yield from _word_changes(a, b, _Gap(*part, *other_part))


def _sentence_edges(sentences: Sequence[tuple[int, int]], start: int, end: int) -> list[int]:
    """Each sentence takes the space on one side of it, so that it can be added by itself."""
    inside = [span for span in sentences if start <= span[0] < end]
    if inside and inside[0][0] > start:
        return [start, *(stop for _, stop in inside[:-1]), end]
    return [start, *(first for first, _ in inside[1:]), end]


def _word_changes(a: str, b: str, within: _Gap) -> list[_Gap]:
    ours = [found.span() for found in _PIECE.finditer(a, within.start, within.end)]
    theirs = [found.span() for found in _PIECE.finditer(b, within.other_start, within.other_end)]

    def is_rewritten(gap: _Gap) -> bool:
        texts = a[gap.start : gap.end], b[gap.other_start : gap.other_end]
        return max(len(_PIECE.findall(text)) for text in texts) >= _REWRITTEN_FROM

    gaps: list[_Gap] = []
    for gap in _unmatched(a, b, within, ours, theirs):
        close = gaps and len(_PIECE.findall(a, gaps[-1].end, gap.start)) <= 1
        if close and (is_rewritten(gap) or is_rewritten(gaps[-1])):
            gaps[-1] = gaps[-1]._replace(end=gap.end, other_end=gap.other_end)
        else:
            gaps.append(gap)
    return [_trimmed(a, b, gap) for gap in gaps]


def _unmatched(
    a: str, b: str, within: _Gap, ours: Sequence[tuple[int, int]], theirs: Sequence[tuple[int, int]]
) -> Iterator[_Gap]:
    pairs = common_subsequence([a[i:j] for i, j in ours], [b[i:j] for i, j in theirs])
    matches = [(*ours[i], *theirs[j]) for i, j in pairs]
    start, other_start = within.start, within.other_start
    for end, after, other_end, other_after in (*matches, (within.end, 0, within.other_end, 0)):
        if a[start:end] != b[other_start:other_end]:
            yield _Gap(start, end, other_start, other_end)
        start, other_start = after, other_after


def _trimmed(a: str, b: str, gap: _Gap) -> _Gap:
    """Without the space that both have at either end."""
    old, new = a[gap.start : gap.end], b[gap.other_start : gap.other_end]
    first = _shared_space(old, new)
    last = _shared_space(old[first:][::-1], new[first:][::-1])
    return _Gap(gap.start + first, gap.end - last, gap.other_start + first, gap.other_end - last)


def _shared_space(a: str, b: str) -> int:
    return common_prefix(a[: len(a) - len(a.lstrip())], b)
