"""A model with seeded random K-quants, for checks and races that need no download."""

import zlib
from typing import ClassVar

import numpy as np

from heedmap.model.matrix import K_QUANTS, SUPERBLOCK, Format, Matrix, Rows
from heedmap.model.synthetic import SHAPES, RandomTensors

SMALL_SHAPE = SHAPES["small-qwen2"] | {
    "num_hidden_layers": 1,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 8,
}
# The root mean square of a random weight, as a multiple of its superblock's factor.
_SPREADS = {"q4_k": 260, "q5_k": 520, "q6_k": 1400}


def random_quant(format: Format, outputs: int, inputs: int, seed: int = 0) -> Matrix:
    """Every bit is random, but for the factors, which give the weights a spread of 1 / √inputs."""
    random = np.random.default_rng(seed)
    shape = outputs, inputs // SUPERBLOCK
    words = random.integers(1 << 32, size=(*shape, K_QUANTS[format] // 4), dtype=np.uint32)
    factors = random.uniform(0.5, 1.5, shape) / (_SPREADS[format] * inputs**0.5)
    halves = words.view(np.float16)
    if format == "q6_k":
        halves[..., 104] = factors
    else:  # The minimums are then as large as the middle level, so the weights centre on 0.
        halves[..., 0], halves[..., 1] = factors, factors * (7.5 if format == "q4_k" else 15.5)
    return Matrix.of(format, inputs, Rows.of(words.reshape(outputs, -1)))


class RandomQuants(RandomTensors):
    """Mixed as in llama.cpp's files, where the values are finer than the queries and keys."""

    rounding: str | None = "K-quants"
    finer: ClassVar[dict[str, Format]] = {
        "v_proj": "q6_k",
        "embed_tokens": "q6_k",
        "down_proj": "q5_k",
    }

    def read_matrix(self, name: str, outputs: int, inputs: int) -> Matrix:
        format = self.finer.get(name.split(".")[-2], "q4_k")
        return random_quant(format, outputs, inputs, zlib.crc32(name.encode()))

    def round_unpacked(self) -> None:
        """It unpacks nothing."""
