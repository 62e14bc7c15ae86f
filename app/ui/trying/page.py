"""The Try inputs page: the table, and the ways to fill it, run it and export it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QPoint
from PySide6.QtWidgets import QApplication, QMenu

from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.storage.trial_files import write_trial
from heedmap.text.inputs import Input, pasted_inputs, read_inputs
from heedmap.ui import drops
from heedmap.ui.dialogs.files import ask_for_inputs, ask_to_write
from heedmap.ui.mode import Drop, ModePage
from heedmap.ui.panels.panel import Panel
from heedmap.ui.trying.table import TrialTable
from heedmap.ui.trying.table_model import FIRST_WORDING, INPUT
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import Line, boxed, button, column, label, row, styled
from heedmap.ui.widgets.menu import add_action, menu_button
from heedmap.ui.window_state import WindowState

_EXAMPLE_WORDINGS = (
    "Is this review positive or negative? {input}",
    "Label the review as positive or negative.",
)
_EXAMPLE_INPUTS = (
    Input("The soup was cold and the waiter was rude.", "negative"),
    Input("Best concert I have ever been to!", "positive"),
    Input("It broke after two days.", "negative"),
    Input("Quick delivery, and it fits perfectly.", "positive"),
    Input("Not bad at all.", "positive"),
)


class TryPage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state, self.card = state, TrialCard(state)
        boxed(column(self.card), self)

    def focus_first(self) -> None:
        table = self.card.table
        if self._state.trials.trial.wordings[0].strip():
            table.setFocus()
        else:
            table.header.editors[0].text.setFocus()

    def exports(self) -> dict[str, Callable[[], object]]:
        return {"The answers as .csv…": self._export}

    def drop_at(self, data: QMimeData, position: QPoint) -> Drop | None:
        path = drops.dropped_file(data)
        if path is None:
            take = partial(self.card.take_text, data.text())
        elif path.is_dir() or drops.is_saved_run(path):
            return None
        else:
            take = partial(self.card.take_file, path)
        return Drop("Drop to add these inputs", self.card, take)

    def _export(self) -> None:
        state, trials = self._state, self._state.trials
        if not trials.trial.inputs:
            state.messages.notice("There is nothing to export yet. Add some inputs first.")
            return

        def write(path: Path) -> None:
            trial = replace(trials.trial, wordings=tuple(filter(str.strip, trials.trial.wordings)))
            state.documents.write(path, lambda _: write_trial(trial, path))

        ask_to_write(state, self, "answers.csv", "table of answers", write)


class TrialCard(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Try inputs")
        trials = state.trials
        self.table, self.summary = TrialTable(state), Line(kind="muted")
        self.table.pasted.connect(self.take_text)
        self.run = button("Run", self._run_or_stop, "primary")
        self.example = button("Show me an example", self._show_example, "link")
        self.add = button("+ Wording", self._add_wording, tip="Add a column for another wording")
        self.paste = button(
            "Paste inputs",
            lambda: self.take_text(QApplication.clipboard().text()),
            tip="Lines, or cells from a spreadsheet: the inputs, and what to expect",
        )
        more = QMenu(self)
        add_action(
            more, "Add inputs from a file…", lambda: ask_for_inputs(state, self, self.take_file)
        )
        add_action(
            more, "Remove all inputs", lambda: trials.remove_inputs(range(len(trials.trial.inputs)))
        )
        self.more = menu_button("More ▾", more)
        title = label("Which wording works?", "headline")
        heading = row(
            title, (self.summary, 1), self.example, self.add, self.paste, self.more, self.run
        )
        heading.insertSpacing(1, 8)
        heading.setContentsMargins(10, 0, 10, 0)
        card(column(heading, (self.table, 1), spacing=14), self)
        self.follow(trials.changed, state.settings.changed, state.worker.changed)

    def refresh(self) -> None:
        trials = self.state.trials
        self.table.refresh()
        self.example.setVisible(
            not (trials.trial.inputs or any(map(str.strip, trials.trial.wordings)))
        )
        self.run.setEnabled(bool(trials.cells))
        again = trials.cells and not trials.missing
        self.run.setText("Stop" if trials.running else "Run again" if again else "Run")
        self.run.setAccessibleName(self.run.text())
        styled(self.run, "" if again else "primary")
        self.summary.say(self._summary())

    def take_text(self, text: str) -> None:
        try:
            self._take(pasted_inputs(text, Reporter(notice=self.state.messages.notice)))
        except InputError as error:
            self.state.messages.error(str(error))

    def take_file(self, path: Path) -> None:
        read = partial(read_inputs, path.absolute())
        self.state.documents.do(f"Reading {path.name}", read, self._take)

    def _take(self, inputs: Sequence[Input]) -> None:
        trials = self.state.trials
        before = trials.trial.inputs
        trials.add_inputs(inputs)
        if not inputs:
            self.state.messages.notice("Copy some lines, or some cells of a spreadsheet, first.")
        elif repeats := len(before) + len(inputs) - len(trials.trial.inputs):
            which = "One input was" if repeats == 1 else f"{repeats:,} inputs were"
            self.state.messages.notice(f"{which} there already.")
        self.table.scrollTo(self.table.cells.index(len(before), INPUT))

    def _summary(self) -> str:
        trials = self.state.trials
        trial, missing, total = trials.trial, len(trials.missing), len(trials.cells)
        if not any(map(str.strip, trial.wordings)):
            return "Write a wording or two, and try each on all your inputs."
        if not trial.inputs:
            return "Now type some inputs, paste them from a spreadsheet, or drop a file here."
        if trials.outdated and trials.setup and not trials.running:
            return f"These answers are from {trials.setup.model.short_name}, as it was set then."
        if missing == total and not trials.running:
            return "Run answers each input with each wording."
        if missing:
            return f"{total - missing:,} of {total:,} answered"
        passed = [trial.pass_count(wording).passed for wording in trial.wordings]
        return f"{_best(trial.wordings, passed)}Click an answer to see why."

    def _run_or_stop(self) -> None:
        self.table.setFocus()  # so that a cell which is being typed is kept
        trials = self.state.trials
        (trials.stop if trials.running else trials.run)()

    def _add_wording(self) -> None:
        self.state.trials.add_wording()
        table = self.table
        last = len(table.header.editors) - 1
        table.scrollTo(table.cells.index(max(table.rowAt(0), 0), FIRST_WORDING + last))
        table.header.editors[last].text.setFocus()

    def _show_example(self) -> None:
        trials = self.state.trials
        for wording in _EXAMPLE_WORDINGS:
            trials.add_wording(wording)
        trials.add_inputs(_EXAMPLE_INPUTS)
        trials.run()


def _best(wordings: Sequence[str], passed: Sequence[int]) -> str:
    """Which wording passes most, if one does."""
    rivals = sum(bool(wording.strip()) for wording in wordings) > 1
    if not rivals or passed.count(max(passed)) > 1:
        return ""
    return f"Wording {passed.index(max(passed)) + 1} passes most often. "
