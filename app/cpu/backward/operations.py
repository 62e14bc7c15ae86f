"""The operations of a backward pass, as steps of a plan. Their results exist once it has run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from heedmap.arrays import Bytes, Floats, Ints
from heedmap.cpu import layout, steps
from heedmap.cpu.backward.parameters import TrainedPanels, TrainedVectors, sum_rows
from heedmap.cpu.plan import CompiledPlan
from heedmap.cpu.state import CompiledState
from heedmap.cpu.weights import NormVectors, Panels
from heedmap.ops.buffers import BufferPool
from heedmap.ops.gradients import GradientJob, normed_columns
from heedmap.ops.job_shape import JobShape, TargetTables

_LOGITS_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class PooledBuffer:
    """A matrix [row, column], whose memory goes to another once this object is dropped."""

    values: Floats


class JobArrays:
    """What the host tells a recorded pass about each job."""

    def __init__(self, shape: JobShape) -> None:
        self.each_row = np.arange(shape.rows, dtype=np.int64)
        self.ids = np.empty(shape.rows, np.int64)
        self.positions = self.each_row % shape.length
        self.targets = TargetTables(shape)
        self.values = np.empty(shape.targets, np.float32)

    def write(self, job: GradientJob) -> None:
        self.ids[:] = job.ids.ravel()
        if job.targets is not None:
            self.targets.fill(job.targets)


class CompiledGradientOps:
    def __init__(
        self, state: CompiledState, shape: JobShape, arrays: JobArrays, pool: BufferPool[Bytes]
    ) -> None:
        self.plan = CompiledPlan(state.threads)
        self._config = state.config
        self._rotations = state.rotations
        self._shape = shape
        self._arrays = arrays
        self._pool = pool
        pool.start_plan()

    def embed(self, embedding: Panels, positions: Panels | None, scale: float) -> PooledBuffer:
        result = self._new(self._shape.rows, embedding.inputs)
        steps.look_up(self.plan, self._arrays.ids, embedding, result.values, scale)
        if positions:
            placed = self._new(*result.values.shape)
            steps.look_up(self.plan, self._arrays.positions, positions, placed.values)
            steps.add(self.plan, placed.values, result.values)
        return result

    def embed_backward(
        self, d: PooledBuffer, embedding: Panels, positions: Panels | None, scale: float
    ) -> None:
        arrays = self._arrays
        for table, ids, factor in (embedding, arrays.ids, scale), (positions, arrays.positions, 1):
            if table:
                assert isinstance(table, TrainedPanels)
                table.add_looked_up(self.plan, ids, d.values, factor)

    def add(self, first: PooledBuffer, second: PooledBuffer) -> PooledBuffer:
        result = self._copy(first)
        steps.add(self.plan, second.values, result.values)
        return result

    def norm(self, rows: PooledBuffer, norm: NormVectors) -> PooledBuffer:
        result = self._new(*rows.values.shape)
        self._norm(rows.values, norm, result.values)
        return result

    def norm_backward(
        self, d: PooledBuffer, rows: PooledBuffer, norm: NormVectors, plus: PooledBuffer | None
    ) -> PooledBuffer:
        result = self._new(*d.values.shape)
        self._norm_backward(d.values, rows.values, norm, result.values)
        if plus:
            steps.add(self.plan, plus.values, result.values)
        return result

    def linear(self, rows: PooledBuffer, linear: Panels) -> PooledBuffer:
        return self._linear(rows.values, linear)

    def linear_backward(
        self, d: PooledBuffer, rows: PooledBuffer | None, linear: Panels
    ) -> PooledBuffer:
        result = self._new(len(d.values), linear.inputs)
        self._linear_backward(d, rows.values if rows else None, linear, result.values)
        return result

    def norm_heads(self, qkv: PooledBuffer, norms: tuple[NormVectors, NormVectors]) -> PooledBuffer:
        result = self._copy(qkv)
        for own, norm in zip(normed_columns(self._config), norms, strict=True):
            self._norm(qkv.values[:, own], norm, result.values[:, own])
        return result

    def norm_heads_backward(
        self, d: PooledBuffer, qkv: PooledBuffer, norms: tuple[NormVectors, NormVectors]
    ) -> PooledBuffer:
        result = self._copy(d)
        for own, norm in zip(normed_columns(self._config), norms, strict=True):
            self._norm_backward(d.values[:, own], qkv.values[:, own], norm, result.values[:, own])
        return result

    def rotate(self, qkv: PooledBuffer, layer: int) -> None:
        self._rotate(qkv.values, layer, direction=1)

    def rotate_backward(self, d: PooledBuffer, layer: int) -> None:
        self._rotate(d.values, layer, direction=-1)

    def attend(self, qkv: PooledBuffer, layer: int) -> tuple[PooledBuffer, PooledBuffer]:
        config, rows = self._config, len(qkv.values)
        attn_out, lse = self._new(rows, config.query_width), self._new(rows, config.heads)
        arrays = {"qkv": qkv.values, "attn_out": attn_out.values, "lse": lse.values}
        self._attention("attend_sequences", layer, rows, config.heads, arrays)
        return attn_out, lse

    def attend_backward(
        self,
        d: PooledBuffer,
        qkv: PooledBuffer,
        attn_out: PooledBuffer,
        lse: PooledBuffer,
        layer: int,
    ) -> PooledBuffer:
        config, rows = self._config, len(d.values)
        result, means = self._new(rows, config.qkv_width), self._new(rows, config.heads)
        shared = {
            "qkv": qkv.values,
            "lse": lse.values,
            "d_attn_out": d.values,
            "means": means.values,
            "d_qkv": result.values,
        }
        for_queries = shared | {"attn_out": attn_out.values}
        self._attention("attend_backward_queries", layer, rows, config.heads, for_queries)
        self._attention("attend_backward_keys", layer, rows, config.kv_heads, shared)
        return result

    def knock_out(self, attn_out: PooledBuffer, layer: int) -> None:
        by_head = attn_out.values.reshape(len(attn_out.values), self._config.heads, -1)
        for off_layer, head in self._shape.heads_off:
            if off_layer == layer:
                self.plan.add_host_work(partial(by_head[:, head].fill, 0))

    def activate(self, wide: PooledBuffer) -> PooledBuffer:
        result = self._new(len(wide.values), self._config.mlp_width)
        self._by_rows("activate_rows", result.values, **self._activation(wide))
        return result

    def activate_backward(self, d: PooledBuffer, wide: PooledBuffer) -> PooledBuffer:
        result = self._new(len(d.values), wide.values.shape[1])
        self._by_rows("activate_backward", result.values, **self._activation(wide), d=d.values)
        return result

    def pick(self, rows: PooledBuffer) -> PooledBuffer:
        return self._gather(rows, self._arrays.targets.picks)

    def pick_backward(self, d: PooledBuffer) -> PooledBuffer:
        return self._gather(d, self._arrays.targets.gradient_sources)

    def score(self, normed: PooledBuffer, head: Panels) -> None:
        for part in self._target_parts():
            self._score_part(normed, head, part)

    def score_and_backward(self, normed: PooledBuffer, head: Panels) -> PooledBuffer:
        result = self._new(*normed.values.shape)
        for part in self._target_parts():
            self._linear_backward(
                self._score_part(normed, head, part),
                normed.values[part],
                head,
                result.values[part],
            )
        return result

    def _by_rows(self, kernel: str, result: Floats, **arguments: Any) -> None:
        rows = len(result)
        self.plan.add(kernel, steps.row_tasks(rows), rows=rows, result=result, **arguments)

    def _new(self, rows: int, columns: int) -> PooledBuffer:
        def wrap(buffers: list[Bytes]) -> PooledBuffer:
            return PooledBuffer(np.ndarray((rows, columns), np.float32, buffers[0].data))

        return self._pool.lend(4 * rows * columns, 1, wrap)

    def _gather(self, rows: PooledBuffer, picks: Ints) -> PooledBuffer:
        width = rows.values.shape[1]
        result = self._new(len(picks), width)
        self._by_rows("gather", result.values, source=rows.values, picks=picks, width=width)
        return result

    def _copy(self, rows: PooledBuffer) -> PooledBuffer:
        return self._gather(rows, self._arrays.each_row[: len(rows.values)])

    def _norm(self, source: Floats, norm: NormVectors, result: Floats) -> None:
        self._by_rows("norm_parts", result, bias=norm.bias, **self._parts(source, norm))

    def _norm_backward(self, d: Floats, source: Floats, norm: NormVectors, result: Floats) -> None:
        width = len(norm.gain)
        terms = self._new(steps.row_tasks(len(d)), 2 * width)
        saved = self._parts(source, norm) | {"frozen": self._shape.frozen_norms}
        self._by_rows("norm_parts_backward", result, d=d, terms=terms.values, **saved)
        if self._shape.learning:
            assert isinstance(norm, TrainedVectors)
            sum_rows(self.plan, terms.values[:, :width], norm.gradient.gain)
            if self._config.norm == "layer":
                sum_rows(self.plan, terms.values[:, width:], norm.gradient.bias)

    def _parts(self, source: Floats, norm: NormVectors) -> dict[str, Any]:
        """What both of a norm's kernels are told. `source` may be some columns of a matrix."""
        return {
            "source": source,
            "stride": source.strides[0] // source.itemsize,
            "parts": source.shape[1] // len(norm.gain),
            "width": len(norm.gain),
            "centred": self._config.norm == "layer",
            "epsilon": self._config.epsilon,
            "gain": norm.gain,
        }

    def _linear(self, rows: Floats, linear: Panels) -> PooledBuffer:
        result = self._new(len(rows), linear.halves * linear.outputs)
        for half, columns in enumerate(_halves(result, linear)):
            steps.project(self.plan, rows, linear, columns, half=half)
        return result

    def _linear_backward(
        self, d: PooledBuffer, rows: Floats | None, linear: Panels, result: Floats
    ) -> None:
        for half, columns in enumerate(_halves(d, linear)):
            if self._shape.learning:
                assert rows is not None and isinstance(linear, TrainedPanels)
                linear.add_product(self.plan, columns, rows, half)
            steps.project_back(self.plan, columns, linear, result, half)

    def _rotate(self, qkv: Floats, layer: int, direction: int) -> None:
        config, rope = self._config, self._config.attention[layer].rope
        assert rope
        self.plan.add(
            "rotate",
            steps.row_tasks(len(qkv)),
            qkv=qkv,
            rows=len(qkv),
            stride=config.qkv_width,
            heads=config.heads + config.kv_heads,
            size=config.head_dim,
            length=self._shape.length,
            pairs=rope.size // 2,
            rotations=self._rotations[rope],
            direction=direction,
        )

    def _attention(
        self, kernel: str, layer: int, rows: int, heads: int, arguments: dict[str, Any]
    ) -> None:
        """All of these heads, in all sequences, as one step."""
        config, length = self._config, self._shape.length
        attention = config.attention[layer]
        window = min(attention.window or length, length)
        self.plan.threads.reserve(layout.attention_scratch(config.head_dim))
        self.plan.add(
            kernel,
            rows // length * -(-length // layout.LANES) * heads,
            2 * rows * window * config.query_width,
            length=length,
            heads=config.heads,
            kv_heads=config.kv_heads,
            size=config.head_dim,
            scale=attention.scale,
            cap=attention.cap,
            window=window,
            **arguments,
        )

    def _activation(self, wide: PooledBuffer) -> dict[str, Any]:
        config = self._config
        kind = {"activation": layout.ACTIVATIONS[config.activation], "gated": config.gated}
        return {"wide": wide.values, "width": config.mlp_width, **kind}

    def _target_parts(self) -> Iterator[slice]:
        step = max(1, _LOGITS_AT_ONCE // self._config.vocabulary)
        return (slice(start, start + step) for start in range(0, self._shape.targets, step))

    def _score_part(self, normed: PooledBuffer, head: Panels, part: slice) -> PooledBuffer:
        """The gradient of these rows' logits."""
        logits, targets = self._linear(normed.values[part], head), self._arrays.targets
        self.plan.add(
            "score_backward",
            steps.row_tasks(len(logits.values)),
            logits=logits.values,
            rows=len(logits.values),
            vocabulary=head.outputs,
            is_margin=self._shape.formula == "margin",
            cap=self._config.logit_cap,
            tokens=targets.tokens[part],
            rivals=targets.rivals[part],
            weights=targets.weights[part],
            values=self._arrays.values[part],
        )
        return logits


def _halves(product: PooledBuffer, linear: Panels) -> Floats:
    """[half, row, output]: the columns of the gates and those of the ups, or else all."""
    return product.values.reshape(-1, linear.halves, linear.outputs).swapaxes(0, 1)
