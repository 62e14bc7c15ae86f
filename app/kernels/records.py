"""Things on a device, as the host refers to them: memory, kernels and dispatches."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import wgpu  # type: ignore[import-untyped]

from heedmap.kernels import native
from heedmap.kernels.source import Binding, Constants


class BufferView(NamedTuple):
    """A stretch of a buffer, in bytes. To be bound, it must start at a multiple of 256."""

    buffer: wgpu.GPUBuffer
    offset: int
    size: int

    def part(self, start: int, size: int | None = None) -> "BufferView":
        return BufferView(
            self.buffer, self.offset + start, self.size - start if size is None else size
        )


@dataclass(frozen=True, eq=False)
class Kernel:
    file: str
    constants: Constants  # that filled in its blanks
    bindings: tuple[Binding, ...]
    params: Mapping[str, str]
    layout: wgpu.GPUBindGroupLayout
    pipeline: wgpu.GPUComputePipeline


@dataclass(frozen=True)
class Dispatch:
    """One launch of a kernel, ready to be encoded any number of times."""

    kernel: Kernel
    bind_group: wgpu.GPUBindGroup
    grid: tuple[int, int, int]
    shapes: str = ""
    bytes: int = 0  # the least that it must read and write
    flops: int = 0
    layer: int | None = None
    operation: str = ""

    @cached_property
    def launch(self) -> native.Launch:
        return native.launch(self.kernel.pipeline, self.bind_group, self.grid)


def files_at(dispatches: Iterable[Dispatch], layer: int | None, operation: str) -> tuple[str, ...]:
    """The kernels of one operation of a pass, each once."""
    here = (one for one in dispatches if (one.layer, one.operation) == (layer, operation))
    return tuple(dict.fromkeys(dispatch.kernel.file for dispatch in here))
