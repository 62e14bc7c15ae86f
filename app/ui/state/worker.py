"""The one thread that owns the model and the device, and the tasks that wait for it."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, NamedTuple

from psygnal import Signal

from heedmap.errors import DeviceError, HeedmapError
from heedmap.model import hub
from heedmap.model.config import Config
from heedmap.progress import SILENT, Reporter, seconds_left
from heedmap.runs.model import (
    Model,
    ModelInfo,
    ModelOptions,
    default_model,
    load_files,
    load_model,
    locate_model,
    short_name,
)
from heedmap.text.template import ChatTemplate
from heedmap.ui.state.jobs import Job, JobThread, Result
from heedmap.ui.state.loop import Loop
from heedmap.ui.state.messages import Notifications

LOAD = "load"
LONG_SECONDS = 60.0  # work estimated at more waits for a click
# The model waits for the interpreter while a frame is painted, so more frames would cost tokens.
_FRAME_SECONDS = 1 / 12


@dataclass(frozen=True, eq=False)
class Task(Generic[Result]):
    key: Hashable
    label: str
    work: Callable[[Reporter], Iterable[Result]]
    deliver: Callable[[Result], None]
    then: Callable[[], None] = lambda: None
    failed: Callable[[HeedmapError], None] = lambda error: None
    estimate: Callable[[], float] | None = None
    needs_model: bool = True
    frees_model: bool = False  # for work that loads one of its own


class Status(NamedTuple):
    """Where a task stands. One that is waiting would take long, and needs a go-ahead."""

    state: Literal["idle", "working", "waiting", "failed"] = "idle"
    label: str = ""
    seconds: float = 0
    error: str = ""


class Progress(NamedTuple):
    label: str
    share: float | None = None
    seconds_left: float | None = None


class _Loaded(NamedTuple):
    info: ModelInfo
    files: hub.ModelFiles
    on_gpu: bool
    config: Config
    template: ChatTemplate | None


class Worker:
    """Runs the tasks that were added one by one, and then those that are scheduled."""

    changed = Signal()  # which tasks run, wait or failed
    progressed = Signal()
    loaded = Signal()
    load_failed = Signal(HeedmapError)
    downloading = Signal(str)  # the model's name
    model_wanted = Signal()  # the user asks to choose another

    def __init__(self, loop: Loop, options: ModelOptions, messages: Notifications) -> None:
        self.choice = options  # the user's; `options` differs from it after a fall back to the CPU
        self.options = options  # wanted; the next task that needs the model loads it
        self.info: ModelInfo | None = None  # set once `options` is loaded
        self.against: str | None = None  # the model of a comparison's side B, if it has its own
        self.edition = 0  # counts the times that a loaded model's files were replaced
        self.on_gpu = False  # the loaded model is
        self.config: Config | None = None  # of the model that was loaded last
        self.chats = True  # that model has a chat template
        self.thinks = False  # which has a switch for reasoning
        self.asks_first = True  # before long work
        self.current: Task[Any] | None = None
        self.progress = Progress("")
        self.thread = JobThread(loop, "engine", _FRAME_SECONDS)
        self._messages = messages
        self._added: list[Task[Any]] = []
        self._scheduled: list[Task[Any]] = []
        self.set_aside: dict[Hashable, Status] = {}  # stopped, waiting or failed
        self._confirmed: set[Hashable] = set()
        self._model: Model | None = None
        self._second: tuple[ModelOptions, Model] | None = None
        self._model_options: ModelOptions | None = None  # like `_model`, the thread's own
        self.files: hub.ModelFiles | None = None  # of the last model that loaded
        self._stage_began = (0.0, 0)
        self._default_name: str | None = None

    @property
    def model(self) -> Model:
        """For a task's `work` and `estimate` alone: the UI thread never touches it."""
        assert self._model
        return self._model

    def model_for(self, options: ModelOptions, reporter: Reporter = SILENT) -> Model:
        """As `model`, for an answer's key. Side B's own model is loaded beside the first."""
        if options == self.choice or not self.against or options.name != self.against:
            return self.model
        own = replace(options, backend=self.options.backend)
        if not self._second or self._second[0] != own or self._second[1].files.changed():
            self._second = None
            self._second = own, load_model(own, reporter, beside=[self.model])
        return self._second[1]

    @property
    def model_name(self) -> str | None:
        """None until it is known which default this machine gets."""
        return self.options.name or self._default_name

    def status(self, key: Hashable) -> Status:
        for task in (self.current, *self._queue):
            if task and task.key == key and key not in self.set_aside:
                return Status("working", task.label)
        return self.set_aside.get(key, Status())

    def is_set_aside(self, key: Hashable) -> bool:
        """Whether it was stopped, has failed or waits, or the model that it needs did not load."""
        return key in self.set_aside or LOAD in self.set_aside

    def choose(self, options: ModelOptions) -> None:
        if options not in (self.options, replace(self.options, name=self.model_name)):
            self.choice, self.options, self.info = options, options, None
            self.stop()
            self.set_aside.clear()

    def notice_new_files(self) -> None:
        """If the model's files have changed on disk, the next task loads them again."""
        if self.files and self.files.changed():
            name, self.files = short_name(self.files.name), None
            self.edition, self.info = self.edition + 1, None
            if self.current and self.current.needs_model:
                self.thread.cancel()
                self.current = None
            self._messages.notice(f"The files of {name} have changed, so it is loaded again.")

    def add(self, task: Task[Any]) -> None:
        self.set_aside.pop(task.key, None)
        self._added = [*(other for other in self._added if other.key != task.key), task]
        self._advance()

    def schedule(self, tasks: list[Task[Any]]) -> None:
        """Replace the scheduled tasks. The one under way goes on only if it still comes first."""
        gone = {task.key for task in self._scheduled} - {task.key for task in tasks}
        self.set_aside = {key: was for key, was in self.set_aside.items() if key not in gone}
        self._confirmed -= gone
        self._scheduled = tasks
        self._advance()

    def withdraw(self, key: Hashable) -> None:
        """Drop an added task, and stop it if it runs."""
        self._added = [task for task in self._added if task.key != key]
        self._advance()

    def load(self) -> None:
        """Load the model now, though nothing needs it yet."""
        self.set_aside.pop(LOAD, None)
        self.add(Task("ready", "Loading the model", lambda _: (), lambda _: None))

    def allow(self, key: Hashable, confirmed: bool = False) -> None:
        """Let a task that was set aside be scheduled again. Once confirmed, it does not wait."""
        self.set_aside.pop(LOAD, None)
        if self.set_aside.pop(key, Status()).state == "waiting" or confirmed:
            self._confirmed.add(key)

    def retry(self) -> None:
        """Let all that was stopped or failed be scheduled again."""
        self.set_aside = {k: was for k, was in self.set_aside.items() if was.state == "waiting"}

    def make_way(self) -> None:
        """Drop the added tasks, so that a prompt can run. A model that is loading goes on."""
        for task in self._added:
            if not task.needs_model:
                why = "It was stopped, so that the prompt could run."
                self.set_aside[task.key] = Status("failed", error=why)
        self._added = []

    def stop(self) -> None:
        self.set_aside = {task.key: Status() for task in self._scheduled}
        self._confirmed.clear()
        self._added = []
        self.thread.cancel()
        self.current = None
        self.changed.emit()

    def close(self) -> bool:
        ended = self.thread.close()
        if ended:
            self._model = self._second = None
        return ended

    @property
    def _queue(self) -> list[Task[Any]]:
        tasks = (task for task in self._added + self._scheduled if task.key not in self.set_aside)
        return [task for task in tasks if not (task.needs_model and LOAD in self.set_aside)]

    def _advance(self) -> None:
        first = next(iter(self._queue), None)
        if self.current and self.current.key not in (LOAD, first and first.key):
            self.thread.cancel()
            self.current = None
        if first and not self.current:
            self._start(self._load_task() if first.needs_model and not self.info else first)
        self.changed.emit()

    def _start(self, task: Task[Any]) -> None:
        estimate = task.estimate if self.asks_first and task.key not in self._confirmed else None

        def work(reporter: Reporter) -> Iterable[Any]:
            if task.frees_model:
                self._model = None
            if task.frees_model or task.key == LOAD or self.against is None:
                self._second = None
            if estimate and (seconds := estimate()) > LONG_SECONDS:
                return [Status("waiting", task.label, seconds)]
            return task.work(reporter)

        def deliver(result: object) -> None:
            if isinstance(result, Status):
                self.set_aside[task.key] = result
            else:
                task.deliver(result)

        self.current, self.progress = task, Progress(task.label)
        if task.frees_model:
            self.info = None
        notice = self._messages.notice_once
        self.thread.start(Job(work, deliver, self._end, self._note_progress, notice))

    def _load_task(self) -> Task[str | _Loaded]:
        options = self.options

        def load(reporter: Reporter) -> Iterator[str | _Loaded]:
            name = options.name or default_model(options.backend, reporter)
            if not hub.is_cached(name):
                yield name
            # The model in use is let go only once the other's files are here.
            files = locate_model(options, reporter)
            if not self._model or (self._model.files, self._model_options) != (files, options):
                self._model = None
                self._model, self._model_options = load_files(files, options, reporter), options
            engine, template = self._model.engine, self._model.tokenizer.template
            yield _Loaded(self._model.info, files, engine.backend.is_gpu, engine.config, template)

        def note(news: str | _Loaded) -> None:
            if isinstance(news, str):
                self.downloading.emit(news)
                return
            self.info, self.files, self.on_gpu, self.config, template = news
            self.chats = template is not None
            self.thinks = template is not None and template.has_thinking_switch
            if options.name is None:
                self._default_name = self.info.name
            self.loaded.emit()

        return Task(LOAD, "Loading the model", load, note, failed=self.load_failed.emit)

    def _end(self, error: HeedmapError | None) -> None:
        task, self.current = self.current, None
        assert task
        on_wgsl = self.info.backend == "wgsl" if self.info else self.options.backend == "auto"
        if isinstance(error, DeviceError) and on_wgsl and task.needs_model:
            self._fall_back(error)
        elif error:
            self.set_aside[task.key] = Status("failed", error=str(error))
            self._added = [other for other in self._added if other.key != task.key]
            task.failed(error)
        elif task.key not in self.set_aside:
            self._added = [other for other in self._added if other.key != task.key]
            self._scheduled = [other for other in self._scheduled if other.key != task.key]
            self._confirmed.discard(task.key)
            task.then()
        self._advance()

    def _fall_back(self, error: DeviceError) -> None:
        self.options, self.info = replace(self.options, name=self.model_name, backend="cpu"), None
        self._messages.notice(
            f"{error} The model now runs on the CPU.", ("Choose a model…", self.model_wanted.emit)
        )

    def _note_progress(self, label: str, done: int, total: int) -> None:
        now = time.perf_counter()
        if label != self.progress.label or self.progress.share is None:
            self._stage_began = now, done
        began, first = self._stage_began
        left = seconds_left(now - began, done - first, total - first) if now - began > 1 else None
        self.progress = Progress(label, done / total if total else None, left)
        self.progressed.emit()
