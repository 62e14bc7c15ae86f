"""Cutting a pass into submits, and collecting what each of them reads back."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats
from heedmap.cores import copy_on_cores
from heedmap.kernels.device import Device, round_up
from heedmap.kernels.readback import SERIAL_BYTES, STAGING_BYTES, Pending
from heedmap.kernels.records import Dispatch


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


def cut_into_stages(dispatches: Sequence[Dispatch], limit: int, qkv_bytes: int) -> Iterator[Stage]:
    """Cut a pass's dispatches into submits.

    `qkv_bytes` are read back for each layer, once it has attended.
    A stage reads no more of them than one staging buffer holds, which spares the host a copy.
    """
    most_layers = max(1, (STAGING_BYTES - SERIAL_BYTES) // qkv_bytes) if qkv_bytes else 0
    done = 0
    for run in split_by_flops(dispatches, limit):
        ends = [at + 1 for at, one in enumerate(run) if qkv_bytes and one.operation == "attend"]
        start = 0
        while len(ends) > most_layers:
            end, ends = ends[most_layers - 1], ends[most_layers:]
            yield Stage(run[start:end], range(done, done + most_layers))
            start, done = end, done + most_layers
        yield Stage(run[start:], range(done, done + len(ends)))
        done += len(ends)


def collect(
    stage: Stage,
    pending: Pending,
    layer_shape: tuple[int, int],
    take_qkv: Callable[[int, Floats], None],
) -> Floats:
    """Hand over this stage's queries and keys, and return whatever else it read."""
    with pending.borrow() as borrowed:
        data = borrowed.view(np.float32)
        count = len(stage.layers) * math.prod(layer_shape)
        if count:
            take_qkv(stage.layers.start, data[:count].reshape(-1, *layer_shape))
        return _copy(data[count:])


def collect_alike(reads: Sequence[Pending], count: int) -> Floats:
    """[read, number], from reads of so many numbers each."""
    numbers = np.empty((len(reads), count), np.float32)
    for pending, own in zip(reads, numbers, strict=True):
        with pending.borrow() as borrowed:
            _copy_into(own, borrowed.view(np.float32))
    return numbers


def _copy_into(copy: Floats, source: Floats) -> Floats:
    copy_on_cores(lambda part: np.copyto(copy[part], source[part]), len(source), source.nbytes)
    return copy


def _copy(source: Floats) -> Floats:
    # A step's results grow with every token. In round sizes, they reuse the last step's memory.
    room = round_up(len(source), 1 << max(0, len(source).bit_length() - 4))
    return _copy_into(np.empty(room, np.float32)[: len(source)], source)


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
