"""The labels along one side of a grid, thinned so that they never overlap."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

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

    def marking(self, places: tuple[int, ...]) -> "Axis":
        """A copy that keeps the measured width, since the pointer makes one at every move."""
        marked = replace(self, marked=places)
        vars(marked)["widest"] = self.widest
        return marked

    def thinned(self, start: float, stop: float, cells_per_label: float) -> list[int]:
        """The places that get a label. A mark displaces its neighbours, and moves no others."""
        step = max(1, math.ceil(cells_per_label))
        first, last = max(0, math.ceil(start - 0.5)), min(len(self), math.floor(stop + 0.5))

        def spaced(places: Iterable[int]) -> list[int]:
            chosen: list[int] = []
            free = np.zeros(len(self), bool)
            free[first:last] = True
            for place in places:
                if place < len(self) and free[place]:
                    chosen.append(place)
                    free[max(0, place - step + 1) : place + step] = False
            return chosen

        regular = range(first, last, max(1, step // 4))
        return spaced((*self.marked, *spaced((*(self.only_in or ()), *self.favoured, *regular))))
