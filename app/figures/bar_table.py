"""A small table whose numbers each have a bar, which may run either way from zero."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from heedmap.figures.text import RIGHT, draw_whole, text_width
from heedmap.figures.theme import Theme
from heedmap.text.wording import signed

_ROW, _HEADER, _GAP = 19, 18, 10
_SIZE = 12
_LONGEST_NAME = 130


@dataclass(frozen=True)
class BarColumn:
    heading: str
    values: Sequence[float]
    text: Callable[[float], str] = signed
    colour: str | None = None  # of the theme; None takes it from each value's sign
    top: float = 0  # the bars span at least 0 to this


@dataclass(frozen=True, eq=False)
class BarTable:
    heading: str
    names: Sequence[str]
    columns: Sequence[BarColumn]
    marked: int | None = None

    @property
    def height(self) -> float:
        return _HEADER + _ROW * len(self.names)

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        step = min(_ROW, (rect.height() - _HEADER) / max(len(self.names), 1))
        rows = [
            QRectF(rect.left(), rect.top() + _HEADER + at * step, rect.width(), step)
            for at in range(len(self.names))
        ]
        painter.save()
        painter.setPen(Qt.PenStyle.NoPen)
        if self.marked is not None:
            painter.setBrush(QColor(theme.control))
            painter.drawRoundedRect(rows[self.marked].adjusted(-4, 0, 4, 0), 4, 4)
        widths = (text_width(name, _SIZE, bold=True) for name in self.names)
        width = min(max([text_width(self.heading, 11), *widths]), _LONGEST_NAME, rect.width() / 2)
        header = QRectF(rect.left(), rect.top(), width, _HEADER - 2)
        draw_whole(painter, header, self.heading, theme.muted, 11)
        for at, (name, row) in enumerate(zip(self.names, rows, strict=True)):
            box = QRectF(row.left(), row.top(), width, step)
            draw_whole(painter, box, name, theme.text, _SIZE, bold=at == self.marked)
        each = (rect.width() - width) / len(self.columns)
        for index, column in enumerate(self.columns):
            left = rect.left() + width + index * each + _GAP
            header = QRectF(left, rect.top(), each - _GAP, _HEADER - 2)
            draw_whole(painter, header, column.heading, theme.muted, 11)
            cells = [QRectF(left, row.top(), header.width(), step) for row in rows]
            _paint_column(painter, column, cells, theme)
        painter.restore()


def _paint_column(
    painter: QPainter, column: BarColumn, cells: Sequence[QRectF], theme: Theme
) -> None:
    texts = [column.text(value) for value in column.values]
    room = max((text_width(text, _SIZE) for text in texts), default=0)
    low, high = min([0, *column.values]), max([column.top, *column.values])
    for cell, value, text in zip(cells, column.values, texts, strict=True):
        number = QRectF(cell.left(), cell.top(), min(room, cell.width()), cell.height())
        draw_whole(painter, number, text, theme.text, _SIZE, RIGHT)
        track = cell.adjusted(room + 5, 0, 0, 0)
        if track.width() >= 8 and high > low:
            scale = track.width() / (high - low)
            start, length = track.left() + (min(value, 0) - low) * scale, abs(value) * scale
            colour = column.colour or ("steering" if value > 0 else "against")
            bar = QRectF(start, track.center().y() - 4.5, max(length, 1), 9)
            painter.fillRect(bar, QColor(getattr(theme, colour)))
