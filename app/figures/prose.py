"""Running text with tinted words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QTextLayout, QTextOption

from heedmap.figures.text import draw_text, font
from heedmap.figures.text_lines import (
    has_endless_word,
    has_right_to_left,
    line_boxes,
    spelled_out,
    utf16_offsets,
)
from heedmap.figures.theme import Theme, faded


class Tint(NamedTuple):
    start: int  # code points
    end: int
    strength: float  # 0 to 1
    colour: str = "steering"  # of the theme


def paint_tint(painter: QPainter, box: QRectF, tint: Tint, theme: Theme) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    # The strongest tint still leaves the text on it readable.
    most = 0.58 if theme.dark else 0.72
    painter.setBrush(faded(getattr(theme, tint.colour), most * tint.strength))
    painter.drawRoundedRect(box.adjusted(-1.5, 0, 1.5, 0), 5, 5)


def paint_underline(painter: QPainter, box: QRectF, theme: Theme) -> None:
    painter.fillRect(QRectF(box.left(), box.bottom() - 1, box.width(), 2), QColor(theme.steering))


def paint_outline(painter: QPainter, box: QRectF, colour: str) -> None:
    painter.setPen(QPen(QColor(colour), 1.3))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRoundedRect(box.adjusted(-2.5, -1, 2.5, 1), 5, 5)


@dataclass(frozen=True, eq=False)
class Prose:
    text: str
    tints: Sequence[Tint] = ()
    heading: str = ""  # in the left margin
    size: int = 15
    muted: bool = False
    bold: bool = False

    def height(self, width: float) -> float:
        return self._lay_out(width).lineCount() * self._line_height if self.text else 0

    def boxes(self, rect: QRectF, spans: Sequence[tuple[int, int]]) -> list[list[QRectF]]:
        """Where each span lies when the text is painted in `rect`."""
        return self._boxes(self._lay_out(rect.width()), rect, spans)

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        margin = QRectF(rect.left(), rect.top(), self._margin, self._line_height)
        draw_text(painter, margin, self.heading, theme.muted, 11)
        layout = self._lay_out(rect.width())
        places = self._boxes(layout, rect, [tint[:2] for tint in self.tints])
        for tint, boxes in zip(self.tints, places, strict=True):
            for box in boxes:
                paint_tint(painter, box, tint, theme)
        painter.setPen(QColor(theme.muted if self.muted else theme.text))
        layout.draw(painter, margin.topRight())

    @property
    def _margin(self) -> float:
        return 64 if self.heading else 0

    @property
    def _line_height(self) -> float:
        return round(self.size * 1.6)

    @cached_property
    def _shown(self) -> tuple[str, list[int]]:
        """The text as it is drawn, and Qt's offset in that of each code point."""
        shown, offsets = spelled_out(self.text)
        units = utf16_offsets(shown)
        lines = shown.removesuffix("\n").replace("\n", "\u2028")
        return lines, [units[at] for at in offsets] if units else offsets

    def _boxes(
        self, layout: QTextLayout, rect: QRectF, spans: Sequence[tuple[int, int]]
    ) -> list[list[QRectF]]:
        offsets, both_ways = self._shown[1], has_right_to_left(self.text)
        origin = rect.topLeft() + QPointF(self._margin, 0)
        ends = ([offsets[min(at, len(self.text))] for at in span] for span in spans)
        return [
            [box.translated(origin) for box in line_boxes(layout, start, end, both_ways)]
            for start, end in ends
        ]

    def _lay_out(self, width: float) -> QTextLayout:
        text, modes = self._shown[0], QTextOption.WrapMode
        option = QTextOption()
        option.setUseDesignMetrics(True)
        option.setWrapMode(
            modes.WrapAnywhere if has_endless_word(text) else modes.WrapAtWordBoundaryOrAnywhere
        )
        layout = QTextLayout(text, font(self.size, self.bold))
        layout.setTextOption(option)
        layout.setCacheEnabled(True)
        layout.beginLayout()
        while (line := layout.createLine()).isValid():
            line.setLineWidth(width - self._margin)
            top = line.lineNumber() * self._line_height
            line.setPosition(QPointF(0, top + (self._line_height - line.height()) / 2))
        layout.endLayout()
        return layout
