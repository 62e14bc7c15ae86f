"""A sentence in two lines' room, whose text never moves the layout."""

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy

from heedmap.figures.text import drawable, font
from heedmap.ui.look import Look
from heedmap.ui.widgets.controls import set_tip

_SIZES = (16, 15, 14, 13, 12, 11)
_FLAGS = Qt.TextFlag.TextWordWrap | Qt.TextFlag.TextForceLeftToRight | Qt.AlignmentFlag.AlignVCenter


class Sentence(QLabel):
    """A longer one is set smaller."""

    def __init__(self, look: Look) -> None:
        super().__init__()
        self._look, self._muted = look, False
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        look.changed.connect(self.updateGeometry)

    def say(self, text: str, muted: bool = False) -> None:
        if (drawable(text), muted) != (self.text(), self._muted):
            self._muted = muted
            self.setText(drawable(text))
            set_tip(self, self.text() if len(text) > 200 else "")

    def sizeHint(self) -> QSize:
        return QSize(200, self.minimumSizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(60, self._look.pixels(42))

    def paintEvent(self, event: QPaintEvent) -> None:
        area, theme = QRectF(self.rect()), self._look.theme
        faces = [font(self._look.pixels(size)) for size in _SIZES]
        fitting = (
            face
            for face in faces
            if QFontMetricsF(face).boundingRect(area, _FLAGS, self.text()).height() <= area.height()
        )
        with QPainter(self) as painter:
            painter.setFont(next(fitting, faces[-1]))
            painter.setPen(QColor(theme.muted if self._muted else theme.text))
            painter.drawText(area, _FLAGS, self.text())
