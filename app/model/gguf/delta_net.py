"""Where llama.cpp's files differ from the published tensors in a Gated DeltaNet layer."""

from dataclasses import replace

import numpy as np

from heedmap.arrays import Ints
from heedmap.model.config import DeltaNet
from heedmap.model.gguf.file import GgufFile


def split_joined(file: GgufFile, net: DeltaNet) -> None:
    """Newer converters join the projections that read one input. List each part as a tensor."""
    for layer in net.layers:
        for joined, first, second, rows in (
            ("attn_qkv_gate", "attn_qkv", "attn_gate", net.channels),
            ("ssm_beta_alpha", "ssm_beta", "ssm_alpha", net.heads),
        ):
            whole = file.tensors.get(f"blk.{layer}.{joined}.weight")
            if whole is None or len(whole.shape) != 2 or whole.shape[0] <= rows:
                continue
            del file.tensors[f"blk.{layer}.{joined}.weight"]
            (outputs, inputs), size = whole.shape, whole.size // whole.shape[0] * rows
            file.tensors[f"blk.{layer}.{first}.weight"] = replace(
                whole, shape=(rows, inputs), size=size
            )
            file.tensors[f"blk.{layer}.{second}.weight"] = replace(
                whole,
                shape=(outputs - rows, inputs),
                offset=whole.offset + size,
                size=whole.size - size,
            )


def row_order(net: DeltaNet, stored: str, count: int) -> Ints | slice:
    """The file has the first head of every key head, then the second. This puts them back."""
    kind = stored.rpartition(".")[2]
    if kind not in (
        "attn_qkv",
        "ssm_conv1d",
        "attn_gate",
        "ssm_beta",
        "ssm_alpha",
        "ssm_a",
        "ssm_dt",
    ):
        return slice(None)
    first = 2 * net.key_width if kind in ("attn_qkv", "ssm_conv1d") else 0
    by_head = np.arange(first, count).reshape(net.heads // net.key_heads, net.key_heads, -1)
    return np.concatenate([np.arange(first), by_head.swapaxes(0, 1).ravel()])
