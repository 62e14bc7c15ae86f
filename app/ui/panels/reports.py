"""The Engine view's benchmarks: the matmul ladder, the four-bit tax, the race and the doctor."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from heedmap.progress import Reporter
from heedmap.runs.model import ModelOptions
from heedmap.text.conversation import Conversation
from heedmap.text.table import Table
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.state.worker import Task
from heedmap.ui.widgets.controls import boxed, button, column, label, row, styled, switch
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.source_view import SourceView
from heedmap.ui.widgets.tables_view import TablesView
from heedmap.ui.window_state import WindowState

# The benchmarks are imported when they run, so that the window's start does not pay for them.


@dataclass(frozen=True)
class Report:
    tables: Sequence[Table] = ()
    sources: dict[str, str] = field(default_factory=dict)  # a name, and its WGSL


class ReportPage(Panel):
    loads_a_model = False

    def __init__(self, state: WindowState, name: str, about: str, start: str) -> None:
        super().__init__(state, name)
        self._name = name
        self.report: Report | None = None
        self.tables = TablesView(state.look, name)
        self.start = button(start, self.run, "small")
        self.placeholder = Placeholder(self.tables)
        self.heading = row((label(about, "hint", wrap=True), 1), self.start)
        self.body = column(self.heading, (self.placeholder, 1))
        boxed(self.body, self)
        self.follow(state.worker.changed, state.worker.progressed)

    def work(self, reporter: Reporter) -> Iterable[Report]:
        raise NotImplementedError

    def run(self) -> None:
        self.report = None
        task = Task(self._name, self._name, self.work, self.take, needs_model=False)
        self.state.worker.add(replace(task, frees_model=self.loads_a_model))

    def take(self, report: Report) -> None:
        self.report = report
        self.tables.show_tables(report.tables)
        self.refresh_soon()

    def refresh(self) -> None:
        idle = EmptyState("Not run yet. It runs on this machine.", ("Start", self.run))
        shown = self.report and self.report.tables
        self.placeholder.explain(
            None if shown else empty_states.of_task(self.state, self._name, idle)
        )
        self.start.setVisible(bool(shown))

    @property
    def model(self) -> ModelOptions:
        worker = self.state.worker
        return replace(worker.options, name=worker.model_name)


class LadderPage(ReportPage):
    def __init__(self, state: WindowState) -> None:
        about = (
            "Most of a model's work is multiplying matrices. Three kernels do the same product on "
            "your adapter, from the plainest to the one that Heedmap uses, and each is checked."
        )
        super().__init__(state, "The matmul ladder", about, "Climb again")
        self.source = SourceView(state.look)
        self._names = row()
        self._reader = boxed(column(self._names, (self.source, 1)))
        self._reader.hide()
        self.body.addWidget(
            Splitter(state.settings, "ladder", True, (self.placeholder, 35), (self._reader, 65)), 1
        )

    def work(self, reporter: Reporter) -> Iterable[Report]:
        from heedmap.diagnostics.ladder import climb_ladder, ladder_table

        rungs = climb_ladder(reporter)
        yield Report([ladder_table(rungs)], {r.file: r.source for r in rungs})

    def take(self, report: Report) -> None:
        super().take(report)
        if not self._names.count():
            for name, source in report.sources.items():
                entry = button(name, partial(self.source.show_source, source), "quiet")
                entry.setCheckable(True)
                entry.setAutoExclusive(True)
                self._names.addWidget(entry)
            self._names.addStretch(1)
            entry.click()
        self._reader.show()


class TaxPage(ReportPage):
    loads_a_model = True

    def __init__(self, state: WindowState) -> None:
        about = (
            "Rounding weights to 8 or 4 bits saves GPU memory, and changes the model. This loads "
            "each precision in turn, and measures what moves on closed and open questions."
        )
        super().__init__(state, "The four-bit tax", about, "Measure again")
        self.own = switch("Only my prompt", lambda _: None, "In place of the built-in questions")
        self.heading.insertWidget(1, self.own)
        self._prompt: Conversation | None = None

    def run(self) -> None:
        self._prompt = self.state.workspace.main.conversation if self.own.isChecked() else None
        super().run()

    def work(self, reporter: Reporter) -> Iterable[Report]:
        from heedmap.diagnostics.tax.measuring import measure_tax
        from heedmap.diagnostics.tax.tables import tax_tables

        if own := self._prompt:
            tax = measure_tax(self.model, [own.text], reporter, like=own)
        else:
            tax = measure_tax(self.model, (), reporter)
        yield Report(tax_tables(tax))


class RacePage(ReportPage):
    loads_a_model = True
    _wrote = Signal(str, str)

    def __init__(self, state: WindowState) -> None:
        about = (
            "Heedmap and transformers take turns on the same weights and prompts, and their "
            "numbers are checked against each other. Both answers stream here."
        )
        super().__init__(state, "The race", about, "Race again")
        self.answers: dict[str, MarkedText] = {}
        lanes = row()
        for side in ("Heedmap", "transformers"):
            text = self.answers[side] = MarkedText(state.look, side, 13, spaced=False)
            text.setReadOnly(True)
            text.setUndoRedoEnabled(False)
            text.setFixedHeight(70)
            lane = column(label(side, "heading"), text, spacing=0)
            lanes.addWidget(boxed(lane, styled(QFrame(), "inset"), 8), 1)
        self.body.insertLayout(1, lanes)
        self._wrote.connect(self._write)

    def work(self, reporter: Reporter) -> Iterable[Report]:
        from heedmap.diagnostics.race import RaceOptions, race_tables, run_race

        quick = RaceOptions(self.model, repetitions=3, rounded=False, edits=False)
        yield Report(race_tables(run_race(quick, reporter, self._wrote.emit)))

    def _write(self, side: str, text: str) -> None:
        self.answers[side].set_text(text)


class DoctorPage(ReportPage):
    def __init__(self, state: WindowState) -> None:
        about = (
            "Lists adapters, libraries and cached models, then runs small models on WGSL and on "
            "NumPy, and compares them operation by operation."
        )
        super().__init__(state, "The doctor", about, "Check again")

    def work(self, reporter: Reporter) -> Iterable[Report]:
        from heedmap.diagnostics.doctor.diagnosis import diagnose

        yield Report(diagnose(reporter).tables)
