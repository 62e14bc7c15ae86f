"""How much each head acts as an induction head: it reads what followed this token last time."""

from collections.abc import Sequence

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.engine import Engine
from heedmap.errors import Check

SPAN_LENGTHS = (16, 18, 20)
"""Longer than any that the induction lesson teaches."""


def induction_scores(
    engine: Engine, tokens: Sequence[int], check: Check, lengths: Sequence[int] = SPAN_LENGTHS
) -> Floats:
    """[layer, head]: on spans of distinct `tokens` said twice, the mean weight that each token of
    the repeat gives to the one after its first occurrence.
    """
    config = engine.config
    generator = np.random.default_rng(0)
    scores = np.zeros((config.layers, config.heads), np.float32)
    for wanted in lengths:
        length = max(1, min(wanted, len(tokens), config.token_limit // 2))
        span = generator.choice(tokens, length, replace=False).tolist()
        engine.hold(span + span, frozenset(), check)
        activations, rows = engine.cache.activations(), np.arange(length, 2 * length)
        for layer in range(config.layers):
            weights = activations.weights(layer, rows)
            scores[layer] += weights[:, rows - length, rows - length + 1].mean(axis=1)
    return scores / np.float32(len(lengths))
