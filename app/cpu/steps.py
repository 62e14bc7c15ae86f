"""Adding each kernel of general use to a plan: its arguments, and how it splits into tasks."""

from typing import Any

from heedmap.arrays import Floats, Ints
from heedmap.cpu.layout import (
    BLOCK_ROWS,
    GEGLU,
    LANES,
    ROUNDED_ROWS,
    STORE,
    STRETCH,
    SWIGLU,
    TASK_ROWS,
    TILE_ROWS,
)
from heedmap.cpu.plan import CompiledPlan
from heedmap.cpu.weights import NormVectors, Panels
from heedmap.model.config import Config
from heedmap.ops.protocol import GateActivation


def project(
    plan: CompiledPlan,
    source: Floats,
    linear: Panels,
    result: Floats,
    ending: int = STORE,
    half: int = 0,
) -> Floats:
    """A gated ending takes both halves of the matrix; any other takes this one."""
    rows, outputs = len(source), linear.own_outputs
    panels = _parts(outputs, LANES)
    assert source.shape[1] == linear.inputs and result.shape == (rows, linear.outputs)
    # Integers use rows up faster, so those must stay in the second-level cache.
    most = BLOCK_ROWS // 2 if linear.integers else BLOCK_ROWS
    block_rows = rows_in_a_block(rows, panels, plan.threads.count, most)
    plan.add(
        "project",
        panels * _parts(rows, block_rows),
        source.size * outputs * (2 if ending in (SWIGLU, GEGLU) else 1),
        source=_round_rows(plan, source) if linear.integers else source,
        rounded=linear.integers,
        rows=rows,
        block_rows=block_rows,
        **linear.arguments(half),
        outputs=outputs,
        bias=linear.bias[half],
        ending=ending,
        result=result,
        result_stride=result.strides[0] // result.itemsize,
    )
    if linear.rest:
        project(plan, source, linear.rest, result[:, outputs:], ending)
    return result


def _round_rows(plan: CompiledPlan, source: Floats) -> Floats:
    rows, inputs = source.shape
    stretches = _parts(inputs, STRETCH)
    rounded = plan.temporary(rows * stretches * (STRETCH // 2 + 1))
    arguments = {"source": source, "rows": rows, "inputs": inputs, "rounded": rounded}
    plan.add("round_rows", _parts(rows, ROUNDED_ROWS), **arguments)
    return rounded


def project_back(
    plan: CompiledPlan,
    source: Floats,
    linear: Panels,
    result: Floats,
    half: int,
    adds: bool = False,
) -> None:
    """source × the matrix, from its outputs to its inputs. A second half adds to the first."""
    rows, strips = len(source), _parts(linear.inputs, LANES)
    assert source.shape[1] == linear.outputs and result.shape == (rows, linear.inputs)
    block_rows = rows_in_a_block(rows, strips, plan.threads.count)
    plan.add(
        "project_back",
        strips * _parts(rows, block_rows),
        source.size * linear.inputs,
        source=source,
        source_stride=source.strides[0] // source.itemsize,
        rows=rows,
        block_rows=block_rows,
        **linear.arguments(half),
        outputs=linear.own_outputs,
        adds=adds or half > 0,
        result=result,
    )
    if linear.rest:
        project_back(plan, source[:, linear.own_outputs :], linear.rest, result, 0, adds=True)


def look_up(
    plan: CompiledPlan, ids: Ints, table: Panels, result: Floats, factor: float = 1.0
) -> Floats:
    """The ids are read when the plan runs, and must then lie within the table."""
    arguments = table.arguments() | {"ids": ids, "factor": factor, "result": result}
    plan.add("look_up", row_tasks(len(ids)), rows=len(ids), **arguments)
    return result


def norm(
    plan: CompiledPlan,
    config: Config,
    source: Floats,
    picks: Ints,
    vectors: NormVectors,
    result: Floats,
) -> Floats:
    """Of the rows that `picks` names."""
    plan.add(
        "norm",
        row_tasks(len(picks)),
        source=source,
        picks=picks,
        rows=len(picks),
        width=config.width,
        centred=config.norm == "layer",
        epsilon=config.epsilon,
        gain=vectors.gain,
        bias=vectors.bias,
        result=result,
    )
    return result


def add(plan: CompiledPlan, source: Floats, result: Floats, factor: float = 1.0) -> Floats:
    rows, width = source.shape
    arguments = {"source": source, "factor": factor, "result": result}
    plan.add("add", row_tasks(rows), rows=rows, width=width, **arguments)
    return result


def resize_heads(
    plan: CompiledPlan,
    config: Config,
    source: Floats,
    heads: int,
    vectors: NormVectors | None,
    result: Floats,
    group: int = 1,
) -> Floats:
    """`source` and `result` may be some columns of a matrix."""
    plan.add(
        "resize_heads",
        row_tasks(len(source)),
        source=source,
        source_stride=source.strides[0] // source.itemsize,
        rows=len(source),
        heads=heads,
        size=source.shape[1] // heads,
        **_optional_norm(config, vectors, source),
        result=result,
        result_stride=result.strides[0] // result.itemsize,
        new_size=result.shape[1] // heads,
        group=group,
    )
    return result


def gate(
    plan: CompiledPlan,
    config: Config,
    rows: Floats,
    gates: Floats,
    activation: GateActivation,
    vectors: NormVectors | None,
    addend: Floats | None,
) -> Floats:
    size = len(vectors.gain) if vectors else rows.shape[1]
    plan.add(
        "gate",
        row_tasks(len(rows)),
        result=rows,
        rows=len(rows),
        parts=rows.shape[1] // size,
        size=size,
        **_optional_norm(config, vectors, rows),
        adds=addend is not None,
        addend=rows if addend is None else addend,
        gates=gates,
        gelu=activation == "gelu",
        sigmoid=activation == "sigmoid",
    )
    return rows


def _optional_norm(config: Config, vectors: NormVectors | None, unused: Floats) -> dict[str, Any]:
    gain, bias = (vectors.gain, vectors.bias) if vectors else (unused, unused)
    return {"normed": vectors is not None, "epsilon": config.epsilon, "gain": gain, "no_bias": bias}


def row_tasks(rows: int) -> int:
    return _parts(rows, TASK_ROWS)


def rows_in_a_block(rows: int, panels: int, threads: int, most: int = BLOCK_ROWS) -> int:
    """Even blocks of whole tiles: as few as give each thread a few tasks."""
    blocks = max(_parts(rows, most), min(_parts(3 * threads, panels), rows // 48))
    return TILE_ROWS * _parts(rows, TILE_ROWS * blocks)


def _parts(count: int, size: int) -> int:
    return -(-count // size)
