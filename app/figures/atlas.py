"""Every head at once: layers across, heads down."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from heedmap.arrays import Bools, Bytes, Floats, Ints
from heedmap.attention.maps import Target
from heedmap.attention.thumbnails import Thumbnails
from heedmap.engine.activations import Activations
from heedmap.explain.heads import HeadRole
from heedmap.figures.colour_bar import COLOUR_BAR_WIDTH, paint_colour_bar
from heedmap.figures.raster import density, is_vector, resample, to_image
from heedmap.figures.scale import Scale, ink_on
from heedmap.figures.text import CENTRE, RIGHT, draw_text, draw_upward, draw_whole, text_width
from heedmap.figures.theme import Theme, faded
from heedmap.model.config import Head, has_head

THUMBNAIL_SCALE = Scale("of each head's peak", "attention", 1, root=True)
"""On a linear scale, a tile this small would show little but its brightest cell."""

_ROOTS = THUMBNAIL_SCALE.levels(np.array([np.nan, *np.linspace(0, 1, 255)], np.float32))
_BOTH = Scale("", "both", 1)  # Attention has levels 1 to 127 of it, and signed weights the rest.
_HALF_ROOTS = np.maximum(_ROOTS // 2, _ROOTS > 0)
_STEPS, _NEGATIVE = np.divmod(np.arange(255), 2)
_SIGNED_ROOTS = np.r_[0, 128 + 2 * np.rint(63 * np.sqrt(np.minimum(_STEPS / 126, 1))) + _NEGATIVE]
_LEFT, _TOP, _BELOW = 36, 16, 12
_WIDEST_TILE = 3.0  # times its height, for a map; a plain colour may be twice as wide
_MOST_TILE_PIXELS = 136
_NOTABLE = 0.12  # of the scale's top


@dataclass(frozen=True, eq=False)
class Atlas:
    layers: int
    heads: int
    scale: Scale
    thumbnails: Thumbnails | None = None
    values: Floats | None = None  # [layer, head]: a plain colour for each, in place of its map
    order: Ints | None = None  # heads as layer × heads + head, in reading order, when sorted
    selected: Target | None = None
    off: frozenset[Head] = frozenset()
    badges: Mapping[Head, Sequence[HeadRole]] = field(default_factory=dict)
    dimmed: Bools | None = None  # [layer, head]
    colour_bar: bool = True
    estimated: Bools | None = None  # [layer, head]: drawn smaller, until a rerun confirms them
    numbered: bool = False  # where there is room, each notable tile shows its value
    layout: Activations | None = None  # where layers differ in their kind and their number of heads

    @property
    def inks(self) -> Scale:
        """The scale whose palette `levels` are in."""
        is_mixed = self.values is None and self.thumbnails and self.thumbnails.signed_layers
        return _BOTH if is_mixed else self.scale

    def has(self, head: Head) -> bool:
        return self.layout is None or has_head(head, self.layout)

    def plot(self, rect: QRectF) -> QRectF:
        """Where the tiles go. Each has a whole number of pixels, its gap included."""
        width = self._widest_tile(rect.width())
        height = min((rect.height() - self._margins) // self.heads, width * 7 // 4)
        width = min(width, height * _WIDEST_TILE * (1 if self.values is None else 2))
        size = max(width, 3) * self.layers, max(height, 3) * self.heads
        return QRectF(math.floor(rect.left() + _LEFT), math.floor(rect.top() + _TOP), *size)

    def same_lettering(self, other: "Atlas") -> bool:
        """Whether they differ only in their thumbnails and marks."""
        return (
            (self.layers, self.heads, self.badges) == (other.layers, other.heads, other.badges)
            and self.values is other.values
            and (self.order is None) == (other.order is None)
            and self.dimmed is other.dimmed
            and self.estimated is other.estimated
        )

    def natural_height(self, width: float) -> float:
        tile = min(self._widest_tile(width), 96)
        return self._margins + self.heads * tile

    def place(self, head: Head) -> tuple[int, int]:
        """Its row and column."""
        if self.order is None:
            return head[1], head[0]
        return divmod(int(np.argmax(self.order == head[0] * self.heads + head[1])), self.layers)

    def head_in(self, row: int, column: int) -> Head:
        if self.order is None:
            return column, row
        return divmod(int(self.order[row * self.layers + column]), self.heads)

    def tile(self, plot: QRectF, head: Head) -> QRectF:
        width, height = plot.width() / self.layers, plot.height() / self.heads
        row, column = self.place(head)
        gap = _gap(min(width, height))
        x, y = plot.left() + column * width, plot.top() + row * height
        return QRectF(x, y, width - gap, height - gap)

    def target_at(self, plot: QRectF, point: QPointF) -> Target | None:
        """A head or, over a layer's number, that layer's mean."""
        column = math.floor((point.x() - plot.left()) / plot.width() * self.layers)
        row = math.floor((point.y() - plot.top()) / plot.height() * self.heads)
        if not 0 <= column < self.layers or row >= self.heads:
            return None
        if row < 0:
            return Target(column) if self.order is None else None
        head = self.head_in(row, column)
        return Target(*head) if self.has(head) else None

    def levels(self, plot: QRectF, ratio: float) -> Bytes:
        """All tiles as one image, in the scale's levels."""
        logical = plot.width() / self.layers, plot.height() / self.heads
        gap = max(1, round(_gap(min(logical)) * ratio))
        width, height = (max(math.ceil(size * ratio), gap + 1) for size in logical)
        tiles = np.zeros((self.layers, self.heads, height, width), np.uint8)
        if self.values is not None:
            tiles[:, :, :-gap, :-gap] = self.scale.levels(self.values)[:, :, None, None]
        elif self.thumbnails:
            levels, signed = self.thumbnails.levels, list(self.thumbnails.signed_layers)
            shortened = resample(levels, 2, 0, levels.shape[2], height - gap)
            sized = resample(shortened, 3, 0, levels.shape[3], width - gap)
            tiles[:, :, :-gap, :-gap] = (_HALF_ROOTS if signed else _ROOTS).take(sized)
            tiles[signed, :, :-gap, :-gap] = _SIGNED_ROOTS.take(sized[signed])
        placed = tiles.swapaxes(0, 1)
        if self.order is not None:
            placed = tiles.reshape(-1, height, width)[self.order].reshape(placed.shape)
        return placed.swapaxes(1, 2).reshape(self.heads * height, -1)

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        plot = self.plot(rect)
        self.paint_frame(painter, rect, theme)
        palette, ratio = self.inks.palette(theme), density(painter)
        if is_vector(painter) and self.values is not None:
            for (layer, head), colour in np.ndenumerate(palette[self.scale.levels(self.values)]):
                if colour:
                    painter.fillRect(self.tile(plot, (layer, head)), QColor.fromRgba(int(colour)))
        else:
            if is_vector(painter):  # However large the paper, a thumbnail has only so many cells.
                ratio = min(ratio, _MOST_TILE_PIXELS * self.layers / plot.width())
            painter.drawImage(plot, to_image(palette.take(self.levels(plot, ratio))))
        self.paint_notes(painter, plot, theme)
        self.paint_marks(painter, plot, theme)

    def paint_frame(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        plot = self.plot(rect)
        if self.colour_bar:
            paint_colour_bar(painter, plot, self.scale, theme)
        above = QRectF(plot.left(), plot.top() - _TOP, plot.width(), _TOP - 3)
        if self.order is not None:
            draw_text(painter, above, "layer.head, strongest first →", theme.muted, 10)
            return
        corner = QRectF(rect.left(), above.top(), _LEFT - 4, above.height())
        draw_text(painter, corner, "layer", theme.muted, 10, RIGHT)
        draw_upward(
            painter, QRectF(rect.left(), plot.top(), 12, plot.height()), "head", theme.muted, 10
        )
        first = self.tile(plot, (0, 0))
        for layer in self.layout.signed_layers if self.layout else ():
            x, below = self.tile(plot, (layer, 0)).center().x(), plot.bottom()
            draw_text(painter, QRectF(x - 12, below, 24, _BELOW), "±", theme.muted, 10, CENTRE)
        for layer in range(0, self.layers, math.ceil(15 / first.width())):
            x = self.tile(plot, (layer, 0)).center().x()
            draw_text(
                painter, QRectF(x - 12, above.top(), 24, 13), str(layer), theme.muted, 10, CENTRE
            )
        for head in range(0, self.heads, math.ceil(10 / first.height())):
            box = QRectF(plot.left() - 24, self.tile(plot, (0, head)).top(), 20, first.height())
            draw_text(painter, box, str(head), theme.muted, 10, RIGHT)

    def paint_notes(self, painter: QPainter, plot: QRectF, theme: Theme) -> None:
        """Names, badges and the role filter: these do not change with the pointer."""
        first = self.tile(plot, (0, 0))
        named = (
            self.order is not None and first.width() >= text_width("00.0", 8) and first.height() > 8
        )
        if self.estimated is not None:
            self._shrink(painter, plot, self.estimated, theme)
        if self.numbered and not named:
            self._paint_numbers(painter, plot, theme)
        for layer, index in np.ndindex(self.layers, self.heads) if named else self.badges:
            head, tile = (layer, index), self.tile(plot, (layer, index))
            ink = self._ink(head, theme)
            if not self.has(head):
                continue
            if named:
                draw_text(painter, tile, f"{layer}.{index}", ink, 8, CENTRE)
            else:
                initials = "".join(role[0].upper() for role in self.badges[head])
                corner = QRectF(tile.left(), tile.top(), tile.width() - 1, 9)
                draw_text(painter, corner, initials, ink, 8, RIGHT, bold=True)
        if self.dimmed is not None:
            for layer, index in np.argwhere(self.dimmed):
                painter.fillRect(self.tile(plot, (layer, index)), faded(theme.panel, 0.85))

    def paint_marks(self, painter: QPainter, plot: QRectF, theme: Theme) -> None:
        painter.save()
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(QColor(theme.error), 2))
        for head in self.off:
            tile = self.tile(plot, head)
            painter.drawLine(tile.topLeft(), tile.bottomRight())
            painter.drawLine(tile.topRight(), tile.bottomLeft())
        layer, index = self.selected or (None, None)
        if layer is not None and (index is not None or self.order is None):
            top, bottom = (0, self.heads - 1) if index is None else (index, index)
            outline = self.tile(plot, (layer, top)).united(self.tile(plot, (layer, bottom)))
            painter.setPen(QPen(QColor(theme.text if self.scale.diverges else theme.steering), 1.8))
            painter.drawRoundedRect(outline.adjusted(-1.2, -1.2, 1.2, 1.2), 2.5, 2.5)
        painter.restore()

    def with_top(self, top: float) -> "Atlas":
        """On a fixed colour range, which all heads share."""
        if self.thumbnails is None:
            return replace(self, scale=replace(self.scale, top=top))
        scale = replace(self.scale, name="attention", top=top)
        return replace(self, scale=scale, thumbnails=self.thumbnails.up_to(top))

    @property
    def _margins(self) -> int:
        return _TOP + 2 + (_BELOW if self.layout else 0)

    def _ink(self, head: Head, theme: Theme) -> QColor:
        if self.values is None or np.isnan(self.values[head]):
            return QColor(theme.text)
        return ink_on(self.scale.colour(float(self.values[head]), theme))

    def _shrink(self, painter: QPainter, plot: QRectF, heads: Bools, theme: Theme) -> None:
        first = self.tile(plot, (0, 0))
        rim = min(first.width(), first.height()) / 5
        painter.save()
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(QColor(theme.panel), rim + 1, j=Qt.PenJoinStyle.MiterJoin))
        inset = rim / 2 - 0.5
        for layer, index in np.argwhere(heads):
            tile = self.tile(plot, (layer, index))
            painter.drawRect(tile.adjusted(inset, inset, -inset, -inset))
        painter.restore()

    def _paint_numbers(self, painter: QPainter, plot: QRectF, theme: Theme) -> None:
        assert self.values is not None
        notable = np.abs(self.values) >= _NOTABLE * self.scale.top
        if self.estimated is not None:
            notable &= ~self.estimated
        texts = {(a, b): self.scale.text(self.values[a, b]) for a, b in np.argwhere(notable)}
        first = self.tile(plot, (0, 0))
        widest = max((text_width(text, 8) for text in texts.values()), default=0)
        if widest <= first.width() and first.height() >= 10:
            for head, text in texts.items():
                draw_whole(painter, self.tile(plot, head), text, self._ink(head, theme), 10, CENTRE)

    def _widest_tile(self, width: float) -> float:
        return (width - _LEFT - (COLOUR_BAR_WIDTH if self.colour_bar else 2)) // self.layers


def _gap(tile: float) -> int:
    return 1 if tile < 18 else 2 if tile < 44 else 4
