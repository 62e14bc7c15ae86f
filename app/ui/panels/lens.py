"""The logit lens: what the model would say if it stopped after each layer."""

import math
from dataclasses import replace

from PySide6.QtGui import QHideEvent, QShowEvent

from heedmap.explain.lens import LENS, by_layer
from heedmap.figures import of_layers
from heedmap.figures.text import drawable
from heedmap.figures.view import PageName
from heedmap.text.wording import chance
from heedmap.text.wording import label as as_label
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.controls import Line, boxed, column
from heedmap.ui.widgets.grid_view import GridView
from heedmap.ui.widgets.placeholder import Placeholder
from heedmap.ui.window_state import WindowState

_HINT = "What the model would say if it stopped after each layer. Choose a token of the answer."


class LensPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Lens")
        selection = state.selection
        self._layer: int | None = None
        self.overview = GridView(state.look, "Each token's chance by layer", zooms=False)
        self.guesses = GridView(state.look, "Top guesses by layer", zooms=False)
        self.overview.pointed.connect(lambda token, layer: self._point(layer, token))
        self.overview.picked.connect(lambda token, _: selection.pin(**self._choice(token)))
        self.guesses.pointed.connect(lambda _, layer: self._point(layer, None))
        self.overview.moved.connect(self._move)
        self.guesses.moved.connect(lambda _, layer: self._move(layer, None))
        self.readout = Line(kind="small")
        grids = column((self.overview, 1), (self.guesses, 1))
        self.placeholder = Placeholder(boxed(column(Line(_HINT), self.readout, (grids, 1))))
        boxed(column(self.placeholder), self)
        self.follow(state.workspace.main.changed, selection.changed)
        self.follow(state.worker.changed, state.worker.progressed)

    def showEvent(self, event: QShowEvent) -> None:
        self.state.workspace.want("lens", LENS)
        super().showEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self.state.workspace.want("lens")

    def exported_page(self) -> PageName:
        return "lens"

    def refresh(self) -> None:
        pane, view = self.state.workspace.main, self.state.selection.view
        if not ((run := pane.ready) and (lens := run.result(LENS))):
            self.placeholder.explain(empty_states.of_measurement(self.state, pane, LENS, _HINT))
            return
        self.placeholder.explain(None)
        grids = of_layers.layers_overview(run, view), of_layers.layers_guesses(run, view)
        marked = () if self._layer is None else (self._layer,)
        for shown, grid in zip((self.overview, self.guesses), grids, strict=True):
            shown.show_grid(replace(grid, columns=grid.columns.changed(marked=marked)))
        token = view.answer_token(run) or 0
        layer = len(lens.logprobs) - 1
        layer = layer if self._layer is None else min(layer, self._layer)
        guess = by_layer(run, lens, token)[layer]
        tops = zip(guess.top_texts, guess.choice.top_logprobs, strict=True)
        listed = ", ".join(f"“{as_label(text)}” {chance(math.exp(p))}" for text, p in tops)
        name, own = as_label(run.answer_tokens[token].text), chance(math.exp(guess.choice.logprob))
        self.readout.say(
            drawable(f"After layer {layer}, “{name}” has {own}. Top guesses: {listed}")
        )

    def _point(self, layer: int | None, token: int | None) -> None:
        self._layer = layer
        self.state.selection.point(**self._choice(token))
        self.refresh_soon()

    def _move(self, token: int | None, layer: int | None) -> None:
        self._point(layer, None)
        self.state.selection.pin(**self._choice(token))

    def _choice(self, token: int | None) -> dict[str, int]:
        run = self.state.workspace.main.ready
        return {"row": run.row_writing(token)} if run and token is not None else {}
