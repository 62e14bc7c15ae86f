"""What is drawn on a text: tints behind it, and attention lights and percentages under it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from app.figures.prose import Tint, paint_tint
from app.figures.text import draw_text, text_width
from app.figures.theme import Theme, faded
from app.text.wording import percent
from app.ui.widgets.text_places import Span, TextPlaces


class Light(NamedTuple):
    start: int
    end: int
    share: float


@dataclass(frozen=True)
class Marks:
    """All offsets are code points."""

    tints: Sequence[Tint] = ()
    lights: Sequence[Light] = ()  # strongest first
    peak: float = 1.0  # the share that is drawn at full strength
    outlines: Sequence[tuple[Span, str]] = ()  # each with a colour of the theme
    dotted: Sequence[Span] = ()

    def paint(self, painter: QPainter, places: TextPlaces, theme: Theme) -> None:
        first, last = places.visible()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for tint in self.tints:
            if tint.start <= last and first <= tint.end:
                for box in places.boxes((max(tint.start, first), min(tint.end, last))):
                    paint_tint(painter, box, tint, theme)
        self._paint_lights(
            painter, places, theme, [x for x in self.lights if first <= x.start <= last]
        )
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(QColor(theme.muted), 1.2, Qt.PenStyle.DotLine))
        for box in (box for span in self.dotted for box in places.boxes(span)):
            painter.drawLine(box.bottomLeft() - QPointF(0, 1), box.bottomRight() - QPointF(0, 1))
        for span, colour in self.outlines:
            painter.setPen(QPen(QColor(getattr(theme, colour)), 1.3))
            for box in places.boxes(span):
                painter.drawRoundedRect(box.adjusted(-2, -0.5, 2, 0.5), 4, 4)

    def _paint_lights(
        self, painter: QPainter, places: TextPlaces, theme: Theme, lights: Sequence[Light]
    ) -> None:
        colour = theme.attention
        written: list[QRectF] = []
        for light in lights:
            strength = min(1.0, light.share / self.peak) ** 0.6
            for box in places.boxes((light.start, light.end))[:1]:
                bar = QRectF(box.left(), box.bottom() + 1, box.width(), 2.5)
                painter.fillRect(bar, faded(colour, 0.08 + 0.92 * strength))
                text = percent(light.share)
                area = QRectF(box.left(), box.bottom() + 3.5, text_width(text, 9) + 3, 10)
                area.moveRight(min(area.right(), places.editor.viewport().width()))
                if not any(map(area.intersects, written)):
                    written.append(area)
                    draw_text(painter, area, text, faded(colour, 0.75 + 0.25 * strength), 9)
