"""An editor, or a reader, of plain text that shows `Marks` and tells what is pointed at."""

from PySide6.QtCore import QEvent, QMimeData, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextBlockFormat,
    QTextCursor,
)
from PySide6.QtWidgets import QTextEdit

from app.model.config import TOKEN_LIMIT
from app.ui.look import Look
from app.ui.widgets.marks import Marks
from app.ui.widgets.text_places import UNDER, Span, TextPlaces

LONGEST = 100_000  # characters; Qt would take seconds to lay out many more
_LONG_TEXT = 200


class MarkedText(QTextEdit):
    edited = Signal()  # by the user
    entered = Signal()
    pointed = Signal(int)  # a code point, or -1
    picked = Signal(int)
    selected = Signal(int, int)
    stepped = Signal(int, bool)  # an arrow key in read-only text, and whether with Shift
    refused = Signal(str)

    def __init__(self, look: Look, name: str, sizes: tuple[int, int], spaced: bool = True) -> None:
        """`sizes` are the font's, for a short text and for a long one."""
        super().__init__()
        self.marks = Marks()
        self.grows_to = 0.0  # the share of the window's spare height that its text may take
        self._look, self._sizes, self._under_lines = look, sizes, UNDER if spaced else 2
        self._text = ""
        self._places = TextPlaces(self, self._text)
        self._setting = False
        self.setAccessibleName(name)
        self.setAcceptRichText(False)
        self.setAcceptDrops(False)  # the window takes them
        self.viewport().setAcceptDrops(False)
        self.setTabChangesFocus(True)
        self.setTabStopDistance(28)
        self.setMouseTracking(True)
        self._size_font()
        self._space_lines()
        self.document().clearUndoRedoStacks()
        self.textChanged.connect(self._note_change)
        self.document().documentLayout().documentSizeChanged.connect(self._note_layout)

    def text(self) -> str:
        return self._text

    def set_text(self, text: str) -> None:
        """Undo does not reach past this. Text that only grows keeps its scroll position."""
        if text == self._text:
            return
        kept = len(self._text) if text.startswith(self._text) else 0
        # Qt would merge CR with LF, and so shift every later mark.
        added = text[kept:LONGEST].replace("\r", "␍").encode("utf-8", "replace").decode()
        cursor, self._setting = QTextCursor(self.document()), True
        cursor.movePosition(
            QTextCursor.MoveOperation.End,
            QTextCursor.MoveMode.MoveAnchor if kept else QTextCursor.MoveMode.KeepAnchor,
        )
        cursor.insertText(added)
        self._setting = False
        self._adopt(text)
        self.document().clearUndoRedoStacks()
        if not kept:
            self.verticalScrollBar().setValue(0)

    def show_marks(self, marks: Marks) -> None:
        if marks != self.marks:
            self.marks = marks
            self.viewport().update()

    def reveal(self, span: Span) -> None:
        bar = self.verticalScrollBar()
        for box in self.boxes(span)[:1]:
            lowest = round(box.bottom()) + UNDER - self.viewport().height()
            bar.setValue(min(max(bar.value(), lowest), round(box.top()) - 2))

    def selection(self) -> Span:
        cursor = self.textCursor()
        return self._places.point(cursor.selectionStart()), self._places.point(
            cursor.selectionEnd()
        )

    def boxes(self, span: Span) -> list[QRectF]:
        return self._places.boxes(span)

    def minimumSizeHint(self) -> QSize:
        needed = round(self.document().size().height())
        return QSize(
            60, max(42, min(needed, round(self.grows_to * (self.window().height() - 350))))
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.translate(0, -self.verticalScrollBar().value())
            self.marks.paint(painter, self._places, self._look.theme)
        super().paintEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._places.forget()
        super().resizeEvent(event)

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self._places.forget()
        super().scrollContentsBy(dx, dy)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self.pointed.emit(self._places.under(event.position()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton:
            start, end = self.selection()
            if start < end:
                self.selected.emit(start, end)
            else:
                self.picked.emit(self._places.under(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(-1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        steps = {Qt.Key.Key_Left.value: -1, Qt.Key.Key_Right.value: 1}
        shifted = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if self.isReadOnly() and event.key() in steps:
            self.stepped.emit(steps[event.key()], shifted)
        elif self.isReadOnly() or event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif shifted:
            self.textCursor().insertText("\n")
            self.ensureCursorVisible()
        else:
            self.entered.emit()

    def insertFromMimeData(self, source: QMimeData) -> None:
        text = source.text()
        if len(text) + len(self._text) - len(self.textCursor().selectedText()) > LONGEST:
            self.refused.emit(too_long(text))
        else:
            self.textCursor().insertText(text.removeprefix("\ufeff"))
            self.ensureCursorVisible()

    def _note_change(self) -> None:
        if self._setting:
            return
        # toPlainText would turn no-break spaces into plain ones.
        text = self.document().toRawText().replace("\u2029", "\n")
        if text != self._text:
            self._adopt(text)
            self.edited.emit()

    def _note_layout(self) -> None:
        self._places.forget()
        self.updateGeometry()

    def _adopt(self, text: str) -> None:
        self._text, self.marks = text, Marks()
        self._places = TextPlaces(self, text)
        self._size_font()
        if self.document().firstBlock().blockFormat().lineHeight() != self._under_lines:
            self._space_lines()

    def _size_font(self) -> None:
        # As a style, since a change of theme undoes setFont.
        style = f"QTextEdit {{ font-size: {self._sizes[len(self._text) > _LONG_TEXT]}px; }}"
        if style != self.styleSheet():
            self.setStyleSheet(style)

    def _space_lines(self) -> None:
        spacing = QTextBlockFormat()
        spacing.setLineHeight(
            self._under_lines, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value
        )
        cursor = QTextCursor(self.document())
        cursor.select(QTextCursor.SelectionType.Document)
        cursor.joinPreviousEditBlock()
        cursor.mergeBlockFormat(spacing)
        frame = self.document().rootFrame()
        margins = frame.frameFormat()
        margins.setTopMargin(min(6, self._under_lines))
        margins.setBottomMargin(0)
        frame.setFrameFormat(margins)
        cursor.endEditBlock()


def too_long(text: str) -> str:
    return (
        f"That text has {len(text):,} characters, far past the limit of {TOKEN_LIMIT:,} tokens. "
        "Nothing was changed. Use a shorter part of it."
    )
