"""Keeps each slot's run up to date: it gives the worker its tasks, and files the results."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from app.engine.sampling import Sampling
from app.errors import HeedmapError
from app.measurements.heads import ROLES, HeadRoles
from app.measurements.steering import Steer
from app.measurements.what_if import AnswerAfresh
from app.model.config import Head
from app.progress import Reporter
from app.runs.answering import estimate_reading, stream_answer
from app.runs.comparison import Comparison, compare, estimate_comparing
from app.runs.measurement import Measurement
from app.runs.model import ModelInfo
from app.runs.results import Method
from app.runs.run import Request, Run
from app.text.conversation import Conversation
from app.ui.state.messages import Messages
from app.ui.state.offers import Offers
from app.ui.state.settings import Settings
from app.ui.state.slot import Slot
from app.ui.state.worker import Task, Worker

COMPARE = "compare"
PAUSE_MS = 350


class Runner(QObject):
    changed = Signal()  # the mode, the comparison, the held answer or the heads that are off

    def __init__(self, settings: Settings, worker: Worker, messages: Messages) -> None:
        super().__init__()
        self._settings, self._worker, self._messages = settings, worker, messages
        self.main = Slot("main", 0, settings.values.draft or Conversation.of(""))
        self.sides = Slot("A", 0, Conversation.of("")), Slot("B", 1, Conversation.of(""))
        self.comparing = False
        self.comparison: Comparison | None = None
        self.heads_off: frozenset[Head] = frozenset()
        self._held_ids: tuple[int, ...] | None = None  # generated tokens need not re-encode alike
        self._borrowed: Request | None = None  # an opened run's, in place of the stored options
        self._borrowed_method: Method | None = None
        self._offers = Offers(worker, messages)
        self._wanted: dict[str, Measurement[Any]] = {}
        self._roles: dict[ModelInfo, HeadRoles] = {}
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS)
        self._pause.timeout.connect(self.catch_up)

    @property
    def active(self) -> tuple[Slot, ...]:
        return self.sides if self.comparing else (self.main,)

    @property
    def subject(self) -> Run | Comparison | None:
        return self.comparison if self.comparing else self.main.run

    @property
    def held(self) -> str | None:
        return None if self.comparing else self._settings.values.held_answer

    @property
    def answer_options(self) -> tuple[int, Sampling]:
        source = self._borrowed or self._settings.values
        return source.max_tokens, source.sampling

    @property
    def method(self) -> Method:
        return self._borrowed_method or self._settings.values.method

    @property
    def pausing(self) -> bool:
        return self._pause.isActive()

    def catch_up(self, confirmed: bool = False) -> None:
        """Answer each wording whose run is missing or stale, then measure what is wanted."""
        self._pause.stop()
        self._messages.dismiss_errors(of_work=True)
        self._reconsider()
        behind = [slot for slot in self.active if not slot.ready]
        if behind:
            self._worker.drop_all()
            self._set_comparison(None)
        for slot in self.active:
            if slot not in behind:
                self._worker.drop(slot.task("answer"))  # for a change that has been taken back
            elif slot.prompt.text.strip() or confirmed:
                self._answer(slot, confirmed)
            else:
                slot.show(None)
        self._follow_up()

    def stop(self) -> None:
        self._pause.stop()
        self._worker.stop()

    def want(self, measurement: Measurement[Any], wanted: bool) -> None:
        """For what a view needs while it is open: measured now, and after every edit."""
        if wanted == (measurement.name in self._wanted):
            return
        if wanted:
            self._wanted[measurement.name] = measurement
            self._follow_up()
        else:
            del self._wanted[measurement.name]
            self._worker.drop(self.main.task(measurement.name))

    def steering_for(self, slot: Slot) -> Steer:
        """An opened run is measured by the unit that it was saved with."""
        run, unit = slot.run, self._settings.values.unit
        if slot.opened and run and isinstance(saved := run.newest(Steer.name), Steer):
            unit = saved.by
        return Steer(unit, self.method)

    def measure(self, slot: Slot, measurement: Measurement[Any]) -> None:
        worker, name = self._worker, slot.task(measurement.name)
        has_panel = measurement.name not in ("phrase", "afresh")
        if name in worker.waiting and has_panel:
            worker.confirm(name)
            return
        if not slot.ready:
            self.catch_up(confirmed=True)
            return

        def newest() -> Run:
            # Read when the task begins, so that it adds to what earlier tasks have found.
            assert slot.run
            return slot.run

        def failed(error: HeedmapError) -> None:
            again = "Try again", lambda: self.measure(slot, measurement)
            self._messages.error(str(error), again, of_work=True)

        def held() -> None:
            if not has_panel:
                self._offers.make(name)

        task = Task(
            name,
            measurement.label,
            lambda reporter: measurement.measure(worker.model, newest(), reporter),
            lambda run: self._add_measured(slot, run),
            failed=failed,
            estimate=lambda: measurement.estimate(worker.model, newest()),
            held=held,
        )
        worker.add(task)

    def _conditions(self, slot: Slot) -> tuple[object, ...]:
        """All that shapes a slot's run. One that was made under others is stale."""
        values = self._settings.values
        held = values.held_answer if slot is self.main else None
        answer = self.answer_options if held is None else held
        return slot.prompt, self._worker.choice, self.heads_off, answer, values.unit

    def _reconsider(self) -> None:
        for slot in (self.main, *self.sides):
            slot.stale = slot.run is not None and slot.made_for != self._conditions(slot)
            slot.changed.emit()

    def _after_typing(self) -> None:
        self._reconsider()
        self._offers.withdraw()
        if self._settings.values.live:
            self._worker.drop_all()
            self._pause.start()

    def _answer(self, slot: Slot, confirmed: bool) -> None:
        worker, conditions = self._worker, self._conditions(slot)
        given = None if self.held is None else self._held_ids or self.held
        max_tokens, sampling = self.answer_options
        request = Request(slot.prompt, max_tokens, given, sampling, self.heads_off)

        def work(reporter: Reporter) -> Iterable[Run]:
            return stream_answer(worker.model, request, reporter)

        def show(run: Run) -> None:
            # With Live off, the user may have typed on while this was written.
            stale = conditions != self._conditions(slot)
            slot.show(run.with_result(ROLES, self._roles.get(run.model)), conditions, stale=stale)

        def failed(_: HeedmapError) -> None:
            slot.show(None)
            self._follow_up()

        def estimate() -> float:
            return estimate_reading(worker.model, request)

        label = "Answering" if given is None else "Reading the answer"
        task = Task(slot.task("answer"), label, work, show, self._follow_up, failed)
        worker.add(task if confirmed else replace(task, estimate=estimate))

    def _follow_up(self) -> None:
        values, worker = self._settings.values, self._worker
        self._show_method()
        if any(worker.is_busy_with(slot.task("answer")) for slot in self.active):
            return
        if self.comparing and not self.comparison and not self._asked(COMPARE):
            self._cross()
        for slot in self.active:
            wanted: list[Measurement[Any]] = [self.steering_for(slot)] * values.steer
            if not self.comparing:
                views = self._wanted.values()
                wanted = [*wanted, *views, ROLES]
            run = None if slot.opened else slot.ready
            if run and run.request.heads_off and run.stop != "given" and not self.comparing:
                wanted.insert(0, AnswerAfresh.with_heads(run, frozenset()))
            for measurement in wanted:
                if run and not (
                    self._asked(slot.task(measurement.name)) or measurement.is_done(run)
                ):
                    self.measure(slot, measurement)

    def _show_method(self) -> None:
        """No panel ever shows one method's numbers under the other's name."""
        for slot in self.active:
            if slot.run and slot.run.showing(self.steering_for(slot)) is not slot.run:
                self._add_measured(slot, slot.run)

    def _asked(self, task: str) -> bool:
        return self._worker.is_busy_with(task) or task in self._worker.waiting

    def _cross(self) -> None:
        worker, (a, b) = self._worker, (slot.ready for slot in self.sides)
        if a and b:
            task = Task(
                COMPARE,
                "Comparing",
                lambda reporter: [compare(worker.model, a, b, reporter)],
                self._set_comparison,
                estimate=lambda: estimate_comparing(worker.model, a, b),
            )
            worker.add(task)

    def _add_measured(self, slot: Slot, run: Run) -> None:
        if (roles := run.result(ROLES)) and not slot.opened:
            self._roles[run.model] = roles
        slot.run = run.showing(self.steering_for(slot))
        slot.changed.emit()
        if self.comparison:
            self._set_comparison(self.comparison)

    def _set_comparison(self, comparison: Comparison | None) -> None:
        """It always holds the slots' own runs, with all that has been measured on them since."""
        a, b = (slot.run for slot in self.sides)
        self.comparison = replace(comparison, a=a, b=b) if comparison and a and b else None
        self.changed.emit()
