"""Where an editor's code points lie on screen. Qt itself counts UTF-16 units."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import cast

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtWidgets import QTextEdit

UNDER = 15  # the room under each line
Span = tuple[int, int]


class TextPlaces:
    def __init__(self, editor: QTextEdit, text: str) -> None:
        self.editor, self._text = editor, text
        wide = not text.isascii() and max(text) > "\uffff"
        self._units = [0, *accumulate(1 + (c > "\uffff") for c in text)] if wide else None
        self._boxes: dict[Span, list[QRectF]] = {}
        self._in_view: Span | None = None

    def forget(self) -> None:
        """The text has been laid out anew, or scrolled."""
        self._boxes.clear()
        self._in_view = None

    def boxes(self, span: Span) -> list[QRectF]:
        """One for each line that the span touches, in the document's coordinates."""
        if span not in self._boxes:
            self._boxes[span] = list(self._measure(*map(self._unit, span)))
        return self._boxes[span]

    def visible(self) -> Span:
        if not self.editor.verticalScrollBar().maximum():
            return 0, len(self._text)
        if self._in_view is None:
            # A line more on each side: in right-to-left text, the corners are not the ends.
            view = self.editor.viewport().rect().adjusted(0, -40, 0, 40)
            corners = (
                self.editor.cursorForPosition(at) for at in (view.topLeft(), view.bottomRight())
            )
            first, last = (self.point(cursor.position()) for cursor in corners)
            self._in_view = (
                first if view.top() + self.editor.verticalScrollBar().value() > 0 else 0,
                last,
            )
        return self._in_view

    def under(self, position: QPointF) -> int:
        nearest = self.point(self.editor.cursorForPosition(position.toPoint()).position())
        spot = position + QPointF(0, self.editor.verticalScrollBar().value())
        for at in (nearest, nearest - 1, nearest - 2):
            boxes = self.boxes((at, max(at + 1, nearest))) if 0 <= at < len(self._text) else ()
            if any(box.adjusted(0, -2, 0, UNDER - 2).contains(spot) for box in boxes):
                return at
        return -1

    def _unit(self, point: int) -> int:
        point = min(point, len(self._text))
        return self._units[point] if self._units else point

    def point(self, unit: int) -> int:
        return bisect_left(self._units, unit) if self._units else unit

    def _measure(self, start: int, end: int) -> Iterator[QRectF]:
        document = self.editor.document()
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
