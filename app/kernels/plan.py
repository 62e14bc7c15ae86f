"""A pass recorded once for a shape of batch, and run for any batch of that shape."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from app.arrays import Floats
from app.errors import Check
from app.kernels.device import Dispatch, View
from app.kernels.scoring import unpack_scores
from app.kernels.state import State
from app.kernels.tables import Shape, heads_off_table, pick_table, row_table
from app.kernels.wgsl_ops import WgslOps
from app.kernels.workspace import Rows, Workspace
from app.ops.batch import Batch, Outputs
from app.ops.protocol import Point, Program


class Plan:
    def __init__(
        self, space: Workspace, state: State, shape: Shape, program: Program, batch: Batch
    ) -> None:
        self._device = space.device
        self._config = state.config
        self._shape = shape
        self._ops = ops = WgslOps(space, state, shape)
        self.steps: list[tuple[Point[Rows], list[Dispatch]]] = []
        for point in program(ops, batch):
            layer, operation = point.layer, point.operation
            labelled = [replace(one, layer=layer, operation=operation) for one in ops.dispatches]
            self.steps.append((point, labelled))
            ops.dispatches.clear()
        self.dispatches = [dispatch for _, dispatches in self.steps for dispatch in dispatches]

    def load(self, batch: Batch) -> None:
        """Write this batch's tables and rows. `dispatches` can then be run, or timed."""
        write, ops, shape = self._device.write, self._ops, self._shape
        write(ops.row_table, row_table(batch, shape))
        write(ops.heads_off, heads_off_table(batch, self._config))
        if ops.scoring:
            write(ops.scoring.picks, pick_table(batch, shape))
        if batch.residual is not None:
            # Attention multiplies masked rows by zero, so the padding must not hold a stale NaN.
            write(ops.residual.view, np.pad(batch.residual, ((0, shape.rows - batch.rows), (0, 0))))
        if batch.reference is not None:
            write(ops.residual.view.part(ops.residual.bytes), batch.reference)

    def run(self, batch: Batch, submit_flops: int, check: Check) -> Callable[[], Outputs]:
        self.load(batch)
        *earlier, last = _split(self.dispatches, submit_flops)
        for dispatches in earlier:
            self._device.submit(dispatches)()
            check()
        reads = self._reads(batch)
        collect = self._device.submit(last, _join(v for views in reads.values() for v in views))

        def outputs() -> Outputs:
            data, arrays = collect().view(np.float32), {}
            for name, views in reads.items():
                count = sum(view.size for view in views) // 4
                arrays[name], data = data[:count], data[count:]
            return self._unpack(arrays, batch)

        return outputs

    def inspect(self, batch: Batch) -> Iterator[Point[Floats]]:
        self.load(batch)
        for point, dispatches in self.steps:
            is_score = point.operation == "score"
            count = batch.scored_rows.size if is_score else batch.rows
            data = self._device.submit(dispatches, point.rows.first(count))()
            rows = data.view(np.float32).reshape(count, -1)
            yield Point(point.layer, point.operation, rows[:, :2] if is_score else rows)

    def _reads(self, batch: Batch) -> dict[str, list[View]]:
        ops, config = self._ops, self._config
        reads: dict[str, list[View]] = {}
        if batch.store:
            reads["qkv"] = [qkv.view.part(0, 4 * batch.rows * qkv.columns) for qkv in ops.kept_qkv]
        if ops.attention:
            seen = batch.branches[0].shared + 1
            reads["attention"] = [ops.attention.part(0, 4 * config.layers * config.heads * seen)]
        if batch.store or batch.keep_residual:
            reads["residual"] = ops.residual.first(batch.rows)
        if ops.scoring:
            reads["scores"] = ops.scoring.results.first(batch.scored_rows.size)
            for index, window in enumerate(ops.scoring.logits):
                reads[f"logits {index}"] = window.first(batch.scored_rows.size)
        return reads

    def _unpack(self, arrays: dict[str, Floats], batch: Batch) -> Outputs:
        config = self._config

        def shaped(name: str, *shape: int) -> Floats | None:
            return arrays[name].reshape(shape) if name in arrays else None

        windows = [
            values.reshape(*batch.scored_rows.shape, -1)
            for name, values in arrays.items()
            if name.startswith("logits")
        ]
        return Outputs(
            scores=unpack_scores(arrays["scores"], batch) if batch.targets else None,
            qkv=shaped("qkv", -1, batch.rows, config.qkv_width),
            attention=shaped("attention", config.layers, config.heads, -1),
            residual=shaped("residual", batch.rows, config.width),
            logits=np.concatenate(windows, axis=2)[..., : config.vocabulary] if windows else None,
        )


def _split(dispatches: Sequence[Dispatch], limit: int) -> list[list[Dispatch]]:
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


def _join(views: Iterable[View]) -> list[View]:
    """Neighbouring views become one, and so one copy."""
    joined: list[View] = []
    for view in views:
        last = joined[-1] if joined else None
        if last and last.buffer is view.buffer and last.offset + last.size == view.offset:
            joined[-1] = last.part(0, last.size + view.size)
        else:
            joined.append(view)
    return joined
