"""The forward pass, written once for every family and every back end."""

from collections.abc import Iterator

from heedmap.model.config import Config
from heedmap.model.weights import Linear, Norm, Weights
from heedmap.ops.batch import Batch
from heedmap.ops.protocol import Ops, Point, Rows
from heedmap.ops.sites import Site


def forward(
    config: Config, weights: Weights[Linear, Norm], ops: Ops[Rows, Linear, Norm], batch: Batch
) -> Iterator[Point[Rows]]:
    """The forward pass.

    Yields after each operation, so that a caller can cancel, time or compare it.
    """

    def visit(site: Site, layer: int, rows: Rows) -> Iterator[Point[Rows]]:
        if site in batch.sites:
            ops.visit(site, layer, rows)
            yield Point(layer, site, rows)

    if batch.residual is None:
        residual = ops.embed(weights.embedding, weights.positions)  # [row, width]
        yield Point(None, "embed", residual)
    else:
        residual = ops.resume()

    for index in range(len(weights.layers)) if batch.layers is None else batch.layers:
        layer = weights.layers[index]
        yield from visit("resid_pre", index, residual)

        qkv = ops.norm_project(residual, layer.attention_norm, layer.qkv)  # [row, qkv_width]
        yield Point(index, "project_qkv", qkv)
        qkv = ops.rotate_store(qkv, index, layer.head_norms)
        if not batch.is_step:  # For a step, a back end may leave this to `attend`.
            yield Point(index, "rotate_store", qkv)
        attn_out = ops.attend(qkv, index)  # [row, query_width]
        yield Point(index, "attend", attn_out)
        yield from visit("z", index, attn_out)

        if config.parallel_residual:  # The feed-forward block reads the layer's own input.
            hidden = ops.norm_activate(residual, layer.feed_norm, layer.up)
            yield Point(index, "feed_up", hidden)
        if config.post_norms:
            output = ops.project(attn_out, layer.out, layer.attention_post_norm)
            yield Point(index, "attention_output", output)
            yield Point(index, "attention_add", ops.add(output, residual))
        else:
            yield Point(index, "project_out", ops.project_add(attn_out, layer.out, residual))
        if not config.parallel_residual:
            hidden = ops.norm_activate(residual, layer.feed_norm, layer.up)  # [row, mlp_width]
            yield Point(index, "feed_up", hidden)

        if config.post_norms or "mlp_out" in batch.sites:
            output = ops.project(hidden, layer.down, layer.feed_post_norm)
            yield Point(index, "feed_output", output)
            yield from visit("mlp_out", index, output)
            yield Point(index, "feed_add", ops.add(output, residual))
        else:
            yield Point(index, "feed_down", ops.project_add(hidden, layer.down, residual))

    if batch.targets:
        yield Point(None, "score", ops.score(residual, weights.final_norm, weights.head))
