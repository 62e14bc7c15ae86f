"""The few calls made straight to wgpu-native, the library under wgpu-py.

wgpu-py can only wait for the newest submit, and it holds up the next one while it does, so the
GPU would idle between tokens. Its wrappers also cost several times what the calls themselves do,
and each gives up the interpreter's lock, which a busy window is slow to give back.
These are private names of wgpu-py, which is why its version is held to one minor release.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import PyDLL, c_uint64, c_void_p
from typing import Any, cast

import numpy as np
import wgpu  # type: ignore[import-untyped]
from wgpu.backends.wgpu_native import _api, lib_path  # type: ignore[import-untyped]

from heedmap.arrays import Bytes

ffi, lib, libf = _api.ffi, _api.lib, _api.libf  # libf raises the errors that wgpu reports

Launch = tuple[c_void_p, c_void_p, int, int, int]
"""The addresses of a pipeline and a bind group, which someone else keeps alive, and a grid."""
BufferRange = tuple[wgpu.GPUBuffer, int, int]
"""A buffer, an offset and a size."""
Copy = tuple[BufferRange, wgpu.GPUBuffer, int]
"""From a range, to a buffer at an offset."""

_SPIN_SECONDS = 0.001  # A sleep lasts too long for a decoding step, so short waits take none.
_LONGEST_SLEEP = 0.002
_awaited: set[Any] = set()

# Called through PyDLL, functions keep the interpreter's lock, so none that waits is called so.
# Declared argument types would double their cost; a plain int is passed as 32 bits.
_locked = PyDLL(lib_path)
_set_pipeline = _locked.wgpuComputePassEncoderSetPipeline
_set_bind_group = _locked.wgpuComputePassEncoderSetBindGroup
_dispatch = _locked.wgpuComputePassEncoderDispatchWorkgroups
_locked.wgpuDeviceCreateCommandEncoder.restype = c_void_p
_locked.wgpuCommandEncoderBeginComputePass.restype = c_void_p


def compile_module(
    device: wgpu.GPUDevice, label: str, code: str, check_indexes: bool
) -> wgpu.GPUShaderModule:
    """Compile WGSL into a shader module.

    Loops get no counter against running forever, since drivers do not unroll those that do.
    """
    name, text = ffi.new("char []", label.encode()), ffi.new("char []", code.encode())
    source = ffi.new("WGPUShaderSourceWGSL *")
    source.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    source.code = (text, len(text) - 1)
    descriptor = ffi.new("WGPUShaderModuleDescriptor *")
    descriptor.nextInChain = ffi.addressof(source.chain)
    descriptor.label = (name, len(name) - 1)
    checks = lib.WGPUShaderRuntimeChecks_BoundsChecks if check_indexes else 0
    module = libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, checks)
    return _api.GPUShaderModule(label, module, device)


def bind(
    device: wgpu.GPUDevice, layout: wgpu.GPUBindGroupLayout, bindings: Mapping[int, BufferRange]
) -> wgpu.GPUBindGroup:
    fields = [
        {"binding": number, "buffer": buffer._internal, "offset": offset, "size": size}
        for number, (buffer, offset, size) in bindings.items()
    ]
    entries = ffi.new("WGPUBindGroupEntry []", fields)
    descriptor = ffi.new(
        "WGPUBindGroupDescriptor *",
        {"layout": layout._internal, "entryCount": len(entries), "entries": entries},
    )
    group = libf.wgpuDeviceCreateBindGroup(device._internal, descriptor)
    return _api.GPUBindGroup("", group, device)


def launch(
    pipeline: wgpu.GPUComputePipeline, bind_group: wgpu.GPUBindGroup, grid: tuple[int, int, int]
) -> Launch:
    """A dispatch as native code takes it.

    Converted to C's types once, since converting takes as long as the calls themselves.
    """
    x, y, z = map(int, grid)
    return address(pipeline), address(bind_group), x, y, z


def submit(
    device: wgpu.GPUDevice,
    launches: Sequence[Launch],
    copies: Iterable[Copy],
    first: wgpu.GPUCommandBuffer | None = None,
) -> None:
    """Queue `first`, the launches and then the copies."""
    encoder = c_void_p(_locked.wgpuDeviceCreateCommandEncoder(address(device), None))
    try:
        if launches:
            compute = c_void_p(_locked.wgpuCommandEncoderBeginComputePass(encoder, None))
            _encode(compute, launches)
            _locked.wgpuComputePassEncoderEnd(compute)
            _locked.wgpuComputePassEncoderRelease(compute)
        for (source, start, size), target, at in copies:
            places = address(source), c_uint64(start), address(target), c_uint64(at)
            _locked.wgpuCommandEncoderCopyBufferToBuffer(encoder, *places, c_uint64(size))
        # No mistake above is lost: wgpu checks all of it here.
        handle = ffi.cast("WGPUCommandEncoder", encoder.value)
        commands = libf.wgpuCommandEncoderFinish(handle, ffi.NULL)
    finally:
        _locked.wgpuCommandEncoderRelease(encoder)
    buffers = [first._internal, commands] if first else [commands]
    try:
        libf.wgpuQueueSubmit(device.queue._internal, len(buffers), buffers)
    finally:
        _locked.wgpuCommandBufferRelease(c_void_p(int(ffi.cast("uintptr_t", commands))))


def encode(compute: wgpu.GPUComputePassEncoder, launches: Iterable[Launch]) -> None:
    _encode(address(compute), launches)


@contextmanager
def mapped(
    device: wgpu.GPUDevice,
    staging: wgpu.GPUBuffer,
    size: int,
    patience: float,
    writing: bool = False,
) -> Iterator[Bytes]:
    """The start of a mappable buffer, once the GPU is done with it. Copy what must outlast it.

    wgpu-native's own wait has no time limit, and on Metal it never ends after a submit that failed.
    So this polls, for `patience` seconds at most.
    """
    status = ffi.new("uint32_t *")
    callback = {
        "mode": lib.WGPUCallbackMode_AllowProcessEvents,
        "callback": _note_status,
        "userdata1": status,
    }
    info = ffi.new("WGPUBufferMapCallbackInfo *", callback)
    mode = lib.WGPUMapMode_Write if writing else lib.WGPUMapMode_Read
    libf.wgpuBufferMapAsync(staging._internal, mode, 0, size, info[0])
    _awaited.add(status)  # If the wait is given up, wgpu may still write to it.
    started = time.monotonic()
    libf.wgpuDevicePoll(device._internal, False, ffi.NULL)
    while not status[0]:
        waited = time.monotonic() - started
        if waited > _SPIN_SECONDS:
            time.sleep(min(waited / 64, _LONGEST_SLEEP))
        libf.wgpuDevicePoll(device._internal, False, ffi.NULL)
        if waited > patience and not status[0]:
            raise RuntimeError(f"no result came within {patience:.0f} s")
    _awaited.remove(status)
    if status[0] != lib.WGPUMapAsyncStatus_Success:
        raise RuntimeError("the results could not be mapped, so the device was probably lost")
    try:
        address = libf.wgpuBufferGetMappedRange(staging._internal, 0, size)
        yield np.frombuffer(ffi.buffer(address, size), np.uint8)
    finally:
        libf.wgpuBufferUnmap(staging._internal)


def tick_nanoseconds(device: wgpu.GPUDevice) -> float:
    """The length of one tick of the GPU's clock."""
    return float(libf.wgpuQueueGetTimestampPeriod(device.queue._internal))


def address(owner: Any) -> c_void_p:
    """The address of one of wgpu-py's objects."""
    return c_void_p(int(ffi.cast("uintptr_t", owner._internal)))


def function_address(name: str) -> int:
    return int(ffi.cast("uintptr_t", getattr(lib, name)))


def raising_errors(function: Callable[..., None]) -> Callable[..., None]:
    """A foreign function that calls wgpu, made to raise what wgpu reports meanwhile."""
    return cast(Callable[..., None], libf._make_proxy_func("foreign", function))


def adopt_commands(device: wgpu.GPUDevice, commands: int | None) -> wgpu.GPUCommandBuffer:
    """The command buffer at this address, which is released with the object."""
    return _api.GPUCommandBuffer("", ffi.cast("WGPUCommandBuffer", commands), device)


def _encode(compute: c_void_p, launches: Iterable[Launch]) -> None:
    no_offsets = c_uint64(0)
    for pipeline, bind_group, x, y, z in launches:
        _set_pipeline(compute, pipeline)
        _set_bind_group(compute, 0, bind_group, no_offsets, None)
        _dispatch(compute, x, y, z)


def _write_status(status: int, _message: object, statuses: object, _unused: object) -> None:
    ffi.cast("uint32_t *", statuses)[0] = status


_note_status = ffi.callback(
    "void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)", _write_status
)
