"""Compare's patching: where in the model the difference between two wordings is carried."""

from dataclasses import replace

from PySide6.QtGui import QShowEvent

from heedmap.attention.maps import Target
from heedmap.explain.circuits.patching import Patch, Patches, PatchGrid, newest_patch
from heedmap.explain.comparison import Comparison
from heedmap.figures import of_patching
from heedmap.figures.atlas import Atlas
from heedmap.figures.grid import Grid
from heedmap.figures.text import drawable
from heedmap.figures.view import PageName
from heedmap.report.patching import margins_sentence, patch_sentence
from heedmap.ui.compare.empty_state import present_comparison
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.atlas_view import AtlasView
from heedmap.ui.widgets.controls import Line, boxed, button, column, label, row
from heedmap.ui.widgets.figure_view import FigureView
from heedmap.ui.widgets.grid_view import GridView
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.tabs import ChipPages
from heedmap.ui.window_state import WindowState

_PROMISE = (
    "B is run again and again, each time with one small piece of A's inner state in its place.\n"
    "The pieces that bring back A's answer are those that carry the difference."
)
_POSITIONS = "Positions\tOne layer's input, at one position"
_HEADS = "Heads\tOne head's output, at every position"


class PatchingPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Patching")
        self._asked: object = None
        self._drawn: tuple[Patches, Grid, Atlas] | None = None
        self._picked: tuple[bool, tuple[int, int]] | None = None  # whether it is a head, and where
        self.margins = label(wrap=True)
        self.go = button("Patch the rest", self._ask, "small")
        self.residual = GridView(state.look, "Margin restored by layer and position", zooms=False)
        self.heads = AtlasView(state.look, "Margin restored by each head")
        self.residual.picked.connect(self._pick_position)
        self.residual.moved.connect(lambda *cell: self._pick_position(*(at or 0 for at in cell)))
        self.heads.picked.connect(self._pick_head)
        self.maps = ChipPages(
            "What is patched", {_POSITIONS: lambda: self.residual, _HEADS: lambda: self.heads}
        )
        self.sentence = Line(kind="strong")
        self.chances = FigureView(state.look, "The next token's chances under this patch", 96)
        heading = row((self.margins, 1), self.go)
        body = column(heading, (self.maps, 1), self.sentence, self.chances, spacing=8)
        self.placeholder = Placeholder(boxed(body))
        boxed(column(self.placeholder), self)
        self.follow(state.workspace.changed, state.worker.changed, state.worker.progressed)

    def showEvent(self, event: QShowEvent) -> None:
        self._asked = None
        super().showEvent(event)

    def exported_page(self) -> PageName:
        return "patch:heads" if self.heads.isVisible() else "patch:residual"

    def refresh(self) -> None:
        comparison, pane = present_comparison(self.state), self.state.workspace.sides[1]
        if comparison is None:
            self.placeholder.explain(EmptyState(_PROMISE))
            return
        patch = _patch_of(comparison)
        patches, done = comparison.b.result(patch), patch.is_done(comparison.b)
        if self._asked != (asked := (comparison.b.identity, patch)):
            self._asked, self._picked = asked, None
            if not (done or pane.opened):
                self._ask()
        if patches is None:
            self.placeholder.explain(empty_states.of_measurement(self.state, pane, patch, _PROMISE))
            return
        self.placeholder.explain(None)
        self.go.setVisible(not done and self.state.worker.current is None)
        self._show(patches)

    def _show(self, patches: Patches) -> None:
        if self._drawn is None or self._drawn[0] is not patches:
            figures = of_patching.residual_grid(patches), of_patching.heads_atlas(patches)
            self._drawn = patches, *figures
            self.margins.setText(drawable(margins_sentence(patches)))
        _, grid, atlas = self._drawn
        is_head, place = self._picked or (False, None)
        if place and not is_head:
            rows, columns = grid.rows.changed(marked=place[1:]), grid.columns
            grid = replace(grid, rows=rows, columns=columns.changed(marked=place[:1]))
        self.residual.show_grid(grid)
        self.heads.show_atlas(
            replace(atlas, selected=Target(*place) if is_head and place else None)
        )
        outcomes: PatchGrid = patches.heads if is_head else patches.residual
        if place is None or not outcomes.is_known(place):
            outcomes, place = patches.unpatched, (0, 1)
        self.sentence.setText(drawable(patch_sentence(patches, outcomes, place)))
        self.chances.show_figure(of_patching.chances_table(patches, outcomes, place))

    def _ask(self) -> None:
        workspace = self.state.workspace
        if workspace.comparison:
            workspace.ask(workspace.sides[1], _patch_of(workspace.comparison))

    def _pick_position(self, pair: int | None, layer: int | None) -> None:
        self._picked = None if layer is None or pair is None else (False, (layer, pair))
        self.refresh()

    def _pick_head(self, target: Target) -> None:
        if target.layer is not None and target.head is not None:
            self._picked = True, (target.layer, target.head)
            self.state.selection.pin(target=target)
            self.refresh()


def _patch_of(comparison: Comparison) -> Patch:
    """The one that B's run holds already, as a saved comparison's may; or else the usual one."""
    return newest_patch(comparison) or Patch.usual(comparison.a, comparison.b)
