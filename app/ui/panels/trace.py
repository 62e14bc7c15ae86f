"""The path of one token through the pass, and the WGSL of each step."""

from collections.abc import Iterator
from itertools import groupby

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from heedmap.diagnostics.trace.timing import TimedStep, Trace, trace_token
from heedmap.figures.text import drawable
from heedmap.progress import Reporter
from heedmap.text.wording import label as as_label
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.state.worker import Task
from heedmap.ui.widgets.controls import Line, boxed, button, column, row
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.source_view import SourceView
from heedmap.ui.window_state import WindowState

_TASK = "trace"
_HINT = "Every step that one new token takes through the model. Click a step to read its kernel."
_STEP = Qt.ItemDataRole.UserRole


class TracePage(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "One token's path")
        self.trace: Trace | None = None
        self._traced: object = None  # the model that was last asked
        self._operation = "embed"  # of the step whose source is open
        self.steps = QTreeWidget()
        self.steps.setAccessibleName("Steps of the pass")
        self.steps.setHeaderLabels(["step", "kernel", "shapes", "bytes", "time", "share"])
        self.steps.setUniformRowHeights(True)
        header = self.steps.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(2, QHeaderView.ResizeMode.Stretch)
        for index in (3, 4, 5):
            self.steps.headerItem().setTextAlignment(index, Qt.AlignmentFlag.AlignRight)
        self.steps.currentItemChanged.connect(self._open)
        self.source = SourceView(state.look)
        self._summary, self._about = Line(kind="small"), Line(kind="small")
        below = boxed(column(self._about, (self.source, 1)))
        parts = Splitter(state.settings, "trace", True, (self.steps, 45), (below, 55))
        top = row((self._summary, 1), button("Time again", self.measure, "small"))
        self.placeholder = Placeholder(boxed(column(top, (parts, 1))))
        boxed(column(Line(_HINT), (self.placeholder, 1)), self)
        self.follow(state.workspace.main.changed, state.worker.changed, state.worker.progressed)

    def measure(self) -> None:
        worker, run = self.state.worker, self.state.workspace.main.ready
        if run is None:
            return

        def work(reporter: Reporter) -> Iterator[Trace]:
            yield trace_token(worker.model, run.base.prompt, reporter)

        self._traced = run.model
        worker.add(Task(_TASK, "Timing one token", work, self._show))

    def select(self, operation: str) -> None:
        """Open the first step of this operation, now or once the token has been timed."""
        self._operation = operation
        items = self.steps.findItems(operation, Qt.MatchFlag.MatchRecursive)
        if item := items[0] if items else self.steps.topLevelItem(0):
            self.steps.setCurrentItem(item)

    def refresh(self) -> None:
        pane = self.state.workspace.main
        if pane.ready and pane.ready.model != self._traced and not pane.opened:
            self.trace = None
            self.measure()
        again = EmptyState("Not timed yet.", ("Time one token", self.measure))
        if self.trace is None:
            idle = again if pane.ready else EmptyState("Run a prompt first.")
            self.placeholder.explain(empty_states.of_task(self.state, _TASK, idle))
        else:
            self.placeholder.explain(None)

    def _show(self, trace: Trace) -> None:
        self.trace = trace
        self.steps.clear()
        for layer, grouped in groupby(trace.steps, lambda step: step.layer):
            steps = list(grouped)
            items = [_item(trace, [s], s.operation, s.file, s.shapes) for s in steps]
            if layer is None:
                self.steps.addTopLevelItems(items)
            else:
                group = _item(trace, steps, f"layer {layer}", "", f"{len(steps)} steps")
                group.addChildren(items)
                self.steps.addTopLevelItem(group)
                group.setExpanded(layer == 0)
        self.select(self._operation)
        self._summary.say(
            f"“{drawable(as_label(trace.token))}” at position {trace.position}: "
            f"{len(trace.steps)} steps in {_time(trace.seconds)}. {trace.clock}"
        )
        self.refresh_soon()

    def _open(self, item: QTreeWidgetItem | None) -> None:
        if item:
            step: TimedStep = item.data(0, _STEP)
            self._operation = step.operation
            info = self.state.worker.info
            where = "" if info and info.backend == "wgsl" else ", on a GPU"
            self._about.say(f"{step.file}{where}: {step.description}")
            self.source.show_source(step.source)


def _item(trace: Trace, steps: list[TimedStep], *names: str) -> QTreeWidgetItem:
    size, seconds = sum(step.bytes for step in steps), sum(step.seconds for step in steps)
    amount = f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size / 2**10:,.1f} KiB"
    item = QTreeWidgetItem(
        [*names, amount, _time(seconds), f"{seconds / (trace.seconds or 1):.1%}"]
    )
    item.setData(0, _STEP, steps[0])
    for index in (3, 4, 5):
        item.setTextAlignment(index, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item


def _time(seconds: float) -> str:
    return f"{1e3 * seconds:,.2f} ms" if seconds >= 1e-3 else f"{1e6 * seconds:,.1f} µs"
