"""transformers' side of the race, as seen from this process."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from heedmap.diagnostics.race.child import Child
from heedmap.diagnostics.race.result import PEER
from heedmap.errors import Check

HOW_TO_ADD = (
    "transformers is not installed, so these are Heedmap's figures alone. Add it with "
    "`pip install torch transformers`, or name a Python that has it in HEEDMAP_RACE_PYTHON."
)
_SCRIPT = Path(__file__).with_name("peer_process.py")


class Peer:
    """Calls the methods of `Racer` in peer_process.py."""

    def __init__(self, child: Child, folder: Path, gpu: bool) -> None:
        self._child = child
        child.send({"folder": str(folder), "gpu": gpu})
        greeting = child.receive()
        self.description: str = greeting["description"]
        self.on_gpu: bool = greeting["on_gpu"]

    def call(
        self, method: str, on_token: Callable[[int], None] = lambda token: None, /, **arguments: Any
    ) -> Any:
        self._child.send({"method": method, "arguments": arguments})
        while "token" in (message := self._child.receive()):
            on_token(message["token"])
        return message["result"]


@contextmanager
def start_peer(python: str | None, folder: Path, gpu: bool, check: Check) -> Iterator[Peer | None]:
    """Start the process that runs transformers. None if that Python lacks torch or transformers."""
    python = python or os.environ.get("HEEDMAP_RACE_PYTHON")
    if not python and getattr(sys, "frozen", False):  # A bundle is not an interpreter.
        yield None
        return
    with Child(PEER, [python or sys.executable, str(_SCRIPT)], check) as child:
        yield Peer(child, folder, gpu) if child.receive()["installed"] else None
