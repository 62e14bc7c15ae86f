"""Cutting a pass into submits, and collecting what each of them reads back."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.kernels.device import Device
from app.kernels.readback import Pending
from app.kernels.records import Dispatch

# One core takes as long to copy a prompt's queries and keys as a large GPU does to compute them.
_COPIERS = ThreadPoolExecutor(4, "heedmap-copy")


@dataclass(frozen=True)
class Stage:
    """One submit: its dispatches, and the layers whose queries and keys it reads back first."""

    dispatches: list[Dispatch]
    layers: range


def submit_flops(device: Device) -> int:
    """The most work that one submit may hold.

    Windows resets a GPU that one submit holds for 2 s. These take the weakest adapters of each
    kind about half of that.
    """
    return 500 * 10**9 if device.adapter.kind == "discrete" else 80 * 10**9


def cut_into_stages(dispatches: Sequence[Dispatch], limit: int, keeps_qkv: bool) -> Iterator[Stage]:
    """A layer's queries and keys are final once it has attended."""
    done = 0
    for run in split_by_flops(dispatches, limit):
        attended = sum(dispatch.operation == "attend" for dispatch in run) if keeps_qkv else 0
        yield Stage(run, range(done, done + attended))
        done += attended


def collect(
    running: Sequence[tuple[Stage, Pending]],
    layer_shape: tuple[int, int],
    take_qkv: Callable[[int, Floats], None],
) -> Floats:
    """Hand over these stages' queries and keys, and return whatever else the last one read."""
    with ExitStack() as borrowed:
        copies = []
        for stage, pending in running:
            data = borrowed.enter_context(pending.borrow()).view(np.float32)
            count = len(stage.layers) * math.prod(layer_shape)
            qkv = data[:count].reshape(-1, *layer_shape)
            if count and stage is running[-1][0]:
                take_qkv(stage.layers.start, qkv)
            elif count:
                copies.append(_COPIERS.submit(take_qkv, stage.layers.start, qkv))
                borrowed.callback(wait, copies[-1:])  # The memory must outlast its copy.
        for copy in copies:
            copy.result()
        return data[count:].copy()


def split_by_flops(dispatches: Sequence[Dispatch], limit: int) -> list[list[Dispatch]]:
    """Runs of at most `limit` operations; a larger dispatch goes alone."""
    runs: list[list[Dispatch]] = [[]]
    flops = 0
    for dispatch in dispatches:
        if flops and flops + dispatch.flops > limit:
            runs.append([])
            flops = 0
        runs[-1].append(dispatch)
        flops += dispatch.flops
    return runs
