"""Finding attention sinks: tokens where heads park attention that they have no use for."""

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.engine.activations import Activations
from heedmap.errors import Check, never_cancel

SHARE = 0.08  # of all attention; in the models tried, ordinary tokens stay under 0.065
VALUE_NORM = 0.95  # of the median token's: a sink is read a lot, and says little
_NEIGHBOURS = 2  # the next tokens read any token heavily, so their rows do not count
_FEWEST_READERS = 3
_SAMPLED_ROWS = 24


def find_sinks(activations: Activations, check: Check = never_cancel) -> tuple[int, ...]:
    count = len(activations)
    rows = np.unique(np.linspace(count - 1, 0, _SAMPLED_ROWS).round().astype(np.int64))
    sums = activations.sum_weights(rows, 0, check=check)
    received = np.mean(sums, axis=0) / activations.queries.shape[2]
    distant = rows[:, None] > np.arange(count) + _NEIGHBOURS
    readers = distant.sum(axis=0)
    shares = (received * distant).sum(axis=0) / np.maximum(readers, 1)
    heavy = np.flatnonzero((shares >= SHARE) & (readers >= _FEWEST_READERS))
    return _saying_little(activations, heavy, rows)


def guess_sinks(activations: Activations, read: Floats) -> tuple[int, ...]:
    """A quick guess at the sinks.

    From the newest row alone, [layer, head, key], so that the first token need not wait.
    """
    heavy = np.flatnonzero(read.mean(axis=(0, 1))[: -_NEIGHBOURS - 1] >= SHARE)
    return _saying_little(activations, heavy, np.arange(len(activations))[-_SAMPLED_ROWS:])


def _saying_little(activations: Activations, heavy: Ints, rows: Ints) -> tuple[int, ...]:
    typical = np.maximum(np.median(activations.value_norms[rows], axis=0), 1e-30)
    return tuple(
        int(token)
        for token in heavy
        if np.median(activations.value_norms[token] / typical) < VALUE_NORM
    )
