"""The Gated DeltaNet layers of a pass on the CPU kernels, and what they keep between passes."""

import numpy as np

from heedmap.arrays import Floats
from heedmap.cpu.layout import LANES
from heedmap.cpu.memory import floats
from heedmap.cpu.plan import CompiledPlan
from heedmap.cpu.weights import NormVectors
from heedmap.model.config import DeltaNet
from heedmap.ops.batch import Batch, Slot


class DeltaCache:
    """For each recurrent layer, the arrays of kernels/delta.py."""

    def __init__(self, net: DeltaNet) -> None:
        size = net.heads * net.key_dim * -(-net.value_dim // LANES) * LANES
        self.net = net
        self.inputs = [floats(0, net.input_width)] * len(net.layers)
        self.states = [floats(0, size)] * len(net.layers)
        self.latest = np.zeros((len(net.layers), net.heads), np.int64)

    def grow(self, positions: int) -> None:
        for cache, count in (
            (self.inputs, positions),
            (self.states, self.net.saved_states(positions)),
        ):
            for number, held in enumerate(cache):
                cache[number] = floats(count, held.shape[1])
                cache[number][: len(held)] = held


class DeltaSteps:
    def __init__(self, cache: DeltaCache, batch: Batch) -> None:
        net = cache.net
        self._cache = cache
        self._storing, self._in_slots = batch.store, batch.has_slots
        self._branches = np.empty((len(batch.branches), 6), np.int64)
        self._hidden = np.zeros(batch.rows, np.int64)
        self.kept = floats(len(net.layers), batch.rows if batch.store else 0, net.kept_width)

    def take(self, batch: Batch) -> None:
        for index, (branch, rows) in enumerate(batch.spans()):
            slot = branch.slot or Slot(branch.shared, 0, branch.shared)  # as if on the base
            self._branches[index] = rows.start, len(branch.tokens), branch.shared, *slot
            self._hidden[rows][list(branch.hidden)] = 1

    def add(
        self,
        plan: CompiledPlan,
        qkv: Floats,
        rates: Floats,
        filters: NormVectors,
        number: int,
        attn_out: Floats,
    ) -> Floats:
        cache, net = self._cache, self._cache.net
        plan.add(
            "delta_rule",
            len(self._branches) * net.heads,
            8 * attn_out.size * net.key_dim,
            branches=self._branches,
            hidden=self._hidden,
            qkv=qkv,
            rates=rates,
            heads=net.heads,
            key_heads=net.key_heads,
            key_dim=net.key_dim,
            value_dim=net.value_dim,
            filters=filters.gain,
            storing=self._storing,
            in_slots=self._in_slots,
            inputs=cache.inputs[number],
            latest=cache.latest[number],
            states=cache.states[number],
            attn_out=attn_out,
            kept=self.kept[number],
        )
        return attn_out
