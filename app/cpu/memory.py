"""Arrays for kernels to work on."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from heedmap.arrays import Bytes, Floats
from heedmap.cpu.layout import CACHE_LINE, LANES

_LARGEST_SLAB = 32 << 20


def aligned_bytes(size: int) -> Bytes:
    """Zeros that start on a cache line, with room after them for one vector to be read."""
    whole = np.zeros(size + CACHE_LINE + 4 * LANES, np.uint8)
    return whole[-whole.ctypes.data % CACHE_LINE :][:size]


def floats(*shape: int) -> Floats:
    return aligned_bytes(4 * math.prod(shape)).view(np.float32).reshape(shape)


class Slabs:
    """Small arrays cut from large ones, for which NumPy asks for huge pages. Those read faster."""

    def __init__(self) -> None:
        self._free = aligned_bytes(0)
        self._given = 0

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if len(self._free) < size:
            self._free = aligned_bytes(max(size, min(self._given, _LARGEST_SLAB)))
        place, self._free = self._free[:size], self._free[size + -size % CACHE_LINE :]
        self._given += size
        return place.view(dtype).reshape(shape)
