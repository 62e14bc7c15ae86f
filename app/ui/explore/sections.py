"""The parts of a conversation on screen: a text under its heading, and stacks of them."""

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from heedmap.ui.look import Look
from heedmap.ui.widgets.controls import STRETCH, boxed, column, label, row, styled
from heedmap.ui.widgets.marked_text import MarkedText

TEXT_INSET = 4  # Qt's margin around a document
HEADING_HEIGHT = 21


class MessageText(MarkedText):
    """One message's editor. As tall as its text, so that the document scrolls as one."""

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
        if (
            step
            and plain
            and not self.textCursor().movePosition(moves.Down if step > 0 else moves.Up)
        ):
            self.walked_off.emit(step)
        else:
            super().keyPressEvent(event)


class Section(QWidget):
    """A text under a heading. `bar` holds the heading, and takes more at its right."""

    def __init__(self, title: str, text: MarkedText, body: QWidget | None = None) -> None:
        super().__init__()
        self.text = self.shown = text  # in a folded section, an excerpt is shown
        self.heading = label(title, "heading")
        self.bar = row(self.heading, spacing=4)
        self.bar.setContentsMargins(TEXT_INSET, 0, 0, 0)
        self._top = boxed(column(self.bar))
        self.parts = column(self._top, (body or text, 1), spacing=0)
        boxed(self.parts, self)
        self._size_bar()
        text.look.changed.connect(self._size_bar)

    @property
    def natural_height(self) -> int:
        return self._top.height() + round(self.shown.document().size().height())

    def _size_bar(self) -> None:
        # Fixed, so that a button that comes or goes moves no text.
        self._top.setFixedHeight(self.text.look.pixels(HEADING_HEIGHT))


class SectionStack(QScrollArea):
    """Sections that scroll as one."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, widgetResizable=True)
        self.sections: list[Section] = []
        self._stack = column(STRETCH)
        self._page = boxed(self._stack, styled(QWidget(), "clear"))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWidget(self._page)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # The bar keeps its place while it is not needed, or its coming would rewrap the text.
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setEnabled(False)
        self.verticalScrollBar().rangeChanged.connect(self._note_range)

    @property
    def shown(self) -> list[Section]:
        return [section for section in self.sections if not section.isHidden()]

    @property
    def scrolls(self) -> bool:
        return self.verticalScrollBar().maximum() > 0

    def natural_height(self, gap: int = 0) -> int:
        return sum(section.natural_height + gap for section in self.shown)

    def add(self, section: Section) -> None:
        self._stack.insertWidget(len(self.sections), section)
        self.sections.append(section)

    def take(self) -> Section:
        """The last."""
        self._stack.removeWidget(self.sections[-1])
        return self.sections.pop()

    def set_gap(self, gap: int) -> None:
        self._stack.setSpacing(gap)

    def scroll_to(self, text: MarkedText, point: QPoint, margin: int) -> None:
        self.ensureVisible(0, text.viewport().mapTo(self._page, point).y(), 0, margin)

    def follow_caret(self) -> None:
        for text in (section.text for section in self.sections if section.text.hasFocus()):
            self.scroll_to(text, text.cursorRect().center(), text.cursorRect().height())

    def _note_range(self) -> None:
        self.verticalScrollBar().setEnabled(self.scrolls)
        self.follow_caret()
