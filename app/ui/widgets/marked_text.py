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
    QTextOption,
)
from PySide6.QtWidgets import QTextEdit

from heedmap.figures.text_lines import has_endless_word
from heedmap.model.config import TOKEN_LIMIT
from heedmap.ui.look import Look
from heedmap.ui.widgets.marks import Marks
from heedmap.ui.widgets.text_places import Stretch, TextPlaces

LONGEST = 100_000  # characters; Qt would take seconds to lay out many more
_TAG_SIZE = 9
_MARGIN = 4  # Qt's own; with less, it clips the placeholder


class MarkedText(QTextEdit):
    edited = Signal()  # by the user
    entered = Signal()
    pointed = Signal(int)  # a code point, or -1
    picked = Signal(int)
    selected = Signal(int, int)
    refused = Signal(str)

    def __init__(self, look: Look, name: str, size: int, spaced: bool = True) -> None:
        """A `spaced` text has room between its lines for attention's percentages."""
        super().__init__()
        self.marks, self.look = Marks(), look
        self.text_size, self._spaced = size, spaced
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
        self._restyle()
        self.textChanged.connect(self._note_change)
        self.document().documentLayout().documentSizeChanged.connect(self._note_layout)
        look.changed.connect(self._restyle)

    def text(self) -> str:
        return self._text

    def set_text(self, text: str) -> None:
        """Undo does not reach past this. Text that only grows keeps its scroll position."""
        if text == self._text:
            return
        kept = len(self._text) if text.startswith(self._text) else 0
        # Qt would merge CR with LF, and so shift every later mark.
        added = text[kept:LONGEST].replace("\r", "␍").encode("utf-8", "replace").decode()
        self._prepare_for(text)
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

    def set_size(self, size: int) -> None:
        if size != self.text_size:
            self.text_size = size
            self._restyle()

    def show_marks(self, marks: Marks) -> None:
        if marks != self.marks:
            self.marks = marks
            self.viewport().update()

    def reveal(self, stretch: Stretch) -> None:
        bar = self.verticalScrollBar()
        for box in self.boxes(stretch)[:1]:
            lowest = round(box.bottom()) + self._leading - self.viewport().height()
            bar.setValue(min(max(bar.value(), lowest), round(box.top()) - self._leading))

    def selection(self) -> Stretch:
        cursor, point = self.textCursor(), self._places.point
        return point(cursor.selectionStart()), point(cursor.selectionEnd())

    def select(self, start: int, end: int) -> None:
        cursor = self.textCursor()
        cursor.setPosition(self._places.unit(start))
        cursor.setPosition(self._places.unit(end), QTextCursor.MoveMode.KeepAnchor)
        self.setTextCursor(cursor)

    def boxes(self, stretch: Stretch) -> list[QRectF]:
        return self._places.boxes(stretch)

    def lines_in_sight(self) -> list[QRectF]:
        """The box of each line of text that shows, and of a few more."""
        return self.boxes(self._places.within(self.viewport().visibleRegion().boundingRect()))

    def minimumSizeHint(self) -> QSize:
        return QSize(60, 42)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, shown = self.look.theme, self._places.within(event.rect())
        with self._painter() as painter:
            self.marks.paint_behind(painter, self._places, shown, theme)
        super().paintEvent(event)
        if self.marks.shares:
            with self._painter() as painter:
                self.marks.paint_over(painter, self._places, theme, self.look.pixels(_TAG_SIZE))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._places.forget()
        super().resizeEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self.pointed.emit(self._places.under(event.position(), self._leading))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton:
            start, end = self.selection()
            if start < end:
                self.selected.emit(start, end)
            else:
                self.picked.emit(self._places.under(event.position(), self._leading))

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(-1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.isReadOnly() or event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.textCursor().insertText("\n")
            self.ensureCursorVisible()
        else:
            self.entered.emit()

    def insertFromMimeData(self, source: QMimeData) -> None:
        text = source.text()
        if len(text) + len(self._text) - len(self.textCursor().selectedText()) > LONGEST:
            self.refused.emit(too_long(text))
        else:
            self._prepare_for(self._text + text)
            self.textCursor().insertText(text.removeprefix("\ufeff"))
            self.ensureCursorVisible()

    @property
    def _leading(self) -> int:
        """The room between two lines."""
        return self.look.pixels(self.text_size - 8) if self._spaced else 0

    def _painter(self) -> QPainter:
        painter = QPainter(self.viewport())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate(0, -self.verticalScrollBar().value())
        return painter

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

    def _prepare_for(self, text: str) -> None:
        modes = QTextOption.WrapMode
        endless = has_endless_word(text)
        self.setWordWrapMode(modes.WrapAnywhere if endless else modes.WrapAtWordBoundaryOrAnywhere)

    def _adopt(self, text: str) -> None:
        self._text, self.marks = text, Marks()
        self._places = TextPlaces(self, text)
        self._prepare_for(text)
        if self.document().firstBlock().blockFormat().lineHeight() != self._leading:
            self._space_lines()

    def _restyle(self) -> None:
        # As a style, since a change of theme undoes setFont. Wider spaces leave room for marks.
        size = self.look.pixels(self.text_size)
        style = f"QTextEdit {{ font-size: {size}px; word-spacing: {size // 9}px; }}"
        if style != self.styleSheet():
            untouched = not (self.document().isUndoAvailable() or self.document().isRedoAvailable())
            self.setStyleSheet(style)
            self._space_lines()
            if untouched:
                self.document().clearUndoRedoStacks()

    def _space_lines(self) -> None:
        spacing = QTextBlockFormat()
        spacing.setLineHeight(
            self._leading, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value
        )
        cursor = QTextCursor(self.document())
        cursor.select(QTextCursor.SelectionType.Document)
        cursor.joinPreviousEditBlock()
        cursor.mergeBlockFormat(spacing)
        frame = self.document().rootFrame()
        margins = frame.frameFormat()
        margins.setTopMargin(self.look.pixels(_TAG_SIZE + 1) if self._spaced else _MARGIN)
        margins.setBottomMargin(0 if self._spaced else _MARGIN)
        frame.setFrameFormat(margins)
        cursor.endEditBlock()


def too_long(text: str) -> str:
    return (
        f"That text has {len(text):,} characters, far past the limit of {TOKEN_LIMIT:,} tokens. "
        "Nothing was changed. Use a shorter part of it."
    )
