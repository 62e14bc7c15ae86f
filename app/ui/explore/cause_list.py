"""A finding's causes: sentences that open into words, as bars or against the answer's tokens."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QStackedWidget

from heedmap.figures import of_finding
from heedmap.figures.of_finding import Row
from heedmap.figures.of_steering import Shift, shift_grid
from heedmap.text.conversation import Span
from heedmap.ui.state.reading import Reading
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.widgets.grid_view import GridView
from heedmap.ui.window_state import WindowState


class CauseList(QStackedWidget):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state, selection = state, state.selection
        self.rows: list[Row] = []
        self._shifts: list[Shift] = []
        self._reading: Reading | None = None
        self._toggled: set[Span] = set()  # the sentences that the user has opened or closed
        self._whole: set[Span] = set()  # those whose every word the user has asked for
        self._view, self._shown = "causes", object()
        self._revealed: object = None
        self.list = BarList(state.look, "Causes")
        self.list.setAccessibleDescription("Enter opens a sentence into its words.")
        self.list.pointed.connect(lambda at: selection.point(**self._choice(at)))
        self.list.picked.connect(self._click)
        self.list.stepped.connect(self._step)
        self.grid = GridView(state.look, "Causes against the answer's tokens")
        self.grid.pointed.connect(lambda *cell: selection.point(**self._cell(*cell)))
        self.grid.picked.connect(self._pick_cell)
        self.grid.moved.connect(lambda *cell: selection.pin(**self._cell(*cell)))
        self.grid.zoomed.connect(lambda window: selection.pin(steering_window=window))
        self.addWidget(self.list)
        self.addWidget(self.grid)

    def show_reading(self, reading: Reading, view: str) -> None:
        old, self._reading, self._view = self._reading, reading, view
        if not old or (old.run.identity, old.question) != (reading.run.identity, reading.question):
            self._toggled, self._whole = set(), set()
            self.list.scrollToTop()
        if reading is not old:
            self._open_around(reading)
        if self._shown != (shown := (reading, view, {*self._toggled}, {*self._whole})):
            self._shown = shown
            opened = reading.opened ^ self._toggled
            self.rows = list(of_finding.unfolded(reading.rows, opened, self._whole))
            self.list.show_bars(
                of_finding.cause_bars(reading.finding, self.rows, view == "details")
            )
            cache = reading.finding.judge.cache
            self._shifts = [
                Shift(row.bar.name, row.cause.part.spans, held, row.bar.faint)
                for row in self.rows
                if row.cause and (held := cache[row.cause.edit].held)
            ]
        self.setCurrentWidget(self.grid if view == "tokens" and self._shifts else self.list)
        if self.currentWidget() is self.grid:
            shown_view, method = self._state.selection.view, reading.finding.why.method
            self.grid.show_grid(shift_grid(reading.run, shown_view, self._shifts, method))
        self._select(reading)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        opens = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space)
        if opens and self.list.bars.selected is not None:
            self._click(self.list.bars.selected)
        else:
            event.ignore()

    def _open_around(self, reading: Reading) -> None:
        """A word that was picked in the prompt gets its row shown."""
        picked = self._state.selection.pinned.removal
        if not picked or any(row.cause and picked[0] in row.cause.edit.spans for row in self.rows):
            return
        for row in reading.rows:
            inside = (word.cause for word in row.words if word.cause)
            if row.cause and any(picked[0] in word.edit.spans for word in inside):
                self._whole.add(span := row.cause.span)
                self._toggled = (self._toggled | {span}) - ({span} & reading.opened)
                return

    def _select(self, reading: Reading) -> None:
        """What is pointed at or picked, or else the cause whose fresh answer is shown."""
        selection = self._state.selection
        spans = selection.view.removal or (reading.proof.part.spans if reading.proof else None)
        causes = [(at, row.cause) for at, row in enumerate(self.rows) if row.cause and spans]
        same = (at for at, cause in causes if spans and set(spans) <= set(cause.edit.spans))
        # Only a new pick scrolls: the pointer would leave the strongest causes out of sight.
        pinned = reading.run.identity, reading.question, reading.proof and reading.proof.edit
        self.list.select(
            next(same, None), reveal=pinned != self._revealed and not selection.pointed
        )
        self._revealed = pinned

    def _row(self, index: int) -> Row | None:
        is_current = self._reading is not None and self._state.findings.current is not None
        return self.rows[index] if is_current and 0 <= index < len(self.rows) else None

    def _choice(self, index: int) -> dict[str, Any]:
        row = self._row(index)
        if row is None or row.cause is None:
            return {}
        return {"side": 0, "removal": row.cause.part.spans, "column": None}

    def _pick(self, index: int) -> None:
        row = self._row(index)
        if row and row.cause:
            self._state.findings.pick(row.cause.part.spans)

    def _step(self, index: int) -> None:
        """The keyboard has no other way to a sentence's other words, so a step shows them."""
        row = self._row(index)
        (self._click if row and row.stands_for else self._pick)(index)

    def _click(self, index: int) -> None:
        """A click opens a sentence, and a second one closes it."""
        row, findings = self._row(index), self._state.findings
        if row is None or self._reading is None:
            return
        is_picked = row.cause and row.cause.part.spans == self._state.selection.pinned.removal
        if row.stands_for:
            self._whole.add(row.stands_for)
            findings.check_words(row.stands_for)
        elif row.cause and row.words and (is_picked or not row.bar.opened):
            self._toggled ^= {row.cause.span}
            if not row.bar.opened:
                self._whole.add(row.cause.span)
                if not any(word.cause for word in row.words):
                    findings.check_words(row.cause.span)
        self._pick(index)
        self.show_reading(self._reading, self._view)

    def _cell(self, row: int | None, token: int | None) -> dict[str, Any]:
        reading, choice = self._state.findings.current, dict[str, Any]()
        if reading and row is not None and row < len(self._shifts):
            choice |= {"removal": self._shifts[row].spans, "column": None}
        if reading and token is not None:
            choice["row"] = reading.run.row_writing(token)
        return choice

    def _pick_cell(self, row: int | None, token: int | None) -> None:
        if spans := self._cell(row, None).get("removal"):
            self._state.findings.pick(spans)
        elif token is not None:
            self._state.findings.choose((token,))
