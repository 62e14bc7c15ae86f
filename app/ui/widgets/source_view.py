"""WGSL source, highlighted."""

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, is_token_subtype
from PySide6.QtGui import QColor, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from heedmap.figures.text import font
from heedmap.ui.look import Look

# Colours of the theme, by the kind of token. Orange and blue keep their own meanings.
_COLOURS = {Comment: "side_b", Keyword: "side_a", Name.Decorator: "muted", Number: "error"}


class SourceView(QPlainTextEdit):
    def __init__(self, look: Look) -> None:
        super().__init__(readOnly=True)
        self._look, self._source = look, ""
        self.setAccessibleName("WGSL source")
        self.setFont(font(12, mono=True))
        self.setLineWrapMode(self.LineWrapMode.NoWrap)
        self.setUndoRedoEnabled(False)
        self.setAcceptDrops(False)
        look.changed.connect(self._write)

    def show_source(self, source: str) -> None:
        if source != self._source:
            self._source = source
            self._write()

    def _write(self) -> None:
        self.clear()
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        for kind, text in get_lexer_by_name("wgsl").get_tokens(self._source):
            colour = next(
                (name for wide, name in _COLOURS.items() if is_token_subtype(kind, wide)), "text"
            )
            style = QTextCharFormat()
            style.setForeground(QColor(getattr(self._look.theme, colour)))
            cursor.insertText(text, style)
        cursor.endEditBlock()
        self.moveCursor(QTextCursor.MoveOperation.Start)
