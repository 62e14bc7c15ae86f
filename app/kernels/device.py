"""An open adapter: its buffers, its compiled kernels and its queue."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import wgpu  # type: ignore[import-untyped]
from numpy.typing import NDArray

from app.arrays import Bytes
from app.kernels import native
from app.kernels.adapters import Adapter
from app.kernels.failures import OutOfMemoryError as OutOfMemoryError
from app.kernels.failures import explained
from app.kernels.readback import Pending, Staging
from app.kernels.records import BufferView, Dispatch, Kernel
from app.kernels.source import Constants, Sources, find_bindings, find_params
from app.naming import setting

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
_LARGEST_BINDING = 1 << 30  # kernels index with 32 bits
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_BINDING_TYPES = {
    "uniform": "uniform",
    "storage, read": "read-only-storage",
    "storage, read_write": "storage",
}
_ENCODER = ThreadPoolExecutor(1, "heedmap-encode")


@dataclass(frozen=True)
class Encoding:
    """Dispatches on their way into a command buffer, which can be submitted only once."""

    dispatches: Sequence[Dispatch]
    commands: Future[wgpu.GPUCommandBuffer]


@dataclass
class Counters:
    submits: int = 0
    dispatches: int = 0
    bytes_read: int = 0  # back to the host


class Device:
    """Not thread-safe.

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
        self._staging = Staging(self.handle, adapter.name)

    def allocate(self, size: int) -> BufferView:
        """Zeroed memory that kernels can bind and the host can write and read."""
        if size > self.binding_limit:
            raise OutOfMemoryError(
                f"{self.adapter.name} cannot hold {size >> 20} MiB in one buffer. "
                "Shorten the text, choose a smaller model, or use "
                f"{setting('backend cpu', 'the CPU')}."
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

    def read(self, view: BufferView) -> Bytes:
        return self.submit((), [view])()

    def copy(self, pairs: Iterable[tuple[BufferView, BufferView]]) -> None:
        """Each source to the start of its destination."""
        with self._guard("copying a buffer"):
            encoder = self.handle.create_command_encoder()
            for source, to in pairs:
                encoder.copy_buffer_to_buffer(
                    source.buffer, source.offset, to.buffer, to.offset, source.size
                )
            self._finish(encoder, ())

    def kernel(self, file: str, constants: Constants | None = None) -> Kernel:
        constants = constants or {}
        key = (file, *constants.items())
        if key not in self._kernels:
            reduce = "subgroup" if "subgroup" in self.features else "portable"
            code = self._sources.render(file, {"reduce": reduce, **constants})
            self._kernels[key] = self._compile(file, code)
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
            entries = [
                {"binding": binding.number, "resource": vars(views[binding.name])}
                for binding in kernel.bindings
            ]
            return self.handle.create_bind_group(layout=kernel.layout, entries=entries)

    def encode_ahead(self, dispatches: Sequence[Dispatch]) -> Encoding:
        """Encode these on another thread, for one later `submit`."""
        return Encoding(dispatches, _ENCODER.submit(self._encode_alone, dispatches))

    def submit(
        self, dispatches: Sequence[Dispatch] | Encoding, reads: Sequence[BufferView] = ()
    ) -> Pending:
        """Queue these dispatches. The call returned waits, and gives `reads` end to end.

        Results are copied aside within the same submit, so later work may overwrite them.
        """
        with self._guard("running a pass"):
            encoder = self.handle.create_command_encoder()
            if isinstance(dispatches, Encoding):
                self.counters.dispatches += len(dispatches.dispatches)
                return self._finish(encoder, reads, dispatches.commands.result())
            if dispatches:
                self.counters.dispatches += len(dispatches)
                _encode(encoder.begin_compute_pass(), dispatches)
            return self._finish(encoder, reads)

    def wait(self) -> None:
        """Until all that was written or submitted is done."""
        self.submit(())()

    def time(self, dispatches: Sequence[Dispatch]) -> list[float]:
        """Run up to 2,048 dispatches, and give the nanoseconds that each took on the GPU.

        Needs "timestamp-query" in `features`.
        """
        with self._guard("timing a pass"):
            count = 2 * len(dispatches)
            stamps = self.handle.create_query_set(type="timestamp", count=count)
            resolved = self.handle.create_buffer(size=8 * count, usage="QUERY_RESOLVE|COPY_SRC")
            encoder = self.handle.create_command_encoder()
            for index, dispatch in enumerate(dispatches):
                writes = {
                    "query_set": stamps,
                    "beginning_of_pass_write_index": 2 * index,
                    "end_of_pass_write_index": 2 * index + 1,
                }
                _encode(encoder.begin_compute_pass(timestamp_writes=writes), [dispatch])
            encoder.resolve_query_set(stamps, 0, count, resolved, 0)
            ticks = self._finish(encoder, [BufferView(resolved, 0, 8 * count)])().view(np.int64)
        return list(((ticks[1::2] - ticks[::2]) * native.tick_nanoseconds(self.handle)).tolist())

    def _uniform(self, data: bytes) -> BufferView:
        """Never rewritten, since every dispatch of a submit would see the last values.

        Equal ones are shared: each buffer that a submit names costs wgpu time to track.
        """
        if data not in self._uniforms:
            padded = data.ljust(round_up(len(data), 16), b"\0")
            buffer = self.handle.create_buffer_with_data(data=padded, usage="UNIFORM")
            self._uniforms[data] = BufferView(buffer, 0, len(padded))
        return self._uniforms[data]

    def _compile(self, file: str, code: str) -> Kernel:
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
            module = self.handle.create_shader_module(label=file, code=code)
            layout = self.handle.create_bind_group_layout(entries=entries)
            pipeline = self.handle.create_compute_pipeline(
                label=file,
                layout=self.handle.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": module, "entry_point": "main"},
            )
        return Kernel(file, code, bindings, find_params(code), layout, pipeline)

    def _encode_alone(self, dispatches: Sequence[Dispatch]) -> wgpu.GPUCommandBuffer:
        encoder = self.handle.create_command_encoder()
        _encode(encoder.begin_compute_pass(), dispatches)
        return encoder.finish()

    def _finish(
        self,
        encoder: wgpu.GPUCommandEncoder,
        reads: Sequence[BufferView],
        *before: wgpu.GPUCommandBuffer,
    ) -> Pending:
        stages = self._staging.fill(encoder, reads)
        ticket = native.submit(self.handle, [*before, encoder.finish()])
        self.counters.submits += 1
        self.counters.bytes_read += sum(stage.size for stage in stages)
        return Pending(self._staging, stages, ticket)

    def _guard(self, doing: str) -> AbstractContextManager[None]:
        return explained(self.adapter.name, doing)


def _encode(compute: wgpu.GPUComputePassEncoder, dispatches: Sequence[Dispatch]) -> None:
    native.encode(compute, [dispatch.launch for dispatch in dispatches])
    compute.end()


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
