"""Errors whose message is written for the user: it names the cause and the way out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class HeedmapError(Exception):
    """A failure that is not the user's doing. Commands exit 1."""


class InputError(HeedmapError):
    """A bad prompt, option, file or model. Commands exit 2."""


class DeviceError(HeedmapError):
    """The GPU is missing, lost, out of memory or wrong. The CPU is the way out."""


class CannotCompile(HeedmapError):
    """This machine cannot run the compiled CPU kernels. NumPy is the way out."""


class Cancelled(Exception):
    """The work is no longer wanted."""


Check = Callable[[], None]
"""Called often during long work; raises `Cancelled` to stop it."""


def never_cancel() -> None:
    """The `Check` of work that always runs to its end."""


@contextmanager
def located(where: str) -> Iterator[None]:
    """Say where the bad input is, such as "Line 3", before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
