"""The few calls made straight to wgpu-native, the library under wgpu-py.

wgpu-py can only wait for the newest submit, and it holds up the next one while it does, so the
GPU would idle between tokens. Its wrappers also cost several times what encoding a dispatch does.
These are private names of wgpu-py, which is why its version is held to one minor release.
"""

from collections.abc import Iterable

import numpy as np
import wgpu  # type: ignore[import-untyped]
from wgpu.backends.wgpu_native._api import ffi, lib, libf  # type: ignore[import-untyped]

from app.arrays import Bytes

Launch = tuple[wgpu.GPUComputePipeline, wgpu.GPUBindGroup, tuple[int, int, int]]


def encode(compute: wgpu.GPUComputePassEncoder, launches: Iterable[Launch]) -> None:
    """Mistakes are not lost: wgpu checks the whole pass when its encoder is finished."""
    handle, nothing = compute._internal, ffi.NULL
    for pipeline, bind_group, grid in launches:
        lib.wgpuComputePassEncoderSetPipeline(handle, pipeline._internal)
        lib.wgpuComputePassEncoderSetBindGroup(handle, 0, bind_group._internal, 0, nothing)
        lib.wgpuComputePassEncoderDispatchWorkgroups(handle, *grid)


def submit(device: wgpu.GPUDevice, commands: wgpu.GPUCommandBuffer) -> int:
    """Returns the ticket that `wait` takes."""
    return int(libf.wgpuQueueSubmitForIndex(device.queue._internal, 1, [commands._internal]))


def wait(device: wgpu.GPUDevice, ticket: int) -> None:
    """Until that submit is done, whatever has been queued behind it."""
    libf.wgpuDevicePoll(device._internal, True, [ticket])


def read(device: wgpu.GPUDevice, staging: wgpu.GPUBuffer, into: Bytes) -> None:
    """Copy out the start of a mappable buffer that the GPU has finished with."""
    statuses = ffi.new("uint32_t *")
    callback = {
        "mode": lib.WGPUCallbackMode_AllowProcessEvents,
        "callback": _note_status,
        "userdata1": statuses,
    }
    info = ffi.new("WGPUBufferMapCallbackInfo *", callback)
    libf.wgpuBufferMapAsync(staging._internal, lib.WGPUMapMode_Read, 0, len(into), info[0])
    while not statuses[0]:
        libf.wgpuDevicePoll(device._internal, False, ffi.NULL)
    if statuses[0] != lib.WGPUMapAsyncStatus_Success:
        raise RuntimeError("the results could not be mapped, so the device was probably lost")
    try:
        address = libf.wgpuBufferGetMappedRange(staging._internal, 0, len(into))
        # NumPy copies without the interpreter's lock, so a window stays live meanwhile.
        into[:] = np.frombuffer(ffi.buffer(address, len(into)), np.uint8)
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
