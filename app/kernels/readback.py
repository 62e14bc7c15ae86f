"""Bringing results to the host, through buffers that it can map."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
import wgpu  # type: ignore[import-untyped]

from heedmap.arrays import Bytes
from heedmap.kernels import native
from heedmap.kernels.adapters import Adapter
from heedmap.kernels.failures import explained
from heedmap.kernels.records import BufferView

STAGING_BYTES = 32 << 20
SERIAL_BYTES = 4
_IDLE_STAGING_BYTES = 192 << 20
# Seconds for each submit. The weakest GPUs take about one; software may take a hundred.
_GPU_PATIENCE = 30.0
_SOFTWARE_PATIENCE = 900.0


class Staging:
    """Mappable buffers. They are slow to make, so some are kept between submits."""

    def __init__(self, device: wgpu.GPUDevice, adapter: Adapter) -> None:
        self.device = device
        self.adapter = adapter.name
        self.patience = _GPU_PATIENCE if adapter.is_hardware else _SOFTWARE_PATIENCE
        self.finished = 0  # the newest serial number that has come back
        self.has_failed = False  # a wrong one has
        self._idle: list[wgpu.GPUBuffer] = []
        self._idle_bytes = 0

    def lay_out(self, reads: Sequence[BufferView]) -> tuple[list[BufferView], list[native.Copy]]:
        """Stretches of mappable memory, and the copies that lay `reads` end to end in them."""
        total = sum(view.size for view in reads)
        sizes = [min(STAGING_BYTES, total - at) for at in range(0, total, STAGING_BYTES)]
        stages = [BufferView(self._take(size), 0, size) for size in sizes]
        copies: list[native.Copy] = []
        copied = 0
        for view in reads:
            done = 0
            while done < view.size:
                stage, at = divmod(copied, STAGING_BYTES)
                size = min(view.size - done, STAGING_BYTES - at)
                copies.append((view.part(done, size), stages[stage].buffer, at))
                done, copied = done + size, copied + size
        return stages, copies

    def give_back(self, stages: Sequence[BufferView]) -> None:
        self._idle += [stage.buffer for stage in stages]
        self._idle_bytes += sum(stage.buffer.size for stage in stages)
        while self._idle_bytes > _IDLE_STAGING_BYTES:
            self._idle_bytes -= self._idle.pop(0).size

    def _take(self, size: int) -> wgpu.GPUBuffer:
        size = 1 << (size - 1).bit_length()
        for index, buffer in enumerate(self._idle):
            if buffer.size == size:
                self._idle_bytes -= size
                return self._idle.pop(index)
        return self.device.create_buffer(size=size, usage="MAP_READ|COPY_DST")


@dataclass(frozen=True)
class Pending:
    """A submit on its way. Await it once: by a call, or by `borrow`.

    Its bytes end with the device's count of submits, which must be `serial`. Metal can end a submit
    in error and report none, and the bytes would then be those of an earlier pass.
    """

    staging: Staging
    stages: list[BufferView]
    serial: int

    def __call__(self) -> Bytes:
        data = np.empty(sum(stage.size for stage in self.stages), np.uint8)
        with self._awaited():
            for index, stage in enumerate(self.stages):
                with self._mapped(stage) as piece:
                    data[index * STAGING_BYTES :][: stage.size] = piece
            return self._checked(data)

    @contextmanager
    def borrow(self) -> Iterator[Bytes]:
        """The same bytes, if possible without a copy. They last only until the block ends."""
        if len(self.stages) != 1:
            yield self()
            return
        with self._awaited(), self._mapped(self.stages[0]) as data:
            yield self._checked(data)

    def _mapped(self, stage: BufferView) -> AbstractContextManager[Bytes]:
        staging = self.staging
        patience = staging.patience * max(1, self.serial - staging.finished)
        return native.mapped(staging.device, stage.buffer, stage.size, patience)

    def _checked(self, data: Bytes) -> Bytes:
        if int.from_bytes(data[-SERIAL_BYTES:].tobytes(), "little") != self.serial % 2**32:
            self.staging.has_failed = True
            raise RuntimeError("a pass did not run to its end, so its results are stale")
        self.staging.finished = max(self.staging.finished, self.serial)
        return data[:-SERIAL_BYTES]

    @contextmanager
    def _awaited(self) -> Iterator[None]:
        with explained(self.staging.adapter, "reading results"):
            yield
        self.staging.give_back(self.stages)
