"""Messages that scroll, an answer that stays in view under them, and ribbons between the two."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QCoreApplication, QEvent, QPoint, QRectF, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPaintEvent, QResizeEvent, QTextCursor
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from app.figures.ribbons import Ribbon, paint_ribbons
from app.ui.look import Look
from app.ui.widgets.controls import STRETCH, boxed, column, label, row, styled
from app.ui.widgets.marked_text import MarkedText
from app.ui.widgets.text_places import Stretch

_WIDEST_GAP = 34  # between two messages, where there is room
_ANSWER_SHARE = 0.4  # of the height: the most that it takes from messages that need it
_TEXT_INSET = 4  # Qt's margin around a document


class MessageText(MarkedText):
    """As tall as its text, so that the document scrolls as one."""

    walked_off = Signal(int)  # the caret left by the top (-1) or the bottom (1)

    def __init__(self, look: Look, name: str, size: int) -> None:
        super().__init__(look, name, size)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().valueChanged.connect(lambda: self.verticalScrollBar().setValue(0))
        self.document().documentLayout().documentSizeChanged.connect(
            lambda size: self.setFixedHeight(round(size.height()))
        )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        moves = QTextCursor.MoveOperation
        step = {Qt.Key.Key_Up.value: -1, Qt.Key.Key_Down.value: 1}.get(event.key())
        plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if step and plain and not self.textCursor().movePosition([moves.Up, moves.Down][step > 0]):
            self.walked_off.emit(step)
        else:
            super().keyPressEvent(event)


class Section(QWidget):
    """A text under a heading. `bar` holds the heading, and takes more at its right."""

    def __init__(self, title: str, text: MarkedText, body: QWidget | None = None) -> None:
        super().__init__()
        self.text, self.heading = text, label(title, "heading")
        self.bar = row(self.heading, spacing=4)
        self.bar.setContentsMargins(_TEXT_INSET, 0, 0, 0)
        self._top = boxed(column(self.bar))
        boxed(column(self._top, (body or text, 1), spacing=0), self)
        self._size_bar()
        text.look.changed.connect(self._size_bar)

    @property
    def natural_height(self) -> int:
        return self._top.height() + round(self.text.document().size().height())

    def _size_bar(self) -> None:
        # Fixed, so that a button that comes or goes moves no text.
        self._top.setFixedHeight(self.text.look.pixels(21))


class Tie(NamedTuple):
    """A ribbon, by the text at its two ends."""

    text: MarkedText
    cause: Stretch
    effect: Stretch  # of the answer
    strength: float


class Document(QWidget):
    def __init__(self, look: Look, answer: Section) -> None:
        super().__init__()
        self._look, self._answer = look, answer
        self.sections: list[Section] = []
        self.ties: Sequence[Tie] = ()
        self._stack = column(STRETCH)
        self._page = boxed(self._stack, styled(QWidget(), "clear"))
        self.scroller = QScrollArea(self, widgetResizable=True)
        self.scroller.setFrameShape(QFrame.Shape.NoFrame)
        self.scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.scroller.setWidget(self._page)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # The bar keeps its place while it is not needed, or its coming would rewrap the text.
        self.scroller.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        bar = self.scroller.verticalScrollBar()
        bar.setEnabled(False)
        bar.rangeChanged.connect(self._note_range)
        answer.setParent(self)
        self._watch(answer)
        for scrolled in (bar, answer.text.verticalScrollBar()):
            scrolled.valueChanged.connect(lambda: self.update())

    def add(self, section: Section) -> None:
        self._stack.insertWidget(len(self.sections), section)
        self.sections.append(section)
        self._watch(section)
        section.text.cursorPositionChanged.connect(self._follow_caret)

    def remove(self, section: Section) -> None:
        self.sections.remove(section)
        self._stack.removeWidget(section)
        self.ties = ()
        section.hide()
        section.deleteLater()

    def show_ties(self, ties: Sequence[Tie]) -> None:
        if ties != self.ties:
            self.ties = ties
            self.update()

    def reveal(self, text: MarkedText, stretch: Stretch) -> None:
        for box in text.boxes(stretch)[:1]:
            self._scroll_to(text, box.center().toPoint(), self._look.pixels(44))

    def reveal_end(self) -> None:
        """Once a message that has just been added is laid out."""
        bar = self.scroller.verticalScrollBar()
        QTimer.singleShot(50, bar, lambda: bar.setValue(bar.maximum()))

    def ribbons(self) -> list[Ribbon]:
        """A ribbon whose word is scrolled out of sight comes in from that edge."""
        answer = self._answer.text
        return [
            Ribbon(
                self._place(cause, tie.text, self.scroller),
                self._place(effect, answer, answer),
                tie.strength,
            )
            for tie in self.ties
            for cause in tie.text.boxes(tie.cause)[-1:]
            for effect in answer.boxes(tie.effect)[:1]
        ]

    def arrange(self) -> None:
        shown = [section for section in self.sections if not section.isHidden()]
        texts, height = sum(section.natural_height for section in shown), self.height()
        # The gaps leave the answer's length out, so that nothing moves while it streams.
        least = self._look.pixels(84)
        spare = (height - texts - least) // max(len(shown), 1)
        gap = min(max(spare, 0), self._look.pixels(_WIDEST_GAP))
        answer = max(least, min(self._answer.natural_height, round(_ANSWER_SHARE * height)))
        top = max(min(texts + gap * len(shown), height - answer), 0)
        self._stack.setSpacing(gap)
        self.scroller.setGeometry(0, 0, self.width(), top)
        self._answer.setGeometry(0, top, self.width(), height - top)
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
            if self.scroller.verticalScrollBar().maximum():
                edge = QRectF(_TEXT_INSET, self._answer.y(), self.width() - _TEXT_INSET, 1)
                painter.fillRect(edge, QColor(self._look.theme.control))
            paint_ribbons(painter, self.ribbons(), self._look.theme)

    def _watch(self, section: Section) -> None:
        section.text.document().documentLayout().documentSizeChanged.connect(self._arrange_soon)

    def _arrange_soon(self) -> None:
        # Qt merges these requests, and a text that is being laid out must not be resized.
        QCoreApplication.postEvent(self, QEvent(QEvent.Type.LayoutRequest))

    def _note_range(self, _: int, most: int) -> None:
        self.scroller.verticalScrollBar().setEnabled(most > 0)
        self._follow_caret()

    def _follow_caret(self) -> None:
        for text in (section.text for section in self.sections if section.text.hasFocus()):
            self._scroll_to(text, text.cursorRect().center(), text.cursorRect().height())

    def _scroll_to(self, text: MarkedText, point: QPoint, margin: int) -> None:
        self.scroller.ensureVisible(0, text.viewport().mapTo(self._page, point).y(), 0, margin)

    def _place(self, box: QRectF, text: MarkedText, within: QWidget) -> QRectF:
        origin = text.viewport().mapTo(self, QPoint(0, -text.verticalScrollBar().value()))
        box, top = box.translated(origin), within.mapTo(self, QPoint()).y()
        box.moveBottom(min(max(box.bottom(), top), top + within.height()))
        return box
