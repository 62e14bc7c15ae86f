"""Q8_0 and Q4_0 as their definitions read, a weight at a time, with none of Heedmap's code."""

import math

import numpy as np

f32 = np.float32


def rounded(values, precision):
    """What a matrix's weights become: blocks of 32 along each row, with one float16 scale."""
    round_block = {"q8": _q8, "q4": _q4}[precision]
    rows = np.asarray(values, f32)
    starts = range(0, rows.shape[1], 32)
    return np.array([[w for at in starts for w in round_block(row[at : at + 32])] for row in rows])


def _q8(block):
    scale = max(map(abs, block)) / f32(127)
    inverse = f32(1) / scale if scale else f32(0)
    levels = [math.copysign(math.floor(abs(float(w * inverse)) + 0.5), w) for w in block]
    return [f32(level) * f32(np.float16(scale)) for level in levels]


def _q4(block):
    scale = max(block, key=abs) / f32(-8)
    inverse = f32(1) / scale if scale else f32(0)
    levels = [min(15, int(w * inverse + f32(8.5))) - 8 for w in block]
    return [f32(level) * f32(np.float16(scale)) for level in levels]


def rounded_tensors(tensors, precision, transposed=()):
    """A float32 checkpoint with every matrix rounded. Some store theirs [inputs, outputs]."""
    result = {}
    for name, values in tensors.items():
        if values.ndim == 1:
            result[name] = values.astype(f32)
        elif any(part in name for part in transposed):
            result[name] = np.ascontiguousarray(rounded(values.T, precision).T)
        else:
            result[name] = rounded(values, precision)
    return result
