"""Where a known word stands in a ranking, and where chance would put it."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from benchmarks.faithfulness.methods import Scored


def place(word: str, scored: Sequence[Scored]) -> int:
    """From 1. Repeats count as one word, at their best score, and a tie counts against it."""
    best: dict[str, float] = {}
    for each in sorted(scored, key=lambda each: each.score):
        best[each.text.casefold()] = each.score
    return sum(score >= best[word.casefold()] for score in best.values())


def places_by_chance(scored: Sequence[Scored]) -> range:
    """Each is as likely as the others."""
    return range(1, len({each.text.casefold() for each in scored}) + 1)


def share(truths: Iterable[float | None]) -> str:
    """Blank where the method has nothing to say."""
    known = [truth for truth in truths if truth is not None]
    return f"{100 * fmean(known):.3g}%" if known else ""
