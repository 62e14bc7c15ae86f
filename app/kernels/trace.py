"""How long each dispatch of a pass takes."""

import time
from collections.abc import Sequence

from app.kernels.device import Device
from app.kernels.records import Dispatch

_TIMED_AT_ONCE = 2048


def describe_clock(device: Device) -> str:
    if "timestamp-query" in device.features:
        return "GPU timestamps around each dispatch"
    return "The host's clock around each dispatch, submitted alone, for want of GPU timestamps"


def time_dispatches(device: Device, dispatches: Sequence[Dispatch]) -> list[float]:
    """Run them once, in order, and give the seconds of each."""
    if "timestamp-query" not in device.features:
        return [_time_on_host(device, dispatch) for dispatch in dispatches]
    return [
        max(nanoseconds, 0) / 1e9  # WebGPU lets a timestamp counter reset.
        for start in range(0, len(dispatches), _TIMED_AT_ONCE)
        for nanoseconds in device.time(dispatches[start : start + _TIMED_AT_ONCE])
    ]


def _time_on_host(device: Device, dispatch: Dispatch) -> float:
    started = time.perf_counter()
    device.submit([dispatch])()
    return time.perf_counter() - started
