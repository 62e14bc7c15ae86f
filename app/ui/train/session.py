"""What the Train page knows and does, with no Qt: its data, its run, and the step in view."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

import platformdirs
from psygnal import Signal

from heedmap.engine.backends import BackendChoice
from heedmap.errors import Cancelled, HeedmapError
from heedmap.files import make_private, private_folder
from heedmap.model.config import Head
from heedmap.progress import Reporter
from heedmap.training.lessons import LESSONS
from heedmap.training.loop import Training
from heedmap.training.recipe import Recipe, make_recipe
from heedmap.training.watching import Observation, TrainingFrame, TrainingMonitor
from heedmap.ui.state.jobs import Job, JobThread
from heedmap.ui.state.loop import Loop
from heedmap.ui.state.messages import Notifications
from heedmap.ui.train.sentences import leading_head

Phase = Literal["ready", "opening", "training", "pausing", "paused", "finished"]
_LESSON_SNAPSHOTS, _TEXT_SNAPSHOTS = 30, 20
_SAVING_SECONDS = 60


def runs_folder() -> Path:
    data = os.environ.get("HEEDMAP_DATA_DIR") or platformdirs.user_data_dir("heedmap", False)
    return Path(data) / "trained"


def earlier_runs() -> list[Path]:
    """The folders of the runs that the window made, newest first."""
    recipes = sorted(runs_folder().glob("*/training/recipe.json"), key=os.path.getmtime)
    return [recipe.parents[1] for recipe in reversed(recipes)]


class TrainSession:
    """The Train page's run.

    Pausing saves the run and lets go of it, so resuming is the same now and after a restart.
    """

    changed = Signal()

    def __init__(self, loop: Loop, messages: Notifications) -> None:
        self.texts: tuple[Path, ...] = ()  # none: the induction lesson
        self.folder: Path | None = None
        self.frame: TrainingFrame | None = None
        self.phase: Phase = "ready"
        self.activity = ""  # what is being done while a run opens
        self.chosen_head: Head | None = None  # None follows the best induction head
        self._viewed: int | None = None  # a step; None follows the newest
        self._messages = messages
        self._thread = JobThread(loop, "training", interval=0.1)
        self._stop = threading.Event()
        make_private(runs_folder())

    @property
    def busy(self) -> bool:
        return self.phase in ("opening", "training", "pausing")

    @property
    def planned_steps(self) -> int:
        return (
            Recipe(texts=("",)).steps if self.texts else int(LESSONS["induction"].settings["steps"])
        )

    @property
    def observation(self) -> Observation | None:
        """The one in view."""
        if self.frame is None:
            return None
        seen, viewed = self.frame.observations, self._viewed
        return seen[-1] if viewed is None else min(seen, key=lambda one: abs(one.step - viewed))

    @property
    def saved_observation(self) -> Observation | None:
        """The one in view or, if no folder has its weights, the last before it that one has."""
        if not (self.frame and (viewed := self.observation)):
            return None
        earlier = (one for one in reversed(self.frame.observations) if one.step <= viewed.step)
        # The run's own folder changes as training goes on.
        unsafe = (None, self.folder) if self.busy else (None,)
        return next((one for one in earlier if one.folder not in unsafe), None)

    @property
    def head(self) -> Head:
        """The one in view."""
        return self.chosen_head or (leading_head(self.frame) if self.frame else (0, 0))

    def choose_head(self, head: Head | None) -> None:
        self.chosen_head = head
        self.changed.emit()

    def view(self, step: float) -> None:
        """Show the observation nearest to this step. The last one follows the run."""
        if self.frame:
            nearest = min(self.frame.observations, key=lambda one: abs(one.step - step))
            self._viewed = None if nearest is self.frame.observations[-1] else nearest.step
            self.changed.emit()

    def choose(self, texts: Sequence[Path]) -> None:
        """Get ready for a new run. One that is under way is saved, and can be opened again."""
        if self.busy and self.frame and self.folder:
            self._messages.notice(f"{self.folder.name} is paused. It is listed under Runs.")
        self._stop.set()
        self._thread.cancel()
        self.texts = tuple(texts)
        self.folder = self.frame = self._viewed = self.chosen_head = None
        self._enter("ready")

    def open(self, folder: Path, backend: BackendChoice) -> None:
        """Show an earlier run, paused."""
        self.choose(self.texts)
        self.folder = folder
        self._begin(backend, train=False)

    def start(self, backend: BackendChoice) -> None:
        """Begin a new run, or resume the paused one."""
        if self.busy:
            return
        if self.phase == "finished":
            self.choose(self.texts)
        self.folder = self.folder or _unused_folder(self.texts)
        self._viewed = None
        self._begin(backend, train=True)

    def pause(self) -> None:
        if self.busy:
            self._stop.set()
            self._enter("pausing")

    def close(self) -> bool:
        """Whether the run was saved and its thread ended in time."""
        self._stop.set()
        return self._thread.close(_SAVING_SECONDS)

    def _begin(self, backend: BackendChoice, train: bool) -> None:
        assert self.folder
        self._stop = threading.Event()
        known = self.frame.observations if self.frame else ()
        work = partial(_work, self.folder, self.texts, backend, train, known, self._stop)
        deliver = partial(self._show, train)
        self._thread.start(Job(work, deliver, self._end, self._progress, self._messages.notice))
        self.activity = "Getting ready"
        self._enter("opening")

    def _show(self, training: bool, frame: TrainingFrame) -> None:
        self.frame, self.texts = frame, tuple(map(Path, frame.history.recipe.texts))
        self._enter("training" if training and self.phase == "opening" else self.phase)

    def _progress(self, label: str, done: int, total: int) -> None:
        self.activity = f"{label}: {done / total:.0%}"
        self.changed.emit()

    def _end(self, error: HeedmapError | None) -> None:
        if error:
            self._messages.error(str(error))
        if self.frame is None:
            self.folder = None
            self._enter("ready")
        else:
            status = self.frame.status
            self._enter("finished" if status.step == status.steps else "paused")

    def _enter(self, phase: Phase) -> None:
        self.phase = phase
        self.changed.emit()


def _work(
    folder: Path,
    texts: Sequence[Path],
    backend: BackendChoice,
    train: bool,
    known: Sequence[Observation],
    stop: threading.Event,
    reporter: Reporter,
) -> Iterator[TrainingFrame]:
    """A stop ends the job in the usual way, so that the page hears when the run is saved."""

    def check() -> None:
        if stop.is_set():
            raise Cancelled

    reporter = replace(reporter, check=check)
    try:
        if train and not known:
            given = {"texts": tuple(map(str, texts)), "snapshots": _TEXT_SNAPSHOTS}
            lesson = {"lesson": "induction", "snapshots": _LESSON_SNAPSHOTS}
            recipe = make_recipe(given if texts else lesson)
            with suppress(OSError):  # Starting the run says what is wrong.
                private_folder(runs_folder())
            training = Training.start(folder, recipe, backend, reporter)
        else:
            training = Training.resume(folder, backend, reporter)
        with closing(training):
            monitor = TrainingMonitor(training, known)
            yield monitor.catch_up(reporter)
            if train:
                yield from monitor.follow(reporter)
    except Cancelled:
        return


def _unused_folder(texts: Sequence[Path]) -> Path:
    name = (texts[0].stem[:40] if texts else "induction") or "text"
    folders = (runs_folder() / f"{name}-{number}" for number in count(1))
    return next(folder for folder in folders if not folder.exists())
