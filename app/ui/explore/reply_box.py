"""Where the next message is typed."""

from PySide6.QtCore import QSizeF

from heedmap.ui.look import Look
from heedmap.ui.widgets.controls import styled
from heedmap.ui.widgets.marked_text import MarkedText

_TALLEST = 100


class ReplyBox(MarkedText):
    """One line high, and a few more for a longer text."""

    def __init__(self, look: Look) -> None:
        super().__init__(look, "Reply", 14, spaced=False)
        styled(self, "reply")
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._fit(self.document().size())

    def _fit(self, text: QSizeF) -> None:
        self.setFixedHeight(min(round(text.height()) + 10, self.look.pixels(_TALLEST)))
