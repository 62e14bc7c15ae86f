"""The labels along one side of a grid, thinned so that they never overlap."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from app.figures.text import drawable, text_width

LABEL_SIZE = 11
LINE = 12.5  # the room that a label needs across its reading direction


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    labels: Sequence[str]
    faint: frozenset[int] = frozenset()  # template and answer, beside the user's own words
    only_in: dict[int, int] | None = None  # places that only one side has, and which
    marked: tuple[int, ...] = ()
    favoured: tuple[int, ...] = ()  # the first to keep their labels when not all can

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def widest(self) -> float:
        longest = heapq.nlargest(12, set(self.labels), key=lambda text: len(drawable(text)))
        return max((text_width(text, LABEL_SIZE, bold=True) for text in longest), default=0)

    def changed(self, **changes: Any) -> "Axis":
        """A copy that keeps the measured width, since the pointer makes one at every move."""
        copy = replace(self, **changes)
        vars(copy)["widest"] = self.widest
        return copy

    def thinned(self, start: float, stop: float, cells_per_label: float) -> list[int]:
        """The places that get a label. A mark displaces its neighbours, and moves no others."""
        step = max(1, math.ceil(cells_per_label))
        first, last = max(0, math.ceil(start - 0.5)), min(len(self), math.floor(stop + 0.5))

        def spaced(places: Iterable[int]) -> list[int]:
            chosen: list[int] = []
            taken: set[int] = set()
            for place in places:
                if first <= place < last and place not in taken:
                    chosen.append(place)
                    taken.update(range(place - step + 1, place + step))
            return chosen

        regular = range(first, last, max(1, step // 4))
        return spaced((*self.marked, *spaced((*(self.only_in or ()), *self.favoured, *regular))))
