"""The named tables of Test: a file each, which only one window at a time writes."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock

from heedmap.errors import HeedmapError, InputError
from heedmap.files import make_private, private_folder
from heedmap.storage.trial_files import SavedTable, open_table, save_table
from heedmap.trial.suite import Suite
from heedmap.ui.state.loop import Loop
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.settings import Saver, keep_a_copy

EMPTY = SavedTable(Suite(("", "")))
NEW_NAME = "My table"
_NAME = re.compile(r'[^\x00-\x1f/\\:*?"<>|.][^\x00-\x1f/\\:*?"<>|]{0,59}')
_Snapshot = tuple[int, Path, SavedTable]


class Tables:
    """A table gets its file at its first change. One that another window has opens as a copy."""

    def __init__(
        self, loop: Loop, folder: Path, messages: Notifications, present: Callable[[], SavedTable]
    ) -> None:
        self.name, self._folder = NEW_NAME, folder
        self._messages, self._present = messages, present
        self._lock: FileLock | None = None  # None while the table has no file
        self._changes = self._written = 0
        self._writing = threading.Lock()
        self._next_save = 0.0
        self._saver = Saver(loop, messages, 0.5, self._snapshot, self._write)

    @property
    def has_file(self) -> bool:
        return self._lock is not None

    def names(self) -> list[str]:
        """The one that was changed last comes first."""
        with suppress(OSError):
            paths = sorted(self._folder.glob("[!.]*.json"), key=lambda path: -path.stat().st_mtime)
            return [path.stem for path in paths]
        return []

    def open_last(self) -> SavedTable:
        only_one = self._folder.with_name("trial.json")  # where 0.1 kept its table
        make_private(only_one)
        try:
            if names := self.names():
                return self.open(names[0])
            if only_one.exists() and not self._folder.exists():
                return self._read(only_one)
        except HeedmapError as error:
            self._messages.error(str(error))
        return EMPTY

    def open(self, name: str) -> SavedTable:
        self.flush()
        lock = self._take(name)
        try:
            table = self._read(self._path(name))
        except HeedmapError:
            if lock:
                lock.release()
            raise
        self._turn_to(name, lock)
        if lock is None:
            self._messages.notice(f"“{name}” is open in another window, so this is a copy of it.")
        elif table.damaged:
            self.keep()  # or the copy that was set aside would be the one to open next
        return table

    def begin(self, name: str = NEW_NAME) -> None:
        """Leave this table for one that has no file yet."""
        self.flush()
        self._turn_to(self._free_name(name), None)

    def rename(self, name: str) -> None:
        name, old = name.strip(), self._path(self.name) if self._lock else None
        if not _NAME.fullmatch(name):
            raise InputError(
                'A name has 1 to 60 characters, no dot first, and none of / \\ : * ? " < > |'
            )
        if name == self.name:
            return
        if self._path(name).exists() or not (lock := self._take(name)):
            raise InputError(f"There is a table “{name}” already. Choose another name.")
        self._changes += 1
        try:
            self._write((self._changes, self._path(name), self._present()))
        except HeedmapError:
            lock.release()
            raise
        self._remove(old)
        self._turn_to(name, lock)

    def delete(self) -> None:
        with self._writing:
            self._written = self._changes
        self._remove(self._path(self.name) if self._lock else None)
        self._turn_to(self._free_name(NEW_NAME), None)

    def keep(self, can_wait: bool = False) -> None:
        """Save soon. What `can_wait` does so in a large table, so that saving takes little time."""
        self._changes += 1
        if self._lock is None:
            try:
                self._claim()
            except HeedmapError as error:
                self._messages.notice_once(f"This table is not being kept. {error}")
                return
        if not can_wait or time.monotonic() > self._next_save:
            self._saver.soon()

    def flush(self) -> None:
        """Raises if the table cannot be saved, so that it is not left."""
        if self._changes > self._written:
            if self._lock is None:
                self._claim()
            self._write(self._snapshot())

    def close(self) -> None:
        self._saver.close()
        self._turn_to(self.name, None)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def _read(self, path: Path) -> SavedTable:
        table = open_table(path)
        if table.damaged:
            keep_a_copy(path, self._messages)
        return table

    def _take(self, name: str) -> FileLock | None:
        """None if another window has it."""
        private_folder(self._folder)
        lock = FileLock(self._folder / f".{name}.lock")
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            return None
        except OSError as error:
            raise HeedmapError(f"Cannot write in {self._folder}: {error.strerror}.") from error
        return lock

    def _free_name(self, name: str, first: int = 1) -> str:
        name = name[:50] if _NAME.fullmatch(name[:50]) else NEW_NAME
        names = (f"{name} {number}" if number > 1 else name for number in count(first))
        return next(each for each in names if not self._path(each).exists())

    def _claim(self) -> None:
        for number in count(1):
            if lock := self._take(name := self._free_name(self.name, number)):
                self.name, self._lock = name, lock
                return

    def _turn_to(self, name: str, lock: FileLock | None) -> None:
        if self._lock:
            self._lock.release()
        self.name, self._lock = name, lock

    def _remove(self, path: Path | None) -> None:
        if path:
            with suppress(OSError):
                path.unlink()

    def _snapshot(self) -> _Snapshot:
        table = self._present()
        changes = self._changes if self._lock else 0
        return changes, self._path(self.name), replace(table, replies=table.replies.copy())

    def _write(self, snapshot: _Snapshot) -> None:
        changes, path, table = snapshot
        with self._writing:
            if changes > self._written:
                began = time.monotonic()
                save_table(table, path, private=True)
                self._written, now = changes, time.monotonic()
                self._next_save = now + 20 * (now - began)
