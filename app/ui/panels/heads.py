"""The Heads view: the atlas of every head, and under it one map enlarged."""

from PySide6.QtGui import QHideEvent

from heedmap.attention.maps import Target
from heedmap.explain.circuits.mattered import WeighAttention
from heedmap.figures.of_attention import gradient_of
from heedmap.figures.text import drawable
from heedmap.figures.view import PageName
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.atlas import AtlasPanel
from heedmap.ui.panels.head_map import MapPanel
from heedmap.ui.panels.inspector import InspectorPanel
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.reading import ReadingPanel, mattered_sentence, reading_sentence
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.state.worker import LOAD
from heedmap.ui.widgets.controls import Line, boxed, button, column, row, switch
from heedmap.ui.widgets.enlarge import Enlarge
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.stale_overlay import StaleOverlay
from heedmap.ui.window_state import WindowState

_WHY = "Why does it look there? ▸"
_MATTERED = "Weigh each cell by how much the chosen word depends on it (attention × gradient)"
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
        self.why = button(_WHY, self._inspect, "link", "The query and the key behind one cell")
        self.mattered = switch("What mattered", self._weigh, _MATTERED)
        self.inspector = InspectorPanel(state)
        self.inspector.hide()
        self.enlarge = Enlarge("the map")
        heading = row((self.title, 1), self.why, self.details, self.enlarge, spacing=2)
        maps = row((self.map, 1), self.reading)
        sentence = row((self.sentence, 1), self.mattered, self.mean)
        below = boxed(column(heading, sentence, (maps, 1), (self.inspector, 1), spacing=3))
        self.placeholder = Placeholder(
            Splitter(state.settings, "atlas and head", True, (self.atlas, 30), (below, 70))
        )
        boxed(column(self.placeholder), self)
        self.overlay = StaleOverlay(state.look, self)
        self.follow(state.workspace.main.changed, state.worker.changed, state.worker.progressed)
        self.follow(state.selection.changed)

    def refresh(self) -> None:
        pane, worker = self.state.workspace.main, self.state.worker
        loading = worker.info is None and worker.status(pane.key).state == "working"
        failed = "failed" in (worker.status(LOAD).state, worker.status(pane.key).state)
        if loading or (failed and not pane.run):
            self.placeholder.explain(empty_states.of_answer(self.state, pane))
        else:
            self.placeholder.explain(None if pane.run else EmptyState(_PROMISE))
        self.overlay.cover("" if pane.stale and not self.placeholder.empty_state else None)
        if focus := self.state.focus.of(pane):
            view, weighed = focus.view, gradient_of(focus.run, focus.view)
            self.title.say(view.target.title(focus.run.activations))
            sentence = mattered_sentence(focus, weighed) if weighed else reading_sentence(focus)
            self.sentence.say(drawable(sentence))
            self.mattered.setVisible(view.by_gradient or view.atlas in ("effect", "direct"))
            self.mattered.setChecked(view.by_gradient)
            self.mean.setVisible(self.details.isChecked())
        self._want()

    def exported_page(self) -> PageName | None:
        view = self.state.selection.pinned
        if self.inspector.isVisible():
            return "cell"
        return "head" if view.by_gradient else None if view.atlas == "maps" else "heads"

    def hideEvent(self, event: QHideEvent) -> None:
        self._want()

    def _show_details(self) -> None:
        self.reading.setVisible(self.details.isChecked())
        self.refresh()

    def _inspect(self) -> None:
        """The inspector takes the atlas's room, and the map stays, for choosing other cells."""
        opening = not self.inspector.isVisible()
        self.atlas.setVisible(not opening)
        self.inspector.setVisible(opening)
        self.why.setText("Back to all heads" if opening else _WHY)

    def _want(self) -> None:
        view, run = self.state.selection.pinned, self.state.workspace.main.run
        wanted = run and view.by_gradient and self.isVisible()
        wishes = [WeighAttention(view.chosen, view.versus)] if wanted else []
        self.state.workspace.want("attention that mattered", *wishes)

    def _weigh(self, on: bool) -> None:
        workspace, view = self.state.workspace, self.state.selection.pinned
        self.state.selection.pin(by_gradient=on)
        if on and (run := workspace.main.ready):
            question = view.question(run, WeighAttention)
            if not question.is_done(run):
                workspace.ask(workspace.main, question)
