"""What a family is: a way to read its config, and the names of its tensors."""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

from heedmap.errors import InputError
from heedmap.model.config import Config
from heedmap.model.schema import Count

Gelu = Literal["gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh"]
GELUS: dict[Gelu, Literal["gelu", "gelu_exact"]] = {
    "gelu": "gelu_exact",
    "gelu_new": "gelu",
    "gelu_fast": "gelu",
    "gelu_pytorch_tanh": "gelu",
}


class CommonSettings(Struct, kw_only=True):
    """What the config.json of every family may hold."""

    vocab_size: Count
    auto_map: None = None  # The model brings code of its own, which is never run.
    pruned_heads: None = None
    quantization_config: None = None
    is_causal: Literal[True] = True


@dataclass(frozen=True)
class PerLayerNames:
    """Gemma 4's second embedding. The first three follow the prefix, and the others a layer."""

    table: str
    projection: str
    norm: str
    gates: str
    out: str
    post_norm: str


@dataclass(frozen=True)
class DeltaNames:
    """A Gated DeltaNet's. The last two are whole names, with no ".weight"."""

    qkv: str
    gates: str
    strengths: str
    decays: str
    convolution: str
    norm: str
    out: str
    log_rate: str
    decay_bias: str


@dataclass(frozen=True)
class TensorNames:
    """What a family calls its tensors.

    Names without ".weight" or ".bias". Those of a layer follow `layer`.
    """

    prefix: str  # on every name but the output head's; some checkpoints leave it out
    embedding: str
    final_norm: str
    layer: str
    attention_norm: str
    qkv: tuple[str, ...]  # one joined tensor, or query, key and value
    out: str
    feed_norm: str
    up: tuple[str, ...]  # gate then up; or one tensor, which holds both or up alone
    down: str
    head: str = "lm_head"
    positions: str = ""
    query_norm: str = ""
    key_norm: str = ""
    attention_post_norm: str = ""
    feed_post_norm: str = ""
    gain_offset: float = 0  # added to every norm's stored gain
    qkv_by_head: bool = False  # the joined tensor holds each head's query, key and value together
    transposed: bool = False  # a layer's matrices are stored [inputs, outputs]
    output_scale: str = ""  # a whole name: the one number by which a layer's output is multiplied
    per_layer: PerLayerNames | None = None
    delta: DeltaNames | None = None


@dataclass(frozen=True)
class Family:
    read_config: Callable[[Mapping[str, Any]], Config]
    names: TensorNames


def split_heads(width: int, heads: int, setting: str) -> int:
    """The size of a head, where the heads share the model's width between them."""
    if width % heads:
        raise InputError(f"config.json: the width {width} is no multiple of {setting} ({heads}).")
    return width // heads


def require_each_layer(values: Sized, layers: int, setting: str) -> None:
    if len(values) != layers:
        raise InputError(f"config.json: {setting} must list {layers} layers.")
