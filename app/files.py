"""Where bundled files lie, how a file is replaced safely, and how it is kept private."""

import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from heedmap.errors import HeedmapError, InputError

_ABANDONED_SECONDS = 3600  # A scratch file that has not grown for so long was left by a kill.
_being_written: set[Path] = set()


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


def make_private(path: Path) -> None:
    """Take from everyone but its owner all access to a file or folder, if there is one."""
    with suppress(OSError):  # It is missing or another's, or its file system has no modes.
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def private_folder(path: Path) -> None:
    """Make a folder that only its owner can open, or tighten the one that is there."""
    path.mkdir(0o700, parents=True, exist_ok=True)
    make_private(path)


@contextmanager
def atomic_write(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` only if the block finishes.

    The file keeps its mode, unless it is `private`. A symbolic link stays, and its target is
    replaced.
    """
    try:
        is_stream = path.exists() and not (path.is_file() or path.is_dir())  # a pipe or a device
        target = Path(os.path.realpath(path)) if path.is_symlink() else path
        folder = Path(tempfile.gettempdir()) if is_stream else target.parent
        if not folder.is_dir():
            raise InputError(f"Cannot write {path}: the folder {folder} does not exist.")
        for left in folder.glob(f".heedmap-{'[0-9a-f]' * 8}*"):
            with suppress(OSError):
                if time.time() - left.stat().st_mtime > _ABANDONED_SECONDS:
                    left.unlink()
        scratch = folder / f".heedmap-{secrets.token_hex(8)}{path.suffix[:16]}"
        _being_written.add(scratch)
        try:
            scratch.touch(0o600 if private or path.exists() else 0o666, exist_ok=False)
            yield scratch
            if is_stream:
                with scratch.open("rb") as written, path.open("wb") as stream:
                    shutil.copyfileobj(written, stream)
            else:
                _replace(target, scratch, private)
        finally:
            scratch.unlink(missing_ok=True)
            _being_written.discard(scratch)
    except OSError as error:
        raise HeedmapError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error


def remove_partial_files() -> None:
    """Delete unfinished files, for an exit that cannot wait for the threads that write them."""
    for scratch in _being_written.copy():
        with suppress(OSError):
            scratch.unlink()


def require_space(path: Path, size: int) -> None:
    """Refuse a file that cannot fit, before it fills the disk."""
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise HeedmapError(
            f"Cannot write {path}: it needs {size / 1e6:,.1f} MB, and the disk has "
            f"{free / 1e6:,.1f} MB free. Choose another place."
        )


def _replace(target: Path, scratch: Path, private: bool) -> None:
    with scratch.open("rb+") as written:
        os.fsync(written.fileno())
    with suppress(OSError):  # It is new, or its file system has no modes.
        before = target.stat()
        shutil.copymode(target, scratch)
        if hasattr(os, "chown"):
            os.chown(scratch, -1, before.st_gid)
            os.chown(scratch, before.st_uid, -1)
    if private:
        make_private(scratch)
    scratch.replace(target)
