"""The stored values while the window is open: watched for changes, and saved soon after each."""

import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs
from PySide6.QtCore import QByteArray, QLockFile, QObject, QTimer, Signal

from app.errors import HeedmapError
from app.ui.state.lane import Job, Lane
from app.ui.state.messages import Messages
from app.ui.state.stored import Stored, read_stored, write_stored

# Shorter than the pause before a rerun, so a draft is on disk before a driver can crash on it.
_SAVE_AFTER_MS = 150


def settings_path() -> Path:
    folder = os.environ.get("HEEDMAP_CONFIG") or platformdirs.user_config_dir("heedmap", False)
    return Path(folder) / "settings.json"


class Settings(QObject):
    changed = Signal()

    def __init__(self, path: Path, messages: Messages) -> None:
        super().__init__()
        self._path, self._messages = path, messages
        self.values, whole = read_stored(path)
        if not whole:
            self._keep_a_copy()
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = QLockFile(str(path.with_suffix(".lock")))
        self._lock.setStaleLockTime(0)  # stale only when its process is gone
        self.crashed_on_gpu = self._lock.tryLock(0) and self.values.gpu_in_use
        self._seen = set(self.values.wordings)
        self._lane = Lane("settings", self)
        self._timer = QTimer(self, singleShot=True, interval=_SAVE_AFTER_MS)
        self._timer.timeout.connect(self._save)

    def update(self, **changes: Any) -> None:
        if (values := replace(self.values, **changes)) != self.values:
            self.values = values
            if not self._timer.isActive():
                self._timer.start()
            self.changed.emit()

    def place(self, name: str) -> QByteArray:
        """What Qt saved of the window's or a splitter's geometry; empty if nothing."""
        return QByteArray.fromBase64(self._places().get(name, "").encode("ascii", "ignore"))

    def keep_place(self, name: str, state: QByteArray) -> None:
        places = self._places() | {name: bytes(state.toBase64().data()).decode()}
        self.update(layout=tuple(places.items()))

    def close(self) -> None:
        self._timer.stop()
        self._lane.close()
        with suppress(HeedmapError):  # said when an earlier save failed, and too late now
            self._write(replace(self.values, gpu_in_use=False))
        self._lock.unlock()

    def _places(self) -> dict[str, str]:
        return dict(pair for pair in self.values.layout if len(pair) == 2)

    def _save(self) -> None:
        values = self.values

        def write(_: object) -> tuple[()]:
            self._write(values)
            return ()

        def end(error: HeedmapError | None) -> None:
            if error:
                self._messages.notice_once(f"The draft and settings are not being kept. {error}")

        self._lane.start(Job(write, lambda _: None, end), interrupt=False)

    def _write(self, values: Stored) -> None:
        """Wordings that another window has stored meanwhile are kept."""
        self._seen.update(values.wordings)
        theirs = tuple(w for w in read_stored(self._path)[0].wordings if w not in self._seen)
        write_stored(replace(values, wordings=values.wordings + theirs), self._path)

    def _keep_a_copy(self) -> None:
        copy = self._path.with_name(f"settings-{time.strftime('%Y%m%d-%H%M%S')}.json")
        try:
            shutil.copyfile(self._path, copy)
        except OSError as error:
            self._messages.notice(f"{self._path} cannot be read: {error.strerror}.")
        else:
            self._messages.notice(
                f"Some settings were damaged or from a newer Heedmap. The file is kept as {copy}."
            )
