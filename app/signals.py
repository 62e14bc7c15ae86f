"""Ending tidily when the process is told to end, or its terminal closes."""

import os
import signal
from types import FrameType

from heedmap.files import remove_partial_files


class Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def ending_signals() -> list[signal.Signals]:
    """The signals that ask for the end, unless the process ignores them, as under nohup."""
    names = [name for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = (signal.Signals[name] for name in names)
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def unwind_on_signals() -> None:
    """Make the ending signals raise an exception.

    By default they end Python at once, and no `finally` runs.
    """
    for number in ending_signals():
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _terminate)


def die_of(number: int) -> int:
    """End as that signal would have ended the process, so that its parent sees the cause."""
    if number in ending_signals():
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return 128 + number


def _terminate(number: int, _frame: FrameType | None) -> None:
    remove_partial_files()
    raise Terminated(number)
