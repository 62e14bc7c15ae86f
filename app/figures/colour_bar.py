"""The key to a figure's colours."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from heedmap.figures.raster import fill_cells, is_vector, to_image
from heedmap.figures.scale import Scale
from heedmap.figures.text import draw_upward, draw_whole, text_width
from heedmap.figures.theme import Theme

COLOUR_BAR_WIDTH = 74
_STEPS = 128


def paint_colour_bar(painter: QPainter, beside: QRectF, scale: Scale, theme: Theme) -> None:
    """Paint a scale's bar to the right of `beside`, from its top down."""
    height = min(beside.height(), max(170, text_width(scale.name, 10) + 4))
    bar = QRectF(beside.right() + 12, beside.top(), 9, height)
    colours = scale.palette(theme)[scale.levels(scale.values_along(_STEPS))]
    if is_vector(painter):
        step = QRectF(bar.left(), bar.top(), bar.width(), height / _STEPS)
        steps = (step.translated(0, at * step.height()) for at in range(_STEPS))
        fill_cells(painter, zip(steps, colours.tolist(), strict=True), bar)
    else:
        painter.drawImage(bar, to_image(colours[:, None]))
    ticks = scale.values_along(3 if height > 50 else 2)
    for index, value in enumerate(ticks):
        y = bar.top() + (height - 10) * index / (len(ticks) - 1)
        draw_whole(painter, QRectF(bar.right() + 4, y, 36, 10), scale.text(value), theme.muted, 10)
    name = QRectF(bar.right() + 40, bar.top(), 12, max(height, text_width(scale.name, 10)))
    draw_upward(painter, name, scale.name, theme.muted, 10)
