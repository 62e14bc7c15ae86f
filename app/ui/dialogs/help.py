"""The short guide under the Help menu."""

from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from app import __version__
from app.files import resource
from app.ui.widgets.controls import STRETCH, boxed, button, column, label, row


class HelpDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("How to read Heedmap")
        guide = QTextBrowser()
        guide.setAccessibleName("Guide")
        guide.setMarkdown(resource("guide.md").read_text("utf-8"))
        about = label(f"Heedmap {__version__} · MIT licence", "hint")
        boxed(column(guide, row(about, STRETCH, button("Close", self.accept, "primary"))), self, 16)
        self.resize(720, 640)
