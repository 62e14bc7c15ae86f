"""Choosing and launching the kernels of a matrix product, and of the norm before it."""

from collections.abc import Iterator
from typing import Literal

from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.resident import Linear, Norm, Slab, row_bytes
from heedmap.kernels.scratch import TILE, Rows, Scratch

Epilogue = Literal["store", "add", "gelu", "gelu_exact", "swiglu", "geglu"]

# About this many workgroups keep an adapter busy. WebGPU does not tell the number of its cores.
_ENOUGH_WORKGROUPS = {"discrete": 528, "integrated": 64, "other": 64, "software": 8}
# The least that a split sum is cut to, when the adapter would be idle and when only uneven.
_SHORT_SPLIT_OCTETS = 8
_LONG_SPLIT_OCTETS = 128
_MOST_ROUNDS = 4  # of a matvec's loop, written out so that their reads are in flight together
_ROUNDS_OF_FOUR = 2  # with four rows, which take more registers


def multiply(
    space: Scratch,
    rows: Rows,
    linear: Linear,
    output: Rows,
    epilogue: Epilogue = "store",
    norm: Norm | None = None,
) -> Iterator[Dispatch]:
    """output = epilogue(norm(rows) × linearᵀ + bias). `rows` is a few, or whole tiles."""
    if rows.count < TILE:
        for slab in linear.slabs:
            yield _matvec(space, rows, linear, slab, output, epilogue, norm)
        return
    if norm:
        normed = space.rows("normed", rows.count, rows.columns)
        yield normalise(space, rows, norm, normed)
        rows = normed
    step = min(rows.block_rows, output.block_rows)
    for start in range(0, rows.count, step):
        views = {"input": rows.starting_at(start), "output": output.starting_at(start)}
        count = min(step, rows.count - start)
        for slab in linear.slabs:
            yield from _matmul(space, views, count, linear, slab, epilogue)


def normalise(
    space: Scratch, rows: Rows, norm: Norm, output: Rows, picks: BufferView | None = None
) -> Dispatch:
    return space.dispatch(
        "norm.wgsl",
        {"centred": norm.shift is not None, "gather": picks is not None},
        {"width_quads": rows.columns // 4, "epsilon": norm.epsilon},
        {"input": rows.view, "output": output.view, "picks": picks or space.unused, **norm.views},
        (output.count, 1, 1),
        f"[{output.count}, {output.columns}]",
        2 * output.bytes,
    )


def _matvec(
    space: Scratch,
    row: Rows,
    linear: Linear,
    slab: Slab,
    output: Rows,
    epilogue: Epilogue,
    norm: Norm | None,
) -> Dispatch:
    groups = -(-slab.count // 4)
    lanes = _choose_lanes(space, groups * -(-row.count // 4), linear.row_octets)
    constants: dict[str, int | str] = {
        "format": slab.format,
        "epilogue": epilogue,
        "lanes": lanes,
        "rows": min(row.count, 4),
        "rounds": min(
            -(-linear.row_octets // lanes), _MOST_ROUNDS if row.count == 1 else _ROUNDS_OF_FOUR
        ),
        "rms_norm": norm is not None and norm.shift is None,
        "layer_norm": norm is not None and norm.shift is not None,
    }
    views = {"input": row.view, "output": output.view, "bias": linear.bias or space.unused}
    views |= norm.views if norm else {"gain": space.unused, "shift": space.unused}
    return space.dispatch(
        "matvec.wgsl",
        constants,
        _params(linear, slab) | {"epsilon": norm.epsilon if norm else 0},
        views | slab.views,
        (-(-row.count // 4), groups, 1),
        *_describe(row.count, linear, slab),
    )


def _matmul(
    space: Scratch,
    views: dict[str, BufferView],
    count: int,
    linear: Linear,
    slab: Slab,
    epilogue: Epilogue,
) -> Iterator[Dispatch]:
    down, across = count // TILE, -(-slab.count // TILE)
    splits = _choose_splits(space, down * across, linear.row_octets)
    grid = (down, across, splits)
    params = _params(linear, slab) | {"splits": splits}
    views = views | slab.views | {"bias": linear.bias or space.unused}
    constants: dict[str, int | str] = {"format": slab.format, "epilogue": epilogue}
    description = _describe(count, linear, slab)
    if splits == 1:
        yield space.dispatch("matmul.wgsl", constants, params, views, grid, *description)
        return
    quads = -(-slab.count // 4)
    parts = space.rows("parts", splits * count, 4 * quads)
    yield space.dispatch(
        "matmul.wgsl",
        constants | {"epilogue": "store"},
        params | {"first_quad": 0, "product_quads": quads, "biased": 0},
        views | {"output": parts.view},
        grid,
        *description,
    )
    yield space.dispatch(
        "sum_splits.wgsl",
        {"epilogue": epilogue},
        params,
        views | {"parts": parts.view},
        (-(-quads // 64), count, 1),
        f"[{splits}, {count}, {slab.count}]",
        parts.bytes + parts.bytes // splits,
    )


def _choose_lanes(space: Scratch, groups: int, octets: int) -> int:
    """With few workgroups, more lanes shorten each; with many, they only lengthen the pooling."""
    if groups > 2 * _ENOUGH_WORKGROUPS[space.device.adapter.kind]:
        return 32
    return next((lanes for lanes in (32, 64, 128) if lanes >= octets), 256)


def _choose_splits(space: Scratch, tiles: int, octets: int) -> int:
    """Into how many parts each sum is split. Every part is written out and read again."""
    enough = _ENOUGH_WORKGROUPS[space.device.adapter.kind]
    to_fill = min(enough // tiles, octets // _SHORT_SPLIT_OCTETS)
    # A few long workgroups for each core finish unevenly, and leave most cores waiting.
    to_even_out = min(4 * enough // tiles, octets // _LONG_SPLIT_OCTETS)
    room = space.device.binding_limit // (4 * TILE * TILE * tiles)
    return max(1, min(max(to_fill, to_even_out), room))


def _params(linear: Linear, slab: Slab) -> dict[str, float]:
    return {
        "input_quads": linear.inputs // 4,
        "row_octets": linear.row_octets,
        "outputs": slab.count,
        "first_quad": slab.first // 4,
        "product_quads": -(-linear.outputs // 4),
        "biased": linear.bias is not None,
        "splits": 1,
        "epsilon": 0,
    }


def _describe(rows: int, linear: Linear, slab: Slab) -> tuple[str, int, int]:
    shapes = f"[{rows}, {linear.inputs}] × [{linear.inputs}, {slab.count}]"
    weights = slab.count * sum(row_bytes(slab.format, linear.inputs).values())
    moved = weights + 4 * rows * (linear.inputs + slab.count)
    return shapes, moved, 2 * rows * linear.inputs * slab.count
