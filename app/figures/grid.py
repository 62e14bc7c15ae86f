"""A labelled heatmap: one head, words against answer tokens, or layers against tokens."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from heedmap.arrays import Bytes
from heedmap.attention.maps import Block, Viewport
from heedmap.figures.axis import LABEL_SIZE, LINE, Axis
from heedmap.figures.colour_bar import COLOUR_BAR_WIDTH, paint_colour_bar
from heedmap.figures.raster import density, fill_cells, is_vector, resample, to_image
from heedmap.figures.scale import Scale, ink_on
from heedmap.figures.text import CENTRE, RIGHT, draw_text, draw_upward, draw_whole, text_width
from heedmap.figures.theme import Theme, faded

_TITLE = 26
_AXIS_NAME = 17
_SLANT = math.radians(55)
_MOST_VECTOR_CELLS = 40_000
_PIXELS_TO_A_CELL = 2  # so that a zoomed edge may cut a cell
_LONGEST_LABEL = 120
_FEW = 24  # rows or columns, which keep all their labels on any paper


@dataclass(frozen=True, eq=False)
class Grid:
    title: str
    rows: Axis
    columns: Axis
    block: Block
    scale: Scale
    window: Viewport | None = None  # None shows everything
    set_aside: tuple[int, ...] = ()  # columns drawn as a plain band, from the diagonal down
    wipe: tuple[Block, float] | None = None  # another block, shown right of this share of the width
    cell_text: Callable[[int, int], str] | None = None
    cell_text_width: float = 0  # in narrower cells the text breaks at its first space, or goes
    cell_text_key: str = ""  # added to the columns' name while the texts are drawn
    aspect: float | None = 1.5  # the plot is at most this much wider than tall
    largest_cell: tuple[float, float] = (72, 48)
    colour_bar: bool = True
    whole_labels: bool = False  # labels get their room first, and the cells what is left
    fills: bool = False  # an attention map on screen: it takes all the room, whatever its shape

    @cached_property
    def shown(self) -> Viewport:
        return self.window or Viewport(0, 0, len(self.columns), len(self.rows))

    def plot(self, rect: QRectF) -> QRectF:
        """Where the cells go, when the whole figure is given `rect`."""
        room = max(64, rect.width() / (7 if self.aspect else 4), self._promised_room)
        left = max(_AXIS_NAME + min(self.rows.widest, room) + 6, self._overhang)
        width = rect.width() - left - (COLOUR_BAR_WIDTH if self._bar_beside else 6)
        width = width if self.fills else min(width, len(self.columns) * self.largest_cell[0])
        top = _TITLE if self.title else 2
        below = LINE if self._upright(width / len(self.columns)) else self._slant_height(rect)
        height = rect.height() - top - below - _AXIS_NAME - 6
        height = height if self.fills else min(height, len(self.rows) * self.largest_cell[1])
        if self.aspect and not self.fills:
            width, height = min(width, height * self.aspect), min(height, width * 1.25)
        box = (rect.left() + left, rect.top() + top, max(width, 8), max(height, 8))
        return QRectF(*map(math.floor, box))

    def natural_height(self, width: float) -> float:
        """The height at which cells are square."""
        tall = QRectF(0, 0, width, width)
        side = min(self.plot(tall).width(), len(self.rows) * self.largest_cell[1])
        return side + (_TITLE if self.title else 2) + self._slant_height(tall) + _AXIS_NAME + 6

    def width_for_every_label(self) -> float:
        """The least at which a small grid keeps all its labels; 0 for a large one."""
        if len(self.columns) > _FEW:
            return 0
        beside = max(_AXIS_NAME + min(self.rows.widest, _LONGEST_LABEL) + 6, self._overhang)
        beside += COLOUR_BAR_WIDTH if self.colour_bar else 6
        return math.ceil(beside + len(self.columns) * LABEL_SIZE / math.sin(_SLANT)) + 2

    def cell(self, plot: QRectF, row: float, column: float, rows: int = 1, wide: int = 1) -> QRectF:
        shown = self.shown
        width = plot.width() / (shown.right - shown.left)
        height = plot.height() / (shown.bottom - shown.top)
        x, y = plot.left() + (column - shown.left) * width, plot.top() + (row - shown.top) * height
        return QRectF(x, y, wide * width, rows * height)

    def cell_at(self, plot: QRectF, point: QPointF) -> tuple[int | None, int | None]:
        """The row and column under a point. Over the labels, only one of them."""
        origin = self.cell(plot, 0, 0)
        row = math.floor((point.y() - origin.top()) / origin.height())
        column = math.floor((point.x() - origin.left()) / origin.width())
        in_rows = plot.top() <= point.y() < plot.bottom() and point.x() < plot.right()
        in_columns = plot.left() <= point.x() < plot.right() and point.y() >= plot.top()
        return (
            row if in_rows and 0 <= row < len(self.rows) else None,
            column if in_columns and 0 <= column < len(self.columns) else None,
        )

    def levels(self, width: int, height: int) -> Bytes:
        """The cells as an image of this many pixels, in the scale's levels."""

        def levels(block: Block) -> Bytes:
            left, right = ((x - block.left) / block.pool for x in self.shown[0::2])
            top, bottom = ((y - block.top) / block.pool for y in self.shown[1::2])
            shortened = resample(_levels(block, self.scale), 0, top, bottom, height)
            # Taking whole rows is many times quicker than taking columns.
            return resample(shortened.T.copy(), 0, left, right, width).T.copy()

        shown = levels(self.block)
        if self.wipe:
            divider = round(self.wipe[1] * width)
            shown[:, divider:] = levels(self.wipe[0])[:, divider:]
        return shown

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        plot, vector = self.plot(rect), is_vector(painter)
        self.paint_frame(painter, rect, theme)
        if vector and np.count_nonzero(self._shown_part(self.block)) <= _MOST_VECTOR_CELLS:
            self._paint_vector_cells(painter, plot, theme)
        else:
            size = (plot.size() * density(painter)).toSize()
            if vector:  # However large the paper, its image needs no more pixels than it has cells.
                left, top, right, bottom = (edge / self.block.pool for edge in self.shown)
                size = (QSizeF(right - left, bottom - top) * _PIXELS_TO_A_CELL).toSize()
            levels = self.levels(max(size.width(), 1), max(size.height(), 1))
            painter.drawImage(plot, to_image(self.scale.palette(theme).take(levels)))
        self.paint_marks(painter, plot, theme)

    def paint_frame(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        """All that lies around or under the cells."""
        plot = self.plot(rect)
        title = QRectF(rect.left(), rect.top(), rect.width(), _TITLE - 6)
        draw_whole(painter, title, self.title, theme.text, 14, bold=True)
        if self._bar_beside:
            paint_colour_bar(painter, plot, self.scale, theme)
        elif self.colour_bar:
            corner = plot.adjusted(0, 0, -COLOUR_BAR_WIDTH, -0.55 * plot.height())
            paint_colour_bar(painter, corner, self.scale, theme)
        self._paint_row_labels(painter, rect, plot, theme)
        self._paint_column_labels(painter, rect, plot, theme)
        for column in self.set_aside:
            band = self.cell(plot, column, column, rows=len(self.rows) - column)
            painter.fillRect(band.intersected(plot), faded(theme.muted, 0.28))

    def paint_marks(self, painter: QPainter, plot: QRectF, theme: Theme) -> None:
        """All that lies over the cells."""
        painter.save()
        self._paint_cell_texts(painter, plot, theme)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        outlines = [self.cell(plot, row, 0, wide=len(self.columns)) for row in self.rows.marked]
        outlines += [
            self.cell(plot, 0, first, len(self.rows), count)
            for first, count in _stretches(self.columns.marked)
        ]
        # Light inside dark, so that it shows on any cell and any ground.
        for colour, outset in (("#10131a", 1.5), ("#ffffff", 0.5)):
            painter.setPen(QPen(QColor(colour), 1))
            for outline in filter(plot.intersects, outlines):
                painter.drawRect(
                    outline.intersected(plot).adjusted(-outset, -outset, outset, outset)
                )
        if self.wipe:
            _paint_divider(painter, plot, self.wipe[1], theme)
        painter.restore()

    @property
    def _bar_beside(self) -> bool:
        """No token reads a later one, so a whole map has an empty corner for its colour bar."""
        return self.colour_bar and not (self.fills and self.window is None)

    def _upright(self, cell_width: float) -> bool:
        return self.columns.widest + 4 <= cell_width

    def _slant_height(self, rect: QRectF) -> float:
        room = max(44, rect.height() / 8, self._promised_room * math.sin(_SLANT) + 6)
        return min(self.columns.widest * math.sin(_SLANT) + 6, room)

    @property
    def _overhang(self) -> float:
        """How far the first column's slanted label may reach to the left of the plot."""
        return min(self.columns.widest, self._promised_room) * math.cos(_SLANT)

    @property
    def _promised_room(self) -> int:
        return _LONGEST_LABEL if self.whole_labels else 0

    def _paint_row_labels(
        self, painter: QPainter, rect: QRectF, plot: QRectF, theme: Theme
    ) -> None:
        # A short plot lends its name the room below it.
        name = self.rows.name_within(rect.bottom() - plot.top())
        length = max(plot.height(), text_width(name, 11))
        draw_upward(painter, QRectF(rect.left(), plot.top(), 13, length), name, theme.muted)
        left = rect.left() + _AXIS_NAME
        first = self.cell(plot, 0, 0)
        top, cell_height, width = first.top(), first.height(), plot.left() - left - 5
        # Slightly smaller labels are better than losing every other one.
        small = min(9, int(cell_height)), cell_height
        size, line = small if 8 <= cell_height < LINE else (LABEL_SIZE, LINE)
        labelled = self.rows.thinned(self.shown.top, self.shown.bottom, line / cell_height)
        for gap in self.rows.gaps(labelled):
            middle = QPointF(plot.left() - 12, top + (gap + 0.5) * cell_height)
            _paint_gap(painter, middle, QPointF(0, 2.6), theme)
        for row in labelled:
            box = QRectF(left, top + row * cell_height, width, cell_height)
            _draw_label(painter, box, self.rows, row, theme, RIGHT, size)

    def _paint_column_labels(
        self, painter: QPainter, rect: QRectF, plot: QRectF, theme: Theme
    ) -> None:
        axis, first = self.columns, self.cell(plot, 0, 0)
        left, cell_width = first.left(), first.width()
        upright = self._upright(plot.width() / len(axis))
        height = LINE if upright else self._slant_height(rect)
        sine, cosine = math.sin(_SLANT), math.cos(_SLANT)
        spacing = 1 if upright else LABEL_SIZE / sine / cell_width
        labelled = axis.thinned(self.shown.left, self.shown.right, spacing)
        for gap in axis.gaps(labelled):
            middle = QPointF(left + (gap + 0.5) * cell_width, plot.bottom() + 7)
            _paint_gap(painter, middle, QPointF(2.6, 0), theme)
        painter.save()
        painter.translate(0, plot.bottom() + (4 if upright else 6))
        painter.rotate(0 if upright else -math.degrees(_SLANT))
        for column in labelled:
            x, length = left + (column + 0.5) * cell_width, (height - 5) / sine
            if upright:
                box = QRectF(x - cell_width / 2, 0, cell_width, LINE)
            else:
                box = QRectF(x * cosine - length, x * sine - 6, length, 12)
            _draw_label(painter, box, axis, column, theme, CENTRE if upright else RIGHT)
        painter.restore()
        text = axis.name_within(rect.width())
        if self._text_lines(plot):
            text += self.cell_text_key
        name = QRectF(0, plot.bottom() + height + 8, min(text_width(text, 11), rect.width()), 13)
        centred = plot.center().x() - name.width() / 2
        name.moveLeft(min(max(centred, rect.left()), rect.right() - name.width()))
        draw_whole(painter, name, text, theme.muted, 11, CENTRE)

    def _text_lines(self, plot: QRectF) -> int:
        """How many lines each cell's text takes; 0 if there is no room for it."""
        size = self.cell(plot, 0, 0)
        lines = 1 if size.width() >= self.cell_text_width else 2
        room = size.width() >= 0.45 * self.cell_text_width and size.height() >= 12 * lines - 2
        return lines if self.cell_text and room else 0

    def _paint_cell_texts(self, painter: QPainter, plot: QRectF, theme: Theme) -> None:
        if not (self.cell_text and self._text_lines(plot)):
            return
        two_lines = self._text_lines(plot) == 2
        shown, levels = self.shown, _levels(self.block, self.scale)
        for row in range(math.ceil(shown.top), min(int(shown.bottom), len(levels))):
            for column in range(math.ceil(shown.left), min(int(shown.right), levels.shape[1])):
                if level := levels[row, column]:
                    ink = ink_on(QColor.fromRgba(int(self.scale.palette(theme)[level])))
                    box = self.cell(plot, row, column).adjusted(1, 0, -1, 0)
                    lines = self.cell_text(row, column).split(" ", 1 if two_lines else 0)
                    lines[1:] = [line.replace(" ", "") for line in lines[1:]]
                    for line, shift in zip(lines, (-5, 5) if two_lines else (0,), strict=False):
                        draw_whole(painter, box.translated(0, shift), line, ink, 10, CENTRE)

    def _paint_vector_cells(self, painter: QPainter, plot: QRectF, theme: Theme) -> None:
        """A rectangle for each cell stays sharp in any viewer, and can be edited."""
        divider = plot.left() + plot.width() * (self.wipe[1] if self.wipe else 1)
        parts = [(self.block, QRectF(plot.topLeft(), QPointF(divider, plot.bottom())))]
        if self.wipe:
            parts.append((self.wipe[0], QRectF(QPointF(divider, plot.top()), plot.bottomRight())))
        palette = self.scale.palette(theme).tolist()
        for block, area in parts:
            levels, pool = self._shown_part(block), block.pool
            cells = (
                (self.cell(plot, block.top + y * pool, block.left + x * pool, pool, pool), level)
                for y, x in np.argwhere(levels).tolist()
                if (level := palette[levels[y, x]])
            )
            fill_cells(painter, cells, area)

    def _shown_part(self, block: Block) -> Bytes:
        """Its levels, with those outside the zoomed part emptied."""
        levels = _levels(block, self.scale)
        rows, columns = (np.arange(count) * block.pool for count in levels.shape)
        left, top, right, bottom = self.shown
        in_rows = (block.top + rows < bottom) & (block.top + rows + block.pool > top)
        in_columns = (block.left + columns < right) & (block.left + columns + block.pool > left)
        return np.asarray(levels * np.outer(in_rows, in_columns))


@lru_cache(maxsize=4)
def _levels(block: Block, scale: Scale) -> Bytes:
    return scale.levels(block.values)


def _draw_label(
    painter: QPainter,
    box: QRectF,
    axis: Axis,
    place: int,
    theme: Theme,
    align: Qt.AlignmentFlag,
    size: int = LABEL_SIZE,
) -> None:
    marked = place in axis.marked or place in axis.stressed
    colour = theme.muted if place in axis.faint and not marked else theme.text
    if axis.only_in and place in axis.only_in:
        colour = theme.side(axis.only_in[place])
    draw_text(painter, box, axis.labels[place], colour, size, align, bold=marked)


def _stretches(places: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """The start and length of each unbroken row of places, such as the tokens of one word."""
    for _, group in groupby(enumerate(sorted(places)), lambda pair: pair[1] - pair[0]):
        row = [place for _, place in group]
        yield row[0], len(row)


def _paint_gap(painter: QPainter, middle: QPointF, step: QPointF, theme: Theme) -> None:
    """Three dots, where labels are left out."""
    painter.setPen(QPen(QColor(theme.muted), 1.1))
    painter.drawPoints([middle - step, middle, middle + step])


def _paint_divider(painter: QPainter, plot: QRectF, share: float, theme: Theme) -> None:
    x = plot.left() + share * plot.width()
    # Cased in the ground's colour, so that it shows on any cell.
    for colour, width in ((theme.panel, 5), (theme.text, 2)):
        painter.setPen(QPen(QColor(colour), width, c=Qt.PenCapStyle.FlatCap))
        painter.drawLine(QPointF(x, plot.top()), QPointF(x, plot.bottom()))
    handle = QRectF(x - 29, plot.top(), 58, 20)
    handle.moveLeft(min(max(handle.left(), plot.left()), plot.right() - handle.width()))
    painter.setPen(QPen(QColor(theme.text), 1))
    painter.setBrush(QColor(theme.panel))
    painter.drawRoundedRect(handle, 10, 10)
    inner = handle.adjusted(8, 0, -8, 0)
    draw_text(painter, inner, "A", theme.side_a, 12, bold=True)
    draw_text(painter, inner, "↔", theme.text, 13, CENTRE)
    draw_text(painter, inner, "B", theme.side_b, 12, RIGHT, bold=True)
