"""Sharing out the key-value cache, past the base sequence, among side-by-side sequences."""

from collections.abc import Sequence
from dataclasses import dataclass

from heedmap.engine.engine import Engine, common_prefix
from heedmap.errors import DeviceError
from heedmap.model.config import Head
from heedmap.ops.batch import SLOT_ALIGNMENT, Slot

_LEAST_BUDGET = 1 << 30  # bytes


@dataclass(eq=False)
class Lease:
    """The places of the cache from `start` to `end`."""

    start: int
    end: int
    heads_off: frozenset[Head]
    ids: Sequence[int] = ()  # if it holds a prompt from position 0, which others can then read
    prefix: "Lease | None" = None
    prefix_length: int = 0
    users: int = 1  # its own sequence, and those that read it

    @property
    def slot(self) -> Slot:
        return Slot(self.start, self.prefix.start if self.prefix else 0, self.prefix_length)

    def shared_with(self, ids: Sequence[int], heads_off: frozenset[Head]) -> int:
        """A prompt's last token is always computed, since its row gives the answer's first."""
        return min(common_prefix(self.ids, ids), len(ids) - 1) if heads_off == self.heads_off else 0


def default_budget(engine: Engine) -> int:
    """The bytes that slots may take, beside the base sequence and one shared prompt."""
    return max(_LEAST_BUDGET, engine.backend.resident_bytes // 2)


class SlotPool:
    """Leases slots for as long as no other job changes the engine's cache."""

    def __init__(self, engine: Engine, budget: int) -> None:
        config = engine.config
        self._engine = engine
        self._cache = engine.claim_cache()
        held = tuple(self._cache.ids)
        self._leases = [Lease(0, _aligned(len(held)), engine.heads_off, held)]
        self._limit = len(held) + budget // (4 * config.cached_floats)

    @property
    def is_lost(self) -> bool:
        return self._engine.cache is not self._cache

    def lease(
        self, ids: Sequence[int], length: int, heads_off: frozenset[Head], following: Sequence[int]
    ) -> Lease | None:
        """Room for `ids` to grow to this length. None if that must wait for another's to be free.

        `following` is the next sequence's prompt. If it could read more of this one than it costs
        to compute this one from its start, that is done.
        """
        prompts = (lease for lease in self._leases if not lease.prefix)
        prefix = max(prompts, key=lambda lease: lease.shared_with(ids, heads_off))
        shared = prefix.shared_with(ids, heads_off)
        self._leases = [lease for lease in self._leases if lease.users or lease is prefix]
        if common_prefix(ids, following) > 2 * shared + SLOT_ALIGNMENT // 4:
            shared = 0
        size = _aligned(length - shared)
        start = self._find_gap(size)
        is_alone = sum(lease.users for lease in self._leases) == 1  # The base counts as one.
        if not is_alone and start + size > self._limit + shared:
            return None
        try:
            self._engine.backend.reserve(start + size)
        except (MemoryError, DeviceError):
            if is_alone:
                raise
            self._limit = start - shared
            return None
        if shared:
            prefix.users += 1
            lease = Lease(start, start + size, heads_off, (), prefix, shared)
        else:
            lease = Lease(start, start + size, heads_off, tuple(ids))
        self._leases.append(lease)
        return lease

    def release(self, lease: Lease) -> None:
        """It stays until the next lease is made, which may want to read it."""
        lease.users -= 1
        if lease.prefix:
            lease.prefix.users -= 1

    def _find_gap(self, size: int) -> int:
        start = 0
        for lease in sorted(self._leases, key=lambda lease: (lease.start, lease.end)):
            if lease.start - start >= size:
                break
            start = lease.end
        return start


def _aligned(count: int) -> int:
    return -(-count // SLOT_ALIGNMENT) * SLOT_ALIGNMENT
