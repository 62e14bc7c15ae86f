"""A figure on screen, painted by the same code as its export."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from heedmap.figures.page import Part
from heedmap.ui.look import Look
from heedmap.ui.widgets.canvas import ARROWS


class FigureView(QWidget):
    pressed = Signal(QPointF)  # and again as the pointer is dragged
    stepped = Signal(int, int)  # an arrow key: rows and columns

    def __init__(self, look: Look, name: str, least_height: int, whole_height: int = 0) -> None:
        """Its lettering grows only as far as leaves the figure `whole_height` of its own."""
        super().__init__()
        self._look, self._whole_height = look, whole_height
        self.figure: Part | None = None
        self.setAccessibleName(name)
        self.setMinimumHeight(least_height)
        look.changed.connect(self.update)

    @property
    def area(self) -> QRectF:
        """In the figure's own pixels, which grow with the text's size."""
        return QRectF(0, 0, self.width() / self._scale, self.height() / self._scale)

    @property
    def _scale(self) -> float:
        return min(self._look.scale, max(1, self.height() / max(self._whole_height, 1)))

    def show_figure(self, figure: Part | None) -> None:
        self.figure = figure
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.figure:
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.scale(self._scale, self._scale)
                self.figure.paint(painter, self.area, self._look.theme)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.pressed.emit(event.position() / self._scale)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ARROWS:
            self.stepped.emit(*ARROWS[event.key()])
        else:
            event.ignore()
