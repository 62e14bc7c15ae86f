"""The few calls made straight to wgpu-native, the library under wgpu-py.

wgpu-py can only wait for the newest submit, and it holds up the next one while it does, so the
GPU would idle between tokens. Its wrappers also cost several times what encoding a dispatch does,
and each gives up the interpreter's lock, which a busy window is slow to give back.
These are private names of wgpu-py, which is why its version is held to one minor release.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ctypes import PYFUNCTYPE, c_size_t, c_uint32, c_void_p

import numpy as np
import wgpu  # type: ignore[import-untyped]
from wgpu.backends.wgpu_native._api import ffi, lib, libf  # type: ignore[import-untyped]

from app.arrays import Bytes

Launch = tuple[c_void_p, c_void_p, c_uint32, c_uint32, c_uint32]
"""The addresses of a pipeline and a bind group, which someone else keeps alive, and a grid."""


def _address(pointer: object) -> int:
    return int(ffi.cast("uintptr_t", pointer))


# Called through PYFUNCTYPE, these keep the interpreter's lock. None of them ever waits.
_set_pipeline = PYFUNCTYPE(None, c_void_p, c_void_p)(
    _address(lib.wgpuComputePassEncoderSetPipeline)
)
_set_bind_group = PYFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_void_p)(
    _address(lib.wgpuComputePassEncoderSetBindGroup)
)
_dispatch = PYFUNCTYPE(None, c_void_p, c_uint32, c_uint32, c_uint32)(
    _address(lib.wgpuComputePassEncoderDispatchWorkgroups)
)


def launch(
    pipeline: wgpu.GPUComputePipeline, bind_group: wgpu.GPUBindGroup, grid: tuple[int, int, int]
) -> Launch:
    """Converted to C's types once, since converting takes as long as the calls themselves."""
    x, y, z = map(c_uint32, grid)
    return c_void_p(_address(pipeline._internal)), c_void_p(_address(bind_group._internal)), x, y, z


def encode(compute: wgpu.GPUComputePassEncoder, launches: Iterable[Launch]) -> None:
    """Mistakes are not lost: wgpu checks the whole pass when its encoder is finished."""
    handle, group, no_offsets = c_void_p(_address(compute._internal)), c_uint32(0), c_size_t(0)
    for pipeline, bind_group, x, y, z in launches:
        _set_pipeline(handle, pipeline)
        _set_bind_group(handle, group, bind_group, no_offsets, None)
        _dispatch(handle, x, y, z)


def submit(device: wgpu.GPUDevice, commands: list[wgpu.GPUCommandBuffer]) -> int:
    """Returns the ticket that `wait` takes."""
    handles = [buffer._internal for buffer in commands]
    return int(libf.wgpuQueueSubmitForIndex(device.queue._internal, len(handles), handles))


def wait(device: wgpu.GPUDevice, ticket: int) -> None:
    """Until that submit is done, whatever has been queued behind it."""
    libf.wgpuDevicePoll(device._internal, True, [ticket])


@contextmanager
def mapped(device: wgpu.GPUDevice, staging: wgpu.GPUBuffer, size: int) -> Iterator[Bytes]:
    """The start of a mappable buffer that the GPU has finished with. Copy what must outlast it."""
    statuses = ffi.new("uint32_t *")
    callback = {
        "mode": lib.WGPUCallbackMode_AllowProcessEvents,
        "callback": _note_status,
        "userdata1": statuses,
    }
    info = ffi.new("WGPUBufferMapCallbackInfo *", callback)
    libf.wgpuBufferMapAsync(staging._internal, lib.WGPUMapMode_Read, 0, size, info[0])
    while not statuses[0]:
        libf.wgpuDevicePoll(device._internal, False, ffi.NULL)
    if statuses[0] != lib.WGPUMapAsyncStatus_Success:
        raise RuntimeError("the results could not be mapped, so the device was probably lost")
    try:
        address = libf.wgpuBufferGetMappedRange(staging._internal, 0, size)
        yield np.frombuffer(ffi.buffer(address, size), np.uint8)
    finally:
        libf.wgpuBufferUnmap(staging._internal)


def tick_nanoseconds(device: wgpu.GPUDevice) -> float:
    """The length of one tick of the GPU's clock."""
    return float(libf.wgpuQueueGetTimestampPeriod(device.queue._internal))


def _write_status(status: int, _message: object, statuses: object, _unused: object) -> None:
    ffi.cast("uint32_t *", statuses)[0] = status


_note_status = ffi.callback(
    "void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)", _write_status
)
