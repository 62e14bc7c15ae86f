"""Progress and notices on standard error, and JSON on standard output."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from app.progress import Reporter, seconds_left

_QUIET_SECONDS = 0.4  # work that ends sooner shows no bar
_LOG_SECONDS = 5.0  # between progress lines, where there is no terminal to redraw


def output_console() -> Console:
    """Prompts and answers are literal text, never markup."""
    return Console(markup=False, highlight=False, emoji=False)


def print_json(report: dict[str, Any]) -> None:
    print(json.dumps(report, allow_nan=False))


@contextmanager
def terminal_reporter() -> Iterator[Reporter]:
    display = _ProgressDisplay()
    try:
        yield Reporter(progress=display.update, notice=display.notice)
    finally:
        display.clear()


class _ProgressDisplay:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar: Progress | None = None
        self._label = ""
        self._said: set[str] = set()
        self._started = self._logged = 0.0

    def update(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if label != self._label or done >= total:
            self.clear()
            self._label, self._started, self._logged = label, now, now
        if now - self._started < _QUIET_SECONDS:
            return
        if self._console.is_terminal:
            self._draw(label, done, total)
        elif now - self._logged >= _LOG_SECONDS:
            self._logged = now
            left = seconds_left(now - self._started, done, total)
            estimate = "" if left is None else f", about {left:.0f} s left"
            print(f"{label}: {done / total:.0%}{estimate}", file=sys.stderr)

    def notice(self, message: str) -> None:
        """Said once, though both wordings of a comparison may give rise to it."""
        self.clear()
        if message not in self._said:
            self._said.add(message)
            print(message, file=sys.stderr)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _draw(self, label: str, done: int, total: int) -> None:
        if self._bar is None:
            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TimeRemainingColumn(),
                console=self._console,
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(label, total=total, completed=done)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)
