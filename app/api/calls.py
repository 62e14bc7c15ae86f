"""What every call of the library shares: checked arguments, progress, and a clean Ctrl-C."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from heedmap.api.terminal import ProgressDisplay
from heedmap.errors import Cancelled, HeedmapError, InputError
from heedmap.progress import SILENT, Reporter
from heedmap.runs.model import Model

_Value = TypeVar("_Value")
PathName = str | os.PathLike[str]
# Models share the device and the cores, and none is safe for two threads at once.
_ONE_AT_A_TIME = threading.RLock()


def checked(name: str, value: _Value, kind: Any) -> _Value:
    """The value, if it is of this type. NumPy's values count as Python's, a range as a list."""
    plain: object = value
    if isinstance(value, np.generic | np.ndarray):
        plain = value.tolist()
    elif isinstance(value, range):
        plain = list(value)
    try:
        converted: _Value = msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"`{name}` is wrong: {error}.") from None
    return converted


def as_path(path: PathName) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A file's name must be text or a path, and not {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


class Caller:
    """Runs the calls on one model, or on none, and shows how they are getting on."""

    def __init__(self, quiet: bool = False, reporter: Reporter | None = None) -> None:
        self._display = display = ProgressDisplay()
        self._reporter = reporter or (SILENT if quiet else Reporter(display.update, display.notice))

    @contextmanager
    def reporting(self) -> Iterator[Reporter]:
        """For work that Ctrl-C may stop anywhere."""
        try:
            yield self._reporter
        except MemoryError:
            raise HeedmapError("Out of memory. Try a shorter prompt or a smaller model.") from None
        finally:
            self._display.clear()

    @contextmanager
    def working(self, *models: Model) -> Iterator[Reporter]:
        """Ctrl-C is held back until the engine is between two steps. A second one is not."""
        pressed = False

        def press(*_: object) -> None:
            nonlocal pressed
            if pressed:
                raise KeyboardInterrupt
            pressed = True

        def check() -> None:
            if pressed:
                raise Cancelled

        is_main = threading.current_thread() is threading.main_thread()
        holds_back = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        with _ONE_AT_A_TIME, self.reporting() as reporter:
            try:
                if holds_back:
                    signal.signal(signal.SIGINT, press)
                yield replace(reporter, check=check)
                check()
            except (Cancelled, KeyboardInterrupt) as stop:
                for model in models:
                    model.engine.forget()
                raise (KeyboardInterrupt() if isinstance(stop, Cancelled) else stop) from None
            finally:
                if holds_back:
                    signal.signal(signal.SIGINT, signal.default_int_handler)
