"""The Steering view: which word moved which token of the answer."""

import math

from heedmap.explain.deep import SteerDeep
from heedmap.explain.ranking import Ranked
from heedmap.figures import of_steering
from heedmap.figures.of_attention import token_label
from heedmap.figures.text import drawable
from heedmap.text.wording import chance, nats
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.controls import Line, boxed, button, column, row
from heedmap.ui.widgets.grid_view import GridView
from heedmap.ui.widgets.placeholder import Placeholder
from heedmap.ui.window_state import WindowState

_HINT = "Each row is the prompt without one word. Click tokens below to rank for those alone."
_PROMISE = "A grid of prompt words against answer tokens will show which word moved which token."
_DEEP = "Fit a regression over random removals, which finds words that cover for each other"


class SteeringPage(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Steering")
        selection, workspace = state.selection, state.workspace
        self._rows: list[Ranked] = []
        self.view = GridView(state.look, "Words against answer tokens")
        self.view.pointed.connect(lambda *cell: selection.point(**self._choice(*cell)))
        self.view.picked.connect(self._pin)
        self.view.moved.connect(lambda *cell: selection.pin(**self._choice(*cell)))
        self.view.zoomed.connect(lambda window: selection.pin(steering_window=window))
        self.readout = Line(kind="small")
        self.fit = Line(right=True)
        self.deep = button(
            "Go deeper",
            lambda: workspace.ask(workspace.main, SteerDeep(workspace.steer)),
            "small",
            _DEEP,
        )
        content = column(Line(_HINT), self.readout, (self.view, 1), row((self.fit, 1), self.deep))
        self.placeholder = Placeholder(boxed(content))
        boxed(column(self.placeholder), self)
        self.follow(workspace.main.changed, selection.changed)
        self.follow(state.worker.changed, state.worker.progressed)

    def refresh(self) -> None:
        pane, view = self.state.workspace.main, self.state.selection.view
        run = pane.ready
        self._rows = of_steering.grid_rows(pane.ranking(view.chosen)) if run else []
        if not (run and run.steering and self._rows):
            steering = self.state.workspace.steer
            self.placeholder.explain(
                empty_states.of_measurement(self.state, pane, steering, _PROMISE)
            )
            return
        self.placeholder.explain(None)
        self.view.show_grid(of_steering.steering_grid(run, view, self._rows))
        token, removal = view.answer_token(run), view.find_removal(run)
        text = "Point at a cell for its chances before and after."
        if token is not None and removal and removal.effect:
            before, after = (math.exp(p[token]) for p in (run.logprobs, removal.effect.logprobs))
            name = next(r.name for r in self._rows if r.removal is removal).strip("“”")
            text = (
                f"Without “{name}”, the chance of “{token_label(run, run.prompt_length + token)}” "
                f"goes from {chance(before)} to {chance(after)}; the shift there is "
                f"{nats(float(removal.effect.kl[token]))} nats."
            )
        self.readout.say(drawable(text))
        deep = SteerDeep(self.state.workspace.steer)
        empty_state = empty_states.of_measurement(self.state, pane, deep, "")
        fit = run.steering.deep
        self.fit.say(
            f"The regression {fit}. Its scores are in the ranking." if fit else empty_state.text
        )
        self.deep.setVisible(not fit)
        self.deep.setEnabled(run.steering.complete and not empty_state.busy)
        self.deep.setText(
            "Go ahead"
            if self.state.workspace.status(pane, deep).state == "waiting"
            else "Go deeper"
        )

    def _choice(self, row: int | None, token: int | None) -> dict[str, object]:
        run, choice = self.state.workspace.main.ready, dict[str, object]()
        if run and row is not None and row < len(self._rows):
            choice |= {"removal": self._rows[row].removal.spans, "column": None}
        if run and token is not None:
            choice["row"] = run.row_writing(token)
        return choice

    def _pin(self, row: int | None, token: int | None) -> None:
        selection = self.state.selection
        if row is None and token is not None:
            selection.pin(chosen=tuple(sorted(set(selection.pinned.chosen) ^ {token})))
        else:
            selection.toggle(**self._choice(row, token) or {"row": None, "removal": None})
