"""A sentence that wraps, and is set smaller before it takes more than a few lines."""

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QLabel, QSizePolicy

from heedmap.figures.text import drawable, font
from heedmap.ui.look import Look

_SIZES, _HEADLINE_SIZES = (16, 15, 14, 13), (19, 17, 15, 14)
_ROOM = 44  # two lines at the usual size
_FLAGS = Qt.TextFlag.TextWordWrap | Qt.TextFlag.TextForceLeftToRight


class Sentence(QLabel):
    def __init__(self, look: Look, headline: bool = False) -> None:
        super().__init__()
        self._look, self._headline, self._muted = look, headline, False
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        look.changed.connect(self.updateGeometry)

    def say(self, text: str, muted: bool = False) -> None:
        if (drawable(text), muted) != (self.text(), self._muted):
            self._muted = muted
            self.setText(drawable(text))
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(60, round(self._height(self._face())) + 4)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.updateGeometry()

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._look.theme
        with QPainter(self) as painter:
            painter.setFont(self._face())
            painter.setPen(QColor(theme.muted if self._muted else theme.text))
            painter.drawText(QRectF(self.rect()).adjusted(0, 2, 0, 0), _FLAGS, self.text())

    def _face(self) -> QFont:
        sizes = _HEADLINE_SIZES if self._headline else _SIZES
        faces = [font(self._look.pixels(size), self._headline) for size in sizes]
        room = self._look.pixels(_ROOM)
        return next((face for face in faces if self._height(face) <= room), faces[-1])

    def _height(self, face: QFont) -> float:
        area = QRectF(0, 0, max(self.width(), 200), 0)
        return QFontMetricsF(face).boundingRect(area, _FLAGS, self.text() or " ").height()
