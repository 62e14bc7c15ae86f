"""The outside of a .heed file: safetensors, with a version, a checksum and a JSON document.

The bytes are moved here and not by the safetensors library, so that a gigabyte goes in pieces,
with progress and cancel, and is hashed on the way.
"""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import msgspec
import numpy as np

from heedmap.arrays import Bytes
from heedmap.errors import InputError
from heedmap.files import atomic_write, reading_file, require_space
from heedmap.progress import Reporter
from heedmap.storage.saved.tensors import NamedArrays

NEWEST_VERSION = 3
LARGEST_HEADER = 32 << 20

_DTYPES: dict[str, np.dtype[Any]] = {"F32": np.dtype("<f4"), "I32": np.dtype("<i4")}
_BLANK_CHECKSUM = b"0" * 64
_PIECE = 4 << 20

_TensorLayout = list[tuple[str, np.dtype[Any], tuple[int, ...]]]


class _Metadata(msgspec.Struct, rename=lambda name: f"heedmap.{name}"):
    sha256: str
    document: str


class _TensorEntry(msgspec.Struct):
    dtype: Literal["F32", "I32"]
    shape: Annotated[
        tuple[Annotated[int, msgspec.Meta(ge=1, lt=2**31)], ...],
        msgspec.Meta(min_length=1, max_length=4),
    ]
    data_offsets: tuple[int, int]


def write_container(
    path: Path,
    document: object,
    tensors: NamedArrays,
    reporter: Reporter,
    version: int = NEWEST_VERSION,
) -> None:
    header = _header(document, tensors, version)
    if len(header) > LARGEST_HEADER:
        raise InputError(f"The run holds too much text for one file ({len(header):,} bytes).")
    start = len(header).to_bytes(8, "little") + header
    arrays = [np.ascontiguousarray(t, t.dtype.newbyteorder("<")) for t in tensors.values()]
    digest = hashlib.sha256(start)
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        require_space(path, len(start) + sum(array.nbytes for array in arrays))
        file.write(start)
        for piece in _pieces(arrays, "Saving", reporter):
            digest.update(piece.data)
            file.write(piece.data)
        file.seek(start.index(_BLANK_CHECKSUM))
        file.write(digest.hexdigest().encode())


def read_container(path: Path, reporter: Reporter) -> tuple[object, NamedArrays, int]:
    with reading_file(path):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Choose a .heed file.")
        with path.open("rb") as file:
            return _read(path, file, reporter)


def _header(document: object, tensors: NamedArrays, version: int) -> bytes:
    metadata = {
        "heedmap.format": str(version),
        "heedmap.sha256": _BLANK_CHECKSUM.decode(),
        "heedmap.document": json.dumps(document, separators=(",", ":"), allow_nan=False),
    }
    entries: dict[str, object] = {"__metadata__": metadata}
    offset = 0
    for name, tensor in tensors.items():
        entries[name] = {
            "dtype": {"float32": "F32", "int32": "I32"}[tensor.dtype.name],
            "shape": tensor.shape,
            "data_offsets": (offset, offset + tensor.nbytes),
        }
        offset += tensor.nbytes
    header = json.dumps(entries, separators=(",", ":")).encode()
    return header + b" " * (-len(header) % 8)


def _read(path: Path, file: BinaryIO, reporter: Reporter) -> tuple[object, NamedArrays, int]:
    size = os.fstat(file.fileno()).st_size
    start = _read_start(path, file, size)
    entries = _parse(path, start[8:])
    metadata = entries.pop("__metadata__", None)
    if not isinstance(metadata, dict) or "heedmap.format" not in metadata:
        raise InputError(
            f"{path} is a safetensors file, but not a saved run. Choose one that Heedmap saved."
        )
    _require_known_format(path, metadata["heedmap.format"])
    try:
        own = msgspec.convert(metadata, _Metadata)
        checksum, document = own.sha256, own.document
        layout, length = _layout(entries)
    except ValueError as error:
        raise _damaged(path, f"in its header, {error}") from error
    # From here on, no allocation is larger than the file.
    if size < len(start) + length:
        raise _cut_off(path, size, len(start) + length)
    if size > len(start) + length:
        raise _damaged(path, "it goes on after its last tensor")

    tensors = {name: np.empty(shape, dtype) for name, dtype, shape in layout}
    digest = hashlib.sha256(start.replace(checksum.encode(errors="replace"), _BLANK_CHECKSUM, 1))
    for piece in _pieces(list(tensors.values()), "Opening", reporter):
        file.readinto(piece.data)  # type: ignore[attr-defined]
        digest.update(piece.data)
    if digest.hexdigest() != checksum:
        raise _damaged(path, "its checksum does not match its contents")
    return _parse(path, document), tensors, int(metadata["heedmap.format"])


def _read_start(path: Path, file: BinaryIO, size: int) -> bytes:
    """The header, after the eight bytes that give its length."""
    start = file.read(9)
    if len(start) < 9:
        raise InputError(f"{path} is {'cut off' if size else 'empty'}. Copy or save it again.")
    if start[8:] != b"{":
        raise InputError(f"{path} is not a saved run. Choose a .heed file that Heedmap saved.")
    length = int.from_bytes(start[:8], "little")
    if length > LARGEST_HEADER:
        raise _damaged(
            path, f"its header claims {length:,} bytes, and the limit is {LARGEST_HEADER:,}"
        )
    if size < 8 + length:
        raise _cut_off(path, size, 8 + length)
    return start + file.read(max(length - 1, 0))


def _parse(path: Path, text: bytes | str) -> dict[str, Any]:
    try:
        parsed = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, "its header is not valid JSON") from error
    if not isinstance(parsed, dict):
        raise _damaged(path, "its header holds no JSON object")
    return parsed


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _require_known_format(path: Path, version: object) -> None:
    if version in [str(known) for known in range(1, NEWEST_VERSION + 1)]:
        return
    if isinstance(version, str) and version.isdecimal() and len(version) < 6 and int(version) > 1:
        raise InputError(
            f"{path} has the newer format {version}, and this Heedmap reads formats up to "
            f"{NEWEST_VERSION}. Update Heedmap."
        )
    raise _damaged(path, "its format version is unreadable")


def _layout(entries: dict[str, Any]) -> tuple[_TensorLayout, int]:
    """The tensors in the file's order, and their bytes in all."""
    placed = msgspec.convert(entries, dict[str, _TensorEntry])
    layout, length = [], 0
    for name, entry in sorted(placed.items(), key=lambda pair: pair[1].data_offsets):
        dtype = _DTYPES[entry.dtype]
        start, length = length, length + math.prod(entry.shape) * dtype.itemsize
        if entry.data_offsets != (start, length):
            raise ValueError(f"{ascii(name[:60])[1:-1]} does not lie where it should")
        layout.append((name, dtype, entry.shape))
    return layout, length


def _pieces(arrays: Sequence[np.ndarray], label: str, reporter: Reporter) -> Iterator[Bytes]:
    done, total = 0, sum(array.nbytes for array in arrays)
    for array in arrays:
        data = array.reshape(-1).view(np.uint8)
        for start in range(0, len(data), _PIECE):
            reporter.check()
            piece = data[start : start + _PIECE]
            yield piece
            done += len(piece)
            if len(piece) == _PIECE or done == total:
                # In kilobytes, since Qt's progress bars count in 32 bits.
                reporter.progress(label, -(-done // 1024), -(-total // 1024))


def _cut_off(path: Path, size: int, needed: int) -> InputError:
    return InputError(
        f"{path} is cut off: it has {size:,} bytes, and needs at least {needed:,}. "
        "Copy or save it again."
    )


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged or was altered: {cause}. Copy or save it again.")
