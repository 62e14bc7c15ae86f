"""The lower left card of Train: the curves, a way back through them, and what the model writes."""

from dataclasses import replace

from PySide6.QtCore import QPointF, QSignalBlocker, Qt
from PySide6.QtWidgets import QSlider

from heedmap.attention.maps import Target
from heedmap.figures.curves import LEFT_MARGIN, RIGHT_MARGIN, Curves
from heedmap.figures.of_training import training_curves
from heedmap.figures.prose import Prose, Tint
from heedmap.text.wording import shorten
from heedmap.training.probe import Probe
from heedmap.training.watching import Observation
from heedmap.ui.panels.panel import Panel
from heedmap.ui.train.session import TrainSession
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import Line, button, column, label, row
from heedmap.ui.widgets.figure_view import FigureView
from heedmap.ui.window_state import WindowState

_SAMPLE_HEIGHT, _LOW_SAMPLE_HEIGHT = 70, 46  # three lines, or two
_LOW_WINDOW = 600
_HANDLE = 12


class LearningProgress(Panel):
    def __init__(self, state: WindowState, session: TrainSession) -> None:
        super().__init__(state, "Progress")
        self._session = session
        self._written: Observation | None = None
        self.curves = FigureView(state.look, "The loss and the heads’ scores", 170)
        self.curves.pressed.connect(self._press)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName("The step in view")
        self.slider.valueChanged.connect(lambda step: session.view(step))
        self._track = row(self.slider)
        self.step, self.key = label(kind="heading"), Line(kind="hint")
        self.explore = button("Open in Explore ▸", self._explore, "link")
        self.sample = FigureView(state.look, "What the model writes", _SAMPLE_HEIGHT)
        heading = row(self.step, (self.key, 1), self.explore)
        card(column((self.curves, 1), self._track, heading, self.sample), self)
        self.follow(session.changed, state.look.changed)

    def refresh(self) -> None:
        session = self._session
        frame, seen, saved = session.frame, session.observation, session.saved_observation
        pixels = self.state.look.pixels
        low = self.window().height() < pixels(_LOW_WINDOW)
        self.sample.setFixedHeight(pixels(_LOW_SAMPLE_HEIGHT if low else _SAMPLE_HEIGHT))
        # The handle's centre lies under its step on the curves.
        left, right = (pixels(margin) - _HANDLE // 2 for margin in (LEFT_MARGIN, RIGHT_MARGIN))
        self._track.setContentsMargins(left, 0, right, 0)
        self.slider.setEnabled(frame is not None)
        self.explore.setEnabled(saved is not None)
        elsewhere = saved and seen and saved.step != seen.step
        which = f" step {saved.step:,}" if saved and elsewhere else ""
        self.explore.setText(f"Open{which} in Explore ▸")
        if frame and seen:
            following = seen is frame.observations[-1] and session.busy
            marked = None if following else seen.step
            self.curves.show_figure(training_curves(frame.history, frame.status.steps, marked))
            self.step.setText(f"WHAT IT WRITES AT STEP {seen.step:,}")
            self._place_slider(seen.step, frame.status.steps, frame.history.recipe.snapshots)
            self._show_sample(frame.probe, seen)
        else:
            empty = training_curves(None, session.planned_steps, lesson=not session.texts)
            self.curves.show_figure(empty)
            self.step.setText("WHAT IT WRITES")
            self.key.say("")
            self.sample.show_figure(Prose("Nothing yet.", size=14, muted=True))
            self._place_slider(0, session.planned_steps, 0)
            self._written = None

    def _show_sample(self, probe: Probe, seen: Observation) -> None:
        if seen is self._written:
            return
        self._written = seen
        opening = shorten(probe.opening.text, 80)
        text = opening + ("" if probe.opening.raw else " → ") + seen.sample
        start = len(text) - len(seen.sample)
        sample = Prose(text.replace("\n", "↵"), [Tint(0, len(opening), 0.3, "muted")], size=14)
        key = "Grey is given."
        if probe.expected:
            pairs = enumerate(zip(seen.sample, probe.expected, strict=False), start)
            wrong = [Tint(at, at + 1, 0.4, "error") for at, (ours, right) in pairs if ours != right]
            sample = replace(sample, tints=[*sample.tints, *_joined(wrong)], size=24)
            key += " Red is wrong." if wrong else " All is right."
        self.key.say(key)
        self.sample.show_figure(sample)
        self.sample.setAccessibleDescription(text)

    def _place_slider(self, step: int, steps: int, snapshots: int) -> None:
        between = steps // max(snapshots, 1)
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, steps)
            self.slider.setSingleStep(between)
            self.slider.setPageStep(3 * between)
            self.slider.setValue(step)

    def _press(self, position: QPointF) -> None:
        if isinstance(curves := self.curves.figure, Curves):
            self._session.view(curves.step_at(self.curves.area, position.x()))

    def _explore(self) -> None:
        frame, saved = self._session.frame, self._session.saved_observation
        if frame and saved and saved.folder:
            self.state.workspace.visit_model(str(saved.folder), frame.probe.opening)
            self.state.focus.bring_head(str(saved.folder.resolve()), Target(*self._session.head))
            self.state.messages.notice(
                f"This is your model at step {saved.step:,}, until you choose an example."
            )


def _joined(tints: list[Tint]) -> list[Tint]:
    """Neighbours become one, or their edges would overlap."""
    runs: list[Tint] = []
    for tint in tints:
        if runs and runs[-1].end == tint.start:
            runs[-1] = runs[-1]._replace(end=tint.end)
        else:
            runs.append(tint)
    return runs
