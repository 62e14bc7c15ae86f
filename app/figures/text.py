"""Fonts and single lines of literal text. Sizes are logical pixels."""

import threading
from functools import cache, lru_cache
from typing import cast

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QFontMetricsF, QPainter, QPen, QStaticText

from heedmap.files import resource
from heedmap.text.wording import visible

LEFT = Qt.AlignmentFlag.AlignLeft
RIGHT = Qt.AlignmentFlag.AlignRight
CENTRE = Qt.AlignmentFlag.AlignHCenter


def font(size: int, bold: bool = False, mono: bool = False) -> QFont:
    return (_kept_font if _on_ui_thread() else _font)(size, bold, mono)


def _font(size: int, bold: bool, mono: bool) -> QFont:
    _load_bundled_fonts()
    result = QFont(["DejaVu Sans Mono"] if mono else ["Inter", "DejaVu Sans"])
    result.setPixelSize(size)
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    result.setFeature(QFont.Tag("calt"), 0)  # or Inter would draw a typed -> as an arrow
    # Without hinting, text has the same width on screen and in an export of any size.
    result.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return result


@lru_cache(maxsize=1 << 14)
def drawable(text: str) -> str:
    """The text as it can be drawn.

    Characters that no installed font has become their codes, in place of empty boxes.
    """
    text = visible(text)
    return text if text.isascii() else "".join(map(_glyph_or_code, text))


@lru_cache(maxsize=1 << 14)
def text_width(text: str, size: int, bold: bool = False) -> float:
    return QFontMetricsF(font(size, bold)).horizontalAdvance(drawable(text))


def draw_text(
    painter: QPainter,
    rect: QRectF,
    text: str,
    colour: str | QColor,
    size: int = 12,
    align: Qt.AlignmentFlag = LEFT,
    bold: bool = False,
) -> None:
    """One line, centred on the rectangle's height and cut to its width."""
    if not text:
        return
    x, y, width, height = cast(tuple[float, float, float, float], rect.getRect())
    shape = _kept_shape if _on_ui_thread() else _shape
    shaped, face, advance, ascent = shape(text, size, bold, int(width + 1))
    if align is not LEFT:
        x += (width - advance) * (1 if align is RIGHT else 0.5)
    painter.setFont(face)
    painter.setPen(_pen(colour) if isinstance(colour, str) else colour)
    painter.drawStaticText(QPointF(x, y + height / 2 + 0.35 * size - ascent), shaped)


def draw_whole(
    painter: QPainter,
    rect: QRectF,
    text: str,
    colour: str | QColor,
    size: int = 12,
    align: Qt.AlignmentFlag = LEFT,
    bold: bool = False,
) -> None:
    """As `draw_text`, for titles and numbers: they are set smaller before they are cut."""
    sizes = range(size, (2 * size) // 3 - 1, -1)
    fitting = (each for each in sizes if text_width(text, each, bold) <= rect.width())
    draw_text(painter, rect, text, colour, next(fitting, sizes[-1]), align, bold)


def draw_upward(painter: QPainter, rect: QRectF, text: str, colour: str, size: int = 11) -> None:
    painter.save()
    painter.translate(rect.bottomLeft())
    painter.rotate(-90)
    draw_text(painter, QRectF(0, 0, rect.height(), rect.width()), text, colour, size, CENTRE)
    painter.restore()


def _shape(text: str, size: int, bold: bool, width: int) -> tuple[QStaticText, QFont, float, float]:
    face = font(size, bold)
    metrics = QFontMetricsF(face)
    line = metrics.elidedText(drawable(text), Qt.TextElideMode.ElideRight, width)
    shaped = QStaticText(line)
    shaped.setTextFormat(Qt.TextFormat.PlainText)
    return shaped, face, metrics.horizontalAdvance(line), metrics.ascent()


# A frame draws hundreds of labels, and shaping them anew would be most of its time.
_kept_font, _kept_shape = cache(_font), lru_cache(maxsize=1 << 12)(_shape)


def _on_ui_thread() -> bool:
    """A font that has been used belongs to its thread, so those that paint exports keep none."""
    return threading.current_thread() is threading.main_thread()


@cache
def _pen(colour: str) -> QPen:
    return QPen(QColor(colour))


@cache
def _glyph_or_code(character: str) -> str:
    code = ord(character)
    shapes_others = code in (0x200C, 0x200D) or 0xFE00 <= code <= 0xFE0F
    return (
        character if shapes_others or QFontMetricsF(font(12)).inFontUcs4(code) else f"U+{code:04X}"
    )


@cache
def _load_bundled_fonts() -> None:
    for path in resource("fonts").glob("*.?tf"):
        QFontDatabase.addApplicationFont(str(path))
