"""What a process leaves for the one that takes its place, should the GPU's driver end it.

wgpu aborts the process when a device is lost. `cli/supervisor.py` notices, and starts the command
again. Without a supervisor, as in tests, nothing is left and nothing is found.
"""

import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

ADAPTER_IN_USE = "adapter-in-use"
LOST_ADAPTER = "lost-adapter"
NATIVE_OUTPUT = "native-output"

_folder: Path | None = None  # made only once a GPU is opened
_unwritten: dict[str, object] = {}


def use_folder(folder: Path) -> None:
    global _folder
    _folder = folder


def opening_gpu(adapter: str) -> None:
    """Note that a GPU is being opened.

    From now on, a crash is the driver's. What native code prints is held back until the end.
    """
    if _folder is None:
        return
    with suppress(OSError):
        _folder.mkdir(mode=0o700, exist_ok=True)
        (_folder / ADAPTER_IN_USE).write_text(adapter, encoding="utf-8")
        with (_folder / NATIVE_OUTPUT).open("ab") as output:
            os.dup2(output.fileno(), 2)
    for name in list(_unwritten):
        leave(name, _unwritten.pop(name))


def lost_adapter() -> str | None:
    """The name of the GPU that ended the process before this one."""
    try:
        return (_folder / LOST_ADAPTER).read_text(encoding="utf-8") if _folder else None
    except OSError:
        return None


def loss_message(adapter: str) -> str:
    return f"The GPU ({adapter}) was lost: its driver was reset, or crashed."


def leave(name: str, value: object) -> None:
    if _folder is None:
        return
    if not _folder.exists():
        _unwritten[name] = value
        return
    with suppress(OSError):
        _file(_folder, name).write_text(json.dumps(value), encoding="ascii")


def left(name: str) -> Any:
    """What the process before this one left under `name`, or None."""
    if _folder and lost_adapter():
        with suppress(OSError, ValueError):
            return json.loads(_file(_folder, name).read_bytes())
    return None


def read_once(name: str, read: Callable[[], str]) -> str:
    """Read what cannot be read again, such as a pipe, and leave it for the next process."""
    text: str | None = left(name)
    if text is None:
        leave(name, text := read())
    return text


def _file(folder: Path, name: str) -> Path:
    return folder / f"{zlib.crc32(os.fsencode(name)):08x}.json"
