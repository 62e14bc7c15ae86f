"""What is kept of a pass: queries and keys, which grow linearly, in place of attention squares."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.cores import copy_on_cores, map_on_cores
from heedmap.engine.recurrence import Recurrence, to_shares
from heedmap.errors import Check, never_cancel
from heedmap.model.config import Config, LayerAttention
from heedmap.ops.attention import causal_weights
from heedmap.ops.batch import Outputs

_WEIGHTS_AT_ONCE = 1 << 17  # stays in the processor's cache
_WEIGHTS_FOR_THREADS = 1 << 15  # in a layer


@dataclass(frozen=True, eq=False)
class Activations:
    """A sequence's queries, keys and value norms.

    Enough to recompute any attention weight without the model. The arrays and `attention` cover
    the layers with a softmax, which are all of them unless there is a `recurrence`.
    """

    queries: Floats  # [token, layer, head, head_dim], after rotation
    keys: Floats  # [token, layer, key head, head_dim], after rotation
    value_norms: Floats  # [token, layer, key head]
    attention: tuple[LayerAttention, ...]  # of each layer; its scale and window are what count
    recurrence: Recurrence | None = None

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def layers(self) -> int:
        return len(self.attention) + len(self.signed_layers)

    @property
    def heads(self) -> int:
        """In the layers that have most."""
        return max(int(self.queries.shape[2]), self.recurrence.heads if self.recurrence else 0)

    @property
    def signed_layers(self) -> tuple[int, ...]:
        """The recurrent ones, whose weights may be negative and do not sum to 1."""
        return self.recurrence.layers if self.recurrence else ()

    @property
    def softmax_layers(self) -> list[int]:
        return [layer for layer in range(self.layers) if layer not in self.signed_layers]

    def softmax_index(self, layer: int) -> int:
        """Where a layer with a softmax lies in the arrays."""
        return self.softmax_layers.index(layer) if self.recurrence else layer

    def heads_in(self, layer: int) -> int:
        if self.recurrence and layer in self.signed_layers:
            return self.recurrence.heads
        return int(self.queries.shape[2])

    def first(self, count: int) -> "Activations":
        """Those of the first `count` tokens."""
        arrays = self.queries[:count], self.keys[:count], self.value_norms[:count]
        return Activations(
            *arrays, self.attention, self.recurrence and self.recurrence.first(count)
        )

    def weights(
        self, layer: int, rows: Ints, head: int | None = None, by_value: bool = False
    ) -> Floats:
        """[head, row, key] for these rising rows, with keys up to the last of them.

        With `head`, that head alone. With `by_value`, each weight is multiplied by the norm of
        the value it reads, and each row scaled to sum to 1.
        """
        if self.recurrence and layer in self.signed_layers:
            return self.recurrence.weights(layer, rows, head, by_value)
        seen, layer = int(rows[-1]) + 1, self.softmax_index(layer)
        group = self.queries.shape[2] // self.keys.shape[2]
        heads = slice(None) if head is None else slice(head, head + 1)
        kv_heads = slice(None) if head is None else slice(head // group, head // group + 1)
        keys = self.keys[:seen, layer, kv_heads].transpose(1, 0, 2)
        queries = self.queries[rows, layer, heads].reshape(len(rows), len(keys), -1, keys.shape[2])
        weights = causal_weights(queries.transpose(1, 2, 0, 3), keys, rows, self.attention[layer])
        if by_value:
            weights *= self.value_norms[:seen, layer, kv_heads].T[:, None, None]
            weights /= np.maximum(weights.sum(axis=-1, keepdims=True), np.float32(1e-37))
        return weights.reshape(-1, len(rows), seen)

    def shares(self, layer: int, rows: Ints, by_value: bool = False) -> Floats:
        """As `weights`, but in a recurrent layer too each row's magnitudes sum to 1."""
        weights = self.weights(layer, rows, None, by_value)
        return to_shares(weights) if layer in self.signed_layers else weights

    def sum_weights(
        self, rows: Ints, axis: int, by_value: bool = False, check: Check = never_cancel
    ) -> list[Floats]:
        """For each softmax layer, `weights` summed over its heads (axis 0) or its rows (axis 1)."""

        def summed(layer: int) -> Floats:
            return np.asarray(self.weights(layer, rows, None, by_value).sum(axis=axis))

        if self.heads * len(rows) * rows[-1] > _WEIGHTS_FOR_THREADS:
            return map_on_cores(summed, self.softmax_layers, check)
        check()
        return list(map(summed, self.softmax_layers))

    def row(self, row: int, by_value: bool = False) -> Floats:
        """[softmax layer, head, key]: what one token read, in every such head."""
        seen = row + 1
        step = max(1, _WEIGHTS_AT_ONCE // (self.heads * seen))
        places, parts = range(len(self.attention)), []
        for (_, attention), alike in groupby(places, lambda at: (at // step, self.attention[at])):
            # Several layers read like one layer with that many times the heads.
            layers = list(alike)
            queries, keys, norms = (
                array[:seen, layers[0] : layers[-1] + 1].reshape(seen, 1, -1, *array.shape[3:])
                for array in (self.queries, self.keys, self.value_norms)
            )
            joined = Activations(queries, keys, norms, (attention,))
            parts.append(joined.weights(0, np.array([row]), None, by_value))
        return np.concatenate(parts).reshape(len(places), -1, seen)

    def whole_row(self, row: int) -> Floats:
        """[layer, head, key]: `shares` in every layer, with zeros for a head that a layer lacks."""
        if not self.recurrence:
            return self.row(row)
        shares = np.zeros((self.layers, self.heads, row + 1), np.float32)
        for layer in range(self.layers):
            shares[layer, : self.heads_in(layer)] = self.shares(layer, np.array([row]))[:, 0]
        return shares


class ActivationCache:
    """The host's copy of the base sequence. No view that it has given ever changes."""

    def __init__(self, config: Config, capacity: int) -> None:
        self.ids: list[int] = []
        self._config = config
        per_layer = (capacity, len(config.attention))
        self._queries = np.empty((*per_layer, config.heads, config.head_dim), np.float32)
        self._keys = np.empty((*per_layer, config.kv_heads, config.head_dim), np.float32)
        self._value_norms = np.empty((*per_layer, config.kv_heads), np.float32)
        self._residual = np.empty((capacity, config.width), np.float32)
        net = config.recurrent
        recurrent = (len(net.layers), net.kept_width) if net else (0, 0)
        self._recurrent = np.empty((capacity, *recurrent), np.float32)

    def keep_qkv(self, position: int, layer: int, qkv: Floats) -> None:
        """[layer, row, qkv_width] from this layer and position. They count once appended."""
        config = self._config
        layers, count, _ = qkv.shape
        heads = qkv.reshape(layers, count, -1, config.head_dim).swapaxes(0, 1)

        def copy(rows: slice) -> None:
            place = slice(position + rows.start, position + rows.stop), slice(layer, layer + layers)
            values = heads[rows, :, -config.kv_heads :]
            self._queries[place] = heads[rows, :, : config.heads]
            self._keys[place] = heads[rows, :, config.heads : -config.kv_heads]
            self._value_norms[place] = np.sqrt(np.vecdot(values, values))

        copy_on_cores(copy, count, qkv.nbytes)

    def append(self, tokens: tuple[int, ...], outputs: Outputs) -> None:
        assert outputs.residual is not None
        rows = slice(len(self.ids), len(self.ids) + len(tokens))
        self._residual[rows] = outputs.residual
        if outputs.recurrent is not None:
            kept, new = self._recurrent[rows], outputs.recurrent.swapaxes(0, 1)
            copy_on_cores(lambda part: np.copyto(kept[part], new[part]), len(new), new.nbytes)
        self.ids.extend(tokens)

    def drop_last(self, count: int) -> None:
        """Take back tokens that were appended after the last view was given."""
        del self.ids[len(self.ids) - count :]

    def fork(self, kept: int, capacity: int) -> "ActivationCache":
        """A new record that starts with this one's first `kept` tokens."""
        fork = ActivationCache(self._config, capacity)
        fork.ids = self.ids[:kept]

        def copy(rows: slice) -> None:
            fork._queries[rows] = self._queries[rows]
            fork._keys[rows] = self._keys[rows]
            fork._value_norms[rows] = self._value_norms[rows]
            fork._residual[rows] = self._residual[rows]
            fork._recurrent[rows] = self._recurrent[rows]

        copy_on_cores(copy, kept, self._queries[:kept].nbytes)
        return fork

    def activations(self) -> Activations:
        config, arrays = self._config, (self._queries, self._keys, self._value_norms)
        recurrence = Recurrence.of(config.recurrent, self._recurrent) if config.recurrent else None
        return Activations(*arrays, config.attention, recurrence).first(len(self.ids))

    def residual(self, start: int, stop: int) -> Floats:
        """[row, width] after the last layer: all that is needed to score these rows again."""
        return self._residual[start:stop]
