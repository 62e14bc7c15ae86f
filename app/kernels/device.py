"""An open adapter: its buffers, its compiled kernels and its queue."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import wgpu  # type: ignore[import-untyped]
from numpy.typing import NDArray

from heedmap.arrays import Bytes
from heedmap.kernels import native
from heedmap.kernels.adapters import Adapter
from heedmap.kernels.failures import OutOfMemoryError as OutOfMemoryError
from heedmap.kernels.failures import explained
from heedmap.kernels.readback import SERIAL_BYTES, Pending, Staging
from heedmap.kernels.records import BufferView, Dispatch, Kernel
from heedmap.kernels.source import Constants, Sources, find_bindings, find_params

# What WebGPU promises on every adapter, of the limits that compute work can meet.
DEFAULT_LIMITS: dict[str, int | None] = {
    "max-buffer-size": 256 << 20,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-uniform-buffer-binding-size": 64 << 10,
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffers-per-shader-stage": 12,
    "max-bind-groups": 4,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroups-per-dimension": 65_535,
}
_OPTIONAL_FEATURES = ("subgroup", "timestamp-query")
# Every index of these is in range by construction. Clamping them all again would cost a tenth.
_UNCHECKED = (
    "matmul.wgsl",
    "attend_batch.wgsl",
    "attend_step.wgsl",
    "attend_slots.wgsl",
    "backward/input_gradient.wgsl",
    "backward/weight_gradient.wgsl",
    "backward/attend.wgsl",
    "backward/attend_backward_queries.wgsl",
    "backward/attend_backward_keys.wgsl",
)
_LARGEST_BINDING = 1 << 30  # kernels index with 32 bits
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_BINDING_TYPES = {
    "uniform": "uniform",
    "storage, read": "read-only-storage",
    "storage, read_write": "storage",
}


@dataclass
class Counters:
    submits: int = 0
    dispatches: int = 0
    bytes_read: int = 0  # back to the host


class Device:
    """An opened adapter, with its buffers and its compiled kernels. Not thread-safe.

    portable: hold to WebGPU's default limits and use no optional feature.
    replacements: text to compile in place of files of wgsl/, by name.
    """

    def __init__(
        self,
        adapter: Adapter,
        portable: bool = False,
        replacements: Mapping[str, str] | None = None,
    ) -> None:
        self.adapter = adapter
        self.counters = Counters()
        offered = () if portable else adapter.handle.features
        self.features = frozenset(name for name in _OPTIONAL_FEATURES if name in offered)
        if adapter.api == "D3D12":
            # wgpu's translation to HLSL loses the subgroup built-ins of `struct Lane`.
            self.features -= {"subgroup"}
        with self._guard("opening it"):
            self.handle = adapter.handle.request_device_sync(
                required_features=list(self.features),
                required_limits=DEFAULT_LIMITS if portable else None,
            )
        limits = self.handle.limits
        self.binding_limit: int = min(
            limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], _LARGEST_BINDING
        )
        self._sources = Sources(replacements)
        self._kernels: dict[object, Kernel] = {}
        self._uniforms: dict[bytes, BufferView] = {}
        self._staging = Staging(self.handle, adapter)
        self._outgoing: wgpu.GPUBuffer | None = None
        self._serial = 0
        self._count = self.allocate(SERIAL_BYTES).part(0, SERIAL_BYTES)

    @cached_property
    def counting(self) -> Dispatch:
        """The dispatch that ends every submit, and raises the serial number on the device."""
        kernel = self.kernel("device/count.wgsl")
        return Dispatch(kernel, self.bind(kernel, {}, {"count": self._count}), (1, 1, 1))

    def allocate(self, size: int) -> BufferView:
        """Zeroed memory that kernels can bind and the host can write and read."""
        if size > self.binding_limit:
            raise OutOfMemoryError(
                f"{self.adapter.name} cannot hold {size >> 20} MiB in one buffer. "
                "Shorten the text, choose a smaller model, or use "
                f"the CPU (--backend cpu)."
            )
        size = round_up(max(size, 1), 16)
        with self._guard("allocating memory"):
            return BufferView(self.handle.create_buffer(size=size, usage=_STORAGE), 0, size)

    def upload(self, values: NDArray[Any]) -> BufferView:
        view = self.allocate(values.nbytes)
        self.write(view, values)
        return view

    def write(self, view: BufferView, values: NDArray[Any]) -> None:
        """Takes effect after every earlier submit, and before the next."""
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        if len(data) % 4:
            data = np.pad(data, (0, -len(data) % 4))
        with self._guard("writing a buffer"):
            self.handle.queue.write_buffer(view.buffer, view.offset, data)

    @contextmanager
    def writing(self, views: Sequence[BufferView]) -> Iterator[list[Bytes]]:
        """Memory for each view, which any threads may fill, and which then goes to the device.

        `write` would copy the data twice, on one core, into memory that is new each time.
        """
        *starts, size = accumulate((view.size for view in views), initial=0)
        with self._guard("writing a buffer"):
            if self._outgoing is None or self._outgoing.size < size:
                room = 1 << (size - 1).bit_length()
                self._outgoing = self.handle.create_buffer(size=room, usage="MAP_WRITE|COPY_SRC")
            staging = self._outgoing
            with native.mapped(self.handle, staging, size, self._staging.patience, True) as memory:
                yield np.split(memory, starts[1:])
        places = zip(starts, views, strict=True)
        self.submit(
            (), writes=[((staging, at, to.size), to.buffer, to.offset) for at, to in places]
        )()

    def read(self, view: BufferView) -> Bytes:
        return self.submit((), [view])()

    def copy(self, pairs: Iterable[tuple[BufferView, BufferView]]) -> None:
        """Each source to the start of its destination."""
        with self._guard("copying a buffer"):
            native.submit(self.handle, (), [(source, to.buffer, to.offset) for source, to in pairs])

    def kernel(self, file: str, constants: Constants | None = None) -> Kernel:
        constants = constants or {}
        key = (file, *constants.items())
        if key not in self._kernels:
            reduce = "subgroup" if "subgroup" in self.features else "portable"
            self._kernels[key] = self._compile(file, {"reduce": reduce, **constants})
        return self._kernels[key]

    def bind(
        self, kernel: Kernel, params: Mapping[str, float], views: Mapping[str, BufferView]
    ) -> wgpu.GPUBindGroup:
        """`views` and `params` go by the names that the kernel's source gives them."""
        with self._guard(f"binding {kernel.file}"):
            if kernel.params:
                values = [params[name] for name in kernel.params]
                data = struct.pack("".join(kernel.params.values()), *values)
                views = {**views, "params": self._uniform(data)}
            numbered = {binding.number: views[binding.name] for binding in kernel.bindings}
            return native.bind(self.handle, kernel.layout, numbered)

    def submit(
        self,
        dispatches: Sequence[Dispatch],
        reads: Sequence[BufferView] = (),
        encoded: wgpu.GPUCommandBuffer | None = None,
        writes: Sequence[native.Copy] = (),
    ) -> Pending:
        """Queue these dispatches. The call returned waits, and gives `reads` end to end.

        Results are copied aside within the same submit, so later work may overwrite them.
        `encoded` holds the same dispatches and then `counting`, if they were encoded ahead.
        """
        if self._staging.has_failed:  # That has been reported. Later jobs start afresh.
            self._staging.has_failed = False
            self.write(self._count, np.array(self._serial % 2**32, np.uint32))
        with self._guard("running a pass"):
            stages, copies = self._staging.lay_out([*reads, self._count])
            launches = [] if encoded else [one.launch for one in (*dispatches, self.counting)]
            native.submit(self.handle, launches, [*writes, *copies], encoded)
        self._serial += 1
        self.counters.submits += 1
        self.counters.dispatches += len(dispatches)
        self.counters.bytes_read += sum(stage.size for stage in stages) - SERIAL_BYTES
        return Pending(self._staging, stages, self._serial)

    def wait(self) -> None:
        """Until all that was written or submitted is done."""
        self.submit(())()

    def time(self, dispatches: Sequence[Dispatch]) -> list[float] | None:
        """Run up to 2,048 dispatches, and give the nanoseconds that each took on the GPU.

        None if the GPU's clock is of no use, and then they may not have run.
        """
        if "timestamp-query" not in self.features:
            return None
        count = 2 * len(dispatches)
        with self._guard("timing a pass"):
            stamps = self.handle.create_query_set(type="timestamp", count=count)
            resolved = self.handle.create_buffer(size=8 * count, usage="QUERY_RESOLVE|COPY_SRC")
            encoder = self.handle.create_command_encoder()
            for index, dispatch in enumerate(dispatches):
                writes = {
                    "query_set": stamps,
                    "beginning_of_pass_write_index": 2 * index,
                    "end_of_pass_write_index": 2 * index + 1,
                }
                compute = encoder.begin_compute_pass(timestamp_writes=writes)
                native.encode(compute, [dispatch.launch])
                compute.end()
            self.handle.queue.submit([encoder.finish()])
            # On macOS 26, a timestamp that is resolved beside its pass can still be zero.
            self.wait()
            encoder = self.handle.create_command_encoder()
            encoder.resolve_query_set(stamps, 0, count, resolved, 0)
            self.handle.queue.submit([encoder.finish()])
        ticks = self.read(BufferView(resolved, 0, 8 * count)).view(np.int64)
        if not ticks.all():
            return None
        lengths = np.maximum(ticks[1::2] - ticks[::2], 0)  # WebGPU lets the counter reset.
        return list((lengths * native.tick_nanoseconds(self.handle)).tolist())

    def _uniform(self, data: bytes) -> BufferView:
        """Never rewritten, since every dispatch of a submit would see the last values.

        Equal ones are shared: each buffer that a submit names costs wgpu time to track.
        """
        if data not in self._uniforms:
            padded = data.ljust(round_up(len(data), 16), b"\0")
            buffer = self.handle.create_buffer_with_data(data=padded, usage="UNIFORM")
            self._uniforms[data] = BufferView(buffer, 0, len(padded))
        return self._uniforms[data]

    def _compile(self, file: str, constants: Constants) -> Kernel:
        code = self._sources.render(file, constants)
        bindings = find_bindings(code)
        entries = [
            {
                "binding": binding.number,
                "visibility": wgpu.ShaderStage.COMPUTE,
                "buffer": {"type": _BINDING_TYPES[binding.space]},
            }
            for binding in bindings
        ]
        with self._guard(f"compiling {file}"):
            module = native.compile_module(self.handle, file, code, file not in _UNCHECKED)
            layout = self.handle.create_bind_group_layout(entries=entries)
            pipeline = self.handle.create_compute_pipeline(
                label=file,
                layout=self.handle.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": module, "entry_point": "main"},
            )
        return Kernel(file, constants, bindings, find_params(code), layout, pipeline)

    def _guard(self, doing: str) -> AbstractContextManager[None]:
        return explained(self.adapter.name, doing)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
