"""The table's header: over each column of answers, its wording to edit and its pass count."""

from functools import partial

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QHeaderView, QWidget

from heedmap.figures.text import draw_text
from heedmap.figures.wrapped import draw_wrapped
from heedmap.runs.trial import PLACEHOLDER, mistyped_placeholder
from heedmap.ui.trying.table_model import EXPECTED, FIRST_WORDING, INPUT
from heedmap.ui.widgets.controls import STRETCH, Line, boxed, button, column, label, row, styled
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.window_state import WindowState

PADDING = 10  # at either side of a column
_HEIGHT = 150
_HEADINGS = {
    INPUT: (
        "INPUT",
        f"Each input takes the place of {PLACEHOLDER}. A wording without that is the model’s "
        "instructions, and the input is the question.",
    ),
    EXPECTED: ("EXPECTED", "Optional. An answer passes if it contains this text."),
}
_FIRST_HINT, _OTHER_HINT = f"Is this positive? {PLACEHOLDER}", "Another wording…"


class WordingEditor(QWidget):
    def __init__(self, state: WindowState, index: int, parent: QWidget) -> None:
        super().__init__(parent)
        self._trials, self._index, name = state.trials, index, f"Wording {index + 1}"
        self.text = styled(MarkedText(state.look, name, 14, spaced=False), "reply")
        self.text.setPlaceholderText(_OTHER_HINT if index else _FIRST_HINT)
        self.text.edited.connect(lambda: state.trials.set_wording(index, self.text.text()))
        self.text.entered.connect(state.trials.run)
        self.text.refused.connect(state.messages.error)
        self.remove = button("✕", partial(state.trials.remove_wording, index), "quiet", "Remove")
        self.count, self.role = label(kind="title"), Line(right=True)
        heading = row(label(name.upper(), "heading"), STRETCH, self.remove)
        layout = column(heading, (self.text, 1), row(self.count, (self.role, 1)), spacing=4)
        boxed(layout, self)
        layout.setContentsMargins(PADDING, 0, PADDING, 8)
        self.show_wording()

    def show_wording(self) -> None:
        wording = self._trials.trial.wordings[self._index]
        self.text.set_text(wording)
        if PLACEHOLDER in wording or not wording.strip():
            styled(self.role, "hint").say("")
        elif self._trials.raw:
            styled(self.role, "warning").say(f"needs {PLACEHOLDER}")
        elif near := mistyped_placeholder(wording):
            styled(self.role, "warning").say(f"write {PLACEHOLDER}, not {near}")
        else:
            styled(self.role, "hint").say("used as the instructions")

    def show_count(self) -> None:
        trial = self._trials.trial
        count = trial.pass_count(trial.wordings[self._index])
        self.count.setText("" if self._trials.outdated else str(count))


class WordingHeader(QHeaderView):
    def __init__(self, state: WindowState, table: QWidget) -> None:
        super().__init__(Qt.Orientation.Horizontal, table)
        self._state = state
        self.editors: list[WordingEditor] = []
        self.setSectionResizeMode(self.ResizeMode.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(0, self._state.look.pixels(_HEIGHT))

    def show_wordings(self) -> None:
        count = len(self._state.trials.trial.wordings)
        while len(self.editors) > count:
            gone = self.editors.pop()
            gone.hide()
            gone.deleteLater()
        while len(self.editors) < count:
            self.editors.append(WordingEditor(self._state, len(self.editors), self.viewport()))
            self.editors[-1].show()
        for editor in self.editors:
            editor.show_wording()

    def place_editors(self) -> None:
        for section, editor in enumerate(self.editors, FIRST_WORDING):
            left, width = self.sectionViewportPosition(section), self.sectionSize(section)
            editor.setGeometry(left, 0, width, self.height() - 1)

    def paintSection(self, painter: QPainter, rect: QRect, section: int) -> None:
        look = self._state.look
        line = QRectF(rect.left(), rect.bottom(), rect.width(), 1)
        painter.fillRect(line, QColor(look.theme.line))
        if section in _HEADINGS:
            title, hint = _HEADINGS[section]
            box = QRectF(rect).adjusted(PADDING, rect.height() - look.pixels(30), -PADDING, -8)
            draw_text(painter, box, title, look.theme.muted, look.pixels(11), bold=True)
            above = QRectF(box.left(), rect.top() + look.pixels(30), box.width() - PADDING, 0)
            above.setBottom(box.top())
            draw_wrapped(painter, above, hint, look.theme.muted, look.pixels(12))
