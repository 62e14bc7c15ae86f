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
def _tile(
    left: Pointer[float],
    left_stride: int,
    left_step: int,  # between the terms of one row
    rows: int,  # a constant, so that the tests of it fall away
    right: Pointer[float],
    right_stride: int,
    depth: int,
    sums: Pointer[float],
    sums_stride: int,
) -> None:
    s0 = s1 = s2 = s3 = s4 = s5 = broadcast(0)
    for k in range(depth):
        columns, terms = load(right + k * right_stride), left + k * left_step
        s0 += columns * terms[0]
        if rows > 1:
            s1 += columns * terms[left_stride]
        if rows > 2:
            s2 += columns * terms[2 * left_stride]
        if rows > 3:
            s3 += columns * terms[3 * left_stride]
        if rows > 4:
            s4 += columns * terms[4 * left_stride]
        if rows > 5:
            s5 += columns * terms[5 * left_stride]
    for total in (s0, s1, s2, s3, s4, s5):
        if rows > 0:
            store(sums, load(sums) + total)
        sums, rows = sums + sums_stride, rows - 1


@inline
def _multiply_add(
    left: Pointer[float],
    left_stride: int,
    left_step: int,
    rows: int,
    right: Pointer[float],
    right_stride: int,
    depth: int,
    sums: Pointer[float],
    sums_stride: int,
) -> None:
    """Under four rows, each sum waits for its last term. So seven or eight go as two tiles."""
    while rows > 0:
        count = 4 if 7 <= rows <= 8 else min(rows, TILE_ROWS)
        if count == TILE_ROWS:
            _tile(left, left_stride, left_step, 6, right, right_stride, depth, sums, sums_stride)
        elif count == 5:
            _tile(left, left_stride, left_step, 5, right, right_stride, depth, sums, sums_stride)
        elif count == 4:
            _tile(left, left_stride, left_step, 4, right, right_stride, depth, sums, sums_stride)
        elif count == 3:
            _tile(left, left_stride, left_step, 3, right, right_stride, depth, sums, sums_stride)
        elif count == 2:
            _tile(left, left_stride, left_step, 2, right, right_stride, depth, sums, sums_stride)
        else:
            _tile(left, left_stride, left_step, 1, right, right_stride, depth, sums, sums_stride)
        left += count * left_stride
        sums += count * sums_stride
        rows -= count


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
