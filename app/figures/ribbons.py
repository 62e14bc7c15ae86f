"""Ribbons from the words that caused something down to the word that they caused."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPen, QRegion

from heedmap.figures.theme import Theme, faded

_WIDEST, _THINNEST = 9.0, 2.0
_GAP = 1.0  # between ribbons where they land
_BEHIND_TEXT = 0.22  # of a ribbon's opacity
_EVERYWHERE = QRegion(0, 0, 30_000, 30_000)


class Ribbon(NamedTuple):
    cause: QRectF
    effect: QRectF
    strength: float  # -1 to 1; a negative cause pushed against the word


def paint_ribbons(
    painter: QPainter, ribbons: Sequence[Ribbon], lines: Iterable[QRectF], theme: Theme
) -> None:
    """Paint the ribbons from causes to their effects. Behind `lines` of text they fade."""
    if not ribbons:
        return
    text = QRegion()
    for line in lines:
        text += line.adjusted(-2, 2, 2, -2).toRect()
    for region, opacity in ((_EVERYWHERE - text, 1), (text, _BEHIND_TEXT)):
        painter.save()
        painter.setClipRegion(region, Qt.ClipOperation.IntersectClip)
        painter.setOpacity(opacity)
        _paint(painter, ribbons, theme)
        painter.restore()


def _paint(painter: QPainter, ribbons: Sequence[Ribbon], theme: Theme) -> None:
    """Ribbons that share an end lie side by side there, in an order in which they do not cross."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for ribbon in ribbons:
        leaving = [other for other in ribbons if other.cause == ribbon.cause]
        landing = [other for other in ribbons if other.effect == ribbon.effect]
        leaving.sort(key=lambda other: other.effect.center().x())
        landing.sort(key=lambda other: other.cause.center().x())
        start = QPointF(_lane(ribbon, leaving, ribbon.cause), ribbon.cause.bottom())
        end = QPointF(_lane(ribbon, landing, ribbon.effect), ribbon.effect.top())
        bend = QPointF(0, 0.55 * max(end.y() - start.y(), 12))
        path = QPainterPath(start)
        path.cubicTo(start + bend, end - bend, end)
        colour = theme.steering if ribbon.strength > 0 else theme.against
        pen = QPen(
            faded(colour, (0.24 if theme.dark else 0.18) + 0.17 * abs(ribbon.strength)),
            _width(ribbon),
        )
        pen.setCapStyle(Qt.PenCapStyle.FlatCap)
        painter.strokePath(path, pen)


def _width(ribbon: Ribbon) -> float:
    room = min(ribbon.cause.width(), ribbon.effect.width())
    return max(_THINNEST, min(_WIDEST * abs(ribbon.strength), room))


def _lane(ribbon: Ribbon, bundle: Sequence[Ribbon], word: QRectF) -> float:
    """Where on the word this one of the bundle touches it. On a short word they overlap."""
    widths = [_width(other) + _GAP for other in bundle]
    index = bundle.index(ribbon)
    offset = sum(widths[:index]) + widths[index] / 2 - sum(widths) / 2
    return word.center().x() + offset * min(1, word.width() / sum(widths))
