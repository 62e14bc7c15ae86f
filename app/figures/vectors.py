"""Vectors one above the other, with a thin column for each dimension."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

from heedmap.arrays import Floats
from heedmap.figures.text import CENTRE, RIGHT, draw_text, draw_whole
from heedmap.figures.theme import Theme
from heedmap.text.wording import signed

_NAMES, _RANGE, _FOOT = 74, 38, 15


@dataclass(frozen=True, eq=False)
class Vectors:
    """Each has its own range. The last is the result of the others, and is coloured by sign."""

    by_name: Mapping[str, Floats]

    @property
    def height(self) -> float:
        return 44 * len(self.by_name) + _FOOT

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        step = (rect.height() - _FOOT) / len(self.by_name)
        plot = QRectF(rect.left() + _NAMES, rect.top(), rect.width() - _NAMES - _RANGE, step - 5)
        for index, (name, values) in enumerate(self.by_name.items()):
            box = plot.translated(0, index * step)
            label = QRectF(rect.left(), box.top(), _NAMES - 4, box.height())
            draw_whole(painter, label, name, theme.text, 12)
            last = index == len(self.by_name) - 1
            colours = (theme.steering, theme.against) if last else (theme.attention,) * 2
            _paint_columns(painter, box, values, colours, theme)
        foot = QRectF(plot.left(), rect.bottom() - _FOOT, plot.width(), _FOOT)
        draw_text(painter, foot, "0", theme.muted, 10)
        draw_text(painter, foot, "dimension", theme.muted, 10, CENTRE)
        draw_text(painter, foot, str(len(values) - 1), theme.muted, 10, RIGHT)


def _paint_columns(
    painter: QPainter, box: QRectF, values: Floats, colours: tuple[str, ...], theme: Theme
) -> None:
    top, middle, width = float(np.abs(values).max()), box.center().y(), box.width() / len(values)
    painter.fillRect(QRectF(box.left(), middle - 0.25, box.width(), 0.5), QColor(theme.line))
    for at, value in enumerate(values.tolist()):
        length = value / (top or 1) * box.height() / 2
        column = QRectF(box.left() + at * width, middle, 0.75 * width, -length).normalized()
        painter.fillRect(column, QColor(colours[1] if value < 0 else colours[0]))
    extent = QRectF(box.right() + 2, box.top(), _RANGE - 2, box.height())
    draw_whole(painter, extent, signed(top).replace("+", "±"), theme.muted, 10, RIGHT)
