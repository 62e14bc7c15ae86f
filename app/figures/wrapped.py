"""A few lines of literal text in a box, cut short with an ellipsis."""

from functools import lru_cache

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QTextLayout, QTextOption

from heedmap.figures.text import draw_text, drawable, font

LEADING = 1.36  # a line's height, in font sizes
_NARROWEST_LETTER = 2  # pixels


def draw_wrapped(painter: QPainter, rect: QRectF, text: str, colour: str, size: int) -> None:
    """Draw wrapped text from the top, as many lines as fit."""
    height = LEADING * size
    most = max(int((rect.height() + 1) // height), 1)
    width = int(rect.width())
    for index, line in enumerate(
        _lines(text[: most * width // _NARROWEST_LETTER], size, width, most)
    ):
        box = QRectF(rect.left(), rect.top() + index * height, rect.width(), height)
        draw_text(painter, box, line, colour, size)


@lru_cache(maxsize=512)
def _lines(text: str, size: int, width: int, most: int) -> list[str]:
    """The last holds all that is left."""
    shown = drawable(" ".join(text.split()))
    layout, option = QTextLayout(shown, font(size)), QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    layout.setTextOption(option)
    starts: list[int] = []
    layout.beginLayout()
    while len(starts) < most and (line := layout.createLine()).isValid():
        line.setLineWidth(width)
        starts.append(2 * line.textStart())
    layout.endLayout()
    units = shown.encode("utf-16-le")  # as Qt counts
    parts = zip(starts, [*starts[1:], len(units)], strict=False)
    return [units[start:end].decode("utf-16-le").rstrip() for start, end in parts]
