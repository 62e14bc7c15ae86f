"""A margin as it builds up: a column for each layer, and a step in it for each of its blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter

from heedmap.arrays import Floats
from heedmap.figures.text import CENTRE, RIGHT, draw_text, draw_upward, draw_whole, text_width
from heedmap.figures.theme import Theme
from heedmap.text.wording import shorten, signed

_LEFT, _RIGHT, _TOP, _LINE = 68, 40, 8, 16
_WIDEST_COLUMN = 80


@dataclass(frozen=True, eq=False)
class Waterfall:
    """The numbers under it add up to the margin. The first column holds what no block adds."""

    start: dict[str, float]  # by name: the embedding, the biases, and perhaps the entropy
    steps: Floats  # [layer, block]
    guesses: Sequence[str] = ()  # after each layer, the likeliest token
    marked: int | None = None

    height = 400

    @cached_property
    def totals(self) -> Floats:
        """Before each step, and after the last."""
        return np.cumsum([sum(self.start.values()), *self.steps.ravel()], dtype=np.float32)

    def plot(self, rect: QRectF) -> QRectF:
        """Where the layers' bars go."""
        column, (numbers, guesses) = self._column(rect), self._row_heights(rect)
        below = _LINE * (1 + len(self.start)) + 2 * numbers + guesses + 4
        width, height = column * len(self.steps), max(rect.height() - _TOP - below, 20)
        return QRectF(rect.left() + _LEFT + max(column, 36), rect.top() + _TOP, width, height)

    def layer_at(self, rect: QRectF, point: QPointF) -> int | None:
        layer = int((point.x() - self.plot(rect).left()) // self._column(rect))
        return layer if 0 <= layer < len(self.steps) else None

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        plot, column = self.plot(rect), self._column(rect)
        colours, first = (theme.attention, theme.side_b), rect.left() + _LEFT
        if self.marked is not None:
            left = plot.left() + self.marked * column
            painter.fillRect(QRectF(left, rect.top(), column, rect.height()), QColor(theme.chip))
        low, high = min(float(self.totals.min()), 0), max(float(self.totals.max()), 0)

        def y(margin: float) -> float:
            return plot.bottom() - plot.height() * (margin - low) / ((high - low) or 1)

        def bar(left: float, width: float, before: float, after: float, colour: str) -> None:
            painter.fillRect(QRectF(left, y(after) - 0.4, 1.5 * width, 0.8), theme.line)
            box = QRectF(left, y(before), width, y(after) - y(before)).normalized()
            painter.fillRect(box.adjusted(width / 10, -0.5, -width / 10, 0.5), QColor(colour))

        totals = self.totals.tolist()
        painter.fillRect(QRectF(first, y(0) - 0.4, plot.right() - first, 0.8), theme.muted)
        draw_text(painter, QRectF(first - 26, y(0) - 6, 20, 12), "0", theme.muted, 11, RIGHT)
        name = QRectF(rect.left(), plot.top(), 14, plot.height())
        draw_upward(painter, name, "margin" if plot.height() >= 40 else "", theme.muted)
        bar(plot.left() - column / 2 - 8, column / 2, 0, totals[0], theme.muted)
        for at in range(self.steps.size):
            left = plot.left() + at * column / 2
            bar(left, column / 2, totals[at], totals[at + 1], colours[at % 2])
        end = QRectF(plot.right() + 3, y(totals[-1]) - 7, _RIGHT - 3, 14)
        draw_whole(painter, end, signed(totals[-1]), theme.text, 12, bold=True)
        self._paint_numbers(painter, rect, colours, theme)

    def _column(self, rect: QRectF) -> float:
        room, layers = rect.width() - _LEFT - _RIGHT, len(self.steps)
        return max(min(room / (layers + 1), (room - 36) / layers, _WIDEST_COLUMN), 1)

    def _row_heights(self, rect: QRectF) -> tuple[int, int]:
        """Of numbers and of guesses. In narrow columns they stand upright, and so need more."""
        column = self._column(rect)
        guesses = (_LINE if column >= 60 else 66) if self.guesses and rect.height() >= 300 else 0
        return _LINE if column >= 34 else 38, guesses

    def _paint_numbers(
        self, painter: QPainter, rect: QRectF, colours: Sequence[str], theme: Theme
    ) -> None:
        plot, column = self.plot(rect), self._column(rect)
        numbers, guesses = self._row_heights(rect)
        top, size = plot.bottom() + 4, int(min(11, max(column - 1, 7)))

        def row(name: str, ink: str, height: int, texts: Sequence[str], strong: list[bool]) -> None:
            nonlocal top
            draw_text(painter, QRectF(rect.left(), top, _LEFT - 4, height), name, ink, 11, RIGHT)
            for layer, (text, stressed) in enumerate(zip(texts, strong, strict=True)):
                box = QRectF(plot.left() + layer * column, top, column, height)
                colour = theme.text if stressed else theme.muted
                if height > _LINE:
                    draw_upward(painter, box, text, colour, size)
                else:
                    draw_whole(painter, box.adjusted(-2, 0, 2, 0), text, colour, 11, CENTRE)
            top += height

        count, every = len(self.steps), math.ceil((text_width("00", 11) + 2) / column)
        layers = ["" if layer % every else str(layer) for layer in range(count)]
        row("layer", theme.muted, _LINE, layers, [False] * count)
        for name, share in self.start.items():
            box = QRectF(rect.left() + _LEFT, top, plot.left() - rect.left() - _LEFT, _LINE)
            draw_whole(painter, box, signed(share), theme.text, 11, CENTRE)
            row(name, theme.muted, _LINE, (), [])
        for name, colour, steps in zip(("attention", "MLP"), colours, self.steps.T, strict=True):
            large = np.abs(steps) >= np.abs(self.steps).max() / 4
            row(name, colour, numbers, [signed(step) for step in steps], large.tolist())
        if guesses:
            texts = [shorten(guess, 9) for guess in self.guesses]
            row("top guess", theme.muted, guesses, texts, [True] * count)
