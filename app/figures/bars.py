"""Rows of labelled bars: the steering ranking, what a token read, and a comparison's shifts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from heedmap.figures.text import RIGHT, draw_text, text_width
from heedmap.figures.theme import Theme, faded

ROW_HEIGHT = 24
HEADER_HEIGHT = 18
_SIZE = 13


@dataclass(frozen=True)
class Bar:
    name: str
    value: float | None  # None draws no bar
    text: str
    strength: float = 1.0  # its opacity; a faint bar has faint text too
    note: str = ""
    verdict: str = ""
    deep: str = ""
    attention: str = ""

    def __str__(self) -> str:
        parts = (self.name, self.text, self.verdict, self.note, self.attention)
        return ", ".join(part for part in parts if part)


@dataclass(frozen=True, eq=False)
class Bars:
    bars: Sequence[Bar]
    colour: str = "steering"  # of the theme
    headings: tuple[str, str] | None = None  # over the names, and over the bars
    floor: float | None = None
    selected: int | None = None
    title: str = ""

    @property
    def height(self) -> int:
        rows = len(self.bars) + (1 if self.title else 0)
        return rows * ROW_HEIGHT + (HEADER_HEIGHT if self.headings else 0)

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        top = rect.top()
        if self.title:
            box = QRectF(rect.left() + 6, top, rect.width() - 6, ROW_HEIGHT - 4)
            draw_text(painter, box, self.title, theme.text, 12, bold=True)
            top += ROW_HEIGHT
        if self.headings:
            self.paint_header(painter, QRectF(rect.left(), top, rect.width(), HEADER_HEIGHT), theme)
            top += HEADER_HEIGHT
        for index in range(min(len(self.bars), int((rect.bottom() - top) // ROW_HEIGHT))):
            row = QRectF(rect.left(), top + index * ROW_HEIGHT, rect.width(), ROW_HEIGHT)
            self.paint_row(painter, row, index, theme)

    def paint_header(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        assert self.headings
        name, track, extras = self._columns(rect)
        draw_text(painter, name, self.headings[0], theme.muted, 11)
        draw_text(painter, track, self.headings[1], theme.muted, 11)
        for column, box in extras.items():
            draw_text(painter, box, column, theme.muted, 11, RIGHT)

    def paint_row(self, painter: QPainter, rect: QRectF, index: int, theme: Theme) -> None:
        bar = self.bars[index]
        name, track, extras = self._columns(rect)
        painter.save()
        painter.setPen(Qt.PenStyle.NoPen)
        if index == self.selected:
            painter.setBrush(QColor(theme.control))
            painter.drawRoundedRect(rect, 5, 5)
        scale = max(track.width() - self._widest_value - 6, 8) / self._largest
        end = track.left()
        if bar.value is not None:
            end += max(2, bar.value * scale)
            painter.setBrush(faded(getattr(theme, self.colour), bar.strength))
            shape = QRectF(track.left(), rect.center().y() - 6, end - track.left(), 12)
            painter.drawRoundedRect(shape, 3, 3)
            if self.floor:
                x = track.left() + self.floor * scale
                painter.setPen(QPen(QColor(theme.muted), 1, Qt.PenStyle.DashLine))
                painter.drawLine(QPointF(x, rect.top()), QPointF(x, rect.bottom()))
                end = max(end, x)
            end += 6
        ink = theme.text if bar.strength > 0.4 else theme.muted
        draw_text(painter, name, bar.name, ink, _SIZE)
        after = name.adjusted(text_width(bar.name, _SIZE) + 6, 1, 0, 1)
        if after.width() > 24:
            draw_text(painter, after, bar.note, theme.muted, 10)
        draw_text(painter, track.adjusted(end - track.left(), 0, 4, 0), bar.text, theme.muted, 12)
        for column, box in extras.items():
            colour = theme.attention if column == "attention" else ink
            draw_text(painter, box, getattr(bar, column), colour, 12, RIGHT)
        painter.restore()

    def _columns(self, rect: QRectF) -> tuple[QRectF, QRectF, dict[str, QRectF]]:
        """A narrow list gives up its last columns first."""
        rest = rect.adjusted(6, 0, -6, 0)
        widths = dict(self._extras)
        while widths and rest.width() - sum(widths.values()) < 170:
            widths.popitem()
        extras = {}
        for column, width in reversed(widths.items()):
            extras[column] = rest.adjusted(rest.width() - width, 0, 0, 0)
            rest.setRight(rest.right() - width)
        name_width = min(self._widest_name + 12, rest.width() * 0.58)
        name = QRectF(rest.left(), rest.top(), name_width - 6, rest.height())
        return name, rest.adjusted(name_width, 0, 0, 0), extras

    @cached_property
    def _extras(self) -> dict[str, int]:
        widths = {"verdict": 56, "deep": 46, "attention": 62}
        return {n: width for n, width in widths.items() if any(getattr(b, n) for b in self.bars)}

    @cached_property
    def _largest(self) -> float:
        return max([self.floor or 0, *(bar.value or 0 for bar in self.bars)]) or 1

    @cached_property
    def _widest_name(self) -> float:
        widths = (
            text_width(bar.name, _SIZE) + (text_width(bar.note, 10) + 8 if bar.note else 0)
            for bar in self.bars[:200]
        )
        return max([48, text_width(self.headings[0], 11) if self.headings else 0, *widths])

    @cached_property
    def _widest_value(self) -> float:
        texts = (bar.text for bar in self.bars[:200] if bar.value is not None)
        return max((text_width(text, 12) for text in texts), default=0)
