"""The Heads view: the atlas of every head, and under it one map enlarged."""

from dataclasses import replace
from typing import Literal, get_args

from app.attention.maps import AttentionPlane, Target
from app.figures import of_attention
from app.figures.atlas import Atlas
from app.figures.axis import Axis
from app.figures.grid import Grid
from app.figures.text import drawable
from app.figures.view import AtlasMode, View
from app.measurements.heads import HEADS, ROLES
from app.runs.results import HeadRole
from app.runs.run import Run
from app.text.wording import duration
from app.ui.panels import absences
from app.ui.panels.panel import Panel
from app.ui.panels.reading import ReadingPanel, reading_sentence
from app.ui.panels.splitter import Splitter
from app.ui.state.worker import LOAD
from app.ui.widgets.atlas_view import AtlasView
from app.ui.widgets.chips import Chips
from app.ui.widgets.controls import Dropdown, Line, boxed, button, column, row, switch
from app.ui.widgets.grid_view import GridView
from app.ui.widgets.placeholder import Absence, Placeholder
from app.ui.widgets.stale_overlay import StaleOverlay
from app.ui.window_state import WindowState

Colouring = AtlasMode | Literal["roles"]
_COLOURINGS: dict[Colouring, str] = {
    "maps": "Attention\tEach head's own map. Click a tile to enlarge it.",
    "effect": "Effect\tHow far the answer moves without each head",
    "word": "Reads a word\tEach head's attention to the word that you click",
    "roles": "Roles\tHeads with a known job",
}
_ROLES: dict[HeadRole | None, str] = {None: "All roles"} | {
    role: f"{role.capitalize()} heads: marked {role[0].upper()}" for role in get_args(HeadRole)
}
_PROMISE = (
    "A model reads through hundreds of attention heads at once.\n"
    "Each will get a small map here of which tokens read which."
)


class HeadsPage(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Heads")
        self.atlas = AtlasPanel(state)
        self.map = MapPanel(state)
        self.reading = ReadingPanel(state)
        self.reading.hide()
        self.title, self.sentence = Line(kind="title"), Line(kind="muted")
        self.mean = button("Mean of all", lambda: state.selection.pin(target=Target()), "quiet")
        self.details = button("Details", self._show_details, "quiet", "What it read, in numbers")
        self.details.setCheckable(True)
        heading = row((self.title, 1), self.mean, self.details, spacing=2)
        maps = row((self.map, 1), self.reading)
        below = boxed(column(heading, self.sentence, (maps, 1), spacing=3))
        self.placeholder = Placeholder(
            Splitter(state.settings, "atlas and head", True, (self.atlas, 33), (below, 67))
        )
        boxed(column(self.placeholder), self)
        self.veil = StaleOverlay(state.look, self)
        self.follow(state.workspace.main.changed, state.worker.changed, state.worker.progressed)
        self.follow(state.selection.changed)

    def refresh(self) -> None:
        pane, worker = self.state.workspace.main, self.state.worker
        loading = worker.info is None and worker.status(pane.key).state == "working"
        failed = "failed" in (worker.status(LOAD).state, worker.status(pane.key).state)
        if loading or (failed and not pane.run):
            self.placeholder.explain(absences.of_answer(self.state, pane))
        else:
            self.placeholder.explain(None if pane.run else Absence(_PROMISE))
        coming = worker.current or self.state.workspace.pausing
        text = "" if coming else "These maps are from before your latest change. Press Run."
        self.veil.cover(text if pane.stale and not self.placeholder.absence else None)
        if focus := self.state.focus.of(pane):
            self.title.say(str(focus.view.target))
            self.sentence.say(drawable(reading_sentence(focus)))

    def _show_details(self) -> None:
        self.reading.setVisible(self.details.isChecked())


class AtlasPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Atlas panel")
        selection, workspace = state.selection, state.workspace
        self._made: tuple[tuple[object, ...], Atlas] | None = None
        self.view = AtlasView(state.look, "Atlas of every head")
        self.view.pointed.connect(lambda at: selection.point(**{"target": at} if at else {}))
        self.view.picked.connect(lambda target: selection.pin(target=target))
        self.hint = Line()
        self.go = button("Measure", lambda: workspace.ask(workspace.main, HEADS), "small")
        self.colouring = Chips("Colour the heads by", _COLOURINGS, self._colour)
        self.colouring.show_value(selection.pinned.atlas)
        self.sort = switch("Sort", lambda on: selection.pin(sort=on), "Strongest heads first")
        self.role = Dropdown("Show heads with a role", _ROLES, self._filter)
        controls = row((self.colouring, 1), self.go, self.sort, self.role, spacing=4)
        boxed(column(controls, self.hint, (self.view, 1), spacing=4), self)
        self.follow(workspace.main.changed, selection.changed, state.pictures.atlas.ready)
        self.follow(state.worker.changed)

    def refresh(self) -> None:
        focus = self.state.focus.of(self.state.workspace.main)
        if focus is None:
            return
        run, view = focus.run, focus.view
        word = (view.column, view.removal, run.done) if view.atlas == "word" else None
        key = (
            run.identity,
            run.result(HEADS),
            run.result(ROLES),
            view.atlas,
            view.sort,
            view.role,
            word,
        )
        if self._made is None or self._made[0] != key:
            self._made = key, of_attention.atlas(run, view, None)
        with_roles = self.colouring.value == "roles"
        atlas = self._made[1]
        badges = atlas.badges if with_roles else {}
        atlas = replace(
            atlas, selected=view.target, badges=badges, colour_bar=atlas.values is not None
        )
        if atlas.values is None:
            atlas = replace(atlas, thumbnails=self.state.pictures.thumbnails(run, view))
        # Until the first tiles of a new run come, the last ones stay: a blank frame would flicker.
        shown = self.view.atlas
        if (
            atlas.values is not None
            or atlas.thumbnails
            or not (shown and shown.layers == atlas.layers)
        ):
            self.view.show_atlas(atlas)
        self.role.setVisible(with_roles)
        self.role.show_value(view.role)
        self.sort.setChecked(view.sort)
        self.sort.setVisible(view.atlas != "maps")
        self._explain(run, view, atlas)

    def _explain(self, run: Run, view: View, atlas: Atlas) -> None:
        status = self.state.workspace.status(self.state.workspace.main, HEADS)
        unmeasured = view.atlas == "effect" and not HEADS.is_done(run)
        self.go.setVisible(unmeasured and run.done and status.state != "working")
        if unmeasured and status.state == "waiting":
            text = f"Knocking out every head will take about {duration(status.seconds)}."
        elif atlas.values is not None:
            text = f"{of_attention.atlas_title(run, view)}."
        elif view.atlas == "word":
            text = "Click a word of the prompt to see which heads read it."
        elif atlas.thumbnails and not atlas.thumbnails.exact and run.done:
            text = "Drawn from a sample of rows so far; the rest is filling in."
        elif self.colouring.value == "roles":
            text = "Letters mark the heads that have a known job."
        else:
            text = "Each tile is a head: one of the ways in which the model looks back at the text."
        self.hint.say(text)

    def _colour(self, mode: Colouring) -> None:
        self.state.selection.pin(atlas="maps" if mode == "roles" else mode, role=None)
        self.refresh_soon()
        self.state.workspace.want("heads", *([HEADS] if mode == "effect" else []))

    def _filter(self, role: HeadRole | None) -> None:
        workspace = self.state.workspace
        self.state.selection.pin(role=role)
        if role and (run := workspace.main.ready) and run.result(ROLES) is None:
            workspace.ask(workspace.main, ROLES)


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
        key = (view.target, view.fold, view.by_value, of_attention.set_aside(run, view))
        if self._plane is None or self._plane[0] != (key, run.activations):
            self._plane = (key, run.activations), of_attention.plane_of(run, view)
        plane = self._plane[1]
        blocks = self.state.pictures.blocks(run.identity, key, [plane], view.window, run)
        if blocks is None:
            return
        block = blocks[0]
        # A growing map keeps its last frame's labels until the next frame's cells come.
        if self._labelled is None or self._labelled[0] != (block, run.done):
            size = block.rows_done if block.complete and view.window is None else plane.size
            drawn = replace(plane, tokens=plane.tokens[:size])
            if self._axis is None or self._axis[0] != (run.tokens, view.fold, size):
                self._axis = (
                    (run.tokens, view.fold, size),
                    of_attention.token_axis(run, drawn.tokens),
                )
            grid = of_attention.head_map(run, view, drawn, block, self._axis[1])
            self._labelled = (block, run.done), replace(grid, title="")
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
