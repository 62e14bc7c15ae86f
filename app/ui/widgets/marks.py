"""What is drawn on a text: tints behind it, lines under it, and attention's shares over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from heedmap.figures.prose import Tint, paint_outline, paint_tint, paint_underline
from heedmap.figures.text import CENTRE, draw_text, text_width
from heedmap.figures.theme import Theme, faded
from heedmap.ui.widgets.text_places import Stretch, TextPlaces


class Share(NamedTuple):
    """A token's part of one head's attention."""

    start: int
    end: int
    strength: float  # 0 to 1
    text: str = ""  # the percentage, for the few that are large enough to be named


@dataclass(frozen=True)
class Marks:
    """All offsets are code points."""

    tints: Sequence[Tint] = ()
    shares: Sequence[Share] = ()  # strongest first
    outlines: Sequence[tuple[Stretch, str]] = ()  # each with a colour of the theme
    underlined: Sequence[Stretch] = ()
    dotted: Sequence[Stretch] = ()
    struck: Sequence[Stretch] = ()

    def paint_behind(
        self, painter: QPainter, places: TextPlaces, shown: Stretch, theme: Theme
    ) -> None:
        def boxes(start: int, end: int) -> list[QRectF]:
            inside = start <= shown[1] and shown[0] <= end
            return places.boxes((max(start, shown[0]), min(end, shown[1]))) if inside else []

        for tint in self.tints:
            for box in boxes(tint.start, tint.end):
                paint_tint(painter, box, tint, theme)
        painter.setPen(QPen(faded(theme.muted, 0.8), 1.2, Qt.PenStyle.DotLine))
        for box in (box for stretch in self.dotted for box in boxes(*stretch)):
            painter.drawLine(box.bottomLeft() - QPointF(0, 1), box.bottomRight() - QPointF(0, 1))
        painter.setPen(QPen(QColor(theme.muted), 1.2))
        for box in (box for stretch in self.struck for box in boxes(*stretch)):
            painter.drawLine(QLineF(box.left(), box.center().y(), box.right(), box.center().y()))
        for box in (box for stretch in self.underlined for box in boxes(*stretch)):
            paint_underline(painter, box, theme)
        for share in self.shares:
            for box in boxes(share.start, share.end)[:1]:
                line = QRectF(box.left(), box.top() - 2, box.width(), 2)
                painter.fillRect(line, faded(theme.attention, 0.1 + 0.9 * share.strength))
        for stretch, colour in self.outlines:
            for box in boxes(*stretch):
                paint_outline(painter, box, getattr(theme, colour))

    def paint_over(self, painter: QPainter, places: TextPlaces, theme: Theme, size: int) -> None:
        """The percentages, each on a small tag that stands on its token."""
        tags: list[QRectF] = []
        for share in (share for share in self.shares if share.text):
            for box in places.boxes((share.start, share.end))[:1]:
                tag = QRectF(0, 0, text_width(share.text, size) + 7, size + 2)
                tag.moveBottomLeft(box.topLeft() + QPointF(0, 1))
                tag.moveRight(min(tag.right(), places.editor.viewport().width()))
                if not any(map(tag.intersects, tags)):
                    tags.append(tag)
                    painter.setPen(Qt.PenStyle.NoPen)
                    painter.setBrush(QColor(theme.attention))
                    painter.drawRoundedRect(tag, 3, 3)
                    draw_text(painter, tag, share.text, theme.panel, size, CENTRE)
