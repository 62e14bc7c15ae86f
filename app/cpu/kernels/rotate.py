"""Between the projection and attention: norm and rotate queries and keys, and keep the keys.

Keys are kept transposed, as [column, position], so that attention loads one column of LANES keys
at once. The cache holds them in panels of LANES positions; a batch's own keys are one wide panel.
"""

from heedmap.cpu.kernels.language import Pointer, kernel
from heedmap.cpu.kernels.rows import normalise
from heedmap.cpu.kernels.vectors import load_some, store_some
from heedmap.cpu.layout import LANES, TASK_ROWS


@kernel
def rotate_store(
    task: int,
    scratch: Pointer[float],
    qkv: Pointer[float],  # [rows, heads + 2 × kv_heads, head_dim], changed in place
    positions: Pointer[int],
    places: Pointer[int],  # in the cache
    rows: int,
    heads: int,
    kv_heads: int,
    head_dim: int,
    normed: bool,
    epsilon: float,
    query_gain: Pointer[float],
    key_gain: Pointer[float],
    no_bias: Pointer[float],
    pairs: int,  # of a head's dimensions that rotate
    rotations: Pointer[float],  # [position, cos or sin, pair]
    caching: bool,
    room: int,  # positions in the cache, or else the stride of the batch's own keys
    keys: Pointer[float],  # [key head, panel, column, lane], or else [key head, column, row]
    values: Pointer[float],  # [key head, position, column], only if caching
) -> None:
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        place = places[row]
        cosines = rotations + positions[row] * 2 * pairs
        start = qkv + row * (heads + 2 * kv_heads) * head_dim
        for index in range(heads + kv_heads):
            head = start + index * head_dim
            if normed:
                gain = query_gain if index < heads else key_gain
                normalise(head, head_dim, False, epsilon, gain, no_bias, head)
            for at in range(0, pairs, LANES):
                count = pairs - at
                cos, sin = (
                    load_some(cosines + at, count, 0),
                    load_some(cosines + pairs + at, count, 0),
                )
                x, y = load_some(head + at, count, 0), load_some(head + pairs + at, count, 0)
                store_some(head + at, count, x * cos - y * sin)
                store_some(head + pairs + at, count, y * cos + x * sin)

        for index in range(kv_heads):
            key = start + (heads + index) * head_dim
            value = key + kv_heads * head_dim
            kept = index * room * head_dim
            if caching:
                lane = place % LANES
                for column in range(head_dim):
                    keys[kept + (place - lane) * head_dim + column * LANES + lane] = key[column]
                    values[kept + place * head_dim + column] = value[column]
            else:
                for column in range(head_dim):
                    keys[kept + column * room + row] = key[column]
