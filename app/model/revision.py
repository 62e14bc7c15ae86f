"""Telling one model's files from another's, and noticing when they change."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event

from heedmap.cores import map_on_cores
from heedmap.errors import Cancelled, InputError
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
    paths = (*small, *weights)
    names = [path.name.encode() if path in small else b"" for path in paths]
    try:
        for path, name in zip(paths, names, strict=True):
            sampled.update(name + _sample(path))
        for digest, name in zip(_digests(paths, reporter), names, strict=True):
            whole.update(name + digest)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    return whole.hexdigest()[:_DIGITS] + sampled.hexdigest()[:_DIGITS]


def same_revision(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return one == other or (len(shorter) == _DIGITS and longer[_DIGITS:] == shorter)


def _digests(paths: Sequence[Path], reporter: Reporter) -> list[bytes]:
    """A model's shards are read side by side: one core takes 12 s for 16 GB."""
    done, told, given_up = dict.fromkeys(paths, 0), 0, Event()
    sizes = {path: path.stat().st_size for path in paths}
    large = [path for path in paths if sizes[path] >= _REMEMBERED_FROM]

    def digest(path: Path) -> bytes:
        def note(count: int) -> None:
            done[path] = count
            if given_up.is_set():
                raise Cancelled

        return _digest(path, note)

    def check() -> None:
        nonlocal told
        try:
            reporter.check()
            if (read := sum(done[path] for path in large)) > told:
                told = read
                label = f"Reading {large[0].name if len(large) == 1 else 'the weights'}"
                reporter.progress(label, read, sum(sizes[path] for path in large))
        except BaseException:
            given_up.set()
            raise

    digests = map_on_cores(digest, paths, check)
    check()
    return digests


def _digest(path: Path, on_read: Callable[[int], None]) -> bytes:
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
            on_read(file.tell())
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
