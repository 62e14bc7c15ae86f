"""The Layers view: how the chosen word's margin builds up, and what each layer would say."""

from dataclasses import replace

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QHideEvent

from heedmap.attention.maps import Target
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.question import subject
from heedmap.explain.lens import LENS
from heedmap.figures import of_layers
from heedmap.figures.text import drawable
from heedmap.figures.view import PageName
from heedmap.figures.waterfall import Waterfall
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.lens import LensPanel
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.controls import Line, boxed, column
from heedmap.ui.widgets.figure_view import FigureView
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.tabs import ChipPages
from heedmap.ui.window_state import WindowState

_PROMISE = "How each layer moves the model towards the chosen word, or away from it."
_NO_MARGIN = "Heedmap has no backward pass for Gemma 4 or Qwen3.5, which this needs. See Guesses."


class LayersPage(ChipPages):
    def __init__(self, state: WindowState) -> None:
        pages = {
            f"Margin\t{_PROMISE} (The logit difference, by direct attribution)": lambda: (
                MarginPanel(state)
            ),
            "Guesses\tWhat the model would say if it stopped early (the logit lens)": lambda: (
                LensPanel(state)
            ),
        }
        super().__init__("Layers", pages)


class MarginPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Margin by layer")
        self._layer: int | None = None
        self.waterfall: Waterfall | None = None
        self.title, self.sentence = Line(kind="title"), Line(kind="muted")
        self.view = FigureView(state.look, "The margin after each block", 200)
        self.view.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.view.pressed.connect(self._press)
        self.view.stepped.connect(lambda _, across: self._choose((self._layer or 0) + across))
        self.placeholder = Placeholder(boxed(column(self.title, self.sentence, (self.view, 1))))
        boxed(column(self.placeholder), self)
        self.follow(state.workspace.main.changed, state.selection.changed)
        self.follow(state.worker.changed, state.worker.progressed)

    def hideEvent(self, event: QHideEvent) -> None:
        self.state.workspace.want("margin by layer")

    def exported_page(self) -> PageName:
        return "layers"

    def refresh(self) -> None:
        workspace, view = self.state.workspace, self.state.selection.pinned
        run, question = workspace.main.ready, SplitMargin(view.chosen, view.versus)
        config = self.state.worker.config
        if config and not config.is_differentiable and not (run and run.newest(question.name)):
            workspace.want("margin by layer")
            self.waterfall = None
            self.placeholder.explain(EmptyState(_NO_MARGIN))
            return
        workspace.want("margin by layer", question, LENS)
        question = view.question(run, SplitMargin) if run else question
        self.waterfall = waterfall = of_layers.margin_waterfall(run, question) if run else None
        if run is None or waterfall is None:
            empty_state = empty_states.of_measurement(
                self.state, workspace.main, question, _PROMISE
            )
            self.placeholder.explain(empty_state)
            return
        self.placeholder.explain(None)
        layer = self._layer if (self._layer or 0) < len(waterfall.steps) else None
        about = subject(run, question.tokens, question.versus)
        self.title.say(drawable(f"On the way to {about}"))
        self.sentence.say(of_layers.margin_sentence(run, question, layer))
        self.view.show_figure(replace(waterfall, marked=layer))

    def _press(self, point: QPointF) -> None:
        if self.waterfall and (layer := self.waterfall.layer_at(self.view.area, point)) is not None:
            self._choose(layer)

    def _choose(self, layer: int) -> None:
        """Its strongest head becomes the one that the Heads tab shows."""
        run = self.state.workspace.main.ready
        if run and (shares := run.result(self.state.selection.pinned.question(run, SplitMargin))):
            self._layer = layer = min(max(layer, 0), len(shares.heads) - 1)
            self.state.selection.pin(target=Target(layer, int(abs(shares.heads[layer]).argmax())))
            self.refresh_soon()
