"""Memory for the activations of a backward pass, used again as soon as the pass lets go of it."""

import weakref
from collections import Counter, defaultdict

from heedmap.kernels.device import Device, round_up
from heedmap.kernels.records import BufferView
from heedmap.kernels.scratch import TILE, Rows, Scratch


class Pool:
    """Buffers in a few sizes, which all the plans of one model share, since only one runs."""

    def __init__(self, device: Device) -> None:
        self.space = Scratch(device)
        self._buffers: dict[tuple[int, int], BufferView] = {}

    @property
    def buffers(self) -> tuple[BufferView, ...]:
        return (*self._buffers.values(), *self.space.buffers)

    @property
    def bytes(self) -> int:
        return sum(view.size for view in self.buffers)

    def buffer(self, size: int, number: int) -> BufferView:
        if (size, number) not in self._buffers:
            self._buffers[size, number] = self.space.device.allocate(size)
        return self._buffers[size, number]


class Allotment:
    """One plan's use of the pool, decided while the plan is recorded.

    Dispatches run in the order of recording. So once the pass holds no reference to a matrix, no
    later dispatch reads it, and its buffers are free for the next.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._limit = pool.space.device.binding_limit
        self._taken: Counter[int] = Counter()
        self._free: defaultdict[int, list[BufferView]] = defaultdict(list)

    @property
    def bytes(self) -> int:
        return sum(size * count for size, count in self._taken.items())

    def rows(self, count: int, columns: int, blocked: bool = False) -> Rows:
        """With room for whole tiles. If `blocked`, it may be too large for one binding."""
        step = round_up(count, TILE)
        if blocked and 4 * step * columns > self._limit:
            step = rows_within(self._limit, columns)
        blocks = tuple(self._take(4 * step * columns) for _ in range(0, count, step))
        rows = Rows(blocks, count, columns, step)
        for block in blocks:
            weakref.finalize(rows, self._free[block.size].append, block)
        return rows

    def _take(self, size: int) -> BufferView:
        # Four sizes to each doubling: a quarter is wasted at most, and similar plans share.
        size = max(size, min(round_up(size, max(256, 1 << size.bit_length() >> 3)), self._limit))
        if self._free[size]:
            return self._free[size].pop()
        self._taken[size] += 1
        return self._pool.buffer(size, self._taken[size])


def rows_within(size: int, columns: int) -> int:
    """The most rows that fit, as a power of two, so that blocks of different matrices line up."""
    return max(TILE, 1 << (size // (4 * columns)).bit_length() >> 1)
