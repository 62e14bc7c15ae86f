"""A figure that stands alone: a title, bands of parts, and a caption."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from heedmap.figures.prose import Prose
from heedmap.figures.theme import Theme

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
    narrow: tuple[float, Sequence["Band"]] = (0, ())  # below this width, these take its place


def fixed_band(part: Part, height: float, stretches: bool = False) -> Band:
    """One part, whose natural height is the same at any width."""
    return Band([(part, 1)], lambda _: height, stretches)


def text_band(*texts: Prose) -> Band:
    def height(width: float) -> float:
        return max(text.height(_part_width(width, len(texts), 1 / len(texts))) for text in texts)

    return Band([(text, 1 / len(texts)) for text in texts], height)


@dataclass(frozen=True)
class Page:
    title: str
    bands: Sequence[Band]
    caption: str
    narrowest: float = 720  # logical pixels; on narrower paper it is laid out so, and scaled down
    context: Sequence[Band] = ()  # between the title and the bands, such as the prompt
    margin: float = 18

    def bare(self) -> "Page":
        """Only the bands, for a paper that has its own caption."""
        return Page("", self.bands, "", self.narrowest - 2 * (self.margin - 4), margin=4)

    def with_parts(self, change: Callable[[Part, Band], Part]) -> "Page":
        def changed(band: Band) -> Band:
            parts = [(change(part, band), share) for part, share in band.parts]
            narrow = band.narrow[0], list(map(changed, band.narrow[1]))
            return replace(band, parts=parts, narrow=narrow)

        return replace(self, bands=list(map(changed, self.bands)))

    def height(self, width: float, squeezed: bool = False) -> float:
        inner = width - 2 * self.margin
        bands = self._bands_at(inner)
        heights = (b.height(inner) * (_SQUEEZED if squeezed and b.stretches else 1) for b in bands)
        return 2 * self.margin + sum(heights) + _GAP * (len(bands) - 1)

    def boxes(self, rect: QRectF) -> list[tuple[Part, QRectF]]:
        width = rect.width() - 2 * self.margin
        bands = self._bands_at(width)
        stretching = sum(band.height(width) for band in bands if band.stretches)
        stretch = 1 + (rect.height() - self.height(rect.width())) / (stretching or 1)
        boxes, top = [], rect.top() + self.margin
        for band in bands:
            height = band.height(width) * (max(stretch, _SQUEEZED) if band.stretches else 1)
            left = rect.left() + self.margin
            for part, share in band.parts:
                box = QRectF(left, top, _part_width(width, len(band.parts), share), height)
                boxes.append((part, box))
                left = box.right() + 2 * _GAP
            top += height + _GAP
        return boxes

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        for part, box in self.boxes(rect):
            part.paint(painter, box, theme)

    def _bands_at(self, width: float) -> list[Band]:
        bands = [text_band(Prose(self.title, size=17, bold=True))] if self.title else []
        for band in (*self.context, *self.bands):
            bands += band.narrow[1] if width < band.narrow[0] else [band]
        if self.caption:
            bands.append(text_band(Prose(self.caption, size=10, muted=True)))
        return bands


def _part_width(width: float, parts: int, share: float) -> float:
    return (width - 2 * _GAP * (parts - 1)) * share
