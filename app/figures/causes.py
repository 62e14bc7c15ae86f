"""Signed bars: the words that pushed for a word of the answer, and those that pushed against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from heedmap.figures.bars import HEADER_HEIGHT, ROW_HEIGHT
from heedmap.figures.text import RIGHT, draw_text, text_width
from heedmap.figures.theme import Theme, faded

_NAME, _SMALL = 14, 11
_SHORTEST_TRACK = 70


@dataclass(frozen=True)
class CauseBar:
    name: str
    place: str  # the message that it stands in
    value: float  # negative pushed against
    rerun: bool  # otherwise the value is an estimate, and its bar is hollow
    cells: tuple[str, ...] = ()  # one for each of the list's columns
    faint: bool = False  # the change is too small to count

    def __str__(self) -> str:
        direction = "against" if self.value < 0 else "for"
        return ", ".join(filter(None, (self.name, self.place, direction, *self.cells)))


@dataclass(frozen=True, eq=False)
class CauseBars:
    bars: Sequence[CauseBar]
    headings: tuple[str, ...] = ()  # of the columns right of the bars; a narrow list drops the last
    selected: int | None = None

    @property
    def height(self) -> int:
        return HEADER_HEIGHT + len(self.bars) * ROW_HEIGHT

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        self.paint_header(
            painter, QRectF(rect.left(), rect.top(), rect.width(), HEADER_HEIGHT), theme
        )
        for index in range(len(self.bars)):
            top = rect.top() + HEADER_HEIGHT + index * ROW_HEIGHT
            self.paint_row(
                painter, QRectF(rect.left(), top, rect.width(), ROW_HEIGHT), index, theme
            )

    def paint_header(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        name, _, track, cells = self._boxes(rect)
        draw_text(painter, name, "word", theme.muted, _SMALL)
        zero = self._zero(track)
        draw_text(
            painter,
            track.adjusted(zero - track.left(), 0, 0, 0),
            "pushes for" if track.right() - zero > 64 else "for",
            theme.muted,
            _SMALL,
        )
        if self._range[0] < 0:
            before = QRectF(zero - 66, rect.top(), 60, rect.height())
            draw_text(painter, before, "against", theme.muted, _SMALL, RIGHT)
        for heading, box in zip(self.headings, cells, strict=False):
            draw_text(painter, box, heading, theme.muted, _SMALL, RIGHT)

    def paint_row(self, painter: QPainter, rect: QRectF, index: int, theme: Theme) -> None:
        bar = self.bars[index]
        name, place, track, cells = self._boxes(rect)
        painter.save()
        painter.setPen(Qt.PenStyle.NoPen)
        if index == self.selected:
            painter.setBrush(QColor(theme.chip))
            painter.drawRoundedRect(rect, 6, 6)
        self._paint_bar(painter, bar, track, theme)
        draw_text(painter, name, bar.name, theme.text, _NAME)
        draw_text(painter, place.translated(0, 1), bar.place, theme.muted, _SMALL)
        for at, (text, box) in enumerate(zip(bar.cells, cells, strict=False)):
            strong = at == 0 and not bar.faint
            ink = theme.text if strong else theme.muted
            draw_text(painter, box, text, ink, 12 if at else 13, RIGHT)
        painter.restore()

    def _paint_bar(self, painter: QPainter, bar: CauseBar, track: QRectF, theme: Theme) -> None:
        least, most = self._range
        zero, middle = self._zero(track), track.center().y()
        length = max(2.0, abs(bar.value) / (most - least) * track.width())
        shape = QRectF(zero - length if bar.value < 0 else zero, middle - 6.5, length, 13)
        colour = theme.against if bar.value < 0 else theme.steering
        painter.setBrush(faded(colour, 0.4 if bar.faint else 1 if bar.rerun else 0.16))
        if not bar.rerun:
            painter.setPen(QPen(faded(colour, 0.7), 1))
            shape.adjust(0.5, 0.5, -0.5, -0.5)
        painter.drawRoundedRect(shape, 3.5, 3.5)
        if least < 0:
            painter.setPen(QPen(QColor(theme.line), 1))
            painter.drawLine(QPointF(zero, track.top()), QPointF(zero, track.bottom()))

    def _zero(self, track: QRectF) -> float:
        least, most = self._range
        return track.left() - least / (most - least) * track.width()

    def _boxes(self, rect: QRectF) -> tuple[QRectF, QRectF, QRectF, list[QRectF]]:
        """Those of the name, its place, the bar and each cell."""
        inner = rect.adjusted(6, 0, -6, 0)
        name, place, *cells = self._widths
        name = min(name, 0.3 * inner.width())
        while len(cells) > 1 and inner.width() - name - place - sum(cells) < _SHORTEST_TRACK:
            cells.pop()
        track = max(inner.width() - name - place - sum(cells), 10)
        boxes, left = [], inner.left()
        for width in (name, place, track, *cells):
            boxes.append(QRectF(left, rect.top(), width, rect.height()))
            left += width
        return boxes[0].adjusted(0, 0, -8, 0), boxes[1], boxes[2], boxes[3:]

    @cached_property
    def _range(self) -> tuple[float, float]:
        values = [bar.value for bar in self.bars]
        least, most = min([0, *values]), max([0, *values])
        # Each side keeps room for its heading.
        return least, max(most, -0.4 * least) or 1

    @cached_property
    def _widths(self) -> list[float]:
        """They have floors, so that the columns stand still while reruns come in."""
        bars = self.bars[:200]
        names = max([84, *(text_width(bar.name, _NAME) + 16 for bar in bars)])
        places = max([0, *(text_width(bar.place, _SMALL) + 16 for bar in bars if bar.place)])
        cells = [
            max([text_width(heading, _SMALL), *(text_width(bar.cells[at], 13) for bar in bars)])
            for at, heading in enumerate(self.headings)
        ]
        return [names, places, *(max(width, 52) + 16 for width in cells)]
