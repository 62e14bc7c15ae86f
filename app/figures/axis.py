"""The labels along one side of a grid, thinned so that they never overlap."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from heedmap.figures.text import drawable, text_width

LABEL_SIZE = 11
LINE = 12.5  # the room that a label needs across its reading direction
_WITH_GAP = 1.7  # times that, with the sign of a gap beside it
_LONG_LABEL = 5  # characters


def with_positions(labels: Sequence[str], positions: Iterable[int]) -> list[str]:
    """Each label that stands more than once gets its token's position beside it."""
    counts = Counter(labels)
    return [
        f"{text} ({at})" if text and counts[text] > 1 else text
        for text, at in zip(labels, positions, strict=True)
    ]


_MOST_KEPT = 8


@dataclass(frozen=True, eq=False)
class Axis:
    name: str  # it may go on after a colon with its meaning
    labels: Sequence[str]
    faint: frozenset[int] = frozenset()  # template and answer, beside the user's own words
    only_in: dict[int, int] | None = None  # places that only one side has, and which
    marked: tuple[int, ...] = ()
    stressed: tuple[int, ...] = ()  # labelled like marks, but not outlined
    favoured: tuple[int, ...] = ()  # the first to keep their labels when not all can

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def of_words(self) -> bool:
        """Whether the labels are text, and not a mere count."""
        return not all(text.isdigit() for text in self.labels)

    @cached_property
    def widest(self) -> float:
        longest = heapq.nlargest(12, set(self.labels), key=lambda text: len(drawable(text)))
        return max((text_width(text, LABEL_SIZE, bold=True) for text in longest), default=0)

    @cached_property
    def _steady(self) -> dict[object, list[int]]:
        """The labels that stay while the marks move, for each zoom and size."""
        return {}

    def name_within(self, room: float) -> str:
        return self.name if text_width(self.name, 11) <= room else self.name.partition(":")[0]

    def changed(self, **changes: Any) -> "Axis":
        """A copy that keeps what was measured, since the pointer makes one at every move."""
        copy = replace(self, **changes)
        vars(copy).update(widest=self.widest, of_words=self.of_words, _steady=self._steady)
        return copy

    def thinned(self, start: float, stop: float, cells_per_label: float) -> list[int]:
        """The places that get a label. A mark displaces its neighbours, and moves no others.

        Where not all fit, room is left for a sign of each gap, and long labels are preferred:
        evenly spaced words would read as a sentence that nobody wrote.
        """
        room = _WITH_GAP if self.of_words and cells_per_label > 1 else 1
        step = max(1, math.ceil(room * cells_per_label))
        first, last = max(0, math.ceil(start - 0.5)), min(len(self), math.floor(stop + 0.5))

        def spaced(places: Iterable[int]) -> list[int]:
            chosen: list[int] = []
            taken: set[int] = set()
            for place in places:
                if first <= place < last and place not in taken:
                    chosen.append(place)
                    taken.update(range(place - step + 1, place + step))
            return chosen

        key = first, last, step, self.favoured
        if key not in self._steady:
            others = list(range(first, last, max(1, step // 8)))
            if self.of_words:
                others.sort(key=lambda place: -min(len(self.labels[place]), _LONG_LABEL))
            if len(self._steady) > _MOST_KEPT:
                self._steady.clear()
            self._steady[key] = spaced((*(self.only_in or ()), *self.favoured, *others))
        steady = self._steady[key]
        return spaced((*self.marked, *self.stressed, *steady))

    def gaps(self, labelled: Iterable[int]) -> list[float]:
        """The middle of each stretch of words that has lost its labels."""
        pairs = pairwise(sorted(labelled)) if self.of_words else ()
        return [(before + after) / 2 for before, after in pairs if after - before > 1]
