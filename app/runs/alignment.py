"""Pairing the tokens or words of two wordings."""

from collections.abc import Hashable, Sequence
from itertools import zip_longest

from rapidfuzz.distance import LCSseq

from heedmap.engine.engine import common_prefix
from heedmap.text.tokenizer import Token

MergedPlace = tuple[int | None, int | None]
"""A place in the merged order: an index in A, in B, or in both."""


def common_subsequence(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The index pairs of a longest common subsequence."""
    blocks = LCSseq.editops(a, b).as_matching_blocks()
    return [(block.a + at, block.b + at) for block in blocks for at in range(block.size)]


def merge(pairs: Sequence[tuple[int, int]], a_length: int, b_length: int) -> list[MergedPlace]:
    """Every index of both sides, in order. A swapped token shares a place with its stand-in.

    Changed stretches are paired from their ends, and what is left over faces a gap.
    """
    places: list[MergedPlace] = []
    i = j = 0
    for a, b in [*pairs, (a_length, b_length)]:
        from_the_end = zip_longest(range(a, i - 1, -1), range(b, j - 1, -1))
        places += reversed(list(from_the_end))
        i, j = a + 1, b + 1
    return places[:-1]


def pair_positions(a: Sequence[int], b: Sequence[int]) -> list[tuple[int, int]]:
    """Which token of A stands for which of B.

    Of equal length, they pair place by place. Otherwise matching tokens pair, and so do changed
    ones, from the end of each changed stretch.
    """
    if len(a) == len(b):
        return [(at, at) for at in range(len(a))]
    places = merge(common_subsequence(a, b), len(a), len(b))
    return [(i, j) for i, j in places if i is not None and j is not None]


def parting(first: Sequence[Token], second: Sequence[Token]) -> int | None:
    """The first token at which two answers differ, or None if they are the same."""
    shared = common_prefix([token.id for token in first], [token.id for token in second])
    return None if shared == len(first) == len(second) else shared


def parted(tokens: Sequence[Token], answer: str, parts_at: int | None) -> str:
    """The answer, with ‖ where it parts from another."""
    if parts_at is None:
        return answer
    cut = tokens[parts_at].start if parts_at < len(tokens) else len(answer)
    return f"{answer[:cut]}‖{answer[cut:]}"
