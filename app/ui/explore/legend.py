"""The line that says what the marks on the conversation mean."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPaintEvent

from heedmap.figures.theme import faded
from heedmap.ui.look import Look
from heedmap.ui.widgets.controls import Line


class Legend(Line):
    """Says what the marks mean. Ribbons pass behind it, so it pales them where its text is."""

    def __init__(self, look: Look) -> None:
        super().__init__(right=True)
        self._look = look

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics = self.fontMetrics()
        width, height = metrics.horizontalAdvance(self.text()), metrics.height()
        behind = QRectF(self.width() - width, (self.height() - height) / 2, width, height)
        with QPainter(self) as painter:
            painter.fillRect(behind, faded(self._look.theme.panel, 0.65))
        super().paintEvent(event)
