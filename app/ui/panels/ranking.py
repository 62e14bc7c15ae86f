"""The words of one wording, ranked by how far the answer moves without them."""

from PySide6.QtWidgets import QFrame, QLineEdit

from app.figures.of_steering import ranking_bars
from app.figures.text import drawable
from app.measurements.ranking import Ranking, explain
from app.measurements.steering import SteerPhrase
from app.measurements.what_if import AnswerAfresh
from app.runs.results import Method, Removal
from app.text.wording import label as as_label
from app.text.wording import nats, shorten
from app.ui.panels import absences
from app.ui.panels.panel import Panel
from app.ui.state.shared import Shared
from app.ui.state.slot import Slot
from app.ui.widgets.bar_list import BarList
from app.ui.widgets.controls import (
    STRETCH,
    Choice,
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
from app.ui.widgets.placeholder import Placeholder

PROMISE = "Each word is removed in turn, to see how far the answer moves without it."
_METHODS: dict[Method, str] = {
    "delete": "Deleting: each word is cut out of the text",
    "hide": "Hiding: it keeps its place but cannot be read, which is kinder to the grammar",
}


class RankingList(Panel):
    def __init__(self, shared: Shared, slot: Slot, name: str) -> None:
        super().__init__(shared, name)
        self._slot = slot
        self.ranking: Ranking | None = None
        self._pinned: object = None
        self.list = BarList(shared.look, name)
        self.list.pointed.connect(lambda at: shared.selection.point(**self._choice(at)))
        self.list.picked.connect(lambda at: shared.selection.pin(**self._choice(at)))
        self.placeholder = Placeholder(self.list)
        boxed(column(self.placeholder), self)
        worker = shared.worker
        self.follow(slot.changed, shared.selection.changed, worker.changed, worker.progressed)

    def refresh(self) -> None:
        slot, focus = self._slot, self.shared.focus.of(self._slot)
        waiting = slot.task("steering") in self.shared.worker.waiting
        if not (focus and slot.run and slot.run.steering) or slot.stale or waiting:
            steering = self.shared.session.steering_for(slot)
            self.placeholder.explain(absences.of_measurement(self.shared, slot, steering, PROMISE))
            self.ranking = None
            return
        self.placeholder.explain(None)
        if (ranking := slot.ranking(focus.view.chosen)) is not self.ranking:
            self.ranking = ranking
            self.list.show_bars(ranking_bars(slot.run, ranking))
        rows = enumerate(ranking.rows) if focus.view.removal else ()
        found = next((at for at, r in rows if r.removal.spans == focus.view.removal), None)
        # Only a new pin scrolls: the pointer would leave the strongest words out of sight.
        pinned = self.shared.selection.pinned.removal
        self.list.select(found, reveal=pinned != self._pinned and pinned == focus.view.removal)
        self._pinned = pinned

    def _choice(self, index: int) -> dict[str, object]:
        if self.ranking is None or not 0 <= index < len(self.ranking.rows):
            return {}
        key = self.ranking.rows[index].removal.spans
        return {"side": self._slot.side, "removal": key, "column": None}


class RankingPanel(Panel):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared, "Steering panel")
        session = shared.session
        self.ranking = RankingList(shared, session.main, "Words by steering")
        self.steer = switch("Measure", session.set_steering, PROMISE)
        self.steer.setAccessibleName("Measure steering")
        self.method = Choice("How a word is taken out", _METHODS, session.set_method)
        self.chosen = button(
            "Chosen", lambda: shared.selection.pin(chosen=()), "quiet", "Rank for the whole answer"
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
            label("WHAT STEERS IT", "heading"),
            self.chosen,
            STRETCH,
            self.resume,
            self.method,
            self.steer,
        )
        self.as_card(column(heading, (self.ranking, 1), self._detail, spacing=4))
        self.follow(session.main.changed, shared.selection.changed, shared.settings.changed)
        self.follow(shared.worker.changed)

    @property
    def removal(self) -> Removal | None:
        """The word in the selection or, with none, the strongest."""
        slot, view = self.shared.session.main, self.shared.selection.view
        if not (run := slot.ready):
            return None
        rows = slot.ranking(view.chosen).rows
        return view.find_removal(run) or (rows[0].removal if rows else None)

    def refresh(self) -> None:
        slot, view, removal = self.shared.session.main, self.shared.selection.view, self.removal
        self.steer.setChecked(self.shared.settings.values.steer)
        self.method.show_value(self.shared.session.method)
        self._detail.setVisible(removal is not None)
        self.chosen.setVisible(bool(view.chosen and slot.ready))
        if removal is None or slot.run is None:
            self.resume.hide()
            return
        tokens = "".join(slot.run.answer_tokens[at].text for at in view.chosen)
        self.chosen.setText(literal(f"for “{drawable(shorten(as_label(tokens), 12))}” ✕"))
        ranking = slot.ranking(view.chosen)
        copied = any(row.copied for row in ranking.rows if row.removal is removal)
        note = " Most of its effect is its own copy in the answer." * copied
        finished = not self.shared.worker.is_busy_with(slot.task("steering"))
        told = explain(slot.run, removal, view.chosen) + note
        self.sentence.setText(drawable(told) if removal.effect or finished else PROMISE)
        self.resume.setVisible(finished and not (slot.run.steering and slot.run.steering.complete))
        self.alone.setVisible(removal.effect is None and finished and len(removal.spans) == 1)
        self._floor.say(f"┊ noise floor {nats(ranking.floor)}")

    def _answer_without(self) -> None:
        self._ask(None)

    def _try_other(self) -> None:
        if other := self.other.text().strip():
            self._ask(other)

    def _ask(self, other: str | None) -> None:
        session = self.shared.session
        if (removal := self.removal) and (run := session.main.run):
            if other is None:
                session.measure(session.main, AnswerAfresh.without(run, removal))
            else:
                session.measure(session.main, AnswerAfresh.swapping(run, removal, other))

    def _measure_all(self) -> None:
        session = self.shared.session
        session.measure(session.main, session.steering_for(session.main))

    def _measure_alone(self) -> None:
        if removal := self.removal:
            session = self.shared.session
            phrase = SteerPhrase(session.steering_for(session.main), removal.spans)
            session.measure(session.main, phrase)
