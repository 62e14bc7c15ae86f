"""Running text with tinted words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter

from app.figures.text import draw_text, text_width
from app.figures.theme import Theme, faded

# Words with their trailing spaces; a very long word may break anywhere.
_PIECE = regex.compile(r"\n|(?:(?!\s)\X){1,30}[^\S\n]*|[^\S\n]+")


class Tint(NamedTuple):
    start: int  # code points
    end: int
    strength: float  # 0 to 1
    colour: str = "steering"  # of the theme


def paint_tint(painter: QPainter, box: QRectF, tint: Tint, theme: Theme) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    # The strongest tint still leaves the text on it readable.
    painter.setBrush(faded(getattr(theme, tint.colour), 0.62 * tint.strength))
    painter.drawRoundedRect(box.adjusted(-1.5, 0, 1.5, 0), 4, 4)


@dataclass(frozen=True, eq=False)
class Prose:
    text: str
    tints: Sequence[Tint] = ()
    heading: str = ""  # in the left margin
    size: int = 15
    muted: bool = False

    def height(self, width: float) -> float:
        return len(list(self._lines(width - self._margin))) * self._line_height

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        box = QRectF(rect.left(), rect.top(), self._margin, self._line_height)
        draw_text(painter, box, self.heading, theme.muted, 11)
        box = QRectF(box.right(), box.top(), rect.width() - self._margin + 40, self._line_height)
        for start, end in self._lines(rect.width() - self._margin):
            for tint in self.tints:
                if tint.start < end and start < tint.end:
                    left, right = (
                        text_width(self.text[start:at], self.size)
                        for at in (max(tint.start, start), min(tint.end, end))
                    )
                    area = QRectF(box.left() + left, box.top() + 2, right - left, box.height() - 4)
                    paint_tint(painter, area, tint, theme)
            colour = theme.muted if self.muted else theme.text
            draw_text(painter, box, self.text[start:end], colour, self.size)
            box.translate(0, self._line_height)

    @property
    def _margin(self) -> float:
        return 64 if self.heading else 0

    @property
    def _line_height(self) -> float:
        return round(self.size * 1.6)

    def _lines(self, width: float) -> Iterator[tuple[int, int]]:
        start, used = 0, 0.0
        for piece in _PIECE.finditer(self.text):
            if used and used + text_width(piece[0].rstrip(" "), self.size) > width:
                yield start, piece.start()
                start, used = piece.start(), 0
            used += text_width(piece[0], self.size)
            if piece[0] == "\n":
                yield start, piece.end()
                start, used = piece.end(), 0
        if start < len(self.text):
            yield start, len(self.text)
