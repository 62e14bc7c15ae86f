"""A labelled heatmap on screen, with zoom, pan and a divider that can be dragged."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter

from heedmap.attention.maps import Viewport
from heedmap.figures.grid import Grid
from heedmap.ui.look import Look
from heedmap.ui.widgets.canvas import Canvas

_FEWEST_CELLS = 4
_GRIP = 7  # pixels on each side of the divider


class GridView(Canvas):
    pointed = Signal(object, object)  # a row and a column; either may be None
    picked = Signal(object, object)
    moved = Signal(object, object)  # by an arrow key
    zoomed = Signal(object)  # a Viewport, or None for everything
    wiped = Signal(float)

    grid: Grid | None = None

    def __init__(self, look: Look, name: str, zooms: bool = True) -> None:
        super().__init__(look, name)
        self.zooms = zooms
        self.plot = QRectF()
        self._pressed_at: QPointF | None = None
        self._wiping = False
        self.box.setMouseEnabled(zooms, zooms)
        self.box.sigRangeChangedManually.connect(self._report_zoom)

    def show_grid(self, grid: Grid) -> None:
        old, self.grid = self.grid, grid
        if old is None or _cells(old) != _cells(grid) or grid.plot(self.area) != self.plot:
            self.redraw()
        self.viewport().update()

    def redraw(self) -> None:
        if grid := self.grid:
            self.plot, ratio = grid.plot(self.area), self.density
            rows, columns = len(grid.rows), len(grid.columns)
            self.box.setLimits(
                xMin=0,
                xMax=columns,
                yMin=0,
                yMax=rows,
                minXRange=min(_FEWEST_CELLS, columns),
                minYRange=min(_FEWEST_CELLS, rows),
            )
            size = (self.plot.size() * ratio).toSize()
            self.place(self.plot, grid.shown, grid.levels(size.width(), size.height()), grid.scale)

    def zoom(self, factor: float | None) -> None:
        """About the marked cell, if there is one. None shows everything again."""
        if not (self.grid and self.zooms):
            return
        if factor is None:
            self.zoomed.emit(None)
            return
        centre = self.box.viewRect().center()
        for axis, place in ((self.grid.columns, centre.setX), (self.grid.rows, centre.setY)):
            if axis.marked:
                place(axis.marked[0] + 0.5)
        self.box.scaleBy((1 / factor, 1 / factor), centre)
        self._report_zoom()

    def drawBackground(self, painter: QPainter, rect: QRectF) -> None:
        super().drawBackground(painter, rect)
        if self.grid:
            self.grid.paint_frame(painter, self.area, self.look.theme)

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        if self.grid:
            self.grid.paint_marks(painter, self.plot, self.look.theme)

    def point_at(self, position: QPointF | None) -> None:
        self.pointed.emit(*self._cell_at(position))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._wiping = self._on_divider(self.spot(event))
        self._pressed_at = self.spot(event)
        if not self._wiping:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = self.spot(event)
        if self._wiping:
            self._wipe((position.x() - self.plot.left()) / self.plot.width())
        elif event.buttons():
            super().mouseMoveEvent(event)
        else:
            shapes = Qt.CursorShape
            self.setCursor(
                shapes.SplitHCursor if self._on_divider(position) else shapes.ArrowCursor
            )
            self.point_at(position)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed_at, self._pressed_at = self._pressed_at, None
        if self._wiping:
            self._wiping = False
            return
        super().mouseReleaseEvent(event)
        if pressed_at and (self.spot(event) - pressed_at).manhattanLength() < 4:
            self.picked.emit(*self._cell_at(self.spot(event)))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.zoom(None)

    def step(self, rows: int, columns: int, shift: bool) -> None:
        if (grid := self.grid) and shift and grid.wipe:
            self._wipe(grid.wipe[1] + 0.05 * columns)
        elif grid:
            places = []
            for axis, step in ((grid.rows, rows), (grid.columns, columns)):
                start = axis.marked[0] + step if axis.marked else 0 if step else None
                places.append(None if start is None else min(max(start, 0), len(axis) - 1))
            self.moved.emit(*places)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Space is a click on the marked column's label."""
        if event.key() == Qt.Key.Key_Space and self.grid and self.grid.columns.marked:
            self.picked.emit(None, self.grid.columns.marked[0])
        else:
            super().keyPressEvent(event)

    def _cell_at(self, position: QPointF | None) -> tuple[int | None, int | None]:
        if self.grid is None or position is None:
            return None, None
        return self.grid.cell_at(self.plot, position)

    def _on_divider(self, position: QPointF) -> bool:
        if not (
            self.grid and self.grid.wipe and self.plot.adjusted(-9, 0, 9, 0).contains(position)
        ):
            return False
        x = self.plot.left() + self.grid.wipe[1] * self.plot.width()
        on_handle = position.y() < self.plot.top() + 22
        return abs(position.x() - x) <= (40 if on_handle else _GRIP)

    def _wipe(self, share: float) -> None:
        self.wiped.emit(min(max(share, 0.0), 1.0))

    def _report_zoom(self) -> None:
        assert self.grid
        (left, right), (top, bottom) = self.box.targetRange()
        whole = (
            right - left > len(self.grid.columns) - 0.01
            and bottom - top > len(self.grid.rows) - 0.01
        )
        self.zoomed.emit(None if whole else Viewport(left, top, right, bottom))


def _cells(grid: Grid) -> tuple[object, ...]:
    """All that the image depends on, apart from its size."""
    return grid.block, grid.wipe, grid.shown, grid.scale.top, grid.scale.ramp, grid.scale.root
