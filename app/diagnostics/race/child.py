"""A child process that answers in lines of JSON, and never outlives a cancel."""

import json
import queue
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from heedmap.errors import Check, HeedmapError

_POLL_SECONDS = 0.05


class Child:
    def __init__(self, name: str, command: Sequence[str], check: Check) -> None:
        self._name = name
        self._check = check
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115  (closed on leaving)
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._complaints
            )
        except OSError as error:
            self._complaints.close()
            raise HeedmapError(f"Cannot start {command[0]}: {error.strerror}.") from error
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        self._complaints.close()

    def send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        with suppress(OSError):  # If it has died, `receive` says why.
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self) -> Any:
        line = self.read_line()
        try:
            return json.loads(line)
        except ValueError as error:
            raise HeedmapError(f"{self._name} printed {line[:80]!r}, not a result.") from error

    def read_line(self) -> bytes:
        while True:
            self._check()
            with suppress(queue.Empty):
                line = self._lines.get(timeout=_POLL_SECONDS)
                if line is None:
                    raise HeedmapError(f"{self._name} stopped: {self._last_words()}")
                return line

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)

    def _last_words(self) -> str:
        status = self._process.wait()
        self._complaints.seek(0)
        said = self._complaints.read().decode(errors="replace").strip()
        return said.splitlines()[-1] if said else f"exit status {status}."
