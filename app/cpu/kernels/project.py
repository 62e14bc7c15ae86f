"""Rows times a packed matrix, with its bias and what follows it; and times its transpose.

A task is one panel of outputs for one block of rows. A single row is bound by memory, and reads
the packed weights directly. More rows are bound by arithmetic, so the task unpacks a stretch of
its panel once, and every row reads that from the processor's cache. Where
the rows have been rounded, integers.py does both.
"""

from heedmap.cpu.kernels.functions import share_of
from heedmap.cpu.kernels.integers import multiply_integers
from heedmap.cpu.kernels.language import Pointer, kernel
from heedmap.cpu.kernels.multiply import clear, multiply_add
from heedmap.cpu.kernels.panel import dot, unpack
from heedmap.cpu.kernels.vectors import (
    load,
    load_some,
    store,
    store_some,
    transpose_square,
)
from heedmap.cpu.layout import ADD, BLOCK_INPUTS, BLOCK_ROWS, GEGLU, LANES, SWIGLU

_FEW_ROWS = 32
_SHORT_STRETCH = 64


@kernel
def project(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [rows, inputs], or what `round_rows` made of them
    rounded: bool,
    rows: int,
    block_rows: int,
    format: int,
    values: Pointer[bytes],  # [panel, …]; a gated matrix has its gates' panels, then its ups'
    scales: Pointer[bytes],
    values_stride: int,
    scales_stride: int,
    inputs: int,
    outputs: int,
    bias: Pointer[float],  # [panel, lane]
    ending: int,
    result: Pointer[float],  # [rows, outputs]
    result_stride: int,
) -> None:
    panels = (outputs + LANES - 1) // LANES
    panel, first_row = task % panels, task // panels * block_rows
    all_rows, rows = rows, min(block_rows, rows - first_row)
    # With few rows, a short stretch is multiplied while the next is on its way from memory.
    stretch = _SHORT_STRETCH if all_rows <= _FEW_ROWS else BLOCK_INPUTS
    gated = SWIGLU <= ending <= GEGLU
    ups, unpacked = scratch + BLOCK_ROWS * LANES, scratch + 2 * BLOCK_ROWS * LANES

    for half in range(1 + gated):
        index, sums = panel + half * panels, ups if half else scratch
        own_values, own_scales = values + index * values_stride, scales + index * scales_stride
        for row in range(rows):
            store(sums + row * LANES, load(bias + index * LANES))
        if rounded:
            multiply_integers(
                format,
                own_values,
                own_scales,
                inputs,
                source,
                all_rows,
                first_row,
                rows,
                unpacked,
                sums,
            )
            continue
        if all_rows == 1:
            store(sums, load(sums) + dot(format, own_values, own_scales, source, inputs))
            continue
        first = 0
        while first < inputs:
            depth = min(stretch, inputs - first)
            unpack(format, own_values, own_scales, first, depth, unpacked)
            terms = source + first_row * inputs + first
            multiply_add(terms, inputs, rows, unpacked, LANES, depth, sums, LANES)
            first += depth

    count = outputs - panel * LANES
    for row in range(rows):
        place = result + (first_row + row) * result_stride + panel * LANES
        total = load(scratch + row * LANES)
        if ending == ADD:
            total += load_some(place, count, 0)
        elif ending > ADD:
            total *= share_of(total, ending)
        if gated:
            total *= load(ups + row * LANES)
        store_some(place, count, total)


@kernel
def project_back(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [rows, outputs]
    source_stride: int,
    rows: int,
    block_rows: int,
    format: int,
    values: Pointer[bytes],
    scales: Pointer[bytes],
    values_stride: int,
    scales_stride: int,
    inputs: int,
    outputs: int,
    adds: bool,  # to what the result holds
    result: Pointer[float],  # [rows, inputs]
) -> None:
    """The backward pass's product. A task takes LANES inputs from every panel, and turns them."""
    strips = (inputs + LANES - 1) // LANES
    first_input, first_row = task % strips * LANES, task // strips * block_rows
    rows, count = min(block_rows, rows - first_row), min(LANES, inputs - first_input)
    source += first_row * source_stride
    sums, square = scratch, scratch + BLOCK_ROWS * LANES
    turned = square + LANES * LANES  # [output, input]
    clear(sums, rows * LANES)
    clear(square, LANES * LANES)

    for first in range(0, outputs, BLOCK_INPUTS):
        depth = min(BLOCK_INPUTS, outputs - first)
        for output in range(0, depth, LANES):
            panel = (first + output) // LANES
            own_values, own_scales = values + panel * values_stride, scales + panel * scales_stride
            unpack(format, own_values, own_scales, first_input, count, square)
            for i in range(0, LANES, 8):
                for j in range(0, LANES, 8):
                    transpose_square(square + i * LANES + j, turned + (output + j) * LANES + i)
        multiply_add(source + first, source_stride, rows, turned, LANES, depth, sums, LANES)

    for row in range(rows):
        place = result + (first_row + row) * inputs + first_input
        store_some(
            place, count, load_some(place, count if adds else 0, 0) + load(sums + row * LANES)
        )
