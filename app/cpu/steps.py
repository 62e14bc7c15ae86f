"""Adding each kernel of general use to a plan: its arguments, and how it splits into tasks."""

from heedmap.arrays import Floats, Ints
from heedmap.cpu.layout import (
    BLOCK_ROWS,
    GEGLU,
    LANES,
    STORE,
    SWIGLU,
    TASK_ROWS,
    TILE_ROWS,
)
from heedmap.cpu.plan import CompiledPlan
from heedmap.cpu.weights import NormVectors, Panels
from heedmap.model.config import Config


def project(
    plan: CompiledPlan,
    source: Floats,
    linear: Panels,
    result: Floats,
    ending: int = STORE,
    half: int = 0,
) -> Floats:
    """A gated ending takes both halves of the matrix; any other takes this one."""
    rows, panels = len(source), _parts(linear.outputs, LANES)
    assert source.shape[1] == linear.inputs and result.shape == (rows, linear.outputs)
    block_rows = rows_in_a_block(rows, panels, plan.threads.count)
    plan.add(
        "project",
        panels * _parts(rows, block_rows),
        source.size * linear.outputs * (2 if ending in (SWIGLU, GEGLU) else 1),
        source=source,
        rows=rows,
        block_rows=block_rows,
        **linear.arguments(half),
        outputs=linear.outputs,
        bias=linear.bias[half],
        ending=ending,
        result=result,
        result_stride=result.strides[0] // result.itemsize,
    )
    return result


def project_back(
    plan: CompiledPlan, source: Floats, linear: Panels, result: Floats, half: int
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
        outputs=linear.outputs,
        adds=half > 0,
        result=result,
    )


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


def add(plan: CompiledPlan, source: Floats, result: Floats) -> Floats:
    rows, width = source.shape
    plan.add("add", row_tasks(rows), source=source, rows=rows, width=width, result=result)
    return result


def row_tasks(rows: int) -> int:
    return _parts(rows, TASK_ROWS)


def rows_in_a_block(rows: int, panels: int, threads: int) -> int:
    """Even blocks of whole tiles: as few as give each thread a few tasks."""
    blocks = max(_parts(rows, BLOCK_ROWS), min(_parts(3 * threads, panels), rows // 48))
    return TILE_ROWS * _parts(rows, TILE_ROWS * blocks)


def _parts(count: int, size: int) -> int:
    return -(-count // size)
