"""A figure that stands alone: a title, bands of parts, and a caption."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from PySide6.QtCore import QRectF, QSizeF
from PySide6.QtGui import QPainter

from app.figures.prose import Prose
from app.figures.text import draw_text
from app.figures.theme import Theme

MARGIN = 18
_TITLE = 30
_GAP = 10
_SQUEEZED = 0.5  # of its natural height: the least that a stretching band is given


class Part(Protocol):
    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None: ...


@dataclass(frozen=True)
class Band:
    """Parts side by side, each with its share of the width."""

    parts: Sequence[tuple[Part, float]]
    height: Callable[[float], float]  # its natural one, at a width
    stretches: bool = False


def text_band(*texts: Prose) -> Band:
    def height(width: float) -> float:
        return max(text.height(_part_width(width, len(texts), 1 / len(texts))) for text in texts)

    return Band([(text, 1 / len(texts)) for text in texts], height)


@dataclass(frozen=True)
class Page:
    title: str
    bands: Sequence[Band]
    caption: str
    narrowest: int = 720  # logical pixels; on narrower paper it is laid out so, and scaled down

    def height(self, width: float, squeezed: bool = False) -> float:
        inner = width - 2 * MARGIN
        bands = (
            b.height(inner) * (_SQUEEZED if squeezed and b.stretches else 1) for b in self._all
        )
        return 2 * MARGIN + _TITLE + sum(bands) + _GAP * len(self.bands)

    def boxes(self, size: QSizeF) -> list[tuple[Part, QRectF]]:
        width = size.width() - 2 * MARGIN
        stretching = sum(band.height(width) for band in self.bands if band.stretches)
        stretch = 1 + (size.height() - self.height(size.width())) / (stretching or 1)
        boxes, top = [], float(MARGIN + _TITLE)
        for band in self._all:
            height, left = band.height(width) * (stretch if band.stretches else 1), float(MARGIN)
            for part, share in band.parts:
                box = QRectF(left, top, _part_width(width, len(band.parts), share), height)
                boxes.append((part, box))
                left = box.right() + 2 * _GAP
            top += height + _GAP
        return boxes

    def paint(self, painter: QPainter, size: QSizeF, theme: Theme) -> None:
        title = QRectF(MARGIN, MARGIN, size.width() - 2 * MARGIN, _TITLE - 8)
        draw_text(painter, title, self.title, theme.text, 17, bold=True)
        for part, box in self.boxes(size):
            part.paint(painter, box, theme)

    @property
    def _all(self) -> list[Band]:
        return [*self.bands, text_band(Prose(self.caption, size=10, muted=True))]


def _part_width(width: float, parts: int, share: float) -> float:
    return (width - 2 * _GAP * (parts - 1)) * share
