"""The float32 product inside every batched kernel: some rows times LANES columns.

The sums of six rows stay in registers. Each turn of the loop loads one vector of the right side,
and uses it six times, so the processor's multipliers never wait for memory.
"""

from heedmap.cpu.kernels.language import Pointer, function, inline
from heedmap.cpu.kernels.vectors import broadcast, load, store
from heedmap.cpu.layout import LANES, TILE_ROWS


@inline
def clear(sums: Pointer[float], count: int) -> None:
    """Zeroes this many floats, in whole vectors."""
    for at in range(0, count, LANES):
        store(sums + at, 0)


@inline
def _multiply_add(
    left: Pointer[float],
    left_stride: int,
    left_step: int,  # between the terms of one row
    rows: int,
    right: Pointer[float],
    right_stride: int,
    depth: int,
    sums: Pointer[float],
    sums_stride: int,
) -> None:
    while rows >= TILE_ROWS:
        s0 = s1 = s2 = s3 = s4 = s5 = broadcast(0)
        for k in range(depth):
            columns, terms = load(right + k * right_stride), left + k * left_step
            s0 += columns * terms[0]
            s1 += columns * terms[left_stride]
            s2 += columns * terms[2 * left_stride]
            s3 += columns * terms[3 * left_stride]
            s4 += columns * terms[4 * left_stride]
            s5 += columns * terms[5 * left_stride]
        for total in (s0, s1, s2, s3, s4, s5):
            store(sums, load(sums) + total)
            sums += sums_stride
        left += TILE_ROWS * left_stride
        rows -= TILE_ROWS

    # What is left goes two rows at a time. A last odd one is paired with itself.
    while rows > 0:
        second = left_stride if rows > 1 else 0
        s0 = s1 = broadcast(0)
        for k in range(depth):
            columns, terms = load(right + k * right_stride), left + k * left_step
            s0 += columns * terms[0]
            s1 += columns * terms[second]
        store(sums, load(sums) + s0)
        if rows > 1:
            store(sums + sums_stride, load(sums + sums_stride) + s1)
        left += 2 * left_stride
        sums += 2 * sums_stride
        rows -= 2


@function
def multiply_add(
    left: Pointer[float],
    left_stride: int,
    rows: int,
    right: Pointer[float],
    right_stride: int,
    depth: int,
    sums: Pointer[float],
    sums_stride: int,
) -> None:
    """sums[rows, LANES] += left[rows, depth] × right[depth, LANES]. Strides are between rows."""
    _multiply_add(left, left_stride, 1, rows, right, right_stride, depth, sums, sums_stride)


@function
def multiply_add_transposed(
    left: Pointer[float],
    left_stride: int,
    rows: int,
    right: Pointer[float],
    depth: int,
    sums: Pointer[float],
) -> None:
    """sums[rows, LANES] += left[depth, rows]ᵀ × right[depth, LANES]"""
    _multiply_add(left, 1, left_stride, rows, right, LANES, depth, sums, LANES)
