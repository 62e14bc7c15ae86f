"""The operations of a backward pass in WGSL. Each only notes the dispatches that would run it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from heedmap.kernels.backward.launches import LANES, Launcher, rows_within
from heedmap.kernels.backward.tables import JobTables
from heedmap.kernels.device import round_up
from heedmap.kernels.multiply import normalise
from heedmap.kernels.records import BufferView
from heedmap.kernels.resident import Linear, Norm
from heedmap.kernels.scratch import Rows
from heedmap.kernels.source import Constants
from heedmap.model.config import Config, Rope
from heedmap.ops.job_shape import JobShape

_ATTENTION_TILE = 64  # as in common/pairs.wgsl
_LOGIT_BYTES = 512 << 20


@dataclass(frozen=True)
class TrainedLinear(Linear):
    gradient: Linear


@dataclass(frozen=True)
class TrainedNorm(Norm):
    gradient: Norm


class WgslGradientOps:
    def __init__(
        self,
        config: Config,
        rotations: Mapping[Rope, BufferView],
        shape: JobShape,
        tables: JobTables,
        launcher: Launcher,
    ) -> None:
        self._config = config
        self._rotations = rotations
        self._shape = shape
        self._tables = tables
        self._launcher = launcher
        self._new = launcher.rows
        self._heads = {
            "heads": config.heads,
            "kv_heads": config.kv_heads,
            "head_dim": config.head_dim,
        }
        self._activation: dict[str, str | bool] = {
            "activation": config.activation,
            "gated": config.gated,
        }

    def embed(self, embedding: Linear, positions: Linear | None, scale: float) -> Rows:
        output = self._new(self._shape.rows, self._config.width)
        for table, params, views in self._uses(embedding, positions, scale):
            views["output"] = output.view
            self._launcher.launch(
                "look_up", {"format": table.slabs[0].format}, params, views, (output.count, 1, 1)
            )
        return output

    def embed_backward(
        self, d: Rows, embedding: Linear, positions: Linear | None, scale: float
    ) -> None:
        assert isinstance(embedding, TrainedLinear) and isinstance(positions, TrainedLinear | None)
        grid = (d.count, -(-d.columns // (4 * LANES)), 1)
        for _, params, views in self._uses(
            embedding.gradient, positions and positions.gradient, scale
        ):
            views = {"uses": views["uses"], "d": d.view, "output": views["weights"]}
            self._launcher.launch("look_up_backward", {}, params, views, grid)

    def add(self, first: Rows, second: Rows) -> Rows:
        return self._add(first, second, copies=False)

    def copy(self, rows: Rows) -> Rows:
        return self._add(rows, rows, copies=True)

    def norm(self, rows: Rows, norm: Norm) -> Rows:
        output = self._new(rows.count, rows.columns)
        self._launcher.dispatches.append(normalise(self._launcher.space, rows, norm, output))
        return output

    def norm_backward(self, d: Rows, rows: Rows, norm: Norm, plus: Rows | None) -> Rows:
        output = self._new(d.count, d.columns)
        learning = self._shape.learning
        params = {
            "width_quads": d.columns // 4,
            "epsilon": norm.epsilon,
            "frozen": self._shape.frozen_norms,
            "has_plus": plus is not None,
        }
        views = {"d": d.view, "input": rows.view, "plus": (plus or d).view, "output": output.view}
        if learning:
            terms = self._new(d.count, d.columns)
            views["gain_terms"] = terms.view
        constants = {"centred": norm.shift is not None, "learning": learning}
        self._launcher.launch(
            "norm_backward", constants, params, views | norm.views, (d.count, 1, 1)
        )
        if learning:
            assert isinstance(norm, TrainedNorm)
            self._launcher.sum_columns(terms, norm.gradient.gain)
            if norm.gradient.shift:
                self._launcher.sum_columns(d, norm.gradient.shift)
        return output

    def linear(self, rows: Rows, linear: Linear) -> Rows:
        output = self._new(rows.count, round_up(linear.outputs, 4), self._is_wide(linear.outputs))
        self._launcher.multiply(rows, linear, output)
        return output

    def linear_backward(self, d: Rows, rows: Rows | None, linear: Linear) -> Rows:
        output = self._new(d.count, linear.inputs, self._is_wide(linear.inputs))
        self._linear_backward(d, rows, linear, output)
        return output

    def norm_heads(self, qkv: Rows, norms: tuple[Norm, Norm]) -> Rows:
        return self._norm_heads(qkv, qkv, norms, backward=False, terms=None)

    def norm_heads_backward(self, d: Rows, qkv: Rows, norms: tuple[Norm, Norm]) -> Rows:
        config, launcher = self._config, self._launcher
        terms = self._new(d.count, d.columns) if self._shape.learning else None
        output = self._norm_heads(d, qkv, norms, backward=True, terms=terms)
        if terms:
            by_head = self._new(1, d.columns)
            launcher.sum_columns(terms, by_head.view, adds=False)
            spans = range(config.heads), range(config.heads, config.heads + config.kv_heads)
            for heads, norm in zip(spans, norms, strict=True):
                assert isinstance(norm, TrainedNorm)
                launcher.sum_rows(
                    by_head.view, heads, config.head_dim // 4, norm.gradient.gain, True
                )
        return output

    def rotate(self, qkv: Rows, layer: int) -> None:
        self._rotate(qkv, layer, direction=1)

    def rotate_backward(self, d: Rows, layer: int) -> None:
        self._rotate(d, layer, direction=-1)

    def attend(self, qkv: Rows, layer: int) -> tuple[Rows, Rows]:
        config = self._config
        attn_out, lse = (
            self._new(qkv.count, config.query_width),
            self._new(qkv.count, config.heads),
        )
        views = {
            "qkv": qkv.view,
            "d_attn_out": qkv.view,
            "output": attn_out.view,
            "lse": lse.view,
        }
        self._attention("attend", layer, views, qkv.count, products=2)
        return attn_out, lse

    def attend_backward(self, d: Rows, qkv: Rows, attn_out: Rows, lse: Rows, layer: int) -> Rows:
        config = self._config
        output, means = self._new(d.count, qkv.columns), self._new(d.count, config.heads)
        views = {
            "qkv": qkv.view,
            "d_attn_out": d.view,
            "output": output.view,
            "lse": lse.view,
            "attn_out": attn_out.view,
            "means": means.view,
        }
        self._attention("attend_backward_queries", layer, views, d.count, products=3)
        parts = self._new(d.count, 2 * config.query_width)
        by_head = views | {"output": parts.view}
        self._attention("attend_backward_keys", layer, by_head, d.count, products=4)
        quads = d.count * config.key_width // 2
        views = {"parts": parts.view, "output": output.view}
        self._launcher.each("sum_groups", self._heads, {"quads": quads}, views, quads)
        return output

    def knock_out(self, attn_out: Rows, layer: int) -> None:
        head_quads = self._config.head_dim // 4
        quads = attn_out.count * head_quads
        params = {"quads": quads, "row_quads": attn_out.columns // 4, "head_quads": head_quads}
        for off_layer, head in sorted(self._shape.heads_off):
            if off_layer == layer:
                self._launcher.each(
                    "knock_out", {}, params | {"head": head}, {"attn_out": attn_out.view}, quads
                )

    def activate(self, wide: Rows) -> Rows:
        output = self._new(wide.count, self._config.mlp_width, blocked=True)
        for start, count in self._launcher.blocks(wide, output):
            quads = count * output.columns // 4
            views = {"wide": wide.starting_at(start), "output": output.starting_at(start)}
            self._launcher.each("activate", self._activation, {"quads": quads}, views, quads)
        return output

    def activate_backward(self, d: Rows, wide: Rows) -> Rows:
        output = self._new(d.count, wide.columns, blocked=True)
        for start, count in self._launcher.blocks(output, d):
            quads = count * d.columns // 4
            params = {"quads": quads}
            matrices = {"wide": wide, "d": d, "output": output}
            views = {name: rows.starting_at(start) for name, rows in matrices.items()}
            self._launcher.each("activate_backward", self._activation, params, views, quads)
        return output

    def pick(self, rows: Rows) -> Rows:
        return self._gather(rows, self._tables.picks, self._shape.targets)

    def pick_backward(self, d: Rows) -> Rows:
        return self._gather(d, self._tables.gradient_sources, self._shape.rows)

    def score(self, normed: Rows, head: Linear) -> None:
        for start, part in self._target_parts(normed):
            self._score_part(part, head, start)

    def score_and_backward(self, normed: Rows, head: Linear) -> Rows:
        output = self._new(normed.count, normed.columns)
        for start, part in self._target_parts(normed):
            d_part = Rows.within(output.starting_at(start), part.count, part.columns)
            self._linear_backward(self._score_part(part, head, start), part, head, d_part)
        return output

    def _is_wide(self, columns: int) -> bool:
        """Whether only multiplies and the activation touch such a matrix, a block at a time."""
        return columns > max(self._config.width, self._config.qkv_width)

    def _uses(
        self, embedding: Linear, positions: Linear | None, scale: float
    ) -> Iterator[tuple[Linear, dict[str, float], dict[str, BufferView]]]:
        """For each slab of both tables, what common/uses.wgsl binds."""
        tables = self._tables
        both = (
            (embedding, tables.token_uses, scale, False),
            (positions, tables.position_uses, 1, True),
        )
        for table, uses, factor, adds in both:
            for slab in table.slabs if table else ():
                assert table
                sizes = {"width_quads": table.inputs // 4, "row_octets": table.row_octets}
                params = {"first": slab.first, "count": slab.count, "scale": factor, "adds": adds}
                yield table, {**sizes, **params}, {"uses": uses, **slab.views}

    def _add(self, first: Rows, second: Rows, copies: bool) -> Rows:
        output = self._new(first.count, first.columns)
        quads = output.bytes // 16
        views = {"first": first.view, "second": second.view, "output": output.view}
        self._launcher.each("add", {}, {"quads": quads, "copies": copies}, views, quads)
        return output

    def _linear_backward(self, d: Rows, rows: Rows | None, linear: Linear, output: Rows) -> None:
        if self._shape.learning:
            assert rows and isinstance(linear, TrainedLinear)
            self._launcher.weight_gradient(d, rows, linear.gradient)
        self._launcher.input_gradient(d, linear, output)

    def _norm_heads(
        self, d: Rows, qkv: Rows, norms: tuple[Norm, Norm], backward: bool, terms: Rows | None
    ) -> Rows:
        output = self._new(d.count, d.columns)
        heads = d.columns // self._config.head_dim
        params = {"count": d.count * heads, "epsilon": norms[0].epsilon}
        views = {"qkv": qkv.view, "d": d.view, "output": output.view}
        views |= {"query_gain": norms[0].gain, "key_gain": norms[1].gain}
        if terms:
            views["terms"] = terms.view
        constants = {**self._heads, "backward": backward, "learning": terms is not None}
        self._launcher.each("norm_heads", constants, params, views, d.count * heads)
        return output

    def _rotate(self, qkv: Rows, layer: int, direction: int) -> None:
        config, rope = self._config, self._config.attention[layer].rope
        assert rope
        pairs = rope.size // 2
        count = qkv.count * (config.heads + config.kv_heads) * pairs
        params = {
            "count": count,
            "pairs": pairs,
            "length": self._shape.length,
            "direction": direction,
        }
        views = {"qkv": qkv.view, "rotations": self._rotations[rope]}
        self._launcher.each("rotate", self._heads, params, views, count)

    def _attention(
        self,
        name: str,
        layer: int,
        views: Mapping[str, BufferView],
        rows: int,
        products: int,
    ) -> None:
        """All heads of all sequences in one launch, unless that would hold the GPU too long."""
        config, shape = self._config, self._shape
        attention = config.attention[layer]
        window = min(attention.window or shape.length, shape.length)
        params = {
            "heads": config.heads,
            "group": config.heads // config.kv_heads,
            "head_quads": config.head_dim // 4,
            "query_quads": config.query_width // 4,
            "key_quads": config.key_width // 4,
            "qkv_quads": config.qkv_width // 4,
            "length": shape.length,
            "window": window,
            "scale": attention.scale,
        }
        constants = {"parts": -(-config.head_dim // 32), "cap": attention.cap}
        head_flops = products * rows * min(shape.length, 2 * window) * config.head_dim
        step = max(1, self._launcher.most_flops // head_flops)
        for first in range(0, config.heads, step):
            count = min(step, config.heads - first)
            grid = (count, rows // shape.length, -(-shape.length // _ATTENTION_TILE))
            own = params | {"first_head": first}
            self._launcher.launch(name, constants, own, views, grid, count * head_flops)

    def _gather(self, rows: Rows, sources: BufferView, count: int) -> Rows:
        output = self._new(count, rows.columns)
        params = {"quads": output.bytes // 16, "row_quads": rows.columns // 4}
        views = {"input": rows.view, "sources": sources, "output": output.view}
        self._launcher.each("gather", {}, params, views, params["quads"])
        return output

    def _target_parts(self, normed: Rows) -> Iterator[tuple[int, Rows]]:
        room = min(_LOGIT_BYTES, self._launcher.space.device.binding_limit)
        step = rows_within(room, round_up(self._config.vocabulary, 4))
        for start in range(0, normed.count, step):
            count = min(step, normed.count - start)
            yield start, Rows.within(normed.starting_at(start), count, normed.columns)

    def _score_part(self, normed: Rows, head: Linear, first: int) -> Rows:
        """The gradient of these rows' logits."""
        tables, logits = self._tables, self.linear(normed, head)
        assert self._shape.formula
        views = {"targets": tables.targets, "values": tables.values}
        params = {"vocabulary": head.outputs, "first": first}
        constants: Constants = {"formula": self._shape.formula, "cap": self._config.logit_cap}
        self._launcher.launch(
            "score", constants, params, views | {"logits": logits.view}, (normed.count, 1, 1)
        )
        return logits
