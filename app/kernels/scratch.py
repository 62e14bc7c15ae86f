"""The scratch memory of one model's passes, and the dispatches that are bound to it."""

from collections.abc import Mapping
from dataclasses import dataclass

import wgpu  # type: ignore[import-untyped]

from heedmap.kernels.device import Device, round_up
from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.source import Constants

TILE = 64  # as in matmul.wgsl
FEW_ROWS = 16  # up to here, matvec.wgsl is quicker than a tile
_MOST_BIND_GROUPS = 20_000


@dataclass(frozen=True)
class Rows:
    """A float32 matrix on the device, in several blocks of rows if it outgrows one binding."""

    blocks: tuple[BufferView, ...]
    count: int
    columns: int
    block_rows: int

    @classmethod
    def within(cls, view: BufferView, count: int, columns: int) -> "Rows":
        return cls((view,), count, columns, count)

    @property
    def view(self) -> BufferView:
        (whole,) = self.blocks
        return whole

    @property
    def bytes(self) -> int:
        return 4 * self.count * self.columns

    def starting_at(self, row: int) -> BufferView:
        """From this row to the end of its block."""
        block, row = divmod(row, self.block_rows)
        return self.blocks[block].part(4 * row * self.columns)

    def first(self, count: int) -> list[BufferView]:
        """Exactly the bytes of the first `count` rows."""
        return [
            self.starting_at(row).part(0, 4 * self.columns * min(self.block_rows, count - row))
            for row in range(0, count, self.block_rows)
        ]


class Scratch:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.unused = device.allocate(16)  # for a binding that a kernel's variant never reads
        self.replacements = 0  # rises when a buffer is replaced, making older dispatches stale
        self._scratch: dict[str, BufferView] = {}
        self._bind_groups: dict[object, wgpu.GPUBindGroup] = {}

    @property
    def buffers(self) -> tuple[BufferView, ...]:
        return tuple(self._scratch.values())

    @property
    def bytes(self) -> int:
        return sum(view.size for view in self.buffers)

    def scratch(self, name: str, size: int) -> BufferView:
        """The buffer of this name, replaced by an empty and larger one if it is too small."""
        held = self._scratch.get(name)
        if held is not None and held.size >= size:
            return held
        if held is not None:
            self.unbind()
        roomy = max(size, min(size * 5 // 4, self.device.binding_limit))
        self._scratch[name] = self.device.allocate(roomy)
        return self._scratch[name]

    def unbind(self) -> None:
        """Let go of the bind groups, and so of any buffer that only they keep alive."""
        self._bind_groups.clear()
        self.replacements += 1

    def rows(self, name: str, count: int, columns: int) -> Rows:
        return Rows.within(self.scratch(name, 4 * count * columns), count, columns)

    def blocked_rows(self, name: str, count: int, columns: int) -> Rows:
        """For a matrix that only multiplies touch, which can take it a block at a time."""
        tiles = max(1, self.device.binding_limit // (4 * columns * TILE))
        step = min(count, tiles * TILE)
        blocks = tuple(
            self.scratch(f"{name} {start // step}", 4 * columns * min(step, count - start))
            for start in range(0, count, step)
        )
        return Rows(blocks, count, columns, step)

    def dispatch(
        self,
        file: str,
        constants: Constants,
        params: Mapping[str, float],
        views: Mapping[str, BufferView],
        grid: tuple[int, int, int],
        shapes: str = "",
        bytes: int = 0,
        flops: int = 0,
    ) -> Dispatch:
        kernel = self.device.kernel(file, constants)
        key = (kernel, *params.values(), *views.values())
        bind_group = self._bind_groups.get(key)
        if bind_group is None:
            if len(self._bind_groups) >= _MOST_BIND_GROUPS:
                self._bind_groups.clear()
            bind_group = self._bind_groups[key] = self.device.bind(kernel, params, views)
        return Dispatch(kernel, bind_group, grid, shapes, bytes, flops)


def pad_rows(count: int) -> int:
    """Round a count of rows up.

    Batches of about the same size then share their dispatches, and every tile is whole.
    """
    return round_up(count, TILE)


def pad_step(count: int) -> int:
    """As `pad_rows`, for a decoding step. A few rows go through matvec.wgsl, four at a time."""
    return pad_rows(count) if count > FEW_ROWS else count if count == 1 else round_up(count, 4)
