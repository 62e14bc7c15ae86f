"""A margin as it builds up: a row for each layer, and a step in it for each of its two blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPen

from heedmap.arrays import Floats
from heedmap.figures.text import CENTRE, RIGHT, draw_text, draw_whole, text_width
from heedmap.figures.theme import Theme
from heedmap.text.wording import signed

_LEFT, _TOP, _FOOT, _NUMBER, _GUESS = 34, 20, 32, 52, 118
_BLOCKS = ("attention", "feed-forward")
_TALLEST_ROW = 56


@dataclass(frozen=True, eq=False)
class Waterfall:
    start: float  # what no block adds
    steps: Floats  # [layer, block]
    guesses: Sequence[tuple[str, str]] = ()  # after each layer: the likeliest token, and its chance
    marked: int | None = None

    @cached_property
    def totals(self) -> Floats:
        """Before each step, and after the last."""
        return np.cumsum([self.start, *self.steps.ravel()], dtype=np.float32)

    @property
    def height(self) -> float:
        return _TOP + _FOOT + len(self.steps) * (24 if len(self.steps) <= 16 else 16)

    def plot(self, rect: QRectF) -> QRectF:
        beside = 2 * _NUMBER + (_GUESS if self._shows_guesses(rect) else 0) + 8
        plot = rect.adjusted(_LEFT + 8, _TOP, -beside, -_FOOT)
        plot.setHeight(min(plot.height(), _TALLEST_ROW * len(self.steps)))
        return plot

    def layer_at(self, rect: QRectF, point: QPointF) -> int | None:
        plot = self.plot(rect)
        layer = int((point.y() - plot.top()) // (plot.height() / len(self.steps)))
        return layer if 0 <= layer < len(self.steps) else None

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        plot, colours = self.plot(rect), (theme.attention, theme.side_b)
        height = plot.height() / len(self.steps)
        size = int(min(12, max(height - 2, 8)))
        if self.marked is not None:
            row = QRectF(rect.left(), plot.top() + self.marked * height, rect.width(), height)
            painter.fillRect(row, QColor(theme.chip))
        self._paint_frame(painter, rect, plot, colours, theme)
        for layer, steps in enumerate(self.steps.tolist()):
            top = plot.top() + layer * height
            name = QRectF(rect.left(), top, _LEFT - 6, height)
            draw_text(painter, name, str(layer), theme.muted, size, RIGHT)
            for block, step in enumerate(steps):
                before, after = (self._x(plot, at) for at in self.totals[2 * layer + block :][:2])
                bar = QRectF(before, top + block * height / 2, after - before, height / 2)
                inset = height / 14
                painter.fillRect(QRectF(before - 0.4, bar.top(), 0.8, bar.height()), theme.line)
                bar = bar.normalized().adjusted(-0.5, inset, 0.5, -inset)
                painter.fillRect(bar, QColor(colours[block]))
                large = abs(step) >= np.abs(self.steps).max() / 4
                number = QRectF(plot.right() + block * _NUMBER, top, _NUMBER, height)
                ink = theme.text if large else theme.muted
                draw_whole(painter, number, signed(step), ink, size, RIGHT, bold=large)
            if self._shows_guesses(rect):
                guess, chance = self.guesses[layer]
                box = QRectF(rect.right() - _GUESS + 10, top, _GUESS - 12, height)
                draw_text(painter, box.adjusted(0, 0, -38, 0), guess, theme.text, size)
                draw_text(painter, box, chance, theme.muted, size, RIGHT)

    def _shows_guesses(self, rect: QRectF) -> bool:
        return bool(self.guesses) and rect.width() >= 420

    def _x(self, plot: QRectF, margin: float) -> float:
        low, high = min(float(self.totals.min()), 0), max(float(self.totals.max()), 0)
        return plot.left() + plot.width() * (float(margin) - low) / ((high - low) or 1)

    def _paint_frame(
        self, painter: QPainter, rect: QRectF, plot: QRectF, colours: Sequence[str], theme: Theme
    ) -> None:
        header = QRectF(rect.left(), rect.top(), _LEFT - 4, _TOP - 4)
        draw_text(painter, header, "layer", theme.muted, 11, RIGHT)
        for block, (name, colour) in enumerate(zip(("attn", "feed"), colours, strict=True)):
            header = QRectF(plot.right() + block * _NUMBER, rect.top(), _NUMBER, _TOP - 4)
            draw_text(painter, header, name, colour, 11, RIGHT, bold=True)
        if self._shows_guesses(rect):
            header = QRectF(rect.right() - _GUESS + 10, rect.top(), _GUESS - 10, _TOP - 4)
            draw_text(painter, header, "top guess so far", theme.muted, 11)
        left = plot.left()
        for name, colour in zip(_BLOCKS, colours, strict=True):
            painter.fillRect(QRectF(left, rect.top() + 4, 8, 8), QColor(colour))
            key = QRectF(left + 12, rect.top(), text_width(name, 11), _TOP - 4)
            draw_text(painter, key, name, theme.muted, 11)
            left = key.right() + 10

        zero, end = self._x(plot, 0), self._x(plot, self.totals[-1])
        painter.setPen(QPen(QColor(theme.muted), 0.8))
        painter.drawLine(QPointF(zero, plot.top()), QPointF(zero, plot.bottom() + 3))
        tick = QRectF(-24, plot.bottom() + 4, 48, 12)
        if abs(end - zero) > 26:
            draw_text(painter, tick.translated(zero, 0), "0", theme.muted, 11, CENTRE)
        total = signed(float(self.totals[-1]))
        draw_text(painter, tick.translated(end, 0), total, theme.text, 12, CENTRE, bold=True)
        foot = QRectF(plot.left(), plot.bottom() + 18, plot.width(), 13)
        draw_whole(painter, foot, "the margin so far", theme.muted, 11, CENTRE)
