"""The base of the live maps: one pyqtgraph image, with the figure's own frame painted around it."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFocusEvent, QKeyEvent, QMouseEvent, QPainter, QResizeEvent

from heedmap.arrays import Bytes
from heedmap.attention.maps import Viewport
from heedmap.figures.scale import Scale
from heedmap.figures.theme import faded
from heedmap.ui.look import Look

ARROWS = {
    Qt.Key.Key_Left.value: (0, -1),
    Qt.Key.Key_Right.value: (0, 1),
    Qt.Key.Key_Up.value: (-1, 0),
    Qt.Key.Key_Down.value: (1, 0),
}


class Canvas(pg.GraphicsView):  # type: ignore[misc]
    """A surface for figures.

    Its scene is in the widget's own pixels, enlarged with the window's text.
    """

    def __init__(self, look: Look, name: str) -> None:
        super().__init__(background=None)
        self.look = look
        self.box = pg.ViewBox(enableMenu=False, invertY=True, defaultPadding=0)
        self.box.disableAutoRange()
        self.image = pg.ImageItem(axisOrder="row-major")
        self.box.addItem(self.image)
        self.scene().addItem(self.box)
        self.setAccessibleName(name)
        self.setAcceptDrops(False)
        self.viewport().setAcceptDrops(False)
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        # Left to the scene, each new image would be painted twice.
        self.setViewportUpdateMode(self.ViewportUpdateMode.NoViewportUpdate)
        self.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._by_keyboard = False
        look.changed.connect(self._fit)

    @property
    def area(self) -> QRectF:
        return QRectF(0, 0, self.width() / self.look.scale, self.height() / self.look.scale)

    @property
    def density(self) -> float:
        """Device pixels to one of the scene's."""
        return float(self.devicePixelRatioF() * self.look.scale)

    def spot(self, event: QMouseEvent) -> QPointF:
        """Where in the scene the pointer is."""
        return event.position() / self.look.scale

    def redraw(self) -> None:
        """Make the image anew, for another size or theme."""
        raise NotImplementedError

    def step(self, rows: int, columns: int, shift: bool) -> None:
        """An arrow key."""
        raise NotImplementedError

    def point_at(self, position: QPointF | None) -> None:
        raise NotImplementedError

    def place(self, plot: QRectF, shown: Viewport, levels: Bytes, scale: Scale) -> None:
        """`levels` has one value for each device pixel of `plot`, so pyqtgraph scales nothing."""
        colours = scale.palette(self.look.theme)
        table = (colours[:, None] >> np.array([16, 8, 0, 24], np.uint32)).astype(np.uint8)
        cells = QRectF(QPointF(shown.left, shown.top), QPointF(shown.right, shown.bottom))
        self.box.setGeometry(plot)
        self.box.setRange(cells, padding=0)
        self.image.setImage(levels, autoLevels=False, levels=None, lut=table)
        self.image.setRect(cells)
        self.viewport().update()

    def minimumSizeHint(self) -> QSize:
        return QSize(200, 90)

    def sizeHint(self) -> QSize:
        return QSize(400, 200)

    def drawBackground(self, painter: QPainter, rect: QRectF) -> None:
        painter.fillRect(rect, QColor(self.look.theme.panel))
        if self._by_keyboard and self.hasFocus():
            painter.setPen(faded(self.look.theme.muted, 0.5))
            painter.drawRoundedRect(self.area.adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)

    def focusInEvent(self, event: QFocusEvent) -> None:
        self._by_keyboard = event.reason() != Qt.FocusReason.MouseFocusReason
        super().focusInEvent(event)
        self.viewport().update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.viewport().update()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        if event is not None and hasattr(self, "image"):
            self._fit()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.DevicePixelRatioChange:
            self.redraw()
        return bool(super().event(event))

    def leaveEvent(self, event: QEvent) -> None:
        self.point_at(None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ARROWS:
            self.step(
                *ARROWS[event.key()], bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            )
        else:
            event.ignore()

    def _fit(self) -> None:
        self.setRange(self.area, padding=0)
        self.redraw()
