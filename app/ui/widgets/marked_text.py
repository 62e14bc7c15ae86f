"""Plain text with tints behind it, and attention lights and percentages under it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, cast

from PySide6.QtCore import QEvent, QMimeData, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QTextBlockFormat,
    QTextCursor,
)
from PySide6.QtWidgets import QTextEdit

from app.analysis.wording import percent
from app.figures.prose import Tint, paint_tint
from app.figures.text import draw_text, text_width
from app.figures.theme import faded
from app.model.config import TOKEN_LIMIT
from app.ui.look import Look

LONGEST = 100_000  # characters; Qt would take seconds to lay out many more
_UNDER = 15  # the room under each line
_LONG_TEXT = 200
Span = tuple[int, int]


class Light(NamedTuple):
    start: int
    end: int
    share: float


@dataclass(frozen=True)
class Marks:
    """All offsets are code points."""

    tints: Sequence[Tint] = ()
    lights: Sequence[Light] = ()  # strongest first
    peak: float = 1.0  # the share that is drawn at full strength
    outlines: Sequence[tuple[Span, str]] = ()  # each with a colour of the theme
    dotted: Sequence[Span] = ()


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
        self._look, self._sizes, self._under_lines = look, sizes, _UNDER if spaced else 2
        self._text = ""
        self._units: list[int] | None = None  # UTF-16 offsets, where they differ
        self._boxes: dict[Span, list[QRectF]] = {}
        self._in_view: Span | None = None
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
            lowest = round(box.bottom()) + _UNDER - self.viewport().height()
            bar.setValue(min(max(bar.value(), lowest), round(box.top()) - 2))

    def selection(self) -> Span:
        cursor = self.textCursor()
        return self._point(cursor.selectionStart()), self._point(cursor.selectionEnd())

    def boxes(self, span: Span) -> list[QRectF]:
        """One for each line that the span touches, in the document's coordinates."""
        if span not in self._boxes:
            self._boxes[span] = list(self._measure(*map(self._unit, span)))
        return self._boxes[span]

    def minimumSizeHint(self) -> QSize:
        needed = round(self.document().size().height())
        return QSize(
            60, max(42, min(needed, round(self.grows_to * (self.window().height() - 350))))
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, marks = self._look.theme, self.marks
        first, last = self._visible()
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate(0, -self.verticalScrollBar().value())
            for tint in marks.tints:
                if tint.start <= last and first <= tint.end:
                    for box in self.boxes((max(tint.start, first), min(tint.end, last))):
                        paint_tint(painter, box, tint, theme)
            self._paint_lights(painter, [x for x in marks.lights if first <= x.start <= last])
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QPen(QColor(theme.muted), 1.2, Qt.PenStyle.DotLine))
            for box in (box for span in marks.dotted for box in self.boxes(span)):
                painter.drawLine(
                    box.bottomLeft() - QPointF(0, 1), box.bottomRight() - QPointF(0, 1)
                )
            for span, colour in marks.outlines:
                painter.setPen(QPen(QColor(getattr(theme, colour)), 1.3))
                for box in self.boxes(span):
                    painter.drawRoundedRect(box.adjusted(-2, -0.5, 2, 0.5), 4, 4)
        super().paintEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._forget_places()
        super().resizeEvent(event)

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self._in_view = None
        super().scrollContentsBy(dx, dy)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self.pointed.emit(self._under(event.position()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton:
            start, end = self.selection()
            if start < end:
                self.selected.emit(start, end)
            else:
                self.picked.emit(self._under(event.position()))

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

    def _forget_places(self) -> None:
        self._boxes.clear()
        self._in_view = None

    def _note_layout(self) -> None:
        self._forget_places()
        self.updateGeometry()

    def _adopt(self, text: str) -> None:
        self._text, self.marks = text, Marks()
        wide = not text.isascii() and max(text) > "\uffff"
        self._units = [0, *accumulate(1 + (c > "\uffff") for c in text)] if wide else None
        self._forget_places()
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

    def _unit(self, point: int) -> int:
        point = min(point, len(self._text))
        return self._units[point] if self._units else point

    def _point(self, unit: int) -> int:
        return bisect_left(self._units, unit) if self._units else unit

    def _visible(self) -> Span:
        if not self.verticalScrollBar().maximum():
            return 0, len(self._text)
        if self._in_view is None:
            # A line more on each side: in right-to-left text, the corners are not the ends.
            view = self.viewport().rect().adjusted(0, -40, 0, 40)
            corners = (self.cursorForPosition(at) for at in (view.topLeft(), view.bottomRight()))
            first, last = (self._point(cursor.position()) for cursor in corners)
            self._in_view = first if view.top() + self.verticalScrollBar().value() > 0 else 0, last
        return self._in_view

    def _under(self, position: QPointF) -> int:
        nearest = self._point(self.cursorForPosition(position.toPoint()).position())
        spot = position + QPointF(0, self.verticalScrollBar().value())
        for at in (nearest, nearest - 1, nearest - 2):
            boxes = self.boxes((at, max(at + 1, nearest))) if 0 <= at < len(self._text) else ()
            if any(box.adjusted(0, -2, 0, _UNDER - 2).contains(spot) for box in boxes):
                return at
        return -1

    def _measure(self, start: int, end: int) -> Iterator[QRectF]:
        document = self.document()
        while start < end and (block := document.findBlock(start)).isValid():
            document.documentLayout().blockBoundingRect(block)  # lays it out
            layout, offset = block.layout(), block.position()
            line = layout.lineForTextPosition(start - offset)
            if not line.isValid():
                return
            stop = min(end, offset + line.textStart() + line.textLength())
            left, right = sorted(
                cast(tuple[float, int], line.cursorToX(at - offset))[0] for at in (start, stop)
            )
            box = QRectF(left, line.y(), max(right - left, 4), line.height())
            if stop > start or end == start + 1:
                yield box.translated(layout.position())
            start = max(stop, start + 1)

    def _paint_lights(self, painter: QPainter, lights: Sequence[Light]) -> None:
        colour = self._look.theme.attention
        written: list[QRectF] = []
        for light in lights:
            strength = min(1.0, light.share / self.marks.peak) ** 0.6
            for box in self.boxes((light.start, light.end))[:1]:
                bar = QRectF(box.left(), box.bottom() + 1, box.width(), 2.5)
                painter.fillRect(bar, faded(colour, 0.08 + 0.92 * strength))
                text = percent(light.share)
                area = QRectF(box.left(), box.bottom() + 3.5, text_width(text, 9) + 3, 10)
                area.moveRight(min(area.right(), self.viewport().width()))
                if not any(map(area.intersects, written)):
                    written.append(area)
                    draw_text(painter, area, text, faded(colour, 0.75 + 0.25 * strength), 9)


def too_long(text: str) -> str:
    return (
        f"That text has {len(text):,} characters, far past the limit of {TOKEN_LIMIT:,} tokens. "
        "Nothing was changed. Use a shorter part of it."
    )
