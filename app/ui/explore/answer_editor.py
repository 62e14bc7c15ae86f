"""The answer's editor. It knows where each token lies, and typing in it changes the answer."""

from bisect import bisect_right

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QTextCursor
from PySide6.QtWidgets import QTextEdit

from heedmap.engine.engine import common_prefix
from heedmap.figures.text_lines import spelled_out
from heedmap.runs.run import Run
from heedmap.ui.explore.shares import trimmed
from heedmap.ui.look import Look
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.widgets.text_places import Stretch

_END = " ∎"
_STEPS = {Qt.Key.Key_Left.value: -1, Qt.Key.Key_Right.value: 1}


class AnswerEditor(MarkedText):
    """The model's own answer shows its line ends and its end token, so each can be pointed at.

    A held answer is shown exactly as it is, since the user may be writing it.
    """

    written = Signal(str)
    stepped = Signal(int, bool)  # an arrow key in the model's own answer, and whether with Shift

    def __init__(self, look: Look, name: str, size: int) -> None:
        super().__init__(look, name, size)
        self.tokens: dict[int, Stretch] = {}  # by their index in the run
        self._answer, self._shown = "", ""
        self._offsets: list[int] | None = None  # of the answer's characters; None if it is held
        self._reply_from = 0  # in the text that is shown
        self._laid_out: object = None
        self._greyed: object = None
        self.edited.connect(self._note_edit)

    def show_answer(self, run: Run | None, held: str | None, folds: bool = True) -> None:
        """If it `folds`, the reasoning is out of sight once the reply has begun."""
        if (run and (run.identity, len(run.tokens), run.stop), held, folds) == self._laid_out:
            return
        self._laid_out = run and (run.identity, len(run.tokens), run.stop), held, folds
        self._answer = held if held is not None else run.answer if run else ""
        reasoning = len(run.answer) - len(run.reply) if run and held is None else 0
        hidden = reasoning if folds and reasoning < len(self._answer) else 0
        shown, self._offsets = self._answer, None
        if held is None:
            shown, offsets = spelled_out(self._answer[hidden:])
            self._offsets = [0] * hidden + offsets
        self._reply_from = self.place(reasoning, reasoning)[0]
        tokens = run.answer_tokens if run and run.answer == self._answer else ()
        places = [self.place(token.start, token.end) for token in tokens]
        if held is None and run and run.stop == "end" and places[-1][0] == len(shown):
            shown += _END
            places[-1] = len(shown) - 1, len(shown)
        first = run.prompt_length if run else 0
        self.tokens = {
            first + at: trimmed(shown, start, end - 1 if shown[start:end].endswith("↵\n") else end)
            for at, (start, end) in enumerate(places)
        }
        self._shown = shown
        self.setPlaceholderText("" if held is None else "Write the answer to explain.")
        self.set_text(shown)

    def place(self, start: int, end: int) -> Stretch:
        """Where this part of the answer is shown."""
        return (self._offsets[start], self._offsets[end]) if self._offsets else (start, end)

    def grey(self, stale: bool, hidden_from: int | None = None) -> None:
        """Marks that are not the model's own text are pale, and so is all of a stale answer."""
        theme, text = self.look.theme, self.text()
        if (text, stale, hidden_from, theme) == self._greyed:
            return
        self._greyed = text, stale, hidden_from, theme
        shown = len(text) if hidden_from is None else hidden_from
        marks = [] if self._offsets is None else [i for i, c in enumerate(text) if c in "↵∎"]
        parts = [(0, shown if stale else min(shown, self._reply_from), QColor(theme.muted))]
        parts += [(at, at + 1, QColor(theme.line)) for at in marks if at < shown and not stale]
        parts.append((shown, len(text), QColor(Qt.GlobalColor.transparent)))
        self.setExtraSelections([self._coloured(*part) for part in parts if part[0] < part[1]])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._offsets is not None and self.tokens and event.key() in _STEPS:
            shifted = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            self.stepped.emit(_STEPS[event.key()], shifted)
        else:
            super().keyPressEvent(event)

    def _coloured(self, start: int, end: int, colour: QColor) -> QTextEdit.ExtraSelection:
        cursor, part = QTextCursor(self.document()), QTextEdit.ExtraSelection()
        cursor.setPosition(self._places.unit(start))
        cursor.setPosition(self._places.unit(end), QTextCursor.MoveMode.KeepAnchor)
        part.cursor = cursor
        part.format.setForeground(colour)
        return part

    def _note_edit(self) -> None:
        if self._offsets is not None:
            self._take_out_marks(self._offsets)
        self._laid_out, self.tokens, self._reply_from = None, {}, 0
        self.written.emit(self.text())

    def _take_out_marks(self, offsets: list[int]) -> None:
        """Make the first edit again, on the answer as it really is."""
        was, now, caret = self._shown, self.text(), self.selection()[1]
        tail = common_prefix(was[::-1], now[caret:][::-1])
        head = common_prefix(was[: len(was) - tail], now[: len(now) - tail])
        start, end = (bisect_right(offsets, at) - 1 for at in (head, len(was) - tail))
        before = self._answer[:start] + now[head : len(now) - tail]
        self._offsets = None
        self.set_text(before + self._answer[end:])
        self.select(len(before), len(before))
