"""Telling one model's files from another's, and noticing when they change."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from heedmap.errors import InputError
from heedmap.files import cache_folder
from heedmap.model.text_files import refuse_lfs_pointer
from heedmap.progress import Reporter

Stamp = tuple[tuple[str, int, int, int, int], ...]

_DIGITS = 16
_SAMPLES = 64
_SAMPLE_BYTES = 2**14
_BLOCK_BYTES = 2**22
_REMEMBERED_FROM = 2**26  # A smaller file is quick to read, and could change twice in one tick.


def stamp(paths: Iterable[Path]) -> Stamp:
    """What the system says of those that exist. Any write or replacement changes it."""
    found = []
    for path in paths:
        with suppress(OSError):
            seen = path.stat()
            found.append((str(path), seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns))
    return tuple(found)


def fingerprint(small: Sequence[Path], weights: Sequence[Path], reporter: Reporter) -> str:
    """A digest of every byte, then a digest of samples. Older saved runs hold only the second."""
    whole, sampled = hashlib.sha256(), hashlib.sha256()
    try:
        for path in (*small, *weights):
            name = path.name.encode() if path in small else b""
            sampled.update(name + _sample(path))
            whole.update(name + _digest(path, reporter))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return whole.hexdigest()[:_DIGITS] + sampled.hexdigest()[:_DIGITS]


def same_revision(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return one == other or (len(shorter) == _DIGITS and longer[_DIGITS:] == shorter)


def _digest(path: Path, reporter: Reporter) -> bytes:
    """A large file is read once, and its digest remembered for as long as its stamp stays."""
    key = hashlib.sha256(ascii(stamp([path])).encode()).hexdigest()
    size, remembered = path.stat().st_size, cache_folder() / "digests" / key
    digest = hashlib.sha256()
    with suppress(OSError):
        if len(known := remembered.read_bytes()) == digest.digest_size:
            return known
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
            reporter.check()
            if size >= _REMEMBERED_FROM:
                reporter.progress(f"Reading {path.name}", file.tell(), size)
    if size >= _REMEMBERED_FROM:
        with suppress(OSError):
            remembered.parent.mkdir(parents=True, exist_ok=True)
            remembered.write_bytes(digest.digest())
    return digest.digest()


def _sample(path: Path) -> bytes:
    """A file's size and evenly spread blocks of it; all of a file up to 1 MiB."""
    size = path.stat().st_size
    blocks = []
    with path.open("rb") as file:
        for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(offset)
            blocks.append(file.read(_SAMPLE_BYTES))
    sample = b"".join(blocks)
    refuse_lfs_pointer(path, sample)
    return size.to_bytes(8) + sample
