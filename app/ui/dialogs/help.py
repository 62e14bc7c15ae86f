"""The short guide under the Help menu."""

from PySide6.QtGui import QTextCursor, QTextDocument
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from heedmap import __version__
from heedmap.files import resource
from heedmap.ui.widgets.controls import STRETCH, boxed, button, column, label, row


class HelpDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("How to read Heedmap")
        guide = QTextBrowser()
        guide.setAccessibleName("Guide")
        guide.setMarkdown(resource("guide.md").read_text("utf-8"))
        _add_air(guide.document())
        about = label(f"Heedmap {__version__} · MIT licence", "hint")
        boxed(column(guide, row(about, STRETCH, button("Close", self.accept, "primary"))), self, 16)
        self.resize(720, 640)


def _add_air(document: QTextDocument) -> None:
    for number in range(document.blockCount()):
        cursor = QTextCursor(document.findBlockByNumber(number))
        if not cursor.currentTable():
            spacing = cursor.blockFormat()
            spacing.setTopMargin(16 if spacing.headingLevel() else 7)
            spacing.setLineHeight(115, spacing.LineHeightTypes.ProportionalHeight.value)
            cursor.setBlockFormat(spacing)
