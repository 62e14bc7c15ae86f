"""The words of one wording, ranked by how far the answer moves without them."""

from PySide6.QtWidgets import QFrame, QLineEdit

from heedmap.explain.ranking import Ranking, explain
from heedmap.explain.steering import SteerPhrase
from heedmap.explain.what_if import AnswerAfresh
from heedmap.figures.of_steering import ranking_bars
from heedmap.figures.text import drawable
from heedmap.runs.results import Method, Removal
from heedmap.text.wording import label as as_label
from heedmap.text.wording import nats, shorten
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.pane import Pane
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.widgets.controls import (
    STRETCH,
    Dropdown,
    Line,
    boxed,
    button,
    column,
    label,
    literal,
    row,
    styled,
    switch,
)
from heedmap.ui.widgets.placeholder import Placeholder
from heedmap.ui.window_state import WindowState

PROMISE = "Each word is removed in turn, to see how far the answer moves without it."
_METHODS: dict[Method, str] = {
    "delete": "Deleting: each word is cut out of the text",
    "hide": "Hiding: it keeps its place but cannot be read, which is kinder to the grammar",
}


class RankingList(Panel):
    def __init__(self, state: WindowState, pane: Pane, name: str) -> None:
        super().__init__(state, name)
        self._pane = pane
        self.ranking: Ranking | None = None
        self._pinned: object = None
        self.list = BarList(state.look, name)
        self.list.pointed.connect(lambda at: state.selection.point(**self._choice(at)))
        self.list.picked.connect(lambda at: state.selection.pin(**self._choice(at)))
        self.placeholder = Placeholder(self.list)
        boxed(column(self.placeholder), self)
        worker = state.worker
        self.follow(pane.changed, state.selection.changed, worker.changed, worker.progressed)

    def refresh(self) -> None:
        pane, focus = self._pane, self.state.focus.of(self._pane)
        waiting = self.state.workspace.status(pane, self.state.workspace.steer).state == "waiting"
        if not (focus and pane.run and pane.run.steering) or pane.stale or waiting:
            steering = self.state.workspace.steer
            self.placeholder.explain(
                empty_states.of_measurement(self.state, pane, steering, PROMISE)
            )
            self.ranking = None
            return
        self.placeholder.explain(None)
        if (ranking := pane.ranking(focus.view.chosen)) is not self.ranking:
            self.ranking = ranking
            self.list.show_bars(ranking_bars(pane.run, ranking))
        rows = enumerate(ranking.rows) if focus.view.removal else ()
        found = next((at for at, r in rows if r.removal.spans == focus.view.removal), None)
        # Only a new pin scrolls: the pointer would leave the strongest words out of sight.
        pinned = self.state.selection.pinned.removal
        self.list.select(found, reveal=pinned != self._pinned and pinned == focus.view.removal)
        self._pinned = pinned

    def _choice(self, index: int) -> dict[str, object]:
        if self.ranking is None or not 0 <= index < len(self.ranking.rows):
            return {}
        key = self.ranking.rows[index].removal.spans
        return {"side": self._pane.side, "removal": key, "column": None}


class RankingPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Steering panel")
        workspace = state.workspace
        self.ranking = RankingList(state, workspace.main, "Words by steering")
        self.steer = switch("Measure", workspace.set_steering, PROMISE)
        self.steer.setAccessibleName("Measure steering")
        self.method = Dropdown("How a word is taken out", _METHODS, workspace.set_method)
        self.chosen = button(
            "Chosen", lambda: state.selection.pin(chosen=()), "quiet", "Rank for the whole answer"
        )
        self.sentence = label(kind="small", wrap=True)
        self.sentence.setFixedHeight(30)
        self.without = button("Answer without it", self._answer_without, "small")
        self.other = styled(QLineEdit(placeholderText="Try another word…"), "small")
        self.other.setAccessibleName("Try another word")
        self.other.setFixedSize(134, 23)
        self.other.setAcceptDrops(False)
        self.other.returnPressed.connect(self._try_other)
        self.alone = button("Measure it", self._measure_alone, "small")
        self._floor = Line(right=True)
        actions = row(self.without, self.other, self.alone, (self._floor, 1), spacing=6)
        self._detail = boxed(
            column(self.sentence, actions, spacing=3), styled(QFrame(), "inset"), 7
        )
        self.resume = button("Measure all", self._measure_all, "small")
        heading = row(
            label("What steers it", "title"),
            self.chosen,
            STRETCH,
            self.resume,
            self.method,
            self.steer,
        )
        boxed(column(heading, (self.ranking, 1), self._detail, spacing=4), self)
        self.follow(workspace.main.changed, state.selection.changed, state.settings.changed)
        self.follow(state.worker.changed)

    @property
    def removal(self) -> Removal | None:
        """The word in the selection or, with none, the strongest."""
        pane, view = self.state.workspace.main, self.state.selection.view
        if not (run := pane.ready):
            return None
        rows = pane.ranking(view.chosen).rows
        return view.find_removal(run) or (rows[0].removal if rows else None)

    def refresh(self) -> None:
        pane, view, removal = self.state.workspace.main, self.state.selection.view, self.removal
        self.steer.setChecked(self.state.settings.values.steer)
        self.method.show_value(self.state.workspace.steer.method)
        self._detail.setVisible(removal is not None)
        self.chosen.setVisible(bool(view.chosen and pane.ready))
        if removal is None or pane.run is None:
            self.resume.hide()
            return
        tokens = "".join(pane.run.answer_tokens[at].text for at in view.chosen)
        self.chosen.setText(literal(f"for “{drawable(shorten(as_label(tokens), 12))}” ✕"))
        ranking = pane.ranking(view.chosen)
        copied = any(row.copied for row in ranking.rows if row.removal is removal)
        note = " Most of its effect is its own copy in the answer." if copied else ""
        finished = self.state.workspace.status(pane, self.state.workspace.steer).state != "working"
        told = explain(pane.run, removal, view.chosen) + note
        self.sentence.setText(drawable(told) if removal.effect or finished else PROMISE)
        self.resume.setVisible(finished and not (pane.run.steering and pane.run.steering.complete))
        self.alone.setVisible(removal.effect is None and finished and len(removal.spans) == 1)
        self._floor.say(f"┊ noise floor {nats(ranking.floor)}")

    def _answer_without(self) -> None:
        self._ask(None)

    def _try_other(self) -> None:
        if other := self.other.text().strip():
            self._ask(other)

    def _ask(self, other: str | None) -> None:
        pane = self.state.workspace.main
        if (removal := self.removal) and (run := pane.ready):
            afresh = (
                AnswerAfresh.swapping(run, removal, other)
                if other
                else AnswerAfresh.without(run, removal)
            )
            self.state.workspace.ask(pane, afresh)

    def _measure_all(self) -> None:
        workspace = self.state.workspace
        workspace.ask(workspace.main, workspace.steer)

    def _measure_alone(self) -> None:
        if removal := self.removal:
            workspace = self.state.workspace
            phrase = SteerPhrase(workspace.steer, removal.spans)
            workspace.ask(workspace.main, phrase)
