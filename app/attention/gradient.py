"""A margin's gradient at every attention weight, kept in a form that grows linearly."""

from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class AttentionGradient:
    """A weight mixes its key's value into its row, so its gradient is the product of these two."""

    d_mixed: Floats  # [layer, token, head, head_dim]: the gradient at each head's output
    values: Floats  # [layer, token, key head, head_dim]

    @property
    def tokens(self) -> int:
        """Later tokens come after the margin, and have no gradient."""
        return int(self.values.shape[1])

    def cells(self, layer: int, head: int, rows: Ints) -> Floats:
        """[row, key] for these rising rows, with keys up to the last of them."""
        cells = np.zeros((len(rows), rows[-1] + 1), np.float32)
        early = rows[rows < self.tokens]
        group = self.d_mixed.shape[2] // self.values.shape[2]
        values = self.values[layer, : rows[-1] + 1, head // group]
        cells[: len(early), : len(values)] = self.d_mixed[layer, early, head] @ values.T
        return cells
