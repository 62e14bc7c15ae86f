"""Where bundled files lie, and how a file is written without risking the one it replaces."""

import os
import re
import secrets
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from heedmap.errors import HeedmapError, InputError

ABANDONED_SECONDS = 3600
"""A partial file that has not grown for this long has no writer."""

_MACHINE = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_SCRATCH = re.compile(r"\.heedmap-[0-9a-f]{8}(?:-([0-9a-f]{8})-([0-9]{1,9}))?(?:\..*)?")
_being_written: list[tuple[Path, str]] = []


def resource(name: str) -> Path:
    """A wheel holds resources inside the package; a checkout holds them beside it."""
    package = Path(__file__).resolve().parent
    inside = package / "resources"
    return (inside if inside.is_dir() else package.parent / "resources") / name


def cache_folder() -> Path:
    """The folder for what can always be made again."""
    folder = os.environ.get("HEEDMAP_CACHE_DIR") or platformdirs.user_cache_dir("heedmap", False)
    return Path(folder)


@contextmanager
def reading_file(name: str | Path) -> Iterator[None]:
    """Within the block, a file that the system cannot read becomes an error that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` only if the block finishes.

    The file keeps its mode and owner. A symbolic link stays, and its target is replaced.
    """
    try:
        is_stream = path.exists() and not (path.is_file() or path.is_dir())  # a pipe or a device
        target = Path(os.path.realpath(path)) if path.is_symlink() else path
        folder = Path(tempfile.gettempdir()) if is_stream else target.parent
        if not folder.is_dir():
            raise InputError(f"Cannot write {path}: the folder {folder} does not exist.")
        _clear_abandoned(folder)
        stem = f".heedmap-{secrets.token_hex(4)}-{_MACHINE}-{os.getpid()}"
        scratch = folder / f"{stem}{path.suffix[:16]}"  # A long one would make the name too long.
        with partial_files(folder, f"{stem}*"):
            try:
                scratch.touch(0o600 if path.exists() else 0o666, exist_ok=False)
                yield scratch
                if is_stream:
                    with scratch.open("rb") as written, path.open("wb") as stream:
                        shutil.copyfileobj(written, stream)
                else:
                    _replace(target, scratch)
            finally:
                with suppress(OSError):
                    scratch.unlink()
    except OSError as error:
        raise HeedmapError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error


@contextmanager
def partial_files(folder: Path, pattern: str) -> Iterator[None]:
    """Within the block, files that match are unfinished, and `remove_partial_files` takes them."""
    _being_written.append((folder, pattern))
    try:
        yield
    finally:
        _being_written.remove((folder, pattern))


def remove_partial_files() -> None:
    """Delete unfinished files, for an exit that cannot wait for the threads that write them."""
    for folder, pattern in _being_written.copy():
        for path in folder.glob(pattern):
            with suppress(OSError):
                path.unlink()


def require_space(path: Path, size: int) -> None:
    """Refuse a file that cannot fit, before it fills the disk."""
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise HeedmapError(
            f"Cannot write {path}: it needs {size / 1e6:,.1f} MB, and the disk has "
            f"{free / 1e6:,.1f} MB free. Choose another place."
        )


def _replace(target: Path, scratch: Path) -> None:
    with scratch.open("rb+") as written:
        os.fsync(written.fileno())
    with suppress(OSError):  # It is new, or its file system has no modes.
        before = target.stat()
        shutil.copymode(target, scratch)
        if hasattr(os, "chown"):
            os.chown(scratch, -1, before.st_gid)
            os.chown(scratch, before.st_uid, -1)
    scratch.replace(target)


def _clear_abandoned(folder: Path) -> None:
    """Remove the scratch files that killed processes left in `folder`."""
    for path in folder.glob(".heedmap-*"):
        with suppress(OSError):
            if not (found := _SCRATCH.fullmatch(path.name)):
                continue
            ended = found[1] == _MACHINE and _has_ended(int(found[2]))
            if ended or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                path.unlink()


def _has_ended(process: int) -> bool:
    if os.name != "posix":
        return False  # On Windows, the same call would end it.
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
