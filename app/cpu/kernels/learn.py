"""The kernels that only training needs: the weights' gradients, their norm, and AdamW.

Gradients and moments lie as the float32 weights do, in panels. Each sum has one owner and a fixed
order, so the bits are the same on any number of threads.
"""

from heedmap.cpu.kernels.language import Pointer, kernel
from heedmap.cpu.kernels.multiply import multiply_add_transposed
from heedmap.cpu.kernels.vectors import (
    broadcast,
    load,
    load_some,
    square_root,
    store,
    store_some,
    sum_lanes,
    where_less,
)
from heedmap.cpu.layout import BLOCK_TERMS, LANES, TASK_COLUMNS, TASK_NUMBERS

# A moment that decays below this is dropped, before it turns denormal and slows every step.
_NEGLIGIBLE = 1e-30


@kernel
def weight_gradient(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [rows, inputs]
    d: Pointer[float],  # [rows, outputs]
    d_stride: int,
    rows: int,
    inputs: int,
    outputs: int,
    block_inputs: int,
    gradient: Pointer[float],  # [panel, input, lane], which is added to
    panel_stride: int,
    d_bias: Pointer[float],  # [panel, lane], likewise
) -> None:
    """sourceᵀ × d. A task is a block of one panel's inputs."""
    panels = (outputs + LANES - 1) // LANES
    panel, first_input = task % panels, task // panels * block_inputs
    count, total = min(block_inputs, inputs - first_input), broadcast(0)
    sums = gradient + panel * panel_stride + first_input * LANES
    for first in range(0, rows, BLOCK_TERMS):
        depth = min(BLOCK_TERMS, rows - first)
        for row in range(depth):
            own = load_some(
                d + (first + row) * d_stride + panel * LANES, outputs - panel * LANES, 0
            )
            store(scratch + row * LANES, own)
            total += own
        left = source + first * inputs + first_input
        multiply_add_transposed(left, inputs, count, scratch, depth, sums)
    if first_input == 0:
        store(d_bias + panel * LANES, load(d_bias + panel * LANES) + total)


@kernel
def look_up_backward(
    task: int,
    scratch: Pointer[float],
    ids: Pointer[int],
    d: Pointer[float],  # [rows, inputs]
    rows: int,
    inputs: int,
    factor: float,
    gradient: Pointer[float],  # [panel, input, lane], which is added to
    panel_stride: int,
) -> None:
    """Each entry of a table gets the gradients of the rows that used it. A task is some columns."""
    for row in range(rows):
        entry = gradient + ids[row] // LANES * panel_stride + ids[row] % LANES
        for at in range(task * TASK_COLUMNS, min((task + 1) * TASK_COLUMNS, inputs)):
            entry[at * LANES] += d[row * inputs + at] * factor


@kernel
def sum_rows(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [rows, stride]
    rows: int,
    stride: int,
    count: int,
    adds: bool,  # to what the result holds; without that, no rows give zeros
    result: Pointer[float],  # [count]
) -> None:
    for at in range(task * TASK_NUMBERS, min((task + 1) * TASK_NUMBERS, count), LANES):
        total = load_some(result + at, count - at if adds else 0, 0)
        for row in range(rows):
            total += load_some(source + row * stride + at, count - at, 0)
        store_some(result + at, count - at, total)


@kernel
def sum_squares(
    task: int, scratch: Pointer[float], source: Pointer[float], count: int, sums: Pointer[float]
) -> None:
    total = broadcast(0)
    for at in range(task * TASK_NUMBERS, min((task + 1) * TASK_NUMBERS, count), LANES):
        some = load_some(source + at, count - at, 0)
        total += some * some
    sums[task] = sum_lanes(total)


@kernel
def adamw(
    task: int,
    scratch: Pointer[float],
    weights: Pointer[float],
    gradients: Pointer[float],
    first_moments: Pointer[float],
    second_moments: Pointer[float],
    count: int,
    decays: bool,
    update: Pointer[float],  # as `Update` in ops/learning.py, then the factor that clips
) -> None:
    beta1, beta2, first_share, second_share = update[0], update[1], update[2], update[3]
    epsilon, step_size, correction, shortening = update[4], update[7], update[8], update[9]
    decay = broadcast(update[6] if decays else 1)
    for at in range(task * TASK_NUMBERS, min((task + 1) * TASK_NUMBERS, count), LANES):
        rest = count - at
        clipped = load_some(gradients + at, rest, 0) * shortening
        first = load_some(first_moments + at, rest, 0) * beta1 + clipped * first_share
        second = load_some(second_moments + at, rest, 0) * beta2 + clipped * clipped * second_share
        size = where_less(first, 0, first * -1, first)
        store_some(first_moments + at, rest, where_less(size, _NEGLIGIBLE, 0, first))
        store_some(second_moments + at, rest, where_less(second, _NEGLIGIBLE, 0, second))
        change = first * step_size / (square_root(second) * correction + epsilon)
        store_some(weights + at, rest, load_some(weights + at, rest, 0) * decay - change)
