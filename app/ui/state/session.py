"""From edits and clicks to tasks for the worker, and from its results to the slots."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from app.analysis.answering import stream_answer
from app.analysis.comparison import Comparison, compare
from app.analysis.model import ModelInfo, ModelOptions
from app.analysis.results import HeadRoles
from app.analysis.run import Request, Run
from app.errors import HeedmapError
from app.model.chat import Prompt
from app.model.config import Head
from app.progress import Reporter
from app.ui.state import measurements
from app.ui.state.measurements import Measurement
from app.ui.state.messages import Messages
from app.ui.state.settings import Settings
from app.ui.state.slot import Slot
from app.ui.state.wordings import Wordings
from app.ui.state.worker import Task, Worker

COMPARE = "compare"
PAUSE_MS = 350
SETTLE_MS = 4000


class Session(QObject):
    changed = Signal()  # the mode, the comparison, the held answer or the heads that are off

    def __init__(self, settings: Settings, worker: Worker, messages: Messages) -> None:
        super().__init__()
        self._settings, self._worker, self._messages = settings, worker, messages
        self.wordings = Wordings(settings)
        self.main = Slot("main", 0, settings.values.draft or Prompt(""))
        self.sides = Slot("A", 0, Prompt("")), Slot("B", 1, Prompt(""))
        self.comparing = False
        self.comparison: Comparison | None = None
        self.heads_off: frozenset[Head] = frozenset()
        self._held_ids: tuple[int, ...] | None = None  # generated tokens need not re-encode alike
        self._wanted: dict[str, Measurement] = {}
        self._roles: dict[ModelInfo, HeadRoles] = {}
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS)
        self._pause.timeout.connect(self.catch_up)
        self._settle = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._settle.timeout.connect(lambda: self.keep_wordings(paused=True))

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
    def pausing(self) -> bool:
        return self._pause.isActive()

    def edit(self, slot: Slot, prompt: Prompt) -> None:
        slot.outdate(prompt)
        self._store_drafts()
        self._settle.start()
        self._after_typing()

    def use(self, prompt: Prompt) -> None:
        """Explore another wording. The one that it replaces stays as a card."""
        self._enter(comparing=False)
        if prompt != self.main.prompt:
            self.wordings.add(self.main.prompt)
            self.main.outdate(prompt)
        self._store_drafts()
        self.keep_wordings()
        self.catch_up()

    def run(self) -> None:
        """What the Run button does: it waits for no second click, however long the prompt."""
        self.keep_wordings()
        if all(slot.ready for slot in self.active):
            for slot in self.active:
                slot.outdate()
        self.catch_up(confirmed=True)

    def catch_up(self, confirmed: bool = False) -> None:
        """Answer each wording whose run is missing or stale, then measure what is wanted."""
        self._pause.stop()
        self._messages.dismiss_errors()
        behind = [slot for slot in self.active if not slot.ready]
        if behind:
            self._worker.drop_all()
            self._set_comparison(None)
        for slot in behind:
            if slot.prompt.text.strip() or confirmed:
                self._answer(slot, confirmed)
            else:
                slot.show(None)
        self._follow_up()

    def stop(self) -> None:
        self._pause.stop()
        self._worker.stop()

    def configure(self, **changes: Any) -> None:
        """Change settings that shape the answer or its steering."""
        before = self._settings.values
        self._settings.update(**changes)
        if self._settings.values != before:
            self._rerun_all()

    def set_template(self, **changes: Any) -> None:
        """`raw` or `system`, for the wordings in view."""
        for slot in self.active:
            if slot.prompt.system:
                self.wordings.add(slot.prompt)
            slot.outdate(replace(slot.prompt, **changes))
        self._store_drafts()
        self.catch_up()

    def set_steering(self, on: bool) -> None:
        self._settings.update(steer=on)
        for slot in self.active if not on else ():
            self._worker.drop(slot.task("steering"))
        self._follow_up()

    def choose_model(self, options: ModelOptions) -> None:
        if options.name != self._worker.options.name:
            self.heads_off, self._held_ids = frozenset(), None
        self._worker.choose(options)
        self._worker.load()
        self._rerun_all()

    def knock_out(self, heads: Iterable[Head]) -> None:
        self.heads_off = frozenset(heads)
        self._rerun_all()

    def hold(self, on: bool) -> None:
        run = self.main.run
        self._held_ids = run.base.answer if on and run and run.guesses else None
        self._settings.update(held_answer=(run.answer if run else "") if on else None)
        self.changed.emit()
        if run and (not run.done if on else run.stop == "given"):
            self.main.outdate()
            self.catch_up()

    def write_answer(self, text: str) -> None:
        self._held_ids = None
        self._settings.update(held_answer=text)
        self.main.outdate()
        self._after_typing()

    def want(self, measurement: Measurement, wanted: bool) -> None:
        """For what a view needs while it is open: measured now, and after every edit."""
        if wanted == (measurement.name in self._wanted):
            return
        if wanted:
            self._wanted[measurement.name] = measurement
            self._follow_up()
        else:
            del self._wanted[measurement.name]
            self._worker.drop(self.main.task(measurement.name))

    def measure(self, slot: Slot, measurement: Measurement) -> None:
        worker, name = self._worker, slot.task(measurement.name)
        if name in worker.waiting:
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
            self._messages.error(str(error), ("Try again", lambda: self.measure(slot, measurement)))

        estimate = measurement.estimate
        task = Task(
            name,
            measurement.label,
            lambda reporter: measurement.work(worker.model, newest(), reporter),
            lambda run: self._add_measured(slot, run),
            failed=failed,
            estimate=estimate and (lambda: estimate(worker.model, newest())),
        )
        worker.add(task)

    def compare(self, a: Prompt, b: Prompt) -> None:
        known = {s.prompt: s.ready for s in (self.main, *self.sides) if s.ready and not s.opened}
        self._enter(comparing=True)
        self._worker.drop_all()
        self._set_comparison(None)
        for slot, prompt in zip(self.sides, (a, b), strict=True):
            run = known.get(prompt)
            slot.prompt = prompt
            slot.show(run if run and run.stop != "given" else None)
        self._store_drafts()
        self.keep_wordings()
        self.catch_up()

    def swap_sides(self) -> None:
        if not self.comparing:
            return
        self._worker.drop_all()
        a, b = ((slot.prompt, slot.ready, slot.opened) for slot in self.sides)
        for slot, (prompt, run, opened) in zip(self.sides, (b, a), strict=True):
            slot.prompt = prompt
            slot.show(run, opened)
        self._set_comparison(self.comparison and self.comparison.swapped())
        self._store_drafts()
        self.catch_up()

    def open(self, subject: Run | Comparison) -> None:
        """Show a saved run. Its model and settings become the window's, but nothing is loaded."""
        runs = (subject,) if isinstance(subject, Run) else (subject.a, subject.b)
        made, request = runs[0].model, runs[0].request
        self.stop()
        self._enter(comparing=len(runs) == 2)
        self.keep_wordings()
        loaded = self._worker.info
        if not (loaded and (loaded.name, loaded.precision) == (made.name, made.precision)):
            options = replace(self._worker.options, name=made.name, precision=made.precision)
            self._worker.choose(options)
        given = runs[0].stop == "given" and not self.comparing
        self.heads_off, self._held_ids = request.heads_off, runs[0].base.answer if given else None
        self._settings.update(
            max_tokens=request.max_tokens,
            sampling=request.sampling,
            held_answer=runs[0].answer if given else None,
        )
        for slot in (self.main, *self.sides):
            slot.outdate()
        for slot, run in zip(self.active, runs, strict=True):
            slot.prompt = run.request.prompt
            slot.show(run, opened=True)
        self._set_comparison(None if isinstance(subject, Run) else subject)
        self._store_drafts()
        self.keep_wordings()

    def keep_wordings(self, paused: bool = False) -> None:
        for slot in self.active:
            self.wordings.add(slot.prompt, paused)

    def _enter(self, comparing: bool) -> None:
        self.keep_wordings()
        if comparing != self.comparing:
            self._worker.drop_all()
            self.comparing = comparing
            self._set_comparison(None)

    def _store_drafts(self) -> None:
        compared = tuple(slot.prompt for slot in self.sides) if self.comparing else ()
        self._settings.update(draft=self.main.prompt, compared=compared)

    def _after_typing(self) -> None:
        if self._settings.values.live:
            self._worker.drop_all()
            self._pause.start()

    def _rerun_all(self) -> None:
        for slot in (self.main, *self.sides):
            slot.outdate()
        self.changed.emit()
        self.catch_up()

    def _answer(self, slot: Slot, confirmed: bool) -> None:
        worker, values, prompt = self._worker, self._settings.values, slot.prompt
        given = None if self.held is None else self._held_ids or self.held
        request = Request(prompt, values.max_tokens, given, values.sampling, self.heads_off)

        def show(run: Run) -> None:
            # With Live off, the user may have typed on while this was written.
            slot.run, slot.opened = replace(run, roles=self._roles.get(run.model)), False
            slot.stale = slot.prompt != prompt or (given is not None and self.held != held)
            slot.changed.emit()

        def work(reporter: Reporter) -> Iterable[Run]:
            return stream_answer(worker.model, request, reporter)

        held = self.held
        estimate = lambda: measurements.estimate_reading(worker.model, request)  # noqa: E731
        label = "Answering" if given is None else "Reading the answer"
        task = Task(
            slot.task("answer"), label, work, show, self._follow_up, lambda _: slot.show(None)
        )
        worker.add(task if confirmed else replace(task, estimate=estimate))

    def _follow_up(self) -> None:
        values, worker = self._settings.values, self._worker
        if self.comparing and not self.comparison and not worker.is_busy_with(COMPARE):
            self._cross()
        wanted = [measurements.steering_by(values.unit)] * values.steer
        if not self.comparing:
            wanted = [
                measurements.EVERY_HEAD_ON,
                *wanted,
                *self._wanted.values(),
                measurements.ROLES,
            ]
        if any(worker.is_busy_with(slot.task("answer")) for slot in self.active):
            return
        for slot in self.active:
            for measurement in wanted if slot.ready and not slot.opened else ():
                name = slot.task(measurement.name)
                asked = worker.is_busy_with(name) or name in worker.waiting
                if slot.run and not (asked or measurement.is_done(slot.run)):
                    self.measure(slot, measurement)

    def _cross(self) -> None:
        a, b = (slot.ready for slot in self.sides)
        if a and b:
            self._worker.add(
                Task(
                    COMPARE,
                    "Comparing",
                    lambda reporter: [compare(self._worker.model, a, b, reporter)],
                    self._set_comparison,
                )
            )

    def _add_measured(self, slot: Slot, run: Run) -> None:
        if run.roles and not slot.opened:
            self._roles[run.model] = run.roles
        slot.run = run
        slot.changed.emit()
        if self.comparison:
            self._set_comparison(self.comparison)

    def _set_comparison(self, comparison: Comparison | None) -> None:
        """It always holds the slots' own runs, with all that has been measured on them since."""
        a, b = (slot.run for slot in self.sides)
        self.comparison = replace(comparison, a=a, b=b) if comparison and a and b else None
        self.changed.emit()
