"""The backward pass, written once for every family and back end.

`transformer.py` fuses its operations and keeps nothing. Here they stand apart, and what each
backward needs is saved. A name that starts with `d_` is the gradient of what follows.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic

from heedmap.model.config import Config
from heedmap.model.weights import Layer, Linear, Norm, Weights
from heedmap.ops.gradients import GradientJob, GradientOps
from heedmap.ops.protocol import Point, Rows


@dataclass(frozen=True)
class SavedLayer(Generic[Rows]):
    """What a layer's backward reads of its forward."""

    residual: Rows  # the layer's input
    projected: Rows | None  # queries, keys and values before their head norms, if there are any
    qkv: Rows  # after rotation
    attn_out: Rows
    lse: Rows
    middle: Rows  # the feed-forward block's input
    wide: Rows  # before the activation
    # Each block's output before its post norm, if there is one.
    attention_out: Rows | None
    feed_out: Rows | None
    # The inputs of the other three matrices, in a learning job.
    attention_normed: Rows | None
    feed_normed: Rows | None
    hidden: Rows | None


@dataclass(frozen=True)
class Pass:
    """One of the functions below, with a model bound. A GPU keeps its plans under this key."""

    function: Callable[..., Iterator[Point[Any]]]
    config: Config = field(compare=False)
    weights: Weights[Any, Any] = field(compare=False)

    def __call__(self, ops: GradientOps[Any, Any, Any], job: GradientJob) -> Iterator[Point[Any]]:
        return self.function(self.config, self.weights, ops, job)


def forward_and_backward(
    config: Config,
    weights: Weights[Linear, Norm],
    ops: GradientOps[Rows, Linear, Norm],
    job: GradientJob,
) -> Iterator[Point[Rows]]:
    """Score the job's targets, and carry their gradient back to the embedding."""
    residual = ops.embed(weights.embedding, weights.positions, config.embedding_scale)
    inputs: dict[int, Rows] = {}
    kept: dict[int, SavedLayer[Rows]] = {}
    for index, layer in enumerate(weights.layers):
        inputs[index] = residual
        residual, kept[index] = yield from forward_layer(config, layer, index, ops, job, residual)
        if index < config.layers - job.kept_layers:
            del kept[index]
    yield Point(None, "residual", residual)

    picked = ops.pick(residual)
    d = ops.score_and_backward(ops.norm(picked, weights.final_norm), weights.head)
    yield Point(None, "d_score", d)
    d = ops.pick_backward(ops.norm_backward(d, picked, weights.final_norm, None))

    for index, layer in reversed(list(enumerate(weights.layers))):
        residual = inputs.pop(index)
        if index not in kept:
            _, kept[index] = yield from forward_layer(
                config, layer, index, ops, job, residual, again=True
            )
        d = yield from _layer_backward(config, layer, index, ops, kept.pop(index), d)
    if job.learning:
        ops.embed_backward(d, weights.embedding, weights.positions, config.embedding_scale)
    yield Point(None, "d_embed", d)


def forward_only(
    config: Config,
    weights: Weights[Linear, Norm],
    ops: GradientOps[Rows, Linear, Norm],
    job: GradientJob,
) -> Iterator[Point[Rows]]:
    """Score the job's targets."""
    residual = ops.embed(weights.embedding, weights.positions, config.embedding_scale)
    for index, layer in enumerate(weights.layers):
        residual, _ = yield from forward_layer(config, layer, index, ops, job, residual)
    ops.score(ops.norm(ops.pick(residual), weights.final_norm), weights.head)


def saved_columns(config: Config, learning: bool) -> int:
    """How many numbers a `SavedLayer` holds for each row."""
    columns = 2 * config.width + config.qkv_width + config.query_width + config.heads
    columns += config.mlp_width * (2 if config.gated else 1)
    if config.head_norms:
        columns += config.qkv_width
    if config.post_norms:
        columns += 2 * config.width
    if learning:
        columns += 2 * config.width + config.mlp_width
    return columns


def count_kept_layers(config: Config, rows: int, learning: bool, room: int) -> int:
    """How many layers can keep their activations in this many bytes."""
    return min(config.layers, max(1, room // (4 * rows * saved_columns(config, learning))))


def forward_layer(
    config: Config,
    layer: Layer[Linear, Norm],
    index: int,
    ops: GradientOps[Rows, Linear, Norm],
    job: GradientJob,
    residual: Rows,
    again: bool = False,
) -> Generator[Point[Rows], None, tuple[Rows, SavedLayer[Rows]]]:
    """The layer's output, and what its backward needs. `again` wants only the latter."""
    yield Point(index, "resid_pre", residual)
    attention_normed = ops.norm(residual, layer.attention_norm)
    qkv = projected = ops.linear(attention_normed, layer.qkv)  # [row, qkv_width]
    if layer.head_norms:
        qkv = ops.norm_heads(projected, layer.head_norms)
    if config.attention[index].rope:
        ops.rotate(qkv, index)
    yield Point(index, "qkv", qkv)
    attn_out, lse = ops.attend(qkv, index)  # [row, query_width]
    ops.knock_out(attn_out, index)
    yield Point(index, "z", attn_out)
    added = attention_out = ops.linear(attn_out, layer.out)
    if layer.attention_post_norm:
        added = ops.norm(attention_out, layer.attention_post_norm)
    output = ops.add(residual, added)

    middle = residual if config.parallel_residual else output
    feed_normed = ops.norm(middle, layer.feed_norm)
    wide = ops.linear(feed_normed, layer.up)
    hidden = feed_out = None
    if not again or job.learning or config.post_norms:
        hidden = ops.activate(wide)  # [row, mlp_width]
        yield Point(index, "hidden", hidden)
        if not again or config.post_norms:
            added = feed_out = ops.linear(hidden, layer.down)
            if layer.feed_post_norm:
                added = ops.norm(feed_out, layer.feed_post_norm)
            yield Point(index, "mlp_out", added)
            output = ops.add(output, added)

    return output, SavedLayer(
        residual=residual,
        projected=projected if layer.head_norms else None,
        qkv=qkv,
        attn_out=attn_out,
        lse=lse,
        middle=middle,
        wide=wide,
        attention_out=attention_out if config.post_norms else None,
        feed_out=feed_out if config.post_norms else None,
        attention_normed=attention_normed if job.learning else None,
        feed_normed=feed_normed if job.learning else None,
        hidden=hidden if job.learning else None,
    )


def _layer_backward(
    config: Config,
    layer: Layer[Linear, Norm],
    index: int,
    ops: GradientOps[Rows, Linear, Norm],
    saved: SavedLayer[Rows],
    d_output: Rows,
) -> Generator[Point[Rows], None, Rows]:
    """`forward_layer` from its end to its start. Returns the gradient of the layer's input."""
    yield Point(index, "d_mlp_out", d_output)
    d = d_output
    if layer.feed_post_norm and saved.feed_out is not None:
        d = ops.norm_backward(d, saved.feed_out, layer.feed_post_norm, None)
    d = ops.linear_backward(d, saved.hidden, layer.down)
    yield Point(index, "d_hidden", d)
    d = ops.activate_backward(d, saved.wide)
    d = ops.linear_backward(d, saved.feed_normed, layer.up)
    d_middle = ops.norm_backward(d, saved.middle, layer.feed_norm, d_output)
    yield Point(index, "d_middle", d_middle)

    d = d_output if config.parallel_residual else d_middle
    if layer.attention_post_norm and saved.attention_out is not None:
        d = ops.norm_backward(d, saved.attention_out, layer.attention_post_norm, None)
    d = ops.linear_backward(d, saved.attn_out, layer.out)
    ops.knock_out(d, index)
    yield Point(index, "d_z", d)
    d = ops.attend_backward(d, saved.qkv, saved.attn_out, saved.lse, index)
    yield Point(index, "d_qkv", d)
    if config.attention[index].rope:
        ops.rotate_backward(d, index)
    if layer.head_norms and saved.projected is not None:
        d = ops.norm_heads_backward(d, saved.projected, layer.head_norms)
    d = ops.linear_backward(d, saved.attention_normed, layer.qkv)
    d = ops.norm_backward(d, saved.residual, layer.attention_norm, d_middle)
    yield Point(index, "d_resid_pre", d)
    return d
