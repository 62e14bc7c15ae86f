"""The atlas on screen."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPixmap

from heedmap.attention.maps import Target, Viewport
from heedmap.figures.atlas import Atlas
from heedmap.ui.look import Look
from heedmap.ui.widgets.canvas import Canvas


class AtlasView(Canvas):
    pointed = Signal(object)  # a Target, or None
    picked = Signal(object)

    atlas: Atlas | None = None

    def __init__(self, look: Look, name: str) -> None:
        super().__init__(look, name)
        self.box.setMouseEnabled(False, False)
        self._lettering = QPixmap()  # hundreds of small labels, which the pointer never changes

    def show_atlas(self, atlas: Atlas) -> None:
        old, self.atlas = self.atlas, atlas
        self.setAccessibleDescription(f"{atlas.selected}. The arrow keys choose another head.")
        if old is None or not atlas.same_lettering(old):
            self.redraw()
        elif atlas.thumbnails is not old.thumbnails:
            self._draw_tiles()
        elif (atlas.selected, atlas.off) != (old.selected, old.off):
            self.viewport().update()

    def redraw(self) -> None:
        if self.atlas is None or self.size().isEmpty():
            return
        ratio = self.density
        self._lettering = QPixmap((self.area.size() * ratio).toSize())
        self._lettering.setDevicePixelRatio(ratio)
        self._lettering.fill(Qt.GlobalColor.transparent)
        with QPainter(self._lettering) as painter:
            self.atlas.paint_frame(painter, self.area, self.look.theme)
            self.atlas.paint_notes(painter, self.atlas.plot(self.area), self.look.theme)
        self._draw_tiles()

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        if self.atlas:
            painter.drawPixmap(0, 0, self._lettering)
            self.atlas.paint_marks(painter, self.atlas.plot(self.area), self.look.theme)

    def point_at(self, position: QPointF | None) -> None:
        self.pointed.emit(None if position is None else self._target_at(position))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.point_at(self.spot(event))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (target := self._target_at(self.spot(event))) is not None:
            self.picked.emit(target)

    def step(self, rows: int, columns: int, shift: bool) -> None:
        if atlas := self.atlas:
            layer, head = atlas.selected or (None, None)
            row, column = atlas.place((layer or 0, head or 0))
            row, column = (row + rows) % atlas.heads, (column + columns) % atlas.layers
            while not atlas.has(atlas.head_in(row, column)):  # That layer has fewer heads.
                row = 0 if rows > 0 else row - 1
            self.picked.emit(Target(*atlas.head_in(row, column)))

    def _target_at(self, position: QPointF) -> Target | None:
        return self.atlas.target_at(self.atlas.plot(self.area), position) if self.atlas else None

    def _draw_tiles(self) -> None:
        assert self.atlas
        plot = self.atlas.plot(self.area)
        levels = self.atlas.levels(plot, self.density)
        self.place(
            plot, Viewport(0, 0, self.atlas.layers, self.atlas.heads), levels, self.atlas.inks
        )
