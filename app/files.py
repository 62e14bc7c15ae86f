"""Where bundled files lie, and how a file is written without risking the one it replaces."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.errors import HeedmapError, InputError


def resource(name: str) -> Path:
    """A wheel holds resources inside the package; a checkout holds them beside it."""
    package = Path(__file__).parent
    inside = package / "resources"
    return (inside if inside.is_dir() else package.parent / "resources") / name


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` only if the block finishes."""
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    scratch = path.with_name(f".heedmap-{secrets.token_hex(4)}{path.suffix}")
    try:
        scratch.touch(exist_ok=False)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise HeedmapError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error
    finally:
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
