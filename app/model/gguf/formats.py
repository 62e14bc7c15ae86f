"""From the bytes of a GGUF tensor to rows that the kernels read, with the same values."""

import numpy as np
from gguf import GGML_QUANT_SIZES, dequantize
from gguf import GGMLQuantizationType as Type

from heedmap.arrays import Bytes
from heedmap.model.matrix import FLOATS, K_QUANTS, Format, Rows

KEPT_AS: dict[Type, Format] = {
    Type.F32: "f32",
    Type.F16: "f16",
    Type.BF16: "bf16",
    Type.Q8_0: "q8",
    Type.Q4_0: "q4",
    Type.Q4_K: "q4_k",
    Type.Q5_K: "q5_k",
    Type.Q6_K: "q6_k",
    # A Q4_K_M file has Q5_0 wherever a row is no multiple of 256. These levels fit a byte exactly.
    Type.Q5_0: "q8",
    Type.IQ4_NL: "q8",
}


def kept_rows(kind: Type, stored: Bytes) -> Rows:
    """Of a type in KEPT_AS. `stored` is [row, byte], and may be overwritten."""
    format, count = KEPT_AS[kind], len(stored)
    if format in FLOATS:
        return Rows.of(stored)
    blocks = stored.reshape(count, -1, GGML_QUANT_SIZES[kind][1])
    if format in K_QUANTS:
        if padding := K_QUANTS[format] - blocks.shape[2]:
            blocks = np.pad(blocks, ((0, 0), (0, 0), (0, padding)))
        return Rows.of(blocks.reshape(count, -1))
    scales = blocks.view(np.float16)[..., 0].copy()  # Each block begins with its scale.
    if kind in (Type.Q8_0, Type.Q4_0):
        return Rows(np.ascontiguousarray(blocks[..., 2:]).reshape(count, -1), scales)
    blocks.view(np.float16)[..., 0] = 1
    levels = dequantize(blocks, kind).astype(np.int8)
    return Rows(levels.view(np.uint8).reshape(count, -1), scales)
