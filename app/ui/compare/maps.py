"""Both wordings' attention: the heads that changed, and one head's maps on shared axes."""

from dataclasses import replace

import numpy as np

from heedmap.attention.maps import GAP, Target, reading
from heedmap.explain.aligned_maps import Aligned, align
from heedmap.figures import of_comparison
from heedmap.figures.grid import Grid
from heedmap.figures.text import drawable
from heedmap.figures.view import CompareMode, View
from heedmap.report.two_models import NO_MAP
from heedmap.text.wording import percent
from heedmap.ui.compare.empty_state import present_comparison
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.widgets.atlas_view import AtlasView
from heedmap.ui.widgets.controls import (
    STRETCH,
    Dropdown,
    Line,
    boxed,
    column,
    row,
    styled,
)
from heedmap.ui.widgets.enlarge import Enlarge
from heedmap.ui.widgets.grid_view import GridView
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.stale_overlay import StaleOverlay
from heedmap.ui.window_state import WindowState

_MODES: dict[CompareMode, str] = {
    "wipe": "Wipe",
    "side": "Side by side",
    "difference": "Difference",
}
_HINTS: dict[CompareMode, str] = {
    "wipe": "Drag the divider: A lies to its left, and B to its right.",
    "side": "Both maps share their axes and their colours.",
    "difference": "Green cells got more attention in B, and purple ones in A.",
}
_ANSWERS = {False: "Over A’s answer", True: "Own answers"}


class AttentionPage(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Attention under both wordings")
        selection, workspace = state.selection, state.workspace
        self._changes: object = None  # for which the most changed head was last suggested
        self.atlas = AtlasView(state.look, "Heads by how much they changed")
        self.atlas.pointed.connect(lambda at: selection.point(**{"target": at} if at else {}))
        self.atlas.picked.connect(lambda target: selection.pin(target=target))
        self.maps = ComparedMaps(state)
        hint = Line("The stronger a head’s colour, the more it changed.")
        heads = boxed(column(row((hint, 1), Enlarge("the atlas")), (self.atlas, 1), spacing=2))
        parts = Splitter(state.settings, "changed heads", True, (heads, 27), (self.maps, 73))
        self.placeholder, self._overlay = Placeholder(parts), StaleOverlay(state.look, parts)
        boxed(column(self.placeholder), self)
        self.follow(workspace.changed, selection.changed, state.pictures.atlas.ready)
        self.follow(*(pane.changed for pane in workspace.sides))

    def refresh(self) -> None:
        comparison, view = present_comparison(self.state), self.state.selection.view
        self._overlay.cover(None if comparison else "")
        if comparison is None:
            if self.maps.views[0].grid is None:
                self.placeholder.explain(
                    EmptyState("Here you will see which heads read differently.")
                )
            return
        self.placeholder.explain(None if comparison.maps_agree else EmptyState(NO_MAP))
        if not comparison.maps_agree:
            return
        changes = self.state.pictures.changes(comparison, view)
        if changes is not None:
            self.atlas.show_atlas(of_comparison.change_atlas(comparison, changes, view))
            if changes is not self._changes and changes.any():
                self._changes = changes
                self.state.focus.suggest(Target.highest(changes))


class ComparedMaps(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Aligned maps")
        selection = state.selection
        self._aligned: tuple[tuple[object, ...], Aligned] | None = None
        self._drawn: tuple[tuple[object, ...], list[Grid]] | None = None
        self.views = [GridView(state.look, name) for name in ("Compared map", "Map of B")]
        for view in self.views:
            view.pointed.connect(lambda *cell: selection.point(**self._choice(*cell)))
            view.picked.connect(
                lambda *cell: selection.toggle(
                    **self._choice(*cell) or {"row": None, "column": None}
                )
            )
            view.moved.connect(lambda *cell: selection.pin(**self._choice(*cell)))
            view.zoomed.connect(lambda window: selection.pin(window=window))
            view.wiped.connect(lambda share: selection.pin(wipe=share))
        self.modes = Dropdown(
            "How the maps are shown", _MODES, lambda mode: selection.pin(compare=mode), "chip"
        )
        self.answers = Dropdown(
            "Whose answer is read",
            _ANSWERS,
            lambda own: selection.pin(own_answers=own, window=None),
        )
        self.readout = Line()
        controls = row(self.modes, STRETCH, self.answers, Enlarge("the map"), spacing=2)
        maps = row(*((view, 1) for view in self.views))
        boxed(column(controls, (maps, 1), self.readout, spacing=4), self)
        self.follow(state.workspace.changed, selection.changed, state.pictures.map.ready)

    def refresh(self) -> None:
        comparison, view = self.state.workspace.comparison, self.state.selection.view
        if comparison is None or not comparison.maps_agree:
            return
        self.modes.show_value(view.compare)
        self.answers.setVisible(comparison.crossed is not None)
        self.answers.show_value(view.own_answers)
        layout = (comparison.identity, view.fold, view.own_answers)
        if self._aligned is None or self._aligned[0] != layout:
            self._aligned = layout, align(comparison, view.fold, view.own_answers)
        aligned = self._aligned[1]
        key = (layout, view.target, view.by_value, view.hide_sinks, view.compare == "difference")
        planes = of_comparison.planes_of(aligned, view)
        blocks = self.state.pictures.blocks(comparison.identity, key, planes, view.window)
        if blocks is None:
            return
        if self._drawn is None or self._drawn[0] != (*blocks, view.compare):
            grids = of_comparison.compared_maps(aligned, view, blocks)
            grids = [replace(grid, fills=True, whole_labels=False) for grid in grids]
            if len(grids) == 2:  # each has half a card, and needs that for its cells
                grids = [replace(grid, colour_bar=False) for grid in grids]
            self._drawn = (*blocks, view.compare), grids
        view = of_comparison.on_maps(comparison, view)
        grids = of_comparison.follow(self._drawn[1], aligned, view)
        self.views[1].setVisible(len(grids) == 2)
        for shown, grid in zip(self.views, grids, strict=False):
            shown.show_grid(grid)
        text = _cell_text(aligned, view)
        styled(self.readout, "small" if text else "hint").say(
            drawable(text) or _HINTS[view.compare]
        )

    def _choice(self, row: int | None, column: int | None) -> dict[str, int | None]:
        """In A's tokens, unless A has a gap there."""
        places = {name: at for name, at in (("row", row), ("column", column)) if at is not None}
        if not (self._aligned and present_comparison(self.state)):
            return {}
        if row is not None and column is not None and column > row:
            return {}
        for side, tokens in enumerate(self._aligned[1].tokens):
            if places and all(at < len(tokens) and tokens[at] != GAP for at in places.values()):
                return {"side": side, **{name: int(tokens[at]) for name, at in places.items()}}
        return {}


def _cell_text(aligned: Aligned, view: View) -> str:
    """The exact share of the marked cell, on both sides."""
    own = aligned.tokens[view.side]
    if view.row is None or view.column is None or not np.isin([view.row, view.column], own).all():
        return ""
    row, column = (int(np.argmax(own == token)) for token in (view.row, view.column))
    shares = []
    for name, side, tokens in zip("AB", aligned.runs, aligned.tokens, strict=True):
        if GAP in (tokens[row], tokens[column]) or column > row:
            shares.append(f"not in {name}")
        else:
            weights = reading(side, int(tokens[row]), view.target, view.by_value)
            shares.append(f"{percent(float(weights[tokens[column]]))} in {name}")
    reader, read = (of_comparison.place_label(aligned, place) for place in (row, column))
    return f"“{reader}” reads “{read}”: {', '.join(shares)}"
