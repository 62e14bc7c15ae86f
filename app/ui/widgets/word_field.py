"""A field for one word, which stands in a row of chips."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QLineEdit, QSizePolicy

from heedmap.ui.widgets.controls import styled

_PADDING = 26


class WordField(QLineEdit):
    def __init__(self, placeholder: str, name: str) -> None:
        super().__init__(placeholderText=placeholder, maxLength=200)
        styled(self, "chip").setAccessibleName(name)
        self.setAcceptDrops(False)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        width = self.fontMetrics().horizontalAdvance(self.placeholderText()) + _PADDING
        return QSize(width, super().sizeHint().height())
