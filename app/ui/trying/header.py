"""The table's header: the checks for every input, and over each column of answers its wording."""

from functools import partial

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QTextCursor
from PySide6.QtWidgets import QHeaderView, QMenu, QWidget

from heedmap.figures.text import draw_text
from heedmap.figures.wrapped import draw_wrapped
from heedmap.trial.checks import KINDS
from heedmap.trial.wordings import PLACEHOLDER, unfilled
from heedmap.ui.trying.grid import PADDING
from heedmap.ui.widgets.controls import STRETCH, Line, boxed, button, column, label, row, styled
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.widgets.menu import add_action, menu_button
from heedmap.ui.window_state import WindowState

_LEAST_HEIGHT, _MOST_HEIGHT = 116, 200
_INPUT_HINT = f"Fills {PLACEHOLDER}. A wording without that is the system prompt."
_FIRST_HINT, _OTHER_HINT = f"Is this positive? {PLACEHOLDER}", "Another wording…"


class WordingEditor(QWidget):
    def __init__(self, state: WindowState, index: int, parent: QWidget) -> None:
        super().__init__(parent)
        self._trials, self._index, name = state.trials, index, f"Wording {index + 1}"
        self.text = styled(MarkedText(state.look, name, 13, spaced=False), "reply")
        self.text.setPlaceholderText(_OTHER_HINT if index else _FIRST_HINT)
        self.text.edited.connect(lambda: state.trials.set_wording(index, self.text.text()))
        self.text.entered.connect(state.trials.run)
        self.text.refused.connect(state.messages.error)
        self.remove = button("✕", partial(state.trials.remove_wording, index), "quiet", "Remove")
        self.count, self.note = label(kind="title"), Line(right=True)
        heading = row(label(name.upper(), "heading"), STRETCH, self.remove)
        layout = column(heading, (self.text, 1), row(self.count, (self.note, 1)), spacing=2)
        boxed(layout, self)
        layout.setContentsMargins(PADDING, 0, PADDING, 4)

    def show_wording(self) -> None:
        suite = self._trials.suite
        wording = suite.wordings[self._index]
        self.text.set_text(wording)
        if not wording.strip():
            self.note.say("")
        elif fault := suite.wording_fault(wording, self._trials.raw):
            styled(self.note, "warning").say(fault)
        elif near := next(unfilled(wording, suite.names), None):
            styled(self.note, "warning").say(f"{near} is no column")
        else:
            is_system = suite.template(wording).system == wording
            styled(self.note, "hint").say("system prompt" if is_system else "")

    def show_count(self) -> None:
        trial = self._trials.trial
        found = trial.columns.get(trial.suite.wordings[self._index])
        self.count.setText(str(found.tally()) if found and not self._trials.outdated else "")


class ChecksEditor(QWidget):
    def __init__(self, state: WindowState, parent: QWidget) -> None:
        super().__init__(parent)
        self.text = styled(MarkedText(state.look, "Checks for every input", 13, False), "reply")
        self.text.setPlaceholderText("For every input…")
        self.text.edited.connect(lambda: state.trials.set_checks(self.text.text().split("\n")))
        self.text.entered.connect(lambda: self.text.textCursor().insertText("\n"))
        self.text.refused.connect(state.messages.error)
        kinds = QMenu(self)
        for kind, meaning in KINDS.items():
            add_action(kinds, f"{kind}\t{meaning}", partial(self._begin, kind))
        kinds.addSeparator()
        add_action(
            kinds, "not-mentions\tnot- turns any check round", partial(self._begin, "not-mentions")
        )
        self.kinds = menu_button("Kinds ▾", kinds, "quiet", "Add a check for every input")
        heading = row(label("CHECKS", "heading"), STRETCH, self.kinds)
        below = label("EXPECTED", "heading")
        layout = column(heading, (self.text, 1), below, spacing=2)
        below.setContentsMargins(0, 3, 0, 2)
        boxed(layout, self)
        layout.setContentsMargins(PADDING, 0, PADDING, 4)

    def _begin(self, kind: str) -> None:
        self.text.moveCursor(QTextCursor.MoveOperation.End)
        opening = "\n" if self.text.text().rpartition("\n")[2] else ""
        self.text.textCursor().insertText(opening + kind + ":" * (kind != "is-json"))
        self.text.setFocus()


class TableHeader(QHeaderView):
    def __init__(self, state: WindowState, table: QWidget) -> None:
        super().__init__(Qt.Orientation.Horizontal, table)
        self._state, self._table = state, table
        self.editors: list[WordingEditor] = []
        self.checks = ChecksEditor(state, self.viewport())
        self.setSectionResizeMode(self.ResizeMode.Fixed)

    def sizeHint(self) -> QSize:
        least, most = map(self._state.look.pixels, (_LEAST_HEIGHT, _MOST_HEIGHT))
        return QSize(0, min(max(self._table.height() // 4, least), most))

    def show_texts(self) -> None:
        suite = self._state.trials.suite
        while len(self.editors) > len(suite.wordings):
            gone = self.editors.pop()
            gone.hide()
            gone.deleteLater()
        while len(self.editors) < len(suite.wordings):
            self.editors.append(WordingEditor(self._state, len(self.editors), self.viewport()))
            self.editors[-1].show()
        for editor in self.editors:
            editor.show_wording()
        self.checks.text.set_text("\n".join(suite.checks))
        self.viewport().update()

    def show_counts(self) -> None:
        for editor in self.editors:
            editor.show_count()

    def place_editors(self) -> None:
        first = len(self._state.trials.suite.names)
        for section, editor in enumerate((self.checks, *self.editors), first):
            left, width = self.sectionViewportPosition(section), self.sectionSize(section)
            editor.setGeometry(left, 0, width, self.height() - 1)

    def paintSection(self, painter: QPainter, rect: QRect, section: int) -> None:
        look, names = self._state.look, self._state.trials.suite.names
        line = QRectF(rect.left(), rect.bottom(), rect.width(), 1)
        painter.fillRect(line, QColor(look.theme.line))
        if section < len(names):
            box = QRectF(rect).adjusted(PADDING, rect.height() - look.pixels(15) - 7, -PADDING, -7)
            name, size = names[section], look.pixels(11)
            draw_text(painter, box, name.upper(), look.theme.muted, size, bold=True)
            above = QRectF(box.left(), rect.top() + look.pixels(26), box.width(), 0)
            above.setBottom(box.top())
            hint = _INPUT_HINT if names == ("input",) else f"Fills {{{name}}} in a wording."
            draw_wrapped(painter, above, hint, look.theme.muted, look.pixels(12))
