"""The Test page: a named table, its four views, and the ways to fill it, run it and export it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QPoint, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QApplication, QInputDialog, QMenu, QWidget

from heedmap.api.exports import Export
from heedmap.storage.trial_files import SavedTable, open_table, save_table
from heedmap.text.wording import counted, duration, head_names, shorten, visible
from heedmap.trial.report import rules_headline
from heedmap.trial.results import Results
from heedmap.trial.seeds import EXAMPLE, FOR_TINY
from heedmap.trial.trial import Trial
from heedmap.trial.warnings import cautions
from heedmap.ui import drops
from heedmap.ui.dialogs.files import ask_for_inputs, ask_for_table, ask_to_write
from heedmap.ui.mode import Drop, ModePage
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.trials import Job
from heedmap.ui.trying.answers import AnswerTable
from heedmap.ui.trying.offer import OfferView
from heedmap.ui.trying.rules import RulesView
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import (
    STRETCH,
    Line,
    boxed,
    button,
    column,
    label,
    literal,
    row,
    set_tip,
    styled,
)
from heedmap.ui.widgets.menu import add_action, menu_button
from heedmap.ui.widgets.tabs import Tabs
from heedmap.ui.window_state import WindowState

_VIEWS: dict[Job, tuple[str, str]] = {  # each tab, and what its button says
    "answers": ("Answers", "Run"),
    "rules": ("Rules", "Test the rules"),
    "repair": ("Repair", "Find a repair"),
    "shorten": ("Shorten", "Shorten it"),
}


class TryPage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        state.trials.enter()
        self._state, self.card = state, TrialCard(state)
        boxed(column(self.card), self)

    def showEvent(self, event: QShowEvent) -> None:
        self._state.trials.enter()

    def focus_first(self) -> None:
        table = self.card.table
        if self._state.trials.suite.wordings[0].strip():
            table.setFocus()
        else:
            table.header.editors[0].text.setFocus()

    def exports(self) -> dict[str, Callable[[], object]]:
        kinds = {
            "A page to share, as .html…": "results.html",
            "The answers as .csv…": "answers.csv",
            "All results as .json…": "results.json",
        }
        return {title: partial(self._export, name) for title, name in kinds.items()}

    def drop_at(self, data: QMimeData, position: QPoint) -> Drop | None:
        path = drops.dropped_file(data)
        if path is None:
            take = partial(self.card.table.take_text, data.text())
        elif path.is_dir() or drops.is_saved_run(path):
            return None
        else:
            take = partial(self.card.table.take_file, path)
        return Drop("Drop to add these inputs", self.card, take)

    def _export(self, name: str) -> None:
        state, trials = self._state, self._state.trials
        if not (trials.suite.inputs and trials.trial.columns):
            state.messages.notice("There is nothing to export yet. Add a wording and some inputs.")
            return

        def write(path: Path) -> None:
            now = trials.trial
            usable = tuple(each for each in now.suite.wordings if each in now.columns)
            trial = Trial(replace(now.suite, wordings=usable), now.request, now.replies.copy())
            jobs: tuple[Job, ...] = ("rules", "repair", "shorten")
            rules, fix, shorter = (trials.result(job) is not None for job in jobs)
            chosen = trials.column.wording if trials.column else None
            results = Results(trial, rules, fix, shorter, chosen)
            state.documents.write(
                path,
                partial(
                    Export(results, model=state.worker.info).write, path, kind=Path(name).suffix
                ),
            )

        ask_to_write(state, self, name, "results", write)


class TrialCard(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Test")
        trials = state.trials
        self.table = AnswerTable(state)
        pages: dict[str, Callable[[], QWidget]] = {
            "Answers": lambda: self.table,
            "Rules": partial(RulesView, state),
            "Repair": partial(OfferView, state, "repair"),
            "Shorten": partial(OfferView, state, "shorten"),
        }
        self.tabs = Tabs("Views of the table", pages)
        self.tabs.bar.currentChanged.connect(lambda at: trials.choose(list(_VIEWS)[at]))
        self.tabs.bar.tabBarClicked.connect(lambda _: self.setFocus())  # not the next button
        self.name = menu_button("Table", self._menu(self._list_tables), tip="Your tables")
        self.wording = menu_button("Wording", self._menu(self._list_wordings), "quiet")
        self.add = menu_button("Add ▾", self._menu(self._list_additions))
        self.run = button("Run", self._run_or_stop, "primary")
        self.example = button("Show me an example", self._show_example, "link")
        self.offer = button("Add the wording you were looking at", trials.take_offered, "link")
        self.summary, self.warnings = Line(kind="muted"), label(kind="warning", wrap=True)
        heading = row(self.name, self.tabs.bar, STRETCH, self.add, self.run)
        heading.insertSpacing(1, 8)
        saying = row(self.wording, (self.summary, 1), self.offer, self.example)
        above = column(heading, saying, self.warnings, spacing=4)
        above.setContentsMargins(10, 0, 10, 0)
        card(column(above, (self.tabs, 1), spacing=6), self)
        self.follow(trials.changed, state.settings.changed, state.workspace.changed)
        self.follow(state.worker.changed, state.worker.progressed, state.look.changed)

    def refresh(self) -> None:
        trials = self.state.trials
        view, suite, chosen = trials.view, trials.suite, trials.column
        title, verb = _VIEWS[view]
        self.tabs.bar.setCurrentIndex(list(_VIEWS).index(view))
        self.tabs.page(title).refresh()
        self.name.setText(literal(f"{shorten(visible(trials.tables.name), 18)} ▾"))
        self.wording.setVisible(view != "answers" and len(trials.trial.columns) > 1)
        if chosen:
            self.wording.setText(f"Wording {suite.wordings.index(chosen.wording) + 1} ▾")
        own = trials.tables.has_file and bool(suite.inputs or trials.trial.columns)
        self.example.setVisible(view == "answers" and not own)
        self.offer.setVisible(view == "answers" and own and trials.offered is not None)
        done = not trials.outdated and trials.result(view) is not None
        self.run.setEnabled(bool(trials.running or (chosen and suite.inputs and not done)))
        self.run.setText("Stop" if trials.running else verb)
        self.run.setAccessibleName(self.run.text())
        styled(self.run, "" if trials.running else "primary")
        found = [] if trials.outdated or trials.running else cautions(trials.trial)
        self.summary.say(self._summary(done, any(each.kind == "small_lead" for each in found)))
        texts = [each.text for each in found] if view == "answers" else []
        self._warn([suite.check_fault, *texts] if suite.check_fault else texts)

    def _warn(self, texts: list[str]) -> None:
        room = 3 if self.height() > self.state.look.pixels(560) else 1
        more = f" (Point here for {len(texts) - room} more.)" if len(texts) > room else ""
        self.warnings.setText("\n".join(shorten(text, 260) for text in texts[:room]) + more)
        set_tip(self.warnings, "\n".join(texts))
        self.warnings.setVisible(bool(texts))

    def _summary(self, done: bool, is_close: bool) -> str:
        trials, worker = self.state.trials, self.state.worker
        trial, view = trials.trial, trials.view
        if not trial.columns:
            return "Write a wording or two, and test each on all your inputs."
        if not trial.suite.inputs:
            return "Now type some inputs, paste them from a spreadsheet, or drop a file here."
        if trials.running:
            what, share, left = worker.progress
            estimate = f", about {duration(left)} left" if left is not None else ""
            return what + (f": {share:.0%}{estimate}" if share is not None else "…")
        if trials.outdated and trials.setup:
            return f"These answers are from {trials.setup.model.short_name}, as it was set then."
        heads = self.state.workspace.heads_off
        opening = f"With heads {head_names(heads)} off. " if heads else ""
        if view == "rules" and done:
            return f"{opening}{rules_headline(trials.result(view))} Click a mark for both answers."
        if view == "rules":
            return "Each input is answered again without each sentence. Click a check to change it."
        if view != "answers":
            return opening
        tallies = {wording: each.tally() for wording, each in trial.columns.items()}
        if not done:
            answered, total = (
                sum(t.answered for t in tallies.values()),
                len(tallies) * len(trial.rows),
            )
            first = "Run answers each input with each wording."
            return f"{answered:,} of {counted(total, 'answer')} so far" if answered else first
        counts = sorted(len(tally.passed) for tally in tallies.values())
        if len(counts) > 1 and counts[-1] > counts[-2] and not is_close:
            opening += f"Wording {trial.suite.wordings.index(trial.best.wording) + 1} passes most. "
        return f"{opening}Click an answer to see why."

    def _menu(self, fill: Callable[[QMenu], None]) -> QMenu:
        menu = QMenu(self)
        menu.aboutToShow.connect(menu.clear)
        menu.aboutToShow.connect(lambda: fill(menu))
        return menu

    def _list_tables(self, menu: QMenu) -> None:
        state, trials = self.state, self.state.trials
        tables = trials.tables
        for name in tables.names():
            entry = add_action(menu, literal(visible(name)), partial(trials.open_table, name))
            entry.setCheckable(True)
            entry.setChecked(name == tables.name and tables.has_file)
        menu.addSeparator()
        add_action(menu, "New table", trials.new_table)
        add_action(menu, "Rename…", self._ask_for_name)
        add_action(menu, "Duplicate", lambda: trials.new_table(trials.saved(), tables.name))
        add_action(menu, "Open a file…", lambda: ask_for_table(state, self, self._open_file))
        name = f"{tables.name}.json"
        add_action(
            menu, "Save a copy…", lambda: ask_to_write(state, self, name, "table", self._save)
        )
        menu.addSeparator()
        add_action(menu, "Remove all inputs", lambda: trials.remove_inputs(trials.trial.rows))
        add_action(menu, "Delete this table", trials.delete_table)

    def _list_wordings(self, menu: QMenu) -> None:
        trials = self.state.trials
        for index, wording in enumerate(trials.suite.wordings):
            if wording in trials.trial.columns:
                text = literal(f"{index + 1}: {visible(shorten(wording, 60))}")
                add_action(menu, text, partial(trials.choose, wording=index))

    def _list_additions(self, menu: QMenu) -> None:
        table = self.table
        add_action(menu, "A wording", self._add_wording)
        copied = QApplication.clipboard().text()
        add_action(menu, "Inputs from the clipboard", partial(table.take_text, copied))
        add_action(
            menu, "Inputs from a file…", lambda: ask_for_inputs(self.state, self, table.take_file)
        )

    def _ask_for_name(self) -> None:
        dialog = QInputDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Rename the table")
        dialog.setLabelText("Name")
        dialog.setTextValue(self.state.trials.tables.name)
        dialog.textValueSelected.connect(lambda name: self.state.trials.rename_table(name))
        dialog.open()

    def _open_file(self, path: Path) -> None:
        show = partial(self.state.trials.new_table, name=path.stem)
        self.state.documents.do(f"Opening {path.name}", lambda _: open_table(path), show)

    def _save(self, path: Path) -> None:
        table = self.state.trials.saved()
        self.state.documents.write(path, lambda _: save_table(table, path))

    def _run_or_stop(self) -> None:
        self.setFocus()  # so that a cell which is being typed is kept
        trials = self.state.trials
        (trials.stop if trials.running else trials.run)()

    def _add_wording(self) -> None:
        self.state.trials.choose("answers")
        self.state.trials.add_wording()
        self.refresh()
        table = self.table
        table.scrollTo(table.cells.index(max(table.rowAt(0), 0), table.cells.columnCount() - 1))
        table.header.editors[-1].text.setFocus()

    def _show_example(self) -> None:
        trials = self.state.trials
        example = FOR_TINY if self.state.worker.model_name == "tiny" else EXAMPLE
        trials.new_table(SavedTable(example), "Example")
        trials.run()
