"""Results as rows of text, so that the terminal and the window show the same thing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self


class BarCell(str):
    """A cell whose text may be drawn after a bar, as long as `value` is of `largest`."""

    share: float

    def __new__(cls, text: str, value: float, largest: float) -> Self:
        cell = super().__new__(cls, text)
        cell.share = abs(value / largest) if largest else 0
        return cell


class MarkedCell(str):
    """A cell with parts to be marked: the start and end of each, and whether it is good."""

    marks: Sequence[tuple[int, int, bool]]

    def __new__(cls, text: str, marks: Sequence[tuple[int, int, bool]] = ()) -> Self:
        cell = super().__new__(cls, text)
        cell.marks = marks
        return cell


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    notes: tuple[str, ...] = ()  # small print
    text: str = ""  # prose between the rows and the notes, which keeps its line ends
