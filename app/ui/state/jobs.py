"""A thread that does one job at a time, and hands its newest result to the UI thread."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from heedmap.errors import Cancelled, HeedmapError
from heedmap.progress import Reporter
from heedmap.ui.state.loop import Loop, Timer

Result = TypeVar("Result")


@dataclass(eq=False)
class Job(Generic[Result]):
    """Work for a `JobThread`, and the calls that hear of it.

    `work` runs on the thread, and each result it yields replaces the one before.
    The other calls come on the UI thread, and never after the job is cancelled.
    """

    work: Callable[[Reporter], Iterable[Result]]
    deliver: Callable[[Result], None]
    end: Callable[[HeedmapError | None], None] = lambda error: None
    progress: Callable[[str, int, int], None] = lambda label, done, total: None
    notice: Callable[[str], None] = lambda message: None
    cancelled: bool = field(default=False, init=False)

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled


class JobThread:
    def __init__(self, loop: Loop, name: str, interval: float = 1 / 60) -> None:
        self._loop = loop
        self._interval = interval  # seconds between deliveries; a job's end never waits
        self._lock = threading.Condition()
        self._next: Job[Any] | None = None
        self._running: Job[Any] | None = None
        self._mail: dict[tuple[Job[Any], str], Callable[[], None]] = {}
        self._closed = False
        self._delivered_at = 0.0
        self._timer = Timer(loop, self._deliver)
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        with self._lock:
            return not (self._next or self._running or self._mail)

    def start(self, job: Job[Any], interrupt: bool = True) -> None:
        """Replaces any job that has not begun and, unless told otherwise, the running one."""
        with self._lock:
            if interrupt:
                self.cancel()
            self._next = job
            self._lock.notify()

    def cancel(self) -> None:
        with self._lock:
            for job in (self._running, *(job for job, _ in self._mail)):
                if job:
                    job.cancelled = True
            self._next = None
            self._mail.clear()

    def close(self, patience: float = 5.0) -> bool:
        """Whether the thread ended in time. One that waits on the network may not."""
        with self._lock:
            self.cancel()
            self._closed = True
            self._lock.notify()
        self._thread.join(patience)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        while True:
            with self._lock:
                self._running = None
                self._lock.wait_for(lambda: self._next or self._closed)
                if self._closed:
                    return
                self._running, self._next = self._next, None
            assert self._running
            self._run(self._running)

    def _run(self, job: Job[Any]) -> None:
        reporter = Reporter(
            progress=lambda *step: self._post(job, "progress", job.progress, *step),
            notice=lambda message: self._post(job, f"notice {message}", job.notice, message),
            check=job.check,
        )
        failure = None
        try:
            for result in job.work(reporter):
                self._post(job, "result", job.deliver, result)
                job.check()
        except Cancelled:
            return
        except Exception as error:
            failure = as_message(error)
        self._post(job, "end", job.end, failure)

    def _post(self, job: Job[Any], kind: str, call: Callable[..., None], *values: object) -> None:
        with self._lock:
            if job.cancelled:
                return
            wake = not self._mail or kind == "end"
            self._mail[job, kind] = lambda: call(*values)
        if wake:
            self._loop.call_soon_threadsafe(self._schedule)

    def _schedule(self) -> None:
        with self._lock:
            ended = any(kind == "end" for _, kind in self._mail)
        wait = self._delivered_at + self._interval - time.perf_counter()
        if ended or wait <= 0:
            self._deliver()
        elif not self._timer.active:
            self._timer.start(wait)

    def _deliver(self) -> None:
        self._timer.stop()
        self._delivered_at = time.perf_counter()
        # One at a time, since any of these calls may cancel the rest.
        with self._lock:
            keys = list(self._mail)
        for key in keys:
            with self._lock:
                call = self._mail.pop(key, None)
            if call:
                call()
        if self._mail:
            self._loop.call_soon_threadsafe(self._schedule)


def as_message(error: BaseException) -> HeedmapError:
    """An error for the user, without the frames that would keep a model or a run alive."""
    if isinstance(error, HeedmapError):
        error.__cause__ = error.__context__ = None
        return error.with_traceback(None)
    if isinstance(error, MemoryError):
        return HeedmapError("Out of memory. Try a shorter prompt or a smaller model.")
    if os.environ.get("HEEDMAP_DEBUG"):
        traceback.print_exception(error)
    return HeedmapError(f"Heedmap ran into a fault of its own: {type(error).__name__}: {error}")
