"""The right card of Train: every head's map of the probe, and one of them large."""

from PySide6.QtCore import QPointF, Qt

from heedmap.figures.of_training import HeadTiles, head_grid
from heedmap.model.config import Head
from heedmap.text.wording import shorten, visible
from heedmap.training.watching import Observation
from heedmap.ui.panels.panel import Panel
from heedmap.ui.train import sentences
from heedmap.ui.train.session import TrainSession
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import Line, boxed, button, column, label, row
from heedmap.ui.widgets.figure_view import FigureView
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.window_state import WindowState


class LearningHeads(Panel):
    def __init__(self, state: WindowState, session: TrainSession) -> None:
        super().__init__(state, "The heads, as they learn")
        self._session = session
        self._drawn: tuple[Observation, Head] | None = None
        self.probe = Line(kind="muted")
        self.tiles = FigureView(state.look, "Every head", 110)
        self.tiles.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.tiles.setCursor(Qt.CursorShape.PointingHandCursor)
        self.tiles.pressed.connect(self._press)
        self.tiles.stepped.connect(self._step)
        self.name, self.sentence = label(kind="title"), Line(kind="muted")
        self.follow_best = button("Follow the best head", lambda: session.choose_head(None), "link")
        policy = self.follow_best.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.follow_best.setSizePolicy(policy)
        self.map = FigureView(state.look, "The chosen head", 150, whole_height=300)
        body = column(
            row(label("Heads", "title"), (self.probe, 1), spacing=10),
            (self.tiles, 4),
            row(self.name, None, self.follow_best),
            self.sentence,
            (self.map, 6),
        )
        self.placeholder = Placeholder(boxed(body))
        card(column(self.placeholder), self)
        self.follow(session.changed)

    def refresh(self) -> None:
        frame, seen = self._session.frame, self._session.observation
        if not (frame and seen):
            session = self._session
            before = session.activity if session.busy else sentences.what_to_watch(session.texts)
            self.placeholder.explain(EmptyState(before))
            self._drawn = None
            return
        self.placeholder.explain(None)
        self.follow_best.setVisible(self._session.chosen_head is not None)
        head = self._session.head
        if self._drawn != (seen, head):
            self._drawn = seen, head
            self.probe.say(f"as they read “{shorten(visible(''.join(frame.probe.labels)), 48)}”")
            self.tiles.show_figure(HeadTiles(seen.maps, head))
            self.name.setText(f"Layer {head[0]} · head {head[1]}")
            self.sentence.say(sentences.describe_head(seen, head))
            self.map.show_figure(head_grid(seen.maps, frame.probe.labels, head))

    def _press(self, position: QPointF) -> None:
        tiles = self.tiles.figure
        if isinstance(tiles, HeadTiles) and (head := tiles.head_at(self.tiles.area, position)):
            self._session.choose_head(head)

    def _step(self, rows: int, columns: int) -> None:
        if self._drawn:
            seen, (layer, head) = self._drawn
            layers, heads = seen.induction.shape
            self._session.choose_head(((layer + rows) % layers, (head + columns) % heads))
