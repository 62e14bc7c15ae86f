"""What each head and block adds straight to the output, with no later layer in between.

The residual is a sum of all that was added to it. With the final norm's divisor held fixed, the
logits are linear in that sum, so a margin splits into one share for each term.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine import backward
from heedmap.engine.engine import Engine
from heedmap.engine.experiments import Base
from heedmap.engine.gradients import Objective, margin_targets, pad_ids
from heedmap.engine.transformer import forward
from heedmap.errors import Check
from heedmap.model.config import Config, Head
from heedmap.model.weights import Linear, Norm, Weights
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.gradients import GradientJob, GradientOps
from heedmap.ops.protocol import Point, Rows
from heedmap.ops.sites import Write, knock_outs


@dataclass(frozen=True, eq=False)
class DirectShares:
    """The parts of a margin. They add up to it."""

    margin: float
    embedding: float
    heads: Floats  # [layer, head]
    attention_biases: Floats  # [layer], of the output projection
    feed_forward: Floats  # [layer], with its bias
    final_bias: float
    # With no rival, the margin sets the answer against the other tokens' expected logit, and
    # also falls by their entropy. With a rival this is 0.
    entropy: float
    soft_cap: float = 0  # with a rival: what capping the logits does beyond its slope at them

    @property
    def biases(self) -> float:
        return float(self.attention_biases.sum()) + self.final_bias

    def negated(self) -> "DirectShares":
        return DirectShares(**{name: -share for name, share in vars(self).items()})


def direct_shares(engine: Engine, base: Base, objective: Objective, check: Check) -> DirectShares:
    """The engine's cache is neither read nor changed."""
    config, layers = engine.config, range(engine.config.layers)
    config.require_differentiable("Splitting the margin into direct shares")
    ids = np.array(base.prompt + base.answer, np.int64)
    padded = pad_ids(engine, ids[: len(base.prompt) + max(objective.tokens)])
    job = GradientJob(
        ids=padded[None],
        targets=margin_targets(objective, ids, len(base.prompt)),
        frozen_norms=True,
        heads_off=base.heads_off,
        reads=frozenset(
            {(None, name) for name in ("last", "d_last", "normed", "d_normed")}
            | {(at, name) for at in layers for name in ("input", "heads", "d_heads", "attention")}
        ),
    )
    program = backward.Pass(_direct_paths, config, engine.weights)
    readings = engine.backend.differentiate(program, job, check)
    rows = {
        place: values[: len(objective.tokens)].astype(np.float64)
        for place, values in readings.points.items()
    }

    def share(layer: int | None, name: str) -> float:
        return float(np.vdot(rows[layer, name], rows[None, "d_last"]))

    by_column = np.array([(rows[at, "heads"] * rows[at, "d_heads"]).sum(axis=0) for at in layers])
    heads = by_column.reshape(config.layers, config.heads, -1).sum(axis=2)
    totals = np.array([*(share(at, "input") for at in layers), share(None, "last")])
    attention = np.array([share(at, "attention") for at in layers])
    margin = float(readings.values.sum(dtype=np.float64))
    linear_part = float(np.vdot(rows[None, "normed"], rows[None, "d_normed"]))
    return DirectShares(
        margin=margin,
        embedding=float(totals[0]),
        heads=heads.astype(np.float32),
        attention_biases=(attention - heads.sum(axis=1)).astype(np.float32),
        feed_forward=(np.diff(totals) - attention).astype(np.float32),
        final_bias=linear_part - float(totals[-1]),
        entropy=margin - linear_part if objective.rival is None else 0.0,
        soft_cap=margin - linear_part if config.logit_cap and objective.rival is not None else 0.0,
    )


def head_logits(engine: Engine, base: Base, head: Head, row: int, check: Check) -> Floats:
    """[vocabulary]: what a head's output at one token adds to each logit, less their mean."""
    config, ids = engine.config, base.prompt + base.answer
    engine.hold(ids[:row], base.heads_off, check)
    token = Branch(ids[row : row + 1], row, knock_outs(base.heads_off))
    read = engine.run(Batch((token,), reads=frozenset({"z"}), keep_residual=True), check)
    assert read.residual is not None
    output = _head_outputs(engine, head[0], read.sites["z"][head[0], 0], check)[head[1]]

    # The output head norms each row by its own size, and a row of zeros gives its bias alone.
    rows = np.stack([output, np.zeros_like(output)])
    batch = Batch((Branch((0, 0)),), (0, 0), layers=range(0), residual=rows, keep_logits=True)
    logits = engine.run(batch, check).logits
    assert logits is not None
    if cap := config.logit_cap:  # Only before the cap do the heads' parts add up.
        logits = cap * np.arctanh(np.clip(logits / cap, -1 + 1e-7, 1 - 1e-7))
    added = (logits[0, 0] - logits[0, 1]) * _divisor(config, output)
    return np.asarray((added - added.mean()) / _divisor(config, read.residual[0]), np.float32)


def _direct_paths(
    config: Config,
    weights: Weights[Linear, Norm],
    ops: GradientOps[Rows, Linear, Norm],
    job: GradientJob,
) -> Iterator[Point[Rows]]:
    """A pass forward, then the margin's direction carried back to each layer's heads alone."""
    residual = ops.embed(weights.embedding, weights.positions, config.embedding_scale)
    mixes = []
    for index, layer in enumerate(weights.layers):
        yield Point(index, "input", ops.pick(residual))
        residual, saved = yield from backward.forward_layer(
            config, layer, index, ops, job, residual
        )
        mixes.append(ops.pick(saved.attn_out))
    last = ops.pick(residual)
    yield Point(None, "last", last)
    normed = ops.norm(last, weights.final_norm)
    yield Point(None, "normed", normed)
    d_normed = ops.score_and_backward(normed, weights.head)
    yield Point(None, "d_normed", d_normed)
    d_last = ops.norm_backward(d_normed, last, weights.final_norm, None)
    yield Point(None, "d_last", d_last)

    for index, (layer, attn_out) in enumerate(zip(weights.layers, mixes, strict=True)):
        yield Point(index, "heads", attn_out)
        added, d = ops.linear(attn_out, layer.out), d_last
        if layer.attention_post_norm:
            d = ops.norm_backward(d, added, layer.attention_post_norm, None)
            added = ops.norm(added, layer.attention_post_norm)
        yield Point(index, "attention", added)
        yield Point(index, "d_heads", ops.linear_backward(d, None, layer.out))


def _head_outputs(engine: Engine, layer: int, attn_out: Floats, check: Check) -> Floats:
    """[head, width]: what each head adds to the residual, given one token's z."""
    config = engine.config
    alone = np.eye(config.heads, dtype=np.float32).repeat(config.head_dim, axis=1) * attn_out
    z = np.vstack([alone, attn_out, np.zeros_like(attn_out)])
    writes = Write("resid_pre", layer), Write("z", layer, z), Write("mlp_out", layer)
    batch = Batch(
        (Branch((0,) * len(z), 0, writes),),
        layers=range(config.entry_layer(layer), layer + 1),
        residual=np.zeros((len(z), config.width), np.float32),
        keep_residual=True,
    )
    program, scale = engine.program, 1.0
    if config.per_layer_width:  # That block is left out, but each one rescales the whole residual.
        layers = engine.weights.layers
        scale = math.prod(one.per_layer.output_scale for one in layers[layer:] if one.per_layer)
        bare = tuple(replace(one, per_layer=None) for one in layers)
        program = partial(forward, config, replace(engine.weights, layers=bare))
    added = engine.backend.submit(program, batch, check)().residual
    assert added is not None
    outputs, whole = added[:-2] - added[-1], added[-2] - added[-1]
    if config.post_norms:
        # Alone, each head was normed by its own size. Rescaled, they must add up to the whole.
        outputs *= np.linalg.lstsq(outputs.T, whole)[0][:, None]
    return np.asarray(outputs * scale)


def _divisor(config: Config, row: Floats) -> float:
    squares = row.var() if config.norm == "layer" else np.mean(row**2)
    return float(np.sqrt(squares + config.epsilon))
