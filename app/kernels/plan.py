"""A pass recorded once for a shape of batch, and run for any batch of that shape."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.kernels.encoding_ahead import CommandStock
from heedmap.kernels.readback import Pending
from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.scoring import unpack_scores
from heedmap.kernels.scratch import Rows, Scratch
from heedmap.kernels.stages import Stage, collect, collect_alike, cut_into_stages
from heedmap.kernels.state import DeviceState
from heedmap.kernels.tables import Shape
from heedmap.kernels.wgsl_ops import WgslOps
from heedmap.ops.batch import Batch, Outputs
from heedmap.ops.protocol import Point, Program

# A prompt goes to the GPU in about this many parts, so that it starts on the first while the host
# encodes the others.
_PROMPT_STAGES = 5
_LEAST_STAGE_FLOPS = 10**9


class Plan:
    """A pass's dispatches, recorded once for a shape of batch.

    `submit_flops` is the most work that one submit may hold.
    """

    def __init__(
        self,
        space: Scratch,
        state: DeviceState,
        shape: Shape,
        program: Program,
        batch: Batch,
        submit_flops: int,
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
        flops = sum(dispatch.flops for dispatch in self.dispatches)
        self._is_long = flops > submit_flops
        if shape.store and not shape.is_step:
            submit_flops = min(submit_flops, max(flops // _PROMPT_STAGES, _LEAST_STAGE_FLOPS))
        self._stages = [Stage(self.dispatches, range(len(ops.kept_qkv)))]
        if not shape.is_step:
            qkv_bytes = ops.kept_qkv[0].bytes if ops.kept_qkv else 0
            self._stages = list(cut_into_stages(self.dispatches, submit_flops, qkv_bytes))
        repeats = (shape.is_step or shape.slot_step) and len(self._stages) == 1
        encodes_ahead = repeats and self._device.adapter.is_hardware
        counted = [*self.dispatches, self._device.counting]
        self._stock = CommandStock(self._device.handle, counted) if encodes_ahead else None
        self._qkv_reads: dict[tuple[range, int], list[BufferView]] = {}

    def load(self, batch: Batch) -> None:
        """Write this batch's tables and rows. `dispatches` can then be run, or timed."""
        write, ops, shape = self._device.write, self._ops, self._shape
        ops.tables.write(batch)
        ops.write_per_layer_rows(batch)
        if batch.residual is not None:
            # Attention multiplies masked rows by zero, so the padding must not hold a stale NaN.
            write(ops.residual.view, np.pad(batch.residual, ((0, shape.rows - batch.rows), (0, 0))))
        if batch.reference is not None:
            write(ops.residual.view.part(ops.residual.bytes), batch.reference)

    def run(self, batch: Batch, check: Check) -> Callable[[], Outputs]:
        self.load(batch)
        reads = self._reads(batch)
        # A prompt's are large. Read a layer at a time, each fits one buffer and is copied once.
        is_apart = not self._shape.is_step and bool(reads.pop("recurrent", None))
        last_reads = [view for views in reads.values() for view in views]
        running: deque[tuple[Stage, Pending]] = deque()
        kept: dict[int, Floats] = {}
        take_qkv = batch.take_qkv or (lambda layer, qkv: kept.update({layer: qkv.copy()}))
        layer_shape = (batch.rows, self._config.qkv_width)

        for stage in self._stages:
            # With one stage running and one queued, the GPU never idles and a cancel is quick.
            if self._is_long and len(running) == 2:
                collect(*running.popleft(), layer_shape, take_qkv)
                check()
            views = self._read_qkv(stage.layers, batch.rows)
            if stage is self._stages[-1]:
                views = _join(views + last_reads)
            encoded = self._stock.take() if self._stock else None
            running.append((stage, self._device.submit(stage.dispatches, views, encoded)))
        layers = list(self._ops.recurrent) if is_apart else []
        apart = [self._device.submit((), rows.first(batch.rows)) for rows in layers]

        def outputs() -> Outputs:
            *_, data = (collect(*stage, layer_shape, take_qkv) for stage in running)
            arrays = {"qkv": np.concatenate([kept[at] for at in sorted(kept)])} if kept else {}
            for name, views in reads.items():
                count = sum(view.size for view in views) // 4
                arrays[name], data = data[:count], data[count:]
            if apart:
                arrays["recurrent"] = collect_alike(apart, batch.rows * layers[0].columns)
            return self._unpack(arrays, batch)

        return outputs

    def inspect(self, batch: Batch) -> Iterator[Point[Floats]]:
        self.load(batch)
        for point, dispatches in self.steps:
            is_score = point.operation == "score"
            count = batch.scored_rows.size if is_score else batch.rows
            data = self._device.submit(dispatches, point.rows.first(count))()
            rows = data.view(np.float32).reshape(count, -1)
            yield Point(point.layer, point.operation, rows[:, :4] if is_score else rows)

    def _read_qkv(self, layers: range, rows: int) -> list[BufferView]:
        if (layers, rows) not in self._qkv_reads:
            views = (view for layer in layers for view in self._ops.kept_qkv[layer].first(rows))
            self._qkv_reads[layers, rows] = _join(views)
        return self._qkv_reads[layers, rows]

    def _reads(self, batch: Batch) -> dict[str, list[BufferView]]:
        ops, config = self._ops, self._config
        reads: dict[str, list[BufferView]] = {}
        if ops.attention:
            seen = batch.branches[0].shared + 1
            heads = len(config.attention) * config.heads
            reads["attention"] = [ops.attention.part(0, 4 * heads * seen)]
        if ops.recurrent:
            reads["recurrent"] = [view for rows in ops.recurrent for view in rows.first(batch.rows)]
        if batch.store or batch.keep_residual:
            reads["residual"] = ops.residual.first(batch.rows)
        for site, layers in ops.sites.items():
            reads[site] = [view for rows in layers for view in rows.first(batch.rows)]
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
            attention=shaped("attention", len(config.attention), config.heads, -1),
            recurrent=shaped("recurrent", len(self._ops.recurrent), batch.rows, -1),
            residual=shaped("residual", batch.rows, config.width),
            logits=np.concatenate(windows, axis=2)[..., : config.vocabulary] if windows else None,
            sites={
                site: arrays[site].reshape(len(layers), batch.rows, -1)
                for site, layers in self._ops.sites.items()
            },
        )


def _join(views: Iterable[BufferView]) -> list[BufferView]:
    """Neighbouring views become one, and so one copy."""
    joined: list[BufferView] = []
    for view in views:
        last = joined[-1] if joined else None
        if last and last.buffer is view.buffer and last.offset + last.size == view.offset:
            joined[-1] = last.part(0, last.size + view.size)
        else:
            joined.append(view)
    return joined
