"""Why does it look there? One cell of the large map, taken apart."""

from PySide6.QtGui import QHideEvent, QResizeEvent

from heedmap.attention.cell import NO_SCORES, Cell
from heedmap.explain.circuits.inspection import InspectCell
from heedmap.figures.of_cell import cell_bands, chosen_cell
from heedmap.figures.page import Page
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.controls import STRETCH, boxed, button, column, row
from heedmap.ui.widgets.figure_view import FigureView
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.window_state import WindowState

_LEAST_HEIGHT, _ROOMY_HEIGHT = 235, 330


class InspectorPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Cell inspector")
        self.cell: Cell | None = None
        self._drawn: object = None
        self.view = FigureView(state.look, "The query, the key and the row's scores", _LEAST_HEIGHT)
        self.go = button("Show the tokens that it promotes", self._measure, "small")
        self.placeholder = Placeholder(boxed(column((self.view, 1), row(STRETCH, self.go))))
        boxed(column(self.placeholder), self)
        self.follow(state.workspace.main.changed, state.selection.changed, state.worker.changed)

    def hideEvent(self, event: QHideEvent) -> None:
        self.state.workspace.want("inspector")

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh_soon()

    def refresh(self) -> None:
        workspace = self.state.workspace
        run = workspace.main.ready
        self.cell = cell = chosen_cell(run, self.state.selection.pinned) if run else None
        workspace.want("inspector", *([InspectCell(cell)] if cell else []))
        if run is None or cell is None:
            reason = "Go back, and choose one head." if run else "This waits for the answer."
            if run and self.state.selection.pinned.target.is_signed(run.activations):
                reason = NO_SCORES
            self.placeholder.explain(EmptyState(reason))
            return
        self.placeholder.explain(None)
        promoted = InspectCell(cell).is_done(run)
        self.go.setVisible(not promoted and self.state.worker.current is None)
        rows = 6 if self.view.area.height() >= _ROOMY_HEIGHT else 4
        if self._drawn != (drawn := (run.identity, cell, promoted, rows)):
            self._drawn = drawn
            self.view.show_figure(Page("", cell_bands(run, cell, rows), "", margin=4))

    def _measure(self) -> None:
        if self.cell:
            self.state.workspace.ask(self.state.workspace.main, InspectCell(self.cell))
