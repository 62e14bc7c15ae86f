"""Fonts and single lines of literal text. Sizes are logical pixels."""

import threading
from functools import cache, lru_cache

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QFontMetricsF, QPainter

from app.analysis.wording import visible
from app.files import resource

LEFT = Qt.AlignmentFlag.AlignLeft
RIGHT = Qt.AlignmentFlag.AlignRight
CENTRE = Qt.AlignmentFlag.AlignHCenter


def font(size: int, bold: bool = False, mono: bool = False) -> QFont:
    # A font that has been used is tied to its thread, and exports paint on their own.
    return _font(size, bold, mono, threading.get_ident())


@cache
def _font(size: int, bold: bool, mono: bool, _thread: int) -> QFont:
    _load_bundled_fonts()
    result = QFont("DejaVu Sans Mono" if mono else "DejaVu Sans")
    result.setPixelSize(size)
    result.setBold(bold)
    # Without hinting, text has the same width on screen and in an export of any size.
    result.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return result


@lru_cache(maxsize=1 << 14)
def drawable(text: str) -> str:
    """Characters that no installed font has become their codes, in place of empty boxes."""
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
    text = _elided(text, size, bold, int(rect.width() + 1))
    spare = rect.width() - text_width(text, size, bold)
    x = rect.left() + spare * {LEFT: 0, CENTRE: 0.5, RIGHT: 1}[align]
    painter.setFont(font(size, bold))
    painter.setPen(QColor(colour))
    painter.drawText(QPointF(x, rect.center().y() + 0.35 * size), text)


def draw_upward(painter: QPainter, rect: QRectF, text: str, colour: str, size: int = 11) -> None:
    painter.save()
    painter.translate(rect.bottomLeft())
    painter.rotate(-90)
    draw_text(painter, QRectF(0, 0, rect.height(), rect.width()), text, colour, size, CENTRE)
    painter.restore()


@lru_cache(maxsize=1 << 14)
def _elided(text: str, size: int, bold: bool, width: int) -> str:
    metrics = QFontMetricsF(font(size, bold))
    return metrics.elidedText(drawable(text), Qt.TextElideMode.ElideRight, width)


@cache
def _glyph_or_code(character: str) -> str:
    code = ord(character)
    shapes_others = code in (0x200C, 0x200D) or 0xFE00 <= code <= 0xFE0F
    return (
        character if shapes_others or QFontMetricsF(font(12)).inFontUcs4(code) else f"U+{code:04X}"
    )


@cache
def _load_bundled_fonts() -> None:
    for path in resource("fonts").glob("*.ttf"):
        QFontDatabase.addApplicationFont(str(path))
