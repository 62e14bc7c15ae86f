"""A small max-pooled map of every head, extended as the answer grows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from heedmap.arrays import Bytes, Floats, Ints
from heedmap.attention.gpu_atlas import GpuAtlas
from heedmap.attention.maps import shown_tokens
from heedmap.engine.activations import Activations
from heedmap.errors import Check, never_cancel
from heedmap.ops.attention import CellGrid
from heedmap.runs.run import Run

SIDE = 64
SAMPLED_PAST = 600  # tokens; longer runs start from one row in each cell
FAINTEST_PEAK = 0.05  # a head that gives less than this to any shown token stays dark
_WEIGHTS_AT_ONCE = 1 << 21
_WEIGHTS_WORTH_A_GPU = 1 << 21  # in a layer; fewer are done before they would have got there


@dataclass(frozen=True, eq=False)
class Thumbnails:
    levels: Bytes  # [layer, head, row, column]: 0 is empty, and 1 to 255 span 0 to the peak
    peaks: Floats  # [layer, head]
    tokens: int
    exact: bool
    # In these layers a level is 1 + 2 × (0 to 126, which span 0 to the peak), plus 1 if negative.
    signed_layers: tuple[int, ...] = ()

    def up_to(self, top: float) -> "Thumbnails":
        """With one peak for every softmax head. A signed weight is no share, and keeps its own."""
        shares = (self.levels - np.float32(1)) * (self.peaks / top)[:, :, None, None]
        levels = np.where(self.levels, np.minimum(shares, 254) + 1.5, 0).astype(np.uint8)
        peaks, signed = np.full_like(self.peaks, top), list(self.signed_layers)
        levels[signed], peaks[signed] = self.levels[signed], self.peaks[signed]
        return replace(self, levels=levels, peaks=peaks)


class ThumbnailBuilder:
    """Makes the thumbnails of one run, folding and weighting. Only its snapshots are thread-safe.

    With `gpu`, many rows at a time are computed there.
    """

    def __init__(
        self,
        run: Run,
        fold: bool,
        by_value: bool,
        set_aside: tuple[int, ...],
        gpu: GpuAtlas | None = None,
    ) -> None:
        self._gpu = gpu
        self._fold, self._by_value, self._set_aside = fold, by_value, set_aside
        layers, heads = run.activations.layers, run.activations.heads
        self._cells = np.zeros((layers, heads, SIDE, SIDE), np.float32)
        self._signed = run.activations.signed_layers
        self._heads = np.array([run.activations.heads_in(layer) for layer in range(layers)])
        self._done = np.zeros((layers, 0), bool)  # [layer, place]
        self._tokens: Ints = np.zeros(0, np.int64)
        self._pool = 1

    def extend(self, run: Run, exact: bool = True, check: Check = never_cancel) -> Iterator[None]:
        """Add the rows that are missing, pausing after each layer."""
        self._grow(shown_tokens(run, self._fold))
        count = len(self._tokens)
        if run.newest_read is not None and not self._by_value:
            for layer, weights in zip(run.activations.softmax_layers, run.newest_read, strict=True):
                self._add(layer, np.array([count - 1]), weights[:, None])

        places = np.arange(count)
        stride = 1 if exact or count <= SAMPLED_PAST else self._pool
        wanted = (places % stride == stride - 1) | (places == count - 1)
        activations = run.activations
        step = max(1, _WEIGHTS_AT_ONCE // (activations.heads * len(activations)))
        for layer in range(activations.layers):
            check()
            if self._add_on_gpu(activations, layer):
                yield
            missing = np.flatnonzero(wanted & ~self._done[layer])
            for start in range(0, len(missing), step):
                check()
                rows = missing[start : start + step]
                weights = activations.weights(layer, self._tokens[rows], None, self._by_value)
                self._add(layer, rows, weights)
            if len(missing):
                yield

    def snapshot(self) -> Thumbnails:
        side = -(-len(self._tokens) // self._pool)
        cells = self._cells[:, :, :side, :side]
        peaks = np.maximum(cells.max(axis=(2, 3)), np.float32(FAINTEST_PEAK))
        scaled = cells * (254 / peaks)[:, :, None, None]
        scaled += 1.5
        levels = scaled.astype(np.uint8)
        for layer in self._signed:
            peaks[layer] = np.maximum(cells[layer].max(axis=(1, 2)), np.float32(1e-30))
            steps = np.rint(cells[layer] * (126 / peaks[layer])[:, None, None])
            levels[layer] = 1 + 2 * steps + (cells[layer].view(np.uint32) & 1)
        levels[np.arange(levels.shape[1]) >= self._heads[:, None]] = 0
        started = np.logical_or.reduceat(self._done, np.arange(side) * self._pool, axis=1)
        levels *= (started[:, :, None] & np.tri(side, dtype=bool))[:, None]
        return Thumbnails(levels, peaks, len(self._tokens), bool(self._done.all()), self._signed)

    def _grow(self, tokens: Ints) -> None:
        self._done = np.pad(self._done, [(0, 0), (0, len(tokens) - len(self._tokens))])
        self._tokens = tokens
        while len(tokens) > SIDE * self._pool:
            rows = np.maximum(self._cells[:, :, 0::2], self._cells[:, :, 1::2])
            self._cells[:] = 0
            self._cells[:, :, : SIDE // 2, : SIDE // 2] = np.maximum(
                rows[..., 0::2], rows[..., 1::2]
            )
            self._pool *= 2

    def _add_on_gpu(self, activations: Activations, layer: int) -> bool:
        """All of the layer's missing rows, or none."""
        places = np.flatnonzero(~self._done[layer])
        weights = len(places) * len(activations) * activations.heads
        if self._gpu is None or weights < _WEIGHTS_WORTH_A_GPU:
            return False
        key_cells = np.full(len(activations), SIDE)
        key_cells[self._tokens] = np.arange(len(self._tokens)) // self._pool
        key_cells[list(self._set_aside)] = SIDE
        grid = CellGrid(SIDE, self._tokens[places], places // self._pool, key_cells)
        cells = self._gpu.pool(activations, layer, self._by_value, grid)
        if cells is None:
            return False
        held = self._cells[layer, : len(cells)]
        np.maximum(held, cells, out=held)
        self._done[layer] = True
        return True

    def _add(self, layer: int, places: Ints, weights: Floats) -> None:
        """weights: [head, row, key] for the tokens at these rising places."""
        if (
            layer in self._signed
        ):  # The last bit of each magnitude carries its sign through pooling.
            bits = np.abs(weights).view(np.uint32) >> 1 << 1 | (weights < 0)
            weights = bits.view(np.float32)
        keys = self._tokens[: places[-1] + 1]
        cell_rows, firsts = np.unique(places // self._pool, return_index=True)
        if len(cell_rows) < len(places):
            weights = np.stack([part.max(axis=1) for part in np.split(weights, firsts[1:], 1)], 1)
        shown = weights[:, :, keys]
        for token in self._set_aside:
            shown[:, :, keys == token] = 0
        pooled = np.maximum.reduceat(shown, np.arange(0, len(keys), self._pool), axis=2)
        cells = self._cells[layer, : len(pooled), :, : pooled.shape[2]]
        cells[:, cell_rows] = np.maximum(cells[:, cell_rows], pooled)
        self._done[layer, places] = True
