"""The stored values while the window is open: watched for changes, and saved soon after each."""

import os
import shutil
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import platformdirs
from filelock import FileLock
from psygnal import Signal

from heedmap import recovery
from heedmap.errors import HeedmapError
from heedmap.files import make_private
from heedmap.text.conversation import Conversation
from heedmap.ui.state.jobs import Job, JobThread
from heedmap.ui.state.loop import Loop, Timer
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.stored import Stored, read_stored, write_stored

Content = TypeVar("Content")
_Drafts = tuple[Conversation | None, tuple[Conversation, ...]]


def settings_path() -> Path:
    folder = os.environ.get("HEEDMAP_CONFIG") or platformdirs.user_config_dir("heedmap", False)
    return Path(folder) / "settings.json"


class Saver(Generic[Content]):
    """Writes a file on a thread of its own, soon after each change."""

    def __init__(
        self,
        loop: Loop,
        messages: Notifications,
        delay: float,
        snapshot: Callable[[], Content],
        write: Callable[[Content], None],
    ) -> None:
        self._messages, self._delay, self._snapshot, self._write = messages, delay, snapshot, write
        self._thread, self._timer = JobThread(loop, "saving"), Timer(loop, self.now)

    def soon(self) -> None:
        if not self._timer.active:
            self._timer.start(self._delay)

    def now(self) -> None:
        self._timer.stop()
        content = self._snapshot()
        job = Job(lambda _: [self._write(content)], lambda _: None, self._end)
        self._thread.start(job, interrupt=False)

    def close(self) -> None:
        self._timer.stop()
        self._thread.close()
        with suppress(HeedmapError):  # said when an earlier save failed, and too late now
            self._write(self._snapshot())

    def _end(self, error: HeedmapError | None) -> None:
        if error:
            self._messages.notice_once(f"Your work and settings are not being kept. {error}")


class Settings:
    changed = Signal()

    def __init__(self, loop: Loop, path: Path, messages: Notifications) -> None:
        self.path = path
        self.values, whole = read_stored(path)
        for pattern in ("settings-*.json", "trial*.json"):  # 0.1 left these readable by everyone.
            for older in path.parent.glob(pattern):
                make_private(older)
        if not whole:
            keep_a_copy(path, messages)
        if left := recovery.left("drafts"):
            draft, compared = msgspec.convert(left, _Drafts)
            self.values = replace(self.values, draft=draft, compared=compared)
        self._lock = FileLock(path.with_suffix(".lock"))
        with suppress(OSError):  # another window holds it, or nothing can be written here
            self._lock.acquire(blocking=False)
        self.crashed_on_gpu = self._lock.is_locked and self.values.gpu_in_use
        self._seen = {card.wording for card in self.values.history}
        self.saver = Saver(loop, messages, 0.15, lambda: self.values, self._write)

    def update(self, **changes: Any) -> None:
        if (values := replace(self.values, **changes)) != self.values:
            self.values = values
            if "draft" in changes:  # An edit may reach the GPU, and lose it, before it is saved.
                recovery.leave("drafts", msgspec.to_builtins((values.draft, values.compared)))
            self.saver.soon()
            self.changed.emit()

    def place(self, name: str) -> bytes:
        """What Qt saved of the window's or a splitter's geometry; empty if nothing."""
        with suppress(KeyError, ValueError):
            return b64decode(dict(self.values.layout)[name])
        return b""

    def keep_place(self, name: str, state: bytes | bytearray | memoryview) -> None:
        places = dict(self.values.layout) | {name: b64encode(state).decode()}
        self.update(layout=tuple(places.items()))

    def close(self) -> None:
        self.values = replace(self.values, gpu_in_use=False)
        self.saver.close()
        self._lock.release()

    def _write(self, values: Stored) -> None:
        """Wordings that another window has stored meanwhile are kept."""
        self._seen.update(card.wording for card in values.history)
        on_disk, _ = read_stored(self.path)
        theirs = tuple(card for card in on_disk.history if card.wording not in self._seen)
        write_stored(replace(values, history=values.history + theirs), self.path)


def keep_a_copy(path: Path, messages: Notifications) -> None:
    """Set aside a file that could not be read whole, before it is written again."""
    copy = path.with_stem(f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S')}")
    try:
        shutil.copy(path, copy)  # with its mode, since it holds prompts
    except OSError as error:
        messages.notice(f"{path} cannot be read: {error.strerror}.")
    else:
        messages.notice(f"Some settings were damaged or from a newer Heedmap. A copy is at {copy}.")
