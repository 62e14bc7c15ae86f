"""Kernels that go row by row: looking up, norming and adding. A task is TASK_ROWS rows."""

import math

from heedmap.cpu.kernels.language import Pointer, function, kernel
from heedmap.cpu.kernels.panel import unpack
from heedmap.cpu.kernels.vectors import broadcast, load_some, store_some, sum_lanes
from heedmap.cpu.layout import LANES, SCALE_BLOCK, TASK_ROWS


@kernel
def look_up(
    task: int,
    scratch: Pointer[float],
    ids: Pointer[int],
    rows: int,
    format: int,
    values: Pointer[bytes],
    scales: Pointer[bytes],
    values_stride: int,
    scales_stride: int,
    inputs: int,
    factor: float,
    result: Pointer[float],  # [rows, inputs]
) -> None:
    """Rows of a table, times `factor`. A table's row is one lane of a panel."""
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        panel, lane = ids[row] // LANES, ids[row] % LANES
        own_values, own_scales = values + panel * values_stride, scales + panel * scales_stride
        for first in range(0, inputs, SCALE_BLOCK):
            count = min(SCALE_BLOCK, inputs - first)
            unpack(format, own_values, own_scales, first, count, scratch)
            for at in range(count):
                result[row * inputs + first + at] = scratch[at * LANES + lane] * factor


@function
def normalise(
    row: Pointer[float],
    width: int,
    centred: bool,
    epsilon: float,
    gain: Pointer[float],
    bias: Pointer[float],
    result: Pointer[float],
) -> None:
    """RMSNorm of one row; or LayerNorm, if `centred`. `result` may be the row itself."""
    mean = broadcast(0)
    if centred:
        for at in range(0, width, LANES):
            mean += load_some(row + at, width - at, 0)
        mean = broadcast(sum_lanes(mean) / width)
    squares = broadcast(0)
    for at in range(0, width, LANES):
        spread = load_some(row + at, width - at, mean) - mean
        squares += spread * spread
    factor = 1 / math.sqrt(sum_lanes(squares) / width + epsilon)
    for at in range(0, width, LANES):
        count = width - at
        normed = (load_some(row + at, count, 0) - mean) * factor
        shifted = normed * load_some(gain + at, count, 0) + load_some(bias + at, count, 0)
        store_some(result + at, count, shifted)


@kernel
def norm(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [any number of rows, width]
    picks: Pointer[int],  # [rows]: which of them
    rows: int,
    width: int,
    centred: bool,
    epsilon: float,
    gain: Pointer[float],
    bias: Pointer[float],
    result: Pointer[float],  # [rows, width]
) -> None:
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        picked = source + picks[row] * width
        normalise(picked, width, centred, epsilon, gain, bias, result + row * width)


@kernel
def add(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [rows, width]
    rows: int,
    width: int,
    factor: float,  # on the sum
    result: Pointer[float],  # [rows, width], which is added to
) -> None:
    end = min((task + 1) * TASK_ROWS, rows) * width
    for at in range(task * TASK_ROWS * width, end, LANES):
        total = load_some(result + at, end - at, 0) + load_some(source + at, end - at, 0)
        store_some(result + at, end - at, total * factor)
