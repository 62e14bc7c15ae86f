"""The one thread that owns the model and the device, and the queue of tasks that wait for it."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple

from PySide6.QtCore import QObject, Signal

from app.errors import DeviceError, HeedmapError
from app.progress import Reporter, seconds_left
from app.runs.model import Model, ModelInfo, ModelOptions, load_model
from app.ui.state.lane import Job, Lane, Result
from app.ui.state.messages import Messages

LOAD = "load"
LONG_SECONDS = 10.0  # work estimated at more waits for a click
# The model waits for the interpreter while a frame is painted, so more frames would cost tokens.
_FRAME_SECONDS = 1 / 12


@dataclass(frozen=True, eq=False)
class Task(Generic[Result]):
    name: str
    label: str
    work: Callable[[Reporter], Iterable[Result]]
    deliver: Callable[[Result], None]
    then: Callable[[], None] = lambda: None
    failed: Callable[[HeedmapError], None] = lambda error: None
    estimate: Callable[[], float] | None = None
    held: Callable[[], None] = lambda: None  # the estimate makes it wait for a click
    needs_model: bool = True
    frees_model: bool = False  # for work that loads one of its own


class Waiting(NamedTuple):
    task: Task[Any]
    seconds: float


class Progress(NamedTuple):
    label: str
    share: float | None = None
    seconds_left: float | None = None


class Worker(QObject):
    changed = Signal()  # which tasks run, wait or failed
    progressed = Signal()
    loaded = Signal()
    model_wanted = Signal()  # the user asks to choose another

    def __init__(self, options: ModelOptions, messages: Messages) -> None:
        super().__init__()
        self.choice = options  # the user's; `options` differs from it after a fall back to NumPy
        self.options = options  # wanted; the next task that needs the model loads it
        self.info: ModelInfo | None = None  # set once `options` is loaded
        self.current: Task[Any] | None = None
        self.progress = Progress("")
        self.waiting: dict[str, Waiting] = {}
        self.failures: dict[str, str] = {}
        self.lane = Lane("engine", self)
        self.lane.interval = _FRAME_SECONDS
        self._messages = messages
        self._queue: list[Task[Any]] = []
        self._model: Model | None = None
        self._stage_began = (0.0, 0)
        self._default_name: str | None = None

    @property
    def model(self) -> Model:
        """For a task's `work` and `estimate` alone: the UI thread never touches it."""
        assert self._model
        return self._model

    @property
    def model_name(self) -> str | None:
        """None until it is known which default this machine gets."""
        return self.options.name or self._default_name

    def is_busy_with(self, name: str) -> bool:
        return any(task and task.name == name for task in (self.current, *self._queue))

    def choose(self, options: ModelOptions) -> None:
        present = (self.options, replace(self.options, name=self.model_name))
        if options not in present:
            self.choice, self.options, self.info = options, options, None
            self.stop()

    def add(self, task: Task[Any]) -> None:
        self.waiting.pop(task.name, None)
        self.failures.pop(task.name, None)
        self._queue = [*(other for other in self._queue if other.name != task.name), task]
        self._advance()

    def load(self) -> None:
        """Load the model now, though nothing needs it yet."""
        self.add(Task("ready", "Loading the model", lambda _: (), lambda _: None))

    def confirm(self, name: str) -> None:
        self.add(replace(self.waiting[name].task, estimate=None))

    def drop(self, name: str) -> None:
        self._queue = [task for task in self._queue if task.name != name]
        self.waiting.pop(name, None)
        if self.current and self.current.name == name:
            self._interrupt()
        self._advance()

    def drop_all(self) -> None:
        """A model that is loading goes on: typing must not cost a download."""
        self._queue.clear()
        self.waiting.clear()
        self.failures = {name: why for name, why in self.failures.items() if name == LOAD}
        if self.current and self.current.name != LOAD:
            if not self.current.needs_model:
                self.failures[self.current.name] = "It was stopped, so that the prompt could run."
            self._interrupt()
        self.changed.emit()

    def stop(self) -> None:
        self._interrupt()
        self.failures.clear()
        self.drop_all()

    def close(self) -> bool:
        ended = self.lane.close()
        if ended:
            self._model = None
        return ended

    def _interrupt(self) -> None:
        self.lane.cancel()
        self.current = None

    def _advance(self) -> None:
        if self.current is None and self._queue:
            must_load = self._queue[0].needs_model and self.info is None
            task = self.current = self._load_task() if must_load else self._queue.pop(0)
            self.progress = Progress(task.label)
            if task.frees_model:
                self.info = None
            self.lane.start(
                Job(
                    lambda reporter: self._work(task, reporter),
                    lambda result: self._deliver(task, result),
                    lambda error: self._end(task, error),
                    self._note_progress,
                    self._messages.notice_once,
                )
            )
        self.changed.emit()

    def _work(self, task: Task[Any], reporter: Reporter) -> Iterable[Any]:
        if task.frees_model:
            self._model = None
        seconds = task.estimate() if task.estimate else 0
        return [Waiting(task, seconds)] if seconds > LONG_SECONDS else task.work(reporter)

    def _load_task(self) -> Task[ModelInfo]:
        options = self.options
        self.failures.pop(LOAD, None)

        def load(reporter: Reporter) -> Iterator[ModelInfo]:
            self._model = load_model(options, reporter)
            yield self._model.info

        def note(info: ModelInfo) -> None:
            self.info = info
            if options.name is None:
                self._default_name = info.name
            self.loaded.emit()

        return Task(LOAD, "Loading the model", load, note, needs_model=False, frees_model=True)

    def _deliver(self, task: Task[Any], result: object) -> None:
        if isinstance(result, Waiting):
            self.waiting[task.name] = result
            task.held()
        else:
            task.deliver(result)

    def _end(self, task: Task[Any], error: HeedmapError | None) -> None:
        self.current = None
        on_gpu = self.info.backend == "wgsl" if self.info else self.options.backend == "auto"
        if isinstance(error, DeviceError) and on_gpu and (task.needs_model or task.name == LOAD):
            self._fall_back(task, error)
        elif error:
            self._fail(task, error)
        elif task.name not in self.waiting:
            task.then()
        self._advance()

    def _fall_back(self, task: Task[Any], error: DeviceError) -> None:
        options = replace(self.options, name=self.model_name, backend="numpy")
        self.options, self.info = options, None
        self._messages.notice(
            f"{error} The model now runs on the CPU with NumPy.",
            ("Choose a model…", self.model_wanted.emit),
        )
        if task.name != LOAD:
            self._queue.insert(0, task)

    def _fail(self, task: Task[Any], error: HeedmapError) -> None:
        self.failures[task.name] = str(error)
        if task.name != LOAD:
            task.failed(error)
            return
        held_up, self._queue = self._queue, []

        def again() -> None:
            self._queue = self._queue or held_up
            self.load()

        ways_out = ("Try again", again), ("Choose a model…", self.model_wanted.emit)
        self._messages.error(str(error), *ways_out, of_work=True)

    def _note_progress(self, label: str, done: int, total: int) -> None:
        now = time.perf_counter()
        if label != self.progress.label or self.progress.share is None:
            self._stage_began = now, done
        began, first = self._stage_began
        left = seconds_left(now - began, done - first, total - first) if now - began > 1 else None
        self.progress = Progress(label, done / total if total else None, left)
        self.progressed.emit()
