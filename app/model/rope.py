"""The angles of rotary positions."""

import numpy as np

from heedmap.arrays import Floats
from heedmap.model.config import Config, LinearScaling, Llama3Scaling, PairScaling, Rope


def rotation_tables(config: Config) -> dict[Rope, Floats]:
    """One for each rotation that a layer uses."""
    ropes = {layer.rope for layer in config.attention if layer.rope}
    return {rope: rotation_table(rope, config.token_limit) for rope in ropes}


def rotation_table(rope: Rope, positions: int) -> Floats:
    """[position, 2, rope.size / 2]: the cosine, then the sine, of each pair's angle.

    Every back end reads this table, since a GPU's own sine is coarse at large angles.
    """
    frequencies = (rope.theta ** -(np.arange(0, rope.size, 2) / rope.size)).astype(np.float32)
    if isinstance(rope.scaling, LinearScaling):
        frequencies /= np.float32(rope.scaling.factor)
    elif isinstance(rope.scaling, PairScaling):
        frequencies /= np.array(rope.scaling.factors, np.float32)
    elif rope.scaling:
        frequencies = _stretch(frequencies, rope.scaling)
    # The product is rounded to float32, as it was when the model was trained.
    angles = np.outer(np.arange(positions, dtype=np.float32), frequencies)
    table: Floats = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return table * np.float32(rope.gain)


def _stretch(frequencies: Floats, scaling: Llama3Scaling) -> Floats:
    """Slow the long waves by `factor`, keep the short ones, and blend those between."""
    turns = scaling.original_positions * frequencies / (2 * np.pi)
    band = scaling.high_freq_factor - scaling.low_freq_factor
    kept = np.clip((turns - scaling.low_freq_factor) / band, 0, 1)
    return np.asarray(frequencies * (kept + (1 - kept) / scaling.factor), dtype=np.float32)
