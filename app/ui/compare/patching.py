"""Compare's patching: where in the model the difference between two wordings is carried."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from PySide6.QtGui import QShowEvent

from heedmap.attention.maps import Target
from heedmap.errors import HeedmapError
from heedmap.explain.circuits.patching import Patch, Patches, newest_patch
from heedmap.explain.comparison import Comparison
from heedmap.figures import of_patching
from heedmap.figures.atlas import Atlas
from heedmap.figures.grid import Grid
from heedmap.figures.text import drawable
from heedmap.figures.view import PageName
from heedmap.progress import Reporter
from heedmap.report.patching import margins_sentence, patch_sentence
from heedmap.ui.compare.empty_state import present_comparison
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.worker import Task
from heedmap.ui.widgets.atlas_view import AtlasView
from heedmap.ui.widgets.controls import Line, boxed, button, column, label, row
from heedmap.ui.widgets.figure_view import FigureView
from heedmap.ui.widgets.grid_view import GridView
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.tabs import ChipPages
from heedmap.ui.widgets.word_field import WordField
from heedmap.ui.window_state import WindowState

_PROMISE = (
    "B is run again and again, each time with one small piece of A's inner state in its place.\n"
    "The pieces that bring back A's answer are those that carry the difference."
)
_MAPS = {
    "residual": "Positions\tOne layer's input (the residual stream), at one position",
    "heads": "Heads\tOne head's output, at every position",
    "mlps": "MLPs\tOne MLP's output, at one position",
}


class PatchingPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Patching")
        self._asked: object = None
        self._chosen: tuple[object, Patch] | None = None  # for these runs and this rival
        self._word = ""  # the rival that was entered
        self._drawn: tuple[Patches, dict[str, Grid], Atlas] | None = None
        self._picked: tuple[str, tuple[int, int]] | None = None  # a map, and a place in it
        self.margins = label(wrap=True)
        self.go = button("Patch the rest", self._ask, "small")
        self.rival = WordField("Another rival…", "The word that A's word is set against")
        self.rival.returnPressed.connect(self._take_rival)
        self.residual = GridView(state.look, "Margin restored by layer and position", zooms=False)
        self.mlps = GridView(state.look, "Margin restored by MLP and position", zooms=False)
        self._views = {"residual": self.residual, "mlps": self.mlps}
        for name, view in self._views.items():
            view.picked.connect(partial(self._pick_position, name))
            view.moved.connect(
                lambda at, layer, n=name: self._pick_position(n, at or 0, layer or 0)
            )
        self.heads = AtlasView(state.look, "Margin restored by each head")
        self.heads.picked.connect(self._pick_head)
        self.maps = ChipPages(
            "What is patched",
            {title: partial(getattr, self, name) for name, title in _MAPS.items()},
        )
        self.sentence = Line(kind="strong")
        self.chances = FigureView(state.look, "The next token's chances under this patch", 96)
        heading = row((self.margins, 1), self.go, self.rival)
        body = column(heading, (self.maps, 1), self.sentence, self.chances, spacing=8)
        self.placeholder = Placeholder(boxed(body))
        boxed(column(self.placeholder), self)
        self.follow(state.workspace.changed, state.worker.changed, state.worker.progressed)

    def showEvent(self, event: QShowEvent) -> None:
        self._asked = None
        super().showEvent(event)

    def exported_page(self) -> PageName:
        if self.mlps.isVisible():
            return "patch:mlps"
        return "patch:heads" if self.heads.isVisible() else "patch:residual"

    def refresh(self) -> None:
        comparison, pane = present_comparison(self.state), self.state.workspace.sides[1]
        if not isinstance(comparison, Comparison):
            one_model = "Patching is between two wordings on one model."
            self.placeholder.explain(EmptyState(one_model if comparison else _PROMISE))
            return
        key = comparison.a.identity, comparison.b.identity, self._word
        if self._chosen is None or self._chosen[0] != key:
            self._choose(comparison, key)
        assert self._chosen
        patch = self._chosen[1]
        patches, done = comparison.b.result(patch), patch.is_done(comparison.b)
        if self._asked != (asked := (comparison.b.identity, patch)):
            self._asked, self._picked = asked, None
            waits = self.state.worker.status(key).state == "working"
            # One that is done is asked for again, since exports show the newest.
            if not ((done and patch == newest_patch(comparison)) or pane.opened or waits):
                self._ask()
        if patches is None:
            self.placeholder.explain(empty_states.of_measurement(self.state, pane, patch, _PROMISE))
            return
        self.placeholder.explain(None)
        self.go.setVisible(not done and self.state.worker.current is None)
        self._show(patches)

    def _choose(self, comparison: Comparison, key: Hashable) -> None:
        """A typed rival needs the tokenizer, which only the worker's thread may use."""
        a, b, word, worker = comparison.a, comparison.b, self._word, self.state.worker
        saved = newest_patch(comparison) if self.state.workspace.sides[1].opened else None
        self._chosen = key, saved or Patch.usual(a, b)

        def work(_: Reporter) -> list[Patch]:
            point = comparison.over_a.point.tokens
            return [Patch.against(worker.model.tokenizer, a, b, word, point)]

        def take(patch: Patch) -> None:
            if self._chosen and self._chosen[0] == key:
                self._chosen = key, patch
                self._ask()

        def failed(error: HeedmapError) -> None:
            self._word = ""
            self.state.messages.error(str(error), of_work=True)

        if word:
            worker.add(Task(key, "Reading the rival", work, take, failed=failed))

    def _show(self, patches: Patches) -> None:
        if self._drawn is None or self._drawn[0] is not patches:
            own = ((name, grid) for name, grid in patches.grids.items() if name in self._views)
            grids = {name: of_patching.positions_grid(patches, grid) for name, grid in own}
            self._drawn = patches, grids, of_patching.heads_atlas(patches)
            self.margins.setText(drawable(margins_sentence(patches)))
            self.maps.chips.buttons["MLPs"].setEnabled(patches.mlps is not None)
        _, grids, atlas = self._drawn
        picked, place = self._picked or ("", (0, 0))
        for name, grid in grids.items():
            if name == picked:
                rows, columns = grid.rows.changed(marked=place[1:]), grid.columns
                grid = replace(grid, rows=rows, columns=columns.changed(marked=place[:1]))
            self._views[name].show_grid(grid)
        self.heads.show_atlas(
            replace(atlas, selected=Target(*place) if picked == "heads" else None)
        )
        outcomes = patches.grids.get(picked)
        if outcomes is None or not outcomes.is_known(place):
            outcomes, place = patches.unpatched, (0, 1)
        self.sentence.setText(drawable(patch_sentence(patches, outcomes, place)))
        count = 4 if self.state.look.scale == 1 else 2
        self.chances.show_figure(of_patching.chances_table(patches, outcomes, place, count))

    def _ask(self) -> None:
        if self._chosen:
            self.state.workspace.ask(self.state.workspace.sides[1], self._chosen[1])

    def _take_rival(self) -> None:
        self._word = self.rival.text().strip()
        self.refresh()

    def _pick_position(self, name: str, pair: int | None, layer: int | None) -> None:
        self._picked = None if layer is None or pair is None else (name, (layer, pair))
        self.refresh()

    def _pick_head(self, target: Target) -> None:
        if target.layer is not None and target.head is not None:
            self._picked = "heads", (target.layer, target.head)
            self.state.selection.pin(target=target)
            self.refresh()
