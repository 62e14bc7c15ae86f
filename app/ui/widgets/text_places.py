"""Where an editor's code points lie on screen. Qt itself counts UTF-16 units."""

from bisect import bisect_left
from collections.abc import Iterator

from PySide6.QtCore import QPointF, QRect, QRectF
from PySide6.QtWidgets import QTextEdit

from heedmap.figures.text_lines import has_right_to_left, line_boxes, utf16_offsets

Stretch = tuple[int, int]  # code points


class TextPlaces:
    def __init__(self, editor: QTextEdit, text: str, units: list[int] | None = None) -> None:
        """`units` says where each code point is, in an editor that shows only some of the text."""
        self.editor, self._text = editor, text
        self._units, self._bidirectional = units or utf16_offsets(text), has_right_to_left(text)
        self._boxes: dict[Stretch, list[QRectF]] = {}

    def forget(self) -> None:
        """The text has been laid out anew."""
        self._boxes.clear()

    def boxes(self, stretch: Stretch) -> list[QRectF]:
        """One for each line that it touches, in the document's coordinates."""
        if stretch not in self._boxes:
            self._boxes[stretch] = list(self._measure(*map(self.unit, stretch)))
        return self._boxes[stretch]

    def within(self, area: QRect) -> Stretch:
        """The text in this part of the viewport, and some more."""
        if len(self._text) < 1000:
            return 0, len(self._text)
        # Two lines more on each side: in right-to-left text, the corners are not the ends.
        area = area.adjusted(0, -80, 0, 80)
        corners = (self.editor.cursorForPosition(at) for at in (area.topLeft(), area.bottomRight()))
        first, last = (self.point(cursor.position()) for cursor in corners)
        top = area.top() + self.editor.verticalScrollBar().value()
        at_end = top + area.height() > self.editor.document().size().height()
        return first if top > 0 else 0, len(self._text) if at_end else last

    def under(self, position: QPointF, leading: float) -> int:
        """The code point there, or -1. `leading` is the room between two lines."""
        nearest = self.point(self.editor.cursorForPosition(position.toPoint()).position())
        spot = position + QPointF(0, self.editor.verticalScrollBar().value())
        for at in (nearest, nearest - 1, nearest - 2):
            boxes = self.boxes((at, max(at + 1, nearest))) if 0 <= at < len(self._text) else ()
            if any(box.adjusted(0, -2, 0, leading - 2).contains(spot) for box in boxes):
                return at
        return -1

    def unit(self, point: int) -> int:
        point = min(point, len(self._text))
        return self._units[point] if self._units else point

    def point(self, unit: int) -> int:
        return bisect_left(self._units, unit) if self._units else unit

    def _measure(self, start: int, end: int) -> Iterator[QRectF]:
        document = self.editor.document()
        block = document.findBlock(start)
        while block.isValid() and block.position() < end:
            document.documentLayout().blockBoundingRect(block)  # lays it out
            layout, offset = block.layout(), block.position()
            inside = max(start - offset, 0), min(end - offset, block.length())
            for box in line_boxes(layout, *inside, self._bidirectional):
                yield box.translated(layout.position())
            block = block.next()
