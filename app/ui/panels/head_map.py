"""The large map of one head, or of the mean of several."""

from dataclasses import replace

from heedmap.attention.maps import AttentionPlane
from heedmap.explain.circuits.mattered import WeighAttention
from heedmap.figures import of_attention
from heedmap.figures.axis import Axis
from heedmap.figures.grid import Grid
from heedmap.figures.view import View
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.controls import boxed, column
from heedmap.ui.widgets.grid_view import GridView
from heedmap.ui.window_state import WindowState


class MapPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Map panel")
        selection = state.selection
        self._plane: tuple[tuple[object, ...], AttentionPlane] | None = None
        self._labelled: tuple[tuple[object, ...], Grid] | None = None
        self._axis: tuple[tuple[object, ...], Axis] | None = None
        self._selected: View | None = None
        self.view = GridView(state.look, "Attention map")
        self.view.pointed.connect(lambda *cell: selection.point(**self._choice(*cell)))
        self.view.picked.connect(self._pin)
        self.view.moved.connect(lambda *cell: selection.pin(**self._choice(*cell)))
        self.view.zoomed.connect(lambda window: selection.pin(window=window))
        boxed(column(self.view), self)
        self.follow(state.workspace.main.changed, selection.changed, state.pictures.map.ready)

    def refresh(self) -> None:
        focus = self.state.focus.of(self.state.workspace.main)
        if focus is None:
            return
        run, view = focus.run, focus.view
        # The question stands for its gradient, which the cache of pictures must not keep alive.
        weighed = of_attention.gradient_of(run, view) and view.question(run, WeighAttention)
        key = (view.target, view.fold, view.by_value, of_attention.set_aside(run, view), weighed)
        if self._plane is None or self._plane[0] != (key, run.activations):
            self._plane = (key, run.activations), of_attention.plane_of(run, view)
        plane = self._plane[1]
        blocks = self.state.pictures.blocks(run.identity, key, [plane], view.window, run)
        if blocks is None:
            return
        block, pinned = blocks[0], self.state.selection.pinned
        replayed = pinned.row if pinned.replaying else None
        written = None if replayed is None else int((plane.tokens <= replayed).sum())
        # A growing map keeps its last frame's labels until the next frame's cells come.
        if self._labelled is None or self._labelled[0] != (block, run.done, written):
            size = block.rows_done if block.complete and view.window is None else plane.size
            size = min(size, written or size)
            drawn = replace(plane, tokens=plane.tokens[:size])
            if self._axis is None or self._axis[0] != (run.tokens, view.fold, size):
                self._axis = (
                    (run.tokens, view.fold, size),
                    of_attention.token_axis(run, drawn.tokens),
                )
            grid = of_attention.head_map(run, view, drawn, block, self._axis[1])
            self._labelled = (block, run.done, written), replace(grid, title="", fills=True)
        elif not run.done and self._selected == self.state.selection.view:
            return
        self._selected = self.state.selection.view
        grid = self._labelled[1]
        tokens = plane.tokens[: len(grid.rows)]
        self.view.show_grid(of_attention.with_selection(grid, run, view, tokens))

    def _choice(self, row: int | None, column: int | None) -> dict[str, int | None]:
        if self._plane is None or (row is not None and column is not None and column > row):
            return {}
        tokens = self._plane[1].tokens
        places = {"row": row, "column": column}.items()
        return {name: int(tokens[at]) for name, at in places if at is not None and at < len(tokens)}

    def _pin(self, row: int | None, column: int | None) -> None:
        self.state.selection.toggle(**self._choice(row, column) or {"row": None, "column": None})
