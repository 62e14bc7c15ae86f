"""Memory for the activations of a backward pass, used again as soon as the pass lets go of it."""

import weakref
from collections import defaultdict
from dataclasses import dataclass

from heedmap.arrays import Floats
from heedmap.cpu.memory import floats

FreeLists = defaultdict[int, list[Floats]]
"""Flat arrays by their size, a power of two. Pages that nothing touches take no memory."""


@dataclass(frozen=True, eq=False)
class PooledBuffer:
    """A matrix [row, column], whose memory goes to another once this object is dropped."""

    values: Floats


class BufferPool:
    """One plan's use of the free_lists, which plans may share since only one runs at a time.

    Steps run in the order of recording. So once the pass holds no reference to a matrix, no later
    step reads it.
    """

    def __init__(self, free_lists: FreeLists) -> None:
        self._free_lists = free_lists
        self._free: FreeLists = defaultdict(
            list, {size: held[:] for size, held in free_lists.items()}
        )

    def lend(self, rows: int, columns: int) -> PooledBuffer:
        size = 1 << (rows * columns - 1).bit_length()
        if not self._free[size]:
            self._free_lists[size].append(floats(size))
            self._free[size].append(self._free_lists[size][-1])
        flat = self._free[size].pop()
        loan = PooledBuffer(flat[: rows * columns].reshape(rows, columns))
        weakref.finalize(loan, self._free[size].append, flat)
        return loan
