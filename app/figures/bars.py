"""Rows of labelled bars, which run either way from zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from heedmap.figures.text import RIGHT, draw_text, text_width
from heedmap.figures.theme import Theme, faded

ROW_HEIGHT = 24
HEADER_HEIGHT = 18
_SIZE, _SMALL = 13, 11
_INDENT = 14
_SHORTEST_TRACK = 48
_MEASURED_ROWS = 200  # for the columns' widths


@dataclass(frozen=True)
class Bar:
    name: str
    value: float | None  # None draws no bar, and a negative one points left
    cells: tuple[str, ...] = ()  # right of the bar
    faint: bool = False
    note: str = ""  # after the name
    depth: int = 0  # of its indent
    opened: bool | None = None  # whether the rows under it are shown; None if it has none

    def __str__(self) -> str:
        against = "against" if (self.value or 0) < 0 else ""
        return ", ".join(filter(None, (self.name, self.note, against, *self.cells)))


@dataclass(frozen=True, eq=False)
class Bars:
    bars: Sequence[Bar]
    colour: str = "steering"  # of the theme
    headings: tuple[str, ...] = ()  # over the names, the bars and each cell
    selected: int | None = None
    title: str = ""
    top: float = 0  # the value of a full bar, unless one is larger

    @property
    def height(self) -> int:
        rows = len(self.bars) + (1 if self.title else 0)
        return rows * ROW_HEIGHT + (HEADER_HEIGHT if self.headings else 0)

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        top = rect.top()
        if self.title:
            box = QRectF(rect.left() + 6, top, rect.width() - 6, ROW_HEIGHT - 4)
            draw_text(painter, box, self.title, theme.text, 12, bold=True)
            top += ROW_HEIGHT
        if self.headings:
            self.paint_header(painter, QRectF(rect.left(), top, rect.width(), HEADER_HEIGHT), theme)
            top += HEADER_HEIGHT
        for index in range(min(len(self.bars), int((rect.bottom() - top + 1) // ROW_HEIGHT))):
            row = QRectF(rect.left(), top + index * ROW_HEIGHT, rect.width(), ROW_HEIGHT)
            self.paint_row(painter, row, index, theme)

    def paint_header(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        name, track, *cells = self._boxes(rect)
        zero = self._zero(track)
        draw_text(painter, name, self.headings[0], theme.muted, _SMALL)
        after = track.adjusted(zero - track.left(), 0, 0, 0)
        if after.width() >= text_width(self.headings[1], _SMALL):
            draw_text(painter, after, self.headings[1], theme.muted, _SMALL)
        if self._range[0] < 0:
            before = QRectF(zero - 66, rect.top(), 60, rect.height())
            draw_text(painter, before, "against", theme.muted, _SMALL, RIGHT)
        for heading, box in zip(self.headings[2:], cells, strict=False):
            draw_text(painter, box, heading, theme.muted, _SMALL, RIGHT)

    def paint_row(self, painter: QPainter, rect: QRectF, index: int, theme: Theme) -> None:
        bar = self.bars[index]
        name, track, *cells = self._boxes(rect)
        painter.save()
        painter.setPen(Qt.PenStyle.NoPen)
        if index == self.selected:
            painter.setBrush(faded(theme.control, 0.7))
            painter.drawRoundedRect(rect, 6, 6)
        self._paint_bar(painter, bar, track, theme)
        if bar.opened is not None:
            draw_text(painter, name, "▾" if bar.opened else "▸", theme.muted, _SIZE)
        name.setLeft(name.left() + self._indent(bar))
        note = text_width(bar.note, _SMALL) + 8 if bar.note else 0
        note = note if note < name.width() / 2 else 0
        ink = theme.muted if bar.faint else theme.text
        draw_text(painter, name.adjusted(0, 0, -note, 0), bar.name, ink, _SIZE)
        draw_text(painter, name.translated(0, 1), bar.note if note else "", theme.muted, 11, RIGHT)
        for at, (text, box) in enumerate(zip(bar.cells, cells, strict=False)):
            draw_text(painter, box, text, theme.muted if at else ink, 12, RIGHT)
        painter.restore()

    def _paint_bar(self, painter: QPainter, bar: Bar, track: QRectF, theme: Theme) -> None:
        least, most = self._range
        zero = self._zero(track)
        if bar.value is not None:
            length = max(2.0, abs(bar.value) / (most - least) * track.width())
            left = zero - length if bar.value < 0 else zero
            colour = theme.against if bar.value < 0 else getattr(theme, self.colour)
            painter.setBrush(faded(colour, 0.35 if bar.faint else 1))
            painter.drawRoundedRect(QRectF(left, track.center().y() - 6, length, 12), 3, 3)
        if least < 0:
            painter.setPen(QPen(QColor(theme.line), 1))
            painter.drawLine(QPointF(zero, track.top()), QPointF(zero, track.bottom()))

    def _zero(self, track: QRectF) -> float:
        least, most = self._range
        return track.left() - least / (most - least) * track.width()

    def _indent(self, bar: Bar) -> int:
        return _INDENT * (bar.depth + self._opens)

    def _boxes(self, rect: QRectF) -> list[QRectF]:
        """Those of the name, the bar and each cell. A narrow list gives up its last cells."""
        inner = rect.adjusted(6, 0, -6, 0)
        name, *cells = self._widths
        name = min(name, 0.55 * inner.width())
        while len(cells) > 1 and inner.width() - name - sum(cells) < _SHORTEST_TRACK:
            cells.pop()
        track = max(inner.width() - name - sum(cells), _SHORTEST_TRACK)
        boxes, left = [], inner.left()
        for width in (inner.width() - track - sum(cells), track, *cells):
            boxes.append(QRectF(left, rect.top(), width, rect.height()))
            left += width
        boxes[0].adjust(0, 0, -10, 0)
        return boxes

    @cached_property
    def _opens(self) -> bool:
        return any(bar.opened is not None for bar in self.bars)

    @cached_property
    def _range(self) -> tuple[float, float]:
        values = [bar.value or 0 for bar in self.bars]
        least, most = min([0, *values]), max([self.top, *values])
        return least, max(most, -0.4 * least) or 1  # each side keeps room for its heading

    @cached_property
    def _widths(self) -> list[float]:
        bars = self.bars[:_MEASURED_ROWS]
        names = (
            self._indent(bar) + text_width(bar.name, _SIZE) + text_width(bar.note, _SMALL) * 1.3
            for bar in bars
        )
        cells = [text_width(heading, _SMALL) for heading in self.headings[2:]]
        for bar in bars:
            own = [text_width(text, 12) for text in bar.cells]
            cells = [max(pair) for pair in zip_longest(cells, own, fillvalue=0)]
        return [max([60, *names]) + 14, *(width + 12 for width in cells)]
