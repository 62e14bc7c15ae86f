"""Single rows of a table that is too large to load, read from its file as they are needed."""

import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from heedmap.arrays import Bytes, Floats, Ints
from heedmap.errors import InputError
from heedmap.files import reading_file

if TYPE_CHECKING:
    from heedmap.model.checkpoint import Tensors

RowReader = Callable[[Ints], Floats]


@runtime_checkable
class RowsInFiles(Protocol):
    def open_rows(self, name: str, shape: tuple[int, int]) -> RowReader: ...


def open_rows(tensors: "Tensors", name: str, shape: tuple[int, int]) -> RowReader:
    if isinstance(tensors, RowsInFiles):
        return tensors.open_rows(name, shape)
    return rows_of(tensors.read(name, shape))


def rows_of(table: np.ndarray) -> RowReader:
    return lambda rows: table[rows].astype(np.float32)


class FileRows:
    """The file stays open, so its rows outlast a download that replaces it."""

    def __init__(
        self, path: Path, offset: int, row_bytes: int, decode: Callable[[Bytes], np.ndarray]
    ) -> None:
        self._path = path
        self._offset = offset
        self._row_bytes = row_bytes
        self._decode = decode
        with reading_file(path):
            self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._opened_as = self._stamp()

    def __call__(self, rows: Ints) -> Floats:
        wanted, places = np.unique(rows, return_inverse=True)
        data, count = np.empty((len(wanted), self._row_bytes), np.uint8), 0
        with reading_file(self._path):
            for row, into in zip(wanted.tolist(), data, strict=True):
                self._file.seek(self._offset + row * self._row_bytes)
                count += self._file.readinto(into.data)
        if count < data.size or self._stamp() != self._opened_as:
            raise InputError(f"{self._path} has changed since it was loaded. Load the model again.")
        return np.asarray(self._decode(data), np.float32)[places]

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns
