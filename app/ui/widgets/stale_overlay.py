"""Dims a panel whose pictures are out of date, and says so."""

from PySide6.QtCore import QEvent, QObject, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from heedmap.figures.text import CENTRE, draw_text
from heedmap.figures.theme import faded
from heedmap.ui.look import Look


class StaleOverlay(QWidget):
    def __init__(self, look: Look, over: QWidget) -> None:
        super().__init__(over)
        self._look, self.text = look, ""
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        over.installEventFilter(self)
        self.hide()

    def cover(self, text: str | None) -> None:
        """None lifts it."""
        self.setVisible(text is not None)
        if text is not None:
            self.raise_()
        if text not in (None, self.text):
            self.text = text or ""
            self.update()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self.setGeometry(watched.rect())
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._look.theme
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), faded(theme.panel, 0.8 if self.text else 0.45))
            draw_text(painter, QRectF(self.rect()), self.text, theme.text, 14, CENTRE)
