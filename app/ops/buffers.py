"""Memory for the activations of a recorded pass, used again as soon as the pass lets go of it."""

import sys
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

_Buffer = TypeVar("_Buffer")
_Matrix = TypeVar("_Matrix")
_SMALLEST_STEP = 256


class BufferPool(Generic[_Buffer]):
    """Buffers in a few sizes, which all the plans of one model share, since only one runs.

    A plan's steps run in the order of recording. So once the pass holds no reference to a matrix,
    no later step reads it, and its buffers are free for the next.
    """

    def __init__(self, allocate: Callable[[int], _Buffer], largest: int = sys.maxsize) -> None:
        self._allocate = allocate
        self._largest = largest
        self.buffers: dict[tuple[int, int], _Buffer] = {}  # by size in bytes, and number
        self.start_plan()

    def start_plan(self) -> None:
        """Every buffer is free for the plan that is recorded next."""
        self._taken: Counter[int] = Counter()
        self._free: defaultdict[int, list[_Buffer]] = defaultdict(list)

    @property
    def bytes(self) -> int:
        return sum(size for size, _ in self.buffers)

    @property
    def plan_bytes(self) -> int:
        """What the newest plan uses."""
        return sum(size * count for size, count in self._taken.items())

    def lend(self, size: int, count: int, wrap: Callable[[list[_Buffer]], _Matrix]) -> _Matrix:
        """Wraps `count` buffers of at least `size` bytes, which return when the result is freed."""
        # Four sizes to each doubling: a quarter is wasted at most, and similar plans share.
        step = max(_SMALLEST_STEP, 1 << size.bit_length() >> 3)
        size = max(size, min(size + -size % step, self._largest))
        buffers = [self._take(size) for _ in range(count)]
        matrix = wrap(buffers)
        weakref.finalize(matrix, self._free[size].extend, buffers)
        return matrix

    def _take(self, size: int) -> _Buffer:
        if self._free[size]:
            return self._free[size].pop()
        self._taken[size] += 1
        key = size, self._taken[size]
        if key not in self.buffers:
            self.buffers[key] = self._allocate(size)
        return self.buffers[key]
