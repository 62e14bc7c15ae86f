"""The atlas of every head, and the choice of what colours it."""

from dataclasses import replace
from typing import Any, Literal, get_args

from PySide6.QtGui import QHideEvent

from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.effects import EVERY_HEAD, WeighHeads
from heedmap.explain.circuits.question import subject
from heedmap.explain.heads import HEADS, ROLES, HeadRole
from heedmap.figures import of_heads
from heedmap.figures.atlas import Atlas
from heedmap.figures.text import drawable
from heedmap.figures.view import AtlasMode, View
from heedmap.runs.measurement import Measurement
from heedmap.runs.run import Run
from heedmap.text.wording import duration
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.workspace import AFTER_FINDING
from heedmap.ui.widgets.atlas_view import AtlasView
from heedmap.ui.widgets.controls import Dropdown, Line, boxed, button, column, row, switch
from heedmap.ui.widgets.enlarge import Enlarge
from heedmap.ui.window_state import WindowState

Colouring = AtlasMode | Literal["roles"]
_COLOURINGS: dict[Colouring, str] = {
    "maps": "Attention: each head's own map",
    "effect": "Effect: how far the chosen word falls without the head (zero ablation)",
    "direct": "Direct share: how much of it the head writes itself (direct logit attribution)",
    "shift": "Whole answer: how far all of it moves without the head (KL divergence)",
    "word": "Reads a word: each head's attention to the word that you click",
    "roles": "Roles: heads with a known job, such as induction",
}
_ROLES: dict[HeadRole | None, str] = {None: "All roles"} | {
    role: f"{role.capitalize()} heads: marked {role[0].upper()}" for role in get_args(HeadRole)
}
_FIRST_CHECKS = 12  # heads that are knocked out ahead of the finding's own reruns


class AtlasPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Atlas panel")
        selection, workspace = state.selection, state.workspace
        self._made: tuple[tuple[object, ...], Atlas] | None = None
        self._missing: Measurement[Any] = HEADS
        self.view = AtlasView(state.look, "Atlas of every head")
        self.view.pointed.connect(lambda at: selection.point(**{"target": at} if at else {}))
        self.view.picked.connect(lambda target: selection.pin(target=target))
        self.hint, self.readout = Line(), Line(kind="small")
        self.go = button("Measure", lambda: workspace.ask(workspace.main, self._missing), "small")
        self.colouring = Dropdown("Colour the heads by", _COLOURINGS, self._colour, "chip")
        self._roles_shown = False
        self.sort = switch("Sort", lambda on: selection.pin(sort=on), "Strongest heads first")
        self.role = Dropdown("Show heads with a role", _ROLES, self._filter)
        self.enlarge = Enlarge("the atlas")
        options = self.go, self.sort, self.role, self.enlarge
        heading = row(self.colouring, (self.hint, 1), *options, spacing=6)
        boxed(column(heading, (self.view, 1), self.readout, spacing=4), self)
        self.follow(workspace.main.changed, selection.changed, state.pictures.atlas.ready)
        self.follow(state.worker.changed)

    def hideEvent(self, event: QHideEvent) -> None:
        self._want()

    def refresh(self) -> None:
        self._want()
        focus = self.state.focus.of(self.state.workspace.main)
        if focus is None:
            return
        run, view = focus.run, focus.view
        with_roles = self._roles_shown and view.atlas == "maps"
        atlas = self._atlas(run, view)
        badges = atlas.badges if with_roles else {}
        atlas = replace(
            atlas, selected=view.target, badges=badges, colour_bar=atlas.values is not None
        )
        if atlas.values is None:
            atlas = replace(atlas, thumbnails=self.state.pictures.thumbnails(run, view))
        # Until the first tiles of a new run come, the last ones stay: a blank frame would flicker.
        shown = self.view.atlas
        ready = atlas.values is not None or atlas.thumbnails
        if ready or not (shown and shown.layers == atlas.layers):
            self.view.show_atlas(atlas)
        self._show_controls(run, view, with_roles)
        self.hint.say(drawable(self._explain(run, view, atlas)))

    def _atlas(self, run: Run, view: View) -> Atlas:
        """Made again only when its numbers change, since the pointer refreshes it at every move."""
        word = (view.column, view.removal, run.done) if view.atlas == "word" else None
        source = _source(run, view)
        results = source and run.result(source), run.result(ROLES)
        key = (run.identity, *results, view.atlas, view.sort, view.role, word)
        if self._made is None or self._made[0] != key:
            self._made = key, of_heads.atlas(run, view, None)
        return self._made[1]

    def _show_controls(self, run: Run, view: View, with_roles: bool) -> None:
        self.colouring.show_value("roles" if with_roles else view.atlas)
        self.role.setVisible(with_roles)
        self.role.show_value(view.role)
        self.sort.setChecked(view.sort)
        self.sort.setVisible(view.atlas != "maps")
        self.readout.setVisible(with_roles or view.atlas in ("effect", "direct"))
        self.readout.say(of_heads.head_sentence(run, view))

    def _explain(self, run: Run, view: View, atlas: Atlas) -> str:
        """Also offers to measure what is missing, unless that is under way."""
        workspace, source = self.state.workspace, _source(run, view)
        missing = source is not None and run.done and not source.is_done(run)
        self.go.setVisible(missing and self.state.worker.current is None)
        if source and missing:
            self._missing = source
            self.go.setText("Measure" if atlas.values is None else "Check the rest")
            if (status := workspace.status(workspace.main, source)).state == "waiting":
                return f"{source.label} will take about {duration(status.seconds)}."
        if isinstance(source, WeighHeads | SplitMargin):
            return f"Orange heads push for {subject(run, source.tokens, source.versus)}."
        if shown := of_heads.head_values(run, view):
            return f"{shown.title}."
        if view.atlas == "word":
            return "Click a word of the prompt to see which heads read it."
        if atlas.thumbnails and not atlas.thumbnails.exact and run.done:
            return "Drawn from a sample of rows so far; the rest is filling in."
        if self._roles_shown:
            return "Letters mark the heads that have a known job."
        if atlas.layout:
            return "Each tile is a head. ± marks signed Gated DeltaNet maps."
        return "Each tile is a head: one way of looking back at the text."

    def _want(self) -> None:
        view = self.state.selection.pinned
        mode = view.atlas if self.isVisible() else "maps"
        shares, effects = (
            SplitMargin(view.chosen, view.versus),
            WeighHeads(view.chosen, view.versus),
        )
        config = self.state.worker.config
        beside = [shares] if config and config.is_differentiable else []
        first: dict[AtlasMode, list[Measurement[Any]]] = {
            "effect": [replace(effects, check=_FIRST_CHECKS), *beside],
            "direct": [shares],
            "shift": [HEADS],
            "maps": [ROLES] if self._roles_shown and self.isVisible() else [],
        }
        self.state.workspace.want("heads", *first.get(mode, ()))
        self.state.workspace.want(AFTER_FINDING, *([effects] if mode == "effect" else []))

    def _colour(self, mode: Colouring) -> None:
        view, self._roles_shown = self.state.selection.pinned, mode == "roles"
        self.state.selection.pin(
            atlas="maps" if mode == "roles" else mode,
            role=None,
            by_gradient=view.by_gradient and mode in ("effect", "direct"),
        )
        self.refresh()

    def _filter(self, role: HeadRole | None) -> None:
        workspace = self.state.workspace
        self.state.selection.pin(role=role)
        if role and (run := workspace.main.ready) and run.result(ROLES) is None:
            workspace.ask(workspace.main, ROLES)


def _source(run: Run, view: View) -> Measurement[Any] | None:
    """The measurement that colours every head in this view."""
    if view.atlas == "effect":
        return replace(view.question(run, WeighHeads), check=EVERY_HEAD)
    if view.atlas == "direct":
        return view.question(run, SplitMargin)
    return HEADS if view.atlas == "shift" else None
