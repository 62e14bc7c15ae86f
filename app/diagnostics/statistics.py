"""Agreement between two lists of scores."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def spearman(first: ArrayLike, second: ArrayLike) -> float:
    """The correlation of ranks, ties averaged; 0 if either list is constant."""
    a, b = _centred_ranks(first), _centred_ranks(second)
    spread = np.sqrt((a @ a) * (b @ b))
    return float(a @ b / spread) if spread else 0.0


def _centred_ranks(values: ArrayLike) -> NDArray[np.float64]:
    _, place, ties = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - (ties - 1) / 2)[place]
    return np.asarray(ranks - (len(ranks) + 1) / 2)
