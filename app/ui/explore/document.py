"""Lays a conversation out, and draws the ribbons across it.

The last message and the answer stay in view, while all that came before them scrolls.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from PySide6.QtCore import QCoreApplication, QEvent, QPoint, QRectF, QSize, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QLabel, QPushButton, QWidget

from heedmap.figures.ribbons import Ribbon, paint_ribbons
from heedmap.ui.explore.sections import HEADING_HEIGHT, TEXT_INSET, Section, SectionStack
from heedmap.ui.look import Look
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.widgets.text_places import Stretch

_SIZES = (18, 16, 15, 14)
_LETTER_WIDTH = 0.52  # of the text's size, on average
_WIDEST_GAP = 36  # between two messages, where there is room
_FEWEST_LINES, _ANSWER_LINES = 2, 6  # the answer always has, and may always take
_ANSWER_SHARE = 0.62  # of the height: the most that it takes from them
_LAST_SHARE = 0.5  # likewise, of what is left


class RibbonEnds(NamedTuple):
    """A ribbon, by the text at its two ends."""

    text: MarkedText
    cause: Stretch
    effect: Stretch  # of the answer
    strength: float


class Document(QWidget):
    def __init__(self, look: Look, answer: Section) -> None:
        super().__init__()
        self._look, self._answer = look, answer
        self.ribbon_ends: Sequence[RibbonEnds] = ()
        self.earlier, self.last = SectionStack(self), SectionStack(self)
        answer.setParent(self)
        self._arranged: object = None
        self._watch(answer)
        for scrolled in (self.earlier, self.last, answer.text):
            scrolled.verticalScrollBar().valueChanged.connect(lambda: self.update())

    @property
    def sections(self) -> list[Section]:
        return [*self.earlier.sections, *self.last.sections]

    def add(self, section: Section) -> None:
        if self.last.sections:
            self._move(self.last, self.earlier)
        self.last.add(section)
        self._watch(section)
        section.text.cursorPositionChanged.connect(self._follow_caret)

    def remove_last(self) -> None:
        section = self.last.take()
        self._move(self.earlier, self.last)
        self.ribbon_ends = ()
        section.hide()
        section.deleteLater()

    def show_ribbons(self, ribbon_ends: Sequence[RibbonEnds]) -> None:
        if ribbon_ends != self.ribbon_ends:
            self.ribbon_ends = ribbon_ends
            self.update()

    def reveal(self, text: MarkedText, stretch: Stretch, typing: bool) -> None:
        """Scroll to it, but never from under the pointer, or from the caret of someone `typing`."""
        stack = self._stack_of(text)
        has_caret = any(section.text.hasFocus() for section in stack.sections)
        if not (stack.underMouse() or (typing and has_caret)):
            for box in text.boxes(stretch)[:1]:
                stack.scroll_to(text, box.center().toPoint(), self._look.pixels(44))

    def reveal_end(self) -> None:
        """Once a message that has just been added is laid out."""
        bar = self.earlier.verticalScrollBar()
        QTimer.singleShot(50, bar, lambda: bar.setValue(bar.maximum()))

    def fitting_size(self, texts: Sequence[str]) -> int:
        """The largest size of text at which these messages should need no scrolling."""
        return next((size for size in _SIZES if self.fits(texts, size)), _SIZES[-1])

    def fits(self, texts: Sequence[str], size: int = _SIZES[-1]) -> bool:
        """Whether these messages leave the answer its room. Nothing is laid out to find that."""
        per_line = max(self.width(), 1) / self._look.pixels(_LETTER_WIDTH * size)

        def lines(text: str) -> int:
            return sum(math.ceil((len(line) + 1) / per_line) for line in text.split("\n"))

        answer = min(max(lines(self._answer.text.text()), _FEWEST_LINES), _ANSWER_LINES)
        height = sum(_section_height(count, size) for count in (*map(lines, texts), answer))
        return self._look.pixels(height) <= self.height()

    def ribbons(self) -> list[Ribbon]:
        """A ribbon whose word is scrolled out of sight comes in from that edge."""
        answer = self._answer.text
        return [
            Ribbon(
                self._place(cause, ends.text, self._stack_of(ends.text)),
                self._place(effect, answer, answer),
                ends.strength,
            )
            for ends in self.ribbon_ends
            for cause in ends.text.boxes(ends.cause)[-1:]
            for effect in answer.boxes(ends.effect)[:1]
        ]

    def arrange(self) -> None:
        width, height, stacks = self.width(), self.height(), (self.earlier, self.last)
        # Nothing moves while the answer streams, until it outgrows the room that is kept for it.
        kept, promised = (
            self._look.pixels(_section_height(lines, self._answer.text.text_size))
            for lines in (_FEWEST_LINES, _ANSWER_LINES)
        )
        needed = max(kept, self._answer.natural_height)
        spare = height - needed - sum(stack.natural_height() for stack in stacks)
        count = max(sum(len(stack.shown) for stack in stacks), 1)
        gap = min(max(spare // (count + 1), 0), self._look.pixels(_WIDEST_GAP))
        least = min(needed, promised, round(_ANSWER_SHARE * height))
        room = max(height - least, 0)
        earlier, last = (stack.natural_height(gap) for stack in stacks)
        last = min(last, room, max(room - earlier, round(_LAST_SHARE * room), kept))
        earlier = min(earlier, room - last)
        self.earlier.set_gap(gap)
        self.earlier.setGeometry(0, 0, width, earlier)
        self.last.setGeometry(0, earlier, width, last)
        self._answer.setGeometry(0, earlier + last, width, height - earlier - last)
        # A legend's new words ask for a layout too, at each move of the pointer, and move nothing.
        if self._arranged != (width, height, gap, earlier, last):
            self._arranged = width, height, gap, earlier, last
            self.update()

    def minimumSizeHint(self) -> QSize:
        return QSize(240, 130)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self.arrange()
        return super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.arrange()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for stack in (self.earlier, self.last):
                if stack.scrolls and stack.shown:
                    edge = QRectF(TEXT_INSET, stack.geometry().bottom() + 1, self.width(), 1)
                    painter.fillRect(edge, QColor(self._look.theme.control))
            paint_ribbons(painter, self.ribbons(), self._lines(), self._look.theme)

    def _lines(self) -> Iterator[QRectF]:
        """Of all the text that a ribbon may cross."""
        for section in filter(QWidget.isVisible, (*self.sections, self._answer)):
            text = section.shown
            origin = text.viewport().mapTo(self, QPoint(0, -text.verticalScrollBar().value()))
            yield from (line.translated(origin) for line in text.lines_in_sight())
            for name in filter(QLabel.isVisible, section.findChildren(QLabel)):
                box = name.fontMetrics().boundingRect(name.rect(), name.alignment(), name.text())
                yield QRectF(box.translated(name.mapTo(self, QPoint())))
            for link in filter(QWidget.isVisible, section.findChildren(QPushButton)):
                yield QRectF(link.rect().translated(link.mapTo(self, QPoint())))
            for control in filter(QPushButton.isVisible, section.findChildren(QPushButton)):
                yield QRectF(control.mapTo(self, QPoint()), control.size())

    def _move(self, source: SectionStack, target: SectionStack) -> None:
        section = source.take()
        hidden = section.isHidden()  # a new parent would hide it
        target.add(section)
        section.setHidden(hidden)

    def _stack_of(self, text: MarkedText) -> SectionStack:
        return self.last if self.last.isAncestorOf(text) else self.earlier

    def _watch(self, section: Section) -> None:
        for text in section.findChildren(MarkedText):
            text.document().documentLayout().documentSizeChanged.connect(self.arrange_soon)

    def arrange_soon(self) -> None:
        # Qt merges these requests, and a text that is being laid out must not be resized.
        self._arranged = None
        QCoreApplication.postEvent(self, QEvent(QEvent.Type.LayoutRequest))

    def _follow_caret(self) -> None:
        self.earlier.follow_caret()
        self.last.follow_caret()

    def _place(self, box: QRectF, text: MarkedText, within: QWidget) -> QRectF:
        origin = text.viewport().mapTo(self, QPoint(0, -text.verticalScrollBar().value()))
        box, top = box.translated(origin), within.mapTo(self, QPoint()).y()
        box.moveBottom(min(max(box.bottom(), top), top + within.height()))
        return box


def _section_height(lines: int, size: int) -> float:
    return HEADING_HEIGHT + 12 + lines * (2.25 * size - 8)
