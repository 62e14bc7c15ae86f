"""What outlives a pass: the cached keys and values, and the last tokens chosen."""

import numpy as np

from heedmap.arrays import Floats
from heedmap.cpu.delta import DeltaCache
from heedmap.cpu.layout import LANES
from heedmap.cpu.memory import floats
from heedmap.cpu.plan import Threads
from heedmap.model.config import Config
from heedmap.model.rope import rotation_tables
from heedmap.ops.batch import cache_room


class CompiledState:
    def __init__(self, config: Config, threads: Threads) -> None:
        self.config = config
        self.threads = threads
        self.rotations = rotation_tables(config)
        self.choices = np.zeros(1, np.int64)
        self.room = 0
        # For each layer, [key head, room × head_dim]. kernels/rotate.py gives the order within.
        self.keys: list[Floats] = [floats(config.kv_heads, 0)] * len(config.attention)
        self.values = self.keys.copy()
        self.delta = DeltaCache(config.recurrent) if config.recurrent else None

    def reserve(self, positions: int) -> None:
        """Grow the cache until it holds this many positions, and keep what it held."""
        if positions <= self.room:
            return
        room = max(2 * LANES, cache_room(positions))
        for cache in (self.keys, self.values):
            for layer, held in enumerate(cache):
                larger = floats(self.config.kv_heads, room * self.config.head_dim)
                larger[:, : held.shape[1]] = held
                cache[layer] = larger
        if self.delta:
            self.delta.grow(room)
        self.room = room
