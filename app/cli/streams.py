"""Keeping a command at work when nobody reads what it prints."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO, cast


def prepare_streams() -> None:
    """A program with no terminal, such as the windowed bundle, starts with None for them."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or Path(os.devnull).open("w")  # noqa: SIM115 (until the end)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)


class _Forgiving:
    """A stream that, once it has failed, drops what it is given."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt("write", text)
        return len(text)

    def flush(self) -> None:
        self._attempt("flush")

    def _attempt(self, method: str, *text: str) -> None:
        try:
            if self.failure is None:
                getattr(self._stream, method)(*text)
        except OSError as error:
            self.failure = error


@contextmanager
def outliving_readers() -> Iterator[None]:
    """A closed pipe or a full disk under standard output is raised only after the block."""
    out, err = _Forgiving(sys.stdout), _Forgiving(sys.stderr)
    with redirect_stdout(cast(TextIO, out)), redirect_stderr(cast(TextIO, err)):
        yield
    if out.failure:
        raise out.failure
