"""The forward pass, written once for every family and both back ends."""

from collections.abc import Iterator

from app.model.weights import Linear, Norm, Weights
from app.ops.batch import Batch
from app.ops.protocol import Ops, Point, Rows


def forward(
    weights: Weights[Linear, Norm], ops: Ops[Rows, Linear, Norm], batch: Batch
) -> Iterator[Point[Rows]]:
    """Yields after each operation, so that a caller can cancel, time or compare it."""
    if batch.residual is None:
        residual = ops.embed(weights.embedding, weights.positions)  # [row, width]
        yield Point(None, "embed", residual)
    else:
        residual = ops.resume()

    for index in range(len(weights.layers)) if batch.layers is None else batch.layers:
        layer = weights.layers[index]

        qkv = ops.norm_project(residual, layer.attention_norm, layer.qkv)  # [row, qkv_width]
        yield Point(index, "project_qkv", qkv)
        qkv = ops.rotate_store(qkv, index, layer.head_norms)
        yield Point(index, "rotate_store", qkv)
        mixed = ops.attend(qkv, index)  # [row, query_width]
        yield Point(index, "attend", mixed)
        residual = ops.project_add(mixed, layer.out, residual)
        yield Point(index, "project_out", residual)

        hidden = ops.norm_activate(residual, layer.feed_norm, layer.up)  # [row, feed_width]
        yield Point(index, "feed_up", hidden)
        residual = ops.project_add(hidden, layer.down, residual)
        yield Point(index, "feed_down", residual)

    if batch.targets:
        yield Point(None, "score", ops.score(residual, weights.final_norm, weights.head))
