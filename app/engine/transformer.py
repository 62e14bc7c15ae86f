"""The forward pass for inference, the same for every family and every back end."""

from collections.abc import Generator, Iterator

from heedmap.model.config import Config
from heedmap.model.weights import Layer, Linear, Norm, PerLayerInput, Weights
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
    layers = range(config.layers) if batch.layers is None else batch.layers
    if weights.per_layer_table and layers:
        embedded, per_layer_rows = ops.look_up(weights.embedding, weights.per_layer_table)
        yield Point(None, "look_up", embedded)
    keys_values: dict[int, Rows] = {}  # by layer, for those that share them

    for index in layers:
        layer = weights.layers[index]
        yield from visit("resid_pre", index, residual)

        if layer.delta:
            attn_out = yield from _delta_net(config, layer, index, ops, residual)
        else:
            attn_out = yield from _attention(
                config, layer, index, ops, batch, residual, keys_values
            )
        yield from visit("z", index, attn_out)  # [row, query_width]
        if arrangement := _arrangement(config, index):
            attn_out = ops.arrange_heads(attn_out, *arrangement)
            yield Point(index, "arrange_heads", attn_out)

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
        if block := layer.per_layer:
            yield from _per_layer_input(
                block, index, ops, residual, embedded, per_layer_rows[index]
            )

    if batch.targets:
        yield Point(None, "score", ops.score(residual, weights.final_norm, weights.head))


def _attention(
    config: Config,
    layer: Layer[Linear, Norm],
    index: int,
    ops: Ops[Rows, Linear, Norm],
    batch: Batch,
    residual: Rows,
    keys_values: dict[int, Rows],
) -> Generator[Point[Rows], None, Rows]:
    norm, head_norms, number = layer.attention_norm, layer.head_norms, config.number_in_kind(index)
    if config.shapes and head_norms:
        queries = ops.project_aside("queries", residual, norm, layer.qkv)
        yield Point(index, "project_queries", queries)
        if layer.keys_values:
            name = f"keys and values {config.attention[index].window}"  # one for each kind of layer
            keys_values[index] = ops.project_aside(name, residual, norm, layer.keys_values)
            yield Point(index, "project_keys_values", keys_values[index])
        qkv = ops.pad_heads(queries, keys_values[config.shapes[index].kv_source], head_norms)
        yield Point(index, "pad_heads", qkv)
        head_norms = None
    else:
        qkv = ops.norm_project(residual, norm, layer.qkv)  # [row, qkv_width]
        yield Point(index, "project_qkv", qkv)
    qkv = ops.rotate_store(qkv, number, head_norms)
    if not batch.is_step:  # For a step, a back end may leave this to `attend`.
        yield Point(index, "rotate_store", qkv)
    attn_out = ops.attend(qkv, number)
    yield Point(index, "attend", attn_out)
    if layer.gates:
        gates = ops.project_aside("gates", residual, norm, layer.gates)
        yield Point(index, "project_gates", gates)
        yield Point(index, "gate", ops.gate(attn_out, gates, "sigmoid"))
    return attn_out


def _delta_net(
    config: Config,
    layer: Layer[Linear, Norm],
    index: int,
    ops: Ops[Rows, Linear, Norm],
    residual: Rows,
) -> Generator[Point[Rows], None, Rows]:
    """Qwen3.5's other kind of layer, which reads a state in place of earlier keys and values."""
    assert layer.delta and layer.gates
    norm, delta = layer.attention_norm, layer.delta
    qkv = ops.project_aside("channels", residual, norm, layer.qkv)
    yield Point(index, "project_qkv", qkv)
    rates = ops.project_aside("rates", residual, norm, delta.rates)
    yield Point(index, "project_rates", rates)
    gates = ops.project_aside("gates", residual, norm, layer.gates)
    yield Point(index, "project_gates", gates)
    attn_out = ops.delta_rule(qkv, rates, delta.filters, config.number_in_kind(index))
    yield Point(index, "delta_rule", attn_out)
    yield Point(index, "gate", ops.gate(attn_out, gates, "silu", delta.norm))
    return attn_out


def _arrangement(config: Config, layer: int) -> tuple[int, int, int] | None:
    """For `arrange_heads`, if the output projection does not take the heads as they are."""
    net, head_dim = config.recurrent, config.shape_of(layer).head_dim
    if net and net.interleaved and config.is_recurrent(layer):
        return net.heads, net.value_dim, net.heads // net.key_heads
    return (config.heads, head_dim, 1) if head_dim < config.head_dim else None


def _per_layer_input(
    block: PerLayerInput[Linear, Norm],
    index: int,
    ops: Ops[Rows, Linear, Norm],
    residual: Rows,
    embedded: Rows,
    own_rows: Rows,
) -> Iterator[Point[Rows]]:
    """Gemma 4's third block: the residual chooses what to take from the token's embeddings."""
    inputs = ops.project_aside("per-layer input", embedded, None, block.projection)
    yield Point(index, "project_embedding", inputs)
    gates = ops.project_aside("gates", residual, None, block.gates)
    yield Point(index, "project_gates", gates)
    yield Point(index, "gate", ops.gate(inputs, gates, "gelu", block.norm, own_rows))
    output = ops.project(inputs, block.out, block.post_norm)
    yield Point(index, "per_layer_output", output)
    yield Point(index, "per_layer_add", ops.add(output, residual, block.output_scale))
