"""What each operation of a decoding step is, in words and shapes."""

from dataclasses import dataclass, field

from heedmap.kernels.source import Constants
from heedmap.model.config import Config

_ACTIVATIONS = {"swiglu": "SwiGLU", "geglu": "GeGLU", "gelu": "GELU", "gelu_exact": "GELU"}
# For the operations whose kernels do different jobs.
_KERNEL_DESCRIPTIONS = {
    "cap_logits.wgsl": "Soft-cap the logits",
    "merge_spans.wgsl": "Join the softmaxes that were taken over each span of 256 positions",
    "norm.wgsl": "Norm the block's output",
    "score_chunks.wgsl": "Find the likeliest tokens and the softmax's sum in each chunk of logits",
    "score_merge.wgsl": "Merge the chunks into log-probabilities, and choose the next token",
}


@dataclass(frozen=True)
class Operation:
    description: str
    file: str  # the kernel that does most of it on a GPU
    shapes: str
    numbers: int  # how many it must read and write, weights included
    constants: Constants = field(default_factory=dict)  # where they are not the usual ones
    weights: int = 0  # of `numbers`, those of a matrix


def describe_kernel(operation: Operation, file: str) -> str:
    return _KERNEL_DESCRIPTIONS.get(file, operation.description)


def describe_operations(config: Config, seen: int, layer: int = 0) -> dict[str, Operation]:
    """Describe each operation of one token's pass, as it is in this layer.

    By their names in the transformer, for a token that reads `seen` positions.
    """
    width, size = config.width, config.head_dim
    norm = "RMSNorm" if config.norm == "rms" else "LayerNorm"
    gated, shape = config.gated, config.shape_of(layer)
    unnormed: Constants = {"rms_norm": False, "layer_norm": False}
    adding = {**unnormed, "epilogue": "add"}
    add = Operation(
        "Add the block's output to the residual",
        "copy.wgsl",
        f"[1, {width}]",
        3 * width,
        {"epilogue": "add"},
    )
    usual = {
        "embed": Operation(
            "Look up the token's embedding"
            + (", and add its position's" if config.learned_positions else ""),
            "embed.wgsl",
            f"[1, {width}] of [{config.vocabulary}, {width}]",
            (3 if config.learned_positions else 2) * width,
        ),
        "project_qkv": _product(
            f"{norm}, then project to queries, keys and values", width, config.qkv_width
        ),
        "attend": Operation(
            f"{_describe_rotation(config, layer)}; "
            "each head weighs the tokens and mixes their values",
            "attend_step.wgsl",
            f"[1, {config.heads}, {size}] on {seen} positions",
            config.qkv_width + config.query_width + seen * (2 * config.key_width + config.heads),
        ),
        "project_out": _product(
            "Project the heads' mixes, and add them to the residual",
            config.query_width,
            width,
            adding,
        ),
        "feed_up": _product(
            f"{norm}, widen, and apply {_ACTIVATIONS[config.activation]}",
            width,
            shape.mlp_width * (2 if gated else 1),
            {"epilogue": config.activation},
        ),
        "feed_down": _product(
            "Narrow again, and add to the residual", shape.mlp_width, width, adding
        ),
        "attention_output": _product(
            "Project the heads' mixes", config.heads * shape.head_dim, width, unnormed
        ),
        "feed_output": _product("Narrow again", shape.mlp_width, width, unnormed),
        "attention_add": add,
        "feed_add": add,
        "score": _product(
            f"{norm}, then score every token of the vocabulary", width, config.vocabulary
        ),
    }
    if config.shapes:
        return usual | _of_gemma4(config, layer, unnormed) | {"per_layer_add": add}
    return usual | _of_qwen3_5(config, layer) if config.gated_attention else usual


def _of_gemma4(config: Config, layer: int, unnormed: Constants) -> dict[str, Operation]:
    width, own, size = config.width, config.per_layer_width, config.shape_of(layer).head_dim
    source = config.shape_of(layer).kv_source
    whose = "its" if source == layer else f"layer {source}'s"
    return {
        "look_up": _on_rows("Look up the token's embeddings for every layer", "embed", width),
        "project_queries": _product("RMSNorm, then project to queries", width, config.heads * size),
        "project_keys_values": _product(
            "RMSNorm, then project to keys and values", width, 2 * config.kv_heads * size
        ),
        "pad_heads": _on_rows(
            f"Norm the queries and {whose} keys and values, in heads of {config.head_dim}",
            "resize_heads",
            config.qkv_width,
        ),
        "arrange_heads": _on_rows("Drop each head's padding", "resize_heads", config.heads * size),
        "project_embedding": _product("Project the token's embedding", width, own, unnormed),
        "project_gates": _product("Project the residual to gates", width, own, unnormed),
        "gate": _on_rows("Add the layer's own embedding, and gate the sum", "gate", own),
        "per_layer_output": _product("Widen that to the residual", own, width, unnormed),
    }


def _of_qwen3_5(config: Config, layer: int) -> dict[str, Operation]:
    width, net = config.width, config.recurrent
    gating = {
        "project_gates": _product("RMSNorm, then project to gates", width, config.query_width),
        "gate": _on_rows("Pass each head's output through its gate", "gate", config.query_width),
    }
    if not (net and config.is_recurrent(layer)):
        return gating
    return gating | {
        "project_qkv": _product(
            "RMSNorm, then project to queries, keys and values", width, net.channels
        ),
        "project_rates": _product(
            "RMSNorm, then project to strengths and decays", width, 2 * net.heads
        ),
        "delta_rule": Operation(
            "Convolve; each head fades its state, writes the token's value into it, and reads it",
            "delta_rule.wgsl",
            f"[1, {net.heads}] on states of [{net.key_dim}, {net.value_dim}]",
            net.input_width + config.query_width * (1 + 2 * net.key_dim),
            {"heads": net.heads, "kv_heads": net.key_heads}
            | {"head_dim": net.key_dim, "value_dim": net.value_dim},
        ),
        "arrange_heads": _on_rows(
            "Put the heads in the file's order", "resize_heads", config.query_width
        ),
    }


def _on_rows(description: str, kernel: str, columns: int) -> Operation:
    return Operation(description, f"{kernel}.wgsl", f"[1, {columns}]", 2 * columns)


def _product(
    description: str, inputs: int, outputs: int, constants: Constants | None = None
) -> Operation:
    shapes = f"[1, {inputs}] × [{inputs}, {outputs}]"
    numbers = inputs * outputs + inputs + outputs
    return Operation(description, "matvec.wgsl", shapes, numbers, constants or {}, inputs * outputs)


def _describe_rotation(config: Config, layer: int) -> str:
    if config.is_recurrent(layer) or not config.attention[config.number_in_kind(layer)].rope:
        return "Cache the key and value"
    verb = "Norm and rotate" if config.head_norms and not config.shapes else "Rotate"
    return f"{verb} queries and keys by position"
