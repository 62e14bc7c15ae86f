"""Line charts, one above another, that share their steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from heedmap.arrays import Floats
from heedmap.figures.text import CENTRE, RIGHT, draw_text, text_width
from heedmap.figures.theme import Theme, faded

LEFT_MARGIN, RIGHT_MARGIN = 34, 14
_HEADING, _BELOW, _GAP = 26, 22, 12


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    steps: Floats
    values: Floats
    colour: str  # of the theme
    dots: bool = False

    def value_at(self, step: float) -> float | None:
        """The last one measured by then."""
        index = int(np.searchsorted(self.steps, step, side="right"))
        return float(self.values[index - 1]) if index else None


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    note: str
    curves: Sequence[Curve]
    top: float
    share: float  # of the height


@dataclass(frozen=True, eq=False)
class Curves:
    charts: Sequence[Chart]
    steps: int
    marked: int | None = None  # the step whose values are written out; else the last

    def plot(self, rect: QRectF) -> QRectF:
        """What all charts span together."""
        return rect.adjusted(LEFT_MARGIN, 0, -RIGHT_MARGIN, -_BELOW)

    def step_at(self, rect: QRectF, x: float) -> float:
        plot = self.plot(rect)
        return self.steps * (x - plot.left()) / plot.width()

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        whole, top = self.plot(rect), rect.top()
        room = whole.height() + _GAP - len(self.charts) * (_HEADING + _GAP)
        painter.save()
        for chart in self.charts:
            height = room * chart.share / sum(one.share for one in self.charts)
            heading = QRectF(rect.left(), top, rect.width() - RIGHT_MARGIN, _HEADING - 8)
            self._paint_heading(painter, heading, chart, theme)
            plot = QRectF(whole.left(), top + _HEADING, whole.width(), height)
            self._paint_chart(painter, plot, chart, theme)
            top = plot.bottom() + _GAP
        draw_text(painter, QRectF(rect.left(), whole.bottom() + 6, 28, 14), "step", theme.muted, 11)
        for step in _ticks(self.steps, whole.width() / 80, whole_numbers=True):
            box = QRectF(self._x(whole, step) - 40, whole.bottom() + 6, 80, 14)
            spill = box.center().x() + text_width(f"{step:,.0f}", 11) / 2 - rect.right()
            box.translate(-max(spill, 0), 0)
            draw_text(painter, box, f"{step:,.0f}", theme.muted, 11, CENTRE)
        painter.restore()

    def _paint_heading(self, painter: QPainter, box: QRectF, chart: Chart, theme: Theme) -> None:
        """The title, a key with each curve's value, and the note where there is room for it."""
        for curve in reversed(chart.curves):
            value = curve.value_at(self.steps if self.marked is None else self.marked)
            if value is not None:
                text = f"{curve.name} {value:.2f}"
                draw_text(painter, box, text, theme.text, 12, RIGHT)
                box = box.adjusted(0, 0, -text_width(text, 12) - 6, 0)
                swatch = QRectF(box.right() - 12, box.center().y() - 1, 12, 3)
                painter.fillRect(swatch, QColor(getattr(theme, curve.colour)))
                box.setRight(swatch.left() - 14)
        draw_text(painter, box, chart.title, theme.text, 13, bold=True)
        box = box.adjusted(text_width(chart.title, 13, bold=True) + 10, 0, 0, 0)
        if text_width(chart.note, 12) <= box.width():
            draw_text(painter, box, chart.note, theme.muted, 12)

    def _paint_chart(self, painter: QPainter, plot: QRectF, chart: Chart, theme: Theme) -> None:
        def y(value: float) -> float:
            return plot.bottom() - plot.height() * min(value / chart.top, 1)

        for value in _ticks(chart.top, max(plot.height() / 30, 3)):
            painter.setPen(QPen(faded(theme.line, 0.5 if value else 1), 1))
            painter.drawLine(QPointF(plot.left(), y(value)), QPointF(plot.right(), y(value)))
            box = QRectF(plot.left() - LEFT_MARGIN, y(value) - 7, LEFT_MARGIN - 7, 14)
            draw_text(painter, box, f"{value:g}", theme.muted, 11, RIGHT)
        if self.marked is not None:
            x = self._x(plot, self.marked)
            painter.setPen(QPen(QColor(theme.muted), 1, Qt.PenStyle.DashLine))
            painter.drawLine(QPointF(x, plot.top()), QPointF(x, plot.bottom()))
        for curve in chart.curves:
            pairs = zip(curve.steps.tolist(), curve.values.tolist(), strict=True)
            points = [QPointF(self._x(plot, step), y(value)) for step, value in pairs]
            colour = QColor(getattr(theme, curve.colour))
            if curve.dots or len(points) == 1:
                painter.setPen(QPen(QColor(theme.panel), 1))
                painter.setBrush(colour)
                for point in points:
                    painter.drawEllipse(point, 3.4, 3.4)
            else:
                round_ends = Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin
                painter.setPen(QPen(colour, 1.8, Qt.PenStyle.SolidLine, *round_ends))
                painter.drawPolyline(QPolygonF(points))

    def _x(self, plot: QRectF, step: float) -> float:
        return plot.left() + plot.width() * step / self.steps


def _ticks(top: float, most: float, whole_numbers: bool = False) -> list[float]:
    """Round numbers from 0 to `top`, with at most `most` gaps between them."""
    least = max(top / max(most, 1), 1 if whole_numbers else 0)
    power = 10.0 ** math.floor(math.log10(least))
    gap = next(size * power for size in (1, 2, 5, 10) if size * power >= least * 0.999)
    return [round(index * gap, 9) for index in range(int(top / gap * 1.0001) + 1)]
