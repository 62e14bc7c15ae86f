"""Memory for the activations of a backward pass, used again as soon as the pass lets go of it."""

import weakref
from collections import defaultdict
from dataclasses import dataclass

from heedmap.arrays import Floats
from heedmap.cpu.memory import floats

Shelves = defaultdict[int, list[Floats]]
"""Flat arrays by their size, a power of two. Pages that nothing touches take no memory."""


@dataclass(frozen=True, eq=False)
class Loan:
    """A matrix [row, column], whose memory goes to another once this object is dropped."""

    values: Floats


class Lender:
    """One plan's use of the shelves, which plans may share since only one runs at a time.

    Steps run in the order of recording. So once the pass holds no reference to a matrix, no later
    step reads it.
    """

    def __init__(self, shelves: Shelves) -> None:
        self._shelves = shelves
        self._free: Shelves = defaultdict(list, {size: held[:] for size, held in shelves.items()})

    def lend(self, rows: int, columns: int) -> Loan:
        size = 1 << (rows * columns - 1).bit_length()
        if not self._free[size]:
            self._shelves[size].append(floats(size))
            self._free[size].append(self._shelves[size][-1])
        flat = self._free[size].pop()
        loan = Loan(flat[: rows * columns].reshape(rows, columns))
        weakref.finalize(loan, self._free[size].append, flat)
        return loan
