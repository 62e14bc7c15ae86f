"""Launching the kernels that work on a layer's heads, beside attention."""

from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.resident import Norm
from heedmap.kernels.scratch import Rows, Scratch
from heedmap.kernels.tables import Shape
from heedmap.model.config import Config, DeltaNet
from heedmap.ops.protocol import GateActivation


def gate(
    space: Scratch,
    rows: Rows,
    gates: Rows,
    activation: GateActivation,
    norm: Norm | None,
    addend: Rows | None,
) -> Dispatch:
    size = norm.gain.size // 4 if norm else rows.columns
    parts = rows.columns // size
    return space.dispatch(
        "gate.wgsl",
        {"activation": activation},
        {"quads": size // 4, "normed": bool(norm), "adds": bool(addend)}
        | {"epsilon": norm.epsilon if norm else 0},
        {"output": rows.view, "gates": gates.view, "addend": (addend or gates).view}
        | {"gain": norm.gain if norm else space.unused},
        (parts, rows.count, 1),
        f"[{rows.count}, {parts}, {size}]",
        (4 if addend else 3) * rows.bytes,
    )


def pad(
    space: Scratch,
    config: Config,
    queries: Rows,
    keys_values: Rows,
    norms: tuple[Norm, Norm],
    qkv: Rows,
) -> Dispatch:
    views = {
        "keys_values": keys_values.view,
        "query_gain": norms[0].gain,
        "key_gain": norms[1].gain,
    }
    return _resize(space, queries, qkv, config.heads, config.kv_heads, 1, config.epsilon, views)


def arrange(space: Scratch, attn_out: Rows, heads: int, group: int, output: Rows) -> Dispatch:
    unused = dict.fromkeys(("keys_values", "query_gain", "key_gain"), space.unused)
    return _resize(space, attn_out, output, heads, 0, group, 0, unused)


def _resize(
    space: Scratch,
    queries: Rows,
    output: Rows,
    heads: int,
    kv_heads: int,
    group: int,
    epsilon: float,
    views: dict[str, BufferView],
) -> Dispatch:
    count = heads + 2 * kv_heads
    size, new_size = queries.columns // heads, output.columns // count
    sizes = {"heads": heads, "kv_heads": kv_heads, "quads": size // 4, "new_quads": new_size // 4}
    return space.dispatch(
        "resize_heads.wgsl",
        {"head_norms": kv_heads > 0},
        {**sizes, "group": group, "epsilon": epsilon},
        views | {"queries": queries.view, "output": output.view},
        (count, output.count, 1),
        f"[{output.count}, {count}, {size}] to heads of {new_size}",
        4 * output.count * count * (min(size, new_size) + new_size),
    )


def delta_rule(
    space: Scratch,
    net: DeltaNet,
    qkv: Rows,
    attn_out: Rows,
    views: dict[str, BufferView],
    shape: Shape,
) -> Dispatch:
    state = net.heads * net.key_dim * net.value_dim
    sizes = {"head_dim": net.key_dim, "value_dim": net.value_dim}
    return space.dispatch(
        "delta_rule.wgsl",
        {"heads": net.heads, "kv_heads": net.key_heads, **sizes},
        {"store": shape.store, "slots": shape.slots, "saved_every": net.SAVED_EVERY},
        views | {"qkv": qkv.view, "output": attn_out.view},
        (net.heads, qkv.count, 1),
        f"[{qkv.count}, {net.heads}] on states of [{net.key_dim}, {net.value_dim}]",
        qkv.bytes + attn_out.bytes + 8 * state,
        8 * qkv.count * state,
    )
