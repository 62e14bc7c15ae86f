"""Opening, saving and exporting, on a thread that leaves both the window and the model free."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from psygnal import Signal

from heedmap.errors import HeedmapError
from heedmap.progress import Reporter
from heedmap.storage import saved
from heedmap.storage.saved import Saved
from heedmap.text.files import read_prompt_file
from heedmap.ui.state.jobs import Job, JobThread, Result
from heedmap.ui.state.loop import Loop
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.settings import Settings
from heedmap.ui.state.worker import Progress

_MOST_RECENT = 8


class Documents:
    changed = Signal()

    def __init__(self, loop: Loop, settings: Settings, messages: Notifications) -> None:
        self._settings, self._messages = settings, messages
        self.thread = JobThread(loop, "files")
        self.progress: Progress | None = None  # None while idle
        self._queue: list[tuple[str, Job[Any]]] = []

    def open(self, path: Path, then: Callable[[Saved], None]) -> None:
        def opened(subject: Saved) -> None:
            self._remember(path)
            then(subject)

        self.do(f"Opening {path.name}", lambda reporter: saved.load(path, reporter), opened)

    def read_text(self, path: Path, then: Callable[[str], None]) -> None:
        self.do(f"Reading {path.name}", lambda r: read_prompt_file(str(path.absolute()), r), then)

    def save(self, subject: Saved, path: Path) -> None:
        def done(_: None) -> None:
            self._remember(path)
            self._messages.notice(f"Saved {path}")

        self.do(f"Saving {path.name}", lambda reporter: saved.save(subject, path, reporter), done)

    def write(self, path: Path, work: Callable[[Reporter], None]) -> None:
        self._settings.update(folder=str(path if path.is_dir() else path.parent))
        self.do(f"Writing {path.name}", work, lambda _: self._messages.notice(f"Wrote {path}"))

    def do(
        self, label: str, work: Callable[[Reporter], Result], then: Callable[[Result], None]
    ) -> None:
        """Jobs wait their turn: a save is never dropped for a later one."""

        def once(reporter: Reporter) -> Iterable[Result]:
            yield work(reporter)

        job = Job(once, then, self._end, self._note_progress, self._messages.notice)
        self._queue.append((label, job))
        if self.progress is None:
            self._advance()

    def cancel(self) -> None:
        if self.progress:
            self._messages.notice(f"Stopped before it was finished: {self.progress.label}.")
        self.thread.cancel()
        self._advance()

    def _advance(self) -> None:
        self.progress = None
        if self._queue:
            label, job = self._queue.pop(0)
            self.progress = Progress(label)
            self.thread.start(job)
        self.changed.emit()

    def _end(self, error: HeedmapError | None) -> None:
        if error:
            self._messages.error(str(error))
        self._advance()

    def _note_progress(self, label: str, done: int, total: int) -> None:
        self.progress = Progress(label, done / total if total else None)
        self.changed.emit()

    def _remember(self, path: Path) -> None:
        name = str(path.absolute())
        recent = tuple(dict.fromkeys((name, *self._settings.values.recent)))[:_MOST_RECENT]
        self._settings.update(recent=recent, folder=str(path.absolute().parent))
