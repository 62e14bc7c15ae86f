"""What each operation of a decoding step is, in words and shapes."""

from dataclasses import dataclass, field

from heedmap.kernels.source import Constants
from heedmap.model.config import Config

_ACTIVATIONS = {"swiglu": "SwiGLU", "geglu": "GeGLU", "gelu": "GELU", "gelu_exact": "GELU"}
# For the operations whose kernels do different jobs.
_KERNEL_DESCRIPTIONS = {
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


def describe_operations(config: Config, seen: int) -> dict[str, Operation]:
    """Describe each operation of one token's pass.

    By their names in the transformer, for a token that reads `seen` positions.
    """
    width, size = config.width, config.head_dim
    norm = "RMSNorm" if config.norm == "rms" else "LayerNorm"
    gated = config.gated
    unnormed: Constants = {"rms_norm": False, "layer_norm": False}
    adding = {**unnormed, "epilogue": "add"}
    add = Operation(
        "Add the block's output to the residual",
        "copy.wgsl",
        f"[1, {width}]",
        3 * width,
        {"epilogue": "add"},
    )
    return {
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
            f"{_describe_rotation(config)}; each head weighs the tokens and mixes their values",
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
            config.mlp_width * (2 if gated else 1),
            {"epilogue": config.activation},
        ),
        "feed_down": _product(
            "Narrow again, and add to the residual", config.mlp_width, width, adding
        ),
        "attention_output": _product(
            "Project the heads' mixes", config.query_width, width, unnormed
        ),
        "feed_output": _product("Narrow again", config.mlp_width, width, unnormed),
        "attention_add": add,
        "feed_add": add,
        "score": _product(
            f"{norm}, then score every token of the vocabulary", width, config.vocabulary
        ),
    }


def _product(
    description: str, inputs: int, outputs: int, constants: Constants | None = None
) -> Operation:
    shapes = f"[1, {inputs}] × [{inputs}, {outputs}]"
    numbers = inputs * outputs + inputs + outputs
    return Operation(description, "matvec.wgsl", shapes, numbers, constants or {}, inputs * outputs)


def _describe_rotation(config: Config) -> str:
    if config.learned_positions:
        return "Cache the key and value"
    verb = "Norm and rotate" if config.head_norms else "Rotate"
    return f"{verb} queries and keys by position"
