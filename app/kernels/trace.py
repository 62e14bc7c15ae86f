"""How long each dispatch of a pass takes."""

import time
from collections.abc import Sequence

from heedmap.kernels.device import Device
from heedmap.kernels.records import Dispatch

_TIMED_AT_ONCE = 2048
_HOST_CLOCK = "The host's clock around each dispatch, submitted alone, for want of GPU timestamps"


def time_dispatches(device: Device, dispatches: Sequence[Dispatch]) -> tuple[list[float], str]:
    """Run them in order. Gives the seconds of each, and says how those were measured."""
    seconds: list[float] = []
    for start in range(0, len(dispatches), _TIMED_AT_ONCE):
        nanoseconds = device.time(dispatches[start : start + _TIMED_AT_ONCE])
        if nanoseconds is None:
            return [_time_on_host(device, dispatch) for dispatch in dispatches], _HOST_CLOCK
        seconds += (one / 1e9 for one in nanoseconds)
    return seconds, "GPU timestamps around each dispatch"


def _time_on_host(device: Device, dispatch: Dispatch) -> float:
    started = time.perf_counter()
    device.submit([dispatch])()
    return time.perf_counter() - started
