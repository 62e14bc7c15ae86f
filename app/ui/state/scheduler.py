"""Turns the work still to do into the worker's tasks, and files their results in the panes."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from psygnal import Signal

from heedmap.errors import HeedmapError
from heedmap.explain.comparison import Comparison, compare, estimate_comparing
from heedmap.explain.heads import ROLES
from heedmap.explain.two_models import ModelComparison, compare_models
from heedmap.progress import Reporter
from heedmap.report.comparison import verdict_text
from heedmap.report.two_models import causes_table
from heedmap.runs.answering import estimate_reading, stream_answer
from heedmap.runs.measurement import Measurement
from heedmap.runs.model import Model
from heedmap.runs.run import DEFAULT_MAX_TOKENS, Request, Run
from heedmap.text.wording import duration
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.pane import Pane
from heedmap.ui.state.plan import Answer, AnswerKey, ComparisonKey, Key, MeasurementKey, work_to_do
from heedmap.ui.state.worker import Task, Worker

Wishes = dict[Pane, Sequence[Measurement[Any]]]
"""The panes in view, and what is to be measured for each."""
_CHAT_TOKENS = 400


def with_length(request: Request, model: Model) -> Request:
    """Unless the user has set a length, a chat answer gets room to end. Plain text never ends."""
    chat = model.tokenizer.has_template and not request.conversation.raw
    usual = _CHAT_TOKENS if chat else DEFAULT_MAX_TOKENS
    return replace(request, max_tokens=request.max_tokens or usual)


class Scheduler:
    compared = Signal()

    def __init__(
        self,
        worker: Worker,
        messages: Notifications,
        panes: Sequence[Pane],
        wishes: Callable[[], Wishes],
    ) -> None:
        self._worker, self._messages, self._panes, self._wishes = worker, messages, panes, wishes
        self.comparison: Comparison | ModelComparison | None = (
            None  # of the last two panes' own runs
        )
        self.last_of_all: Callable[[], Sequence[Task[Any]]] = tuple  # work of no pane
        self._asked: list[MeasurementKey] = []  # newest first
        worker.changed.connect(self._offer)

    def update(self) -> None:
        """Give each pane the answer that it asks for, if any pane has it, and plan the rest."""
        earlier = self._answers()
        for pane in self._panes:
            self._place(pane, earlier.get(pane.key, pane.answer))
        for pane in self._panes:
            pane.changed.emit()
        self.show_comparison(self.comparison)
        # Read last, since those who hear of a change may wish for something else.
        answers, wishes = self._answers(), self._wishes()
        current = [pane for pane in wishes if pane.submitted == pane.key]
        keys = [pane.key for pane in current]
        self._asked = [key for key in self._asked if key.answer in keys]
        work = work_to_do(
            [pane.submitted for pane in wishes if pane.submitted],
            answers,
            self._asked,
            ComparisonKey(*keys) if len(keys) == 2 and not self.comparison else None,
            [MeasurementKey(pane.key, wish) for pane in current for wish in wishes[pane]],
        )
        self._worker.schedule([*map(self._task, work), *self.last_of_all()])

    def ask(self, key: MeasurementKey) -> None:
        """Measure this next, in place of an earlier request of its kind for the same answer."""
        kind = key.answer, type(key.measurement)
        others = [other for other in self._asked if (other.answer, type(other.measurement)) != kind]
        self._asked = [key, *others]
        self._worker.allow(key)
        self.update()

    def forget(self, key: AnswerKey) -> None:
        """Drop an answer from every pane, so that it is written again."""
        for pane in self._panes:
            if pane.answer and pane.answer.key == key:
                pane.answer = None

    def go_ahead(self, key: Hashable) -> None:
        self._worker.allow(key, confirmed=True)
        self.update()

    def show_comparison(self, comparison: Comparison | ModelComparison | None) -> None:
        """It stands while the sides hold its two answers, in either order."""
        a, b = (pane.run for pane in self._panes[-2:])
        found: Comparison | ModelComparison | None = None
        if isinstance(comparison, ModelComparison) and a and b:
            own = comparison.a.identity, comparison.b.identity
            found = comparison if own == (a.identity, b.identity) else None
        elif isinstance(comparison, Comparison) and a and b:
            for option in (comparison, comparison.swapped()):
                if not found and (option.a.identity, option.b.identity) == (a.identity, b.identity):
                    found = option if (option.a, option.b) == (a, b) else replace(option, a=a, b=b)
        if found is not self.comparison:
            self.comparison = found
            self.compared.emit()

    def _answers(self) -> dict[AnswerKey, Answer]:
        return {pane.answer.key: pane.answer for pane in self._panes if pane.answer}

    def _place(self, pane: Pane, answer: Answer | None) -> None:
        pane.answer = answer
        pane.stale = answer is not None and answer.key != pane.key

    def _file(self, key: AnswerKey, answer: Answer | None) -> None:
        panes = [p for p in self._panes if key in (p.submitted, p.answer and p.answer.key)]
        for pane in panes:
            self._place(pane, answer)
        for pane in panes:
            pane.changed.emit()
        self.show_comparison(self.comparison)

    def _task(self, key: Key) -> Task[Any]:
        if isinstance(key, AnswerKey):
            return self._answer_task(key)
        return (
            self._measure_task(key) if isinstance(key, MeasurementKey) else self._compare_task(key)
        )

    def _answer_task(self, key: AnswerKey) -> Task[Run]:
        worker, draft = self._worker, self._draft(key)

        def work(reporter: Reporter) -> Iterator[Run]:
            model = worker.model_for(key.model, reporter)
            return stream_answer(model, with_length(key.request, model), reporter, draft)

        def estimate() -> float:
            """Side B's own model may not be loaded yet, and is judged by A's."""
            return estimate_reading(worker.model, with_length(key.request, worker.model))

        def show(run: Run) -> None:
            # The heads' roles belong to the model, so an earlier answer's still hold.
            for earlier in self._answers().values():
                if earlier.run.model == run.model and (roles := earlier.run.result(ROLES)):
                    run = run.with_result(ROLES, roles)
            self._file(key, Answer(key, run))

        return Task(
            key,
            "Answering" if key.request.answer is None else "Reading the answer",
            work,
            show,
            self.update,
            lambda _: self._file(key, None),
            estimate,
        )

    def _draft(self, key: AnswerKey) -> tuple[int, ...]:
        """The answer from before the edit, or else another pane's: most of it tends to stand."""
        panes = sorted(self._panes, key=lambda pane: pane.submitted != key)
        earlier = (pane.answer for pane in panes if pane.answer)
        same_model = (each.run for each in earlier if each.key.model == key.model)
        return next((run.base.answer for run in same_model), ())

    def _measure_task(self, key: MeasurementKey) -> Task[Run]:
        worker, measurement = self._worker, key.measurement

        def newest() -> Answer:
            # Read when it is needed, so that the task adds to what earlier ones have found.
            return self._answers()[key.answer]

        def finish() -> None:
            self._asked = [other for other in self._asked if other != key]
            self._file(key.answer, replace(newest(), finished=newest().finished | {measurement}))
            self.update()

        def failed(error: HeedmapError) -> None:
            self._messages.error(str(error), ("Try again", partial(self.ask, key)), of_work=True)

        return Task(
            key,
            measurement.label,
            lambda reporter: measurement.measure(
                worker.model_for(key.answer.model, reporter), newest().run, reporter
            ),
            lambda run: self._file(key.answer, replace(newest(), run=run)),
            finish,
            failed,
            lambda: measurement.estimate(worker.model_for(key.answer.model), newest().run),
        )

    def _compare_task(self, key: ComparisonKey) -> Task[Any]:
        worker, (a, b) = self._worker, (self._answers()[side].run for side in (key.a, key.b))

        def two_models(reporter: Reporter) -> list[ModelComparison]:
            models = [worker.model_for(side.model, reporter) for side in (key.a, key.b)]
            found = compare_models(models, a, b, reporter)
            causes_table(found)  # It reads the findings, which is too slow for the UI thread.
            return [found]

        if key.a.model != key.b.model:
            return Task(key, "Comparing the models", two_models, self.show_comparison)

        def work(reporter: Reporter) -> list[Comparison]:
            comparison = compare(worker.model, a, b, reporter)
            # These are kept once read, and in a long prompt would stall the UI thread.
            _ = comparison.places, comparison.changed, verdict_text(comparison)
            return [comparison]

        return Task(
            key,
            "Comparing",
            work,
            self.show_comparison,
            estimate=lambda: estimate_comparing(worker.model, a, b),
        )

    def _offer(self) -> None:
        """Long work that was asked for may have no panel to wait in, so a message offers it."""
        statuses = {key: self._worker.status(key) for key in self._asked}
        self._messages.offer(
            {
                f"{status.label} will take about {duration(status.seconds)}.": (
                    "Go ahead",
                    partial(self.go_ahead, key),
                )
                for key, status in statuses.items()
                if status.state == "waiting"
            }
        )
