"""A Gated DeltaNet layer, one token at a time.

Each head holds a matrix from keys to values. A token lets it fade, corrects what it gives for the
token's key towards the token's value, and then reads it with the query.
"""

import numpy as np

from heedmap.arrays import Floats
from heedmap.model.config import DeltaNet
from heedmap.ops.batch import Branch, Slot
from heedmap.reference import functions as fn


class DeltaCache:
    """What one layer keeps: inputs by their place, and states by the place of their last input."""

    def __init__(self) -> None:
        self.inputs: dict[int, Floats] = {}
        self.states: dict[int, Floats] = {}

    def keep(self, place: int, inputs: Floats, state: Floats) -> None:
        self.inputs[place], self.states[place] = inputs, state
        if place % DeltaNet.SAVED_EVERY:
            self.states.pop(place - 1, None)


def delta_rule(
    net: DeltaNet, filters: Floats, cache: DeltaCache, branch: Branch, own: Floats, store: bool
) -> tuple[Floats, Floats]:
    """From a branch's rows [row, input_width]: its outputs, and its rows of `Outputs.recurrent`."""
    places = (branch.slot or Slot(0)).places(branch.shared + len(own)).tolist()
    inputs = [*(cache.inputs[place] for place in places[: branch.shared]), *own]
    hidden = {branch.shared + row for row in branch.hidden}
    taps, (rate, bias) = filters[: -2 * net.heads], filters[-2 * net.heads :].reshape(2, -1)
    saved = [at + 1 for at in range(branch.shared) if places[at] in cache.states]
    first, empty = max(saved, default=0), np.zeros((net.heads, net.key_dim, net.value_dim), "f")
    state, outputs, kept = cache.states[places[first - 1]] if first else empty, [], []

    for position in range(first, len(inputs)):
        mixed = np.zeros(net.channels, np.float32)
        for at, weights in enumerate(taps.reshape(net.TAPS, -1), position + 1 - net.TAPS):
            if at == position or (at >= 0 and at not in hidden):
                mixed += weights * inputs[at][: net.channels]
        query, key, value = np.split(mixed * fn.sigmoid(mixed), [net.key_width, 2 * net.key_width])
        query, key = _unit(query, net) * net.key_dim**-0.5, _unit(key, net)
        value = value.reshape(net.heads, -1)
        raw_strength, raw_decay = inputs[position][net.channels :].reshape(2, -1)
        strength, log_decay = fn.sigmoid(raw_strength), rate * np.logaddexp(0, raw_decay + bias)
        kept.append(np.hstack([*query, *key, log_decay, strength, np.linalg.norm(value, axis=1)]))

        query, key = (one.repeat(net.heads // net.key_heads, axis=0) for one in (query, key))
        faded = state * np.exp(log_decay)[:, None, None]
        change = strength[:, None] * (value - np.einsum("hk,hkv->hv", key, faded))
        written = faded + key[:, :, None] * change[:, None]
        outputs.append(np.einsum("hk,hkv->hv", query, written).ravel())
        if position not in hidden:
            state = written
        if store and position >= branch.shared:
            cache.keep(places[position], inputs[position], state)
    return np.stack(outputs[-len(own) :]), np.stack(kept[-len(own) :])


def _unit(vectors: Floats, net: DeltaNet) -> Floats:
    heads = vectors.reshape(net.key_heads, net.key_dim)
    return np.asarray(heads / np.sqrt((heads * heads).sum(axis=1, keepdims=True) + 1e-6))
