"""How long work talks to whoever started it."""

from collections.abc import Callable
from dataclasses import dataclass

from heedmap.errors import Check, never_cancel


@dataclass(frozen=True)
class Reporter:
    """The window and the terminal each supply one; the default is silent."""

    progress: Callable[[str, int, int], None] = lambda label, done, total: None
    notice: Callable[[str], None] = lambda message: None
    check: Check = never_cancel


SILENT = Reporter()


def seconds_left(elapsed: float, done: int, total: int) -> float | None:
    return elapsed * (total - done) / done if done else None
