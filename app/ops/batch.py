"""What goes into a pass and what comes out. Every job is a batch of branches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.ops.sites import Site, Write

LAST_CHOICE = -1
"""As a token: the one that the previous pass ranked first, which the host need not know yet.

With slots, `LAST_CHOICE - n` is the choice of that pass's branch n.
"""
MOST_CHOICES = 256

SLOT_ALIGNMENT = 64  # Slots start at multiples of it, as the CPU's panels of keys do.


class Slot(NamedTuple):
    """Where the cache holds a sequence that runs beside others.

    Its first `prefix_length` positions are another sequence's, and lie from `prefix_start` on.
    The rest are its own, and lie from `start` on.
    """

    start: int
    prefix_start: int = 0
    prefix_length: int = 0

    def places(self, count: int) -> Ints:
        """Those of its first `count` positions."""
        positions, own_shift = np.arange(count), self.start - self.prefix_length
        return positions + np.where(positions < self.prefix_length, self.prefix_start, own_shift)


@dataclass(frozen=True)
class Branch:
    """Tokens that follow the first `shared` positions of the cached base sequence."""

    tokens: tuple[int, ...]
    shared: int = 0
    writes: tuple[Write, ...] = ()
    hidden: frozenset[int] = frozenset()  # indexes into `tokens`: only the token itself reads each
    # With a slot, the tokens follow that sequence's first `shared` positions, and are stored there.
    # Some of those may be earlier branches of the batch. All its branches have a slot, or none.
    slot: Slot | None = None


@dataclass(frozen=True)
class Batch:
    """Branches whose rows are packed into one matrix, without padding."""

    branches: tuple[Branch, ...]
    # The last len(targets) rows of every branch are scored, each on its target token.
    targets: tuple[int, ...] = ()
    # The base's last residual at those rows, [targets, width]. With it, rows also get a KL.
    reference: Floats | None = None
    top: int = 0  # how many of each scored row's likeliest tokens to return
    rivals: tuple[int, ...] = ()  # another token for each target, whose chance is also wanted
    reads: frozenset[Site] = frozenset()
    store: bool = False  # the only branch extends the base sequence in the cache
    # Part of the model only: these layers, starting from this [rows, width] residual.
    layers: range | None = None
    residual: Floats | None = None
    keep_residual: bool = False
    keep_logits: bool = False
    # Given a first layer and [layer, row, qkv_width] as they arrive, in place of `Outputs.qkv`.
    # It must copy what it keeps, and may be called from several threads at once.
    take_qkv: Callable[[int, Floats], None] | None = None

    @cached_property
    def rows(self) -> int:
        return sum(len(branch.tokens) for branch in self.branches)

    @property
    def is_step(self) -> bool:
        """One new token of the base sequence: the decoding path."""
        return self.store and self.rows == 1

    @cached_property
    def tokens(self) -> Ints:
        return np.array([token for branch in self.branches for token in branch.tokens], np.int64)

    @cached_property
    def positions(self) -> Ints:
        shifts = [branch.shared - rows.start for branch, rows in self.spans()]
        return np.asarray(np.repeat(shifts, self.lengths) + np.arange(self.rows))

    @property
    def has_slots(self) -> bool:
        return self.branches[0].slot is not None

    @property
    def is_slot_step(self) -> bool:
        """One new token in each branch, of sequences that run side by side."""
        return self.has_slots and self.rows == len(self.branches)

    @property
    def chooses(self) -> bool:
        """Whether each branch's likeliest token stays for `LAST_CHOICE`."""
        return (self.store or self.has_slots) and bool(self.targets and self.top)

    def known_tokens(self, choices: Ints) -> Ints:
        """Its tokens, given the last pass's choices."""
        tokens, chosen = self.tokens.copy(), self.tokens <= LAST_CHOICE
        tokens[chosen] = choices[LAST_CHOICE - tokens[chosen]]
        return tokens

    @cached_property
    def slots(self) -> Ints:
        """[row, the fields of its `Slot`]. The base sequence lies at the start of the cache."""
        table = np.array([branch.slot or Slot(0) for branch in self.branches], np.int64)
        return np.repeat(table, self.lengths, axis=0)

    @cached_property
    def places(self) -> Ints:
        """Where each row's key and value go in the cache, if they are stored."""
        if not self.has_slots:
            return self.positions
        return self.positions + self.slots[:, 0] - self.slots[:, 2]

    @property
    def cache_needed(self) -> int:
        """The pass uses no later place of the cache."""
        if self.has_slots:
            return int(max(self.places.max() + 1, self.slots[:, 1:].sum(axis=1).max()))
        return max(branch.shared for branch in self.branches) + (self.rows if self.store else 0)

    @cached_property
    def lengths(self) -> list[int]:
        return [len(branch.tokens) for branch in self.branches]

    @cached_property
    def scored_rows(self) -> Ints:
        """[branch, target]"""
        ends = np.array([rows.stop for _, rows in self.spans()], np.int64)
        return ends[:, None] + np.arange(-len(self.targets), 0)

    @cached_property
    def writes(self) -> list[tuple[Write, Ints]]:
        """Every branch's writes, each with its rows in the packed matrix."""
        placed = []
        for branch, span in self.spans():
            for write in branch.writes:
                rows = np.arange(span.start, span.stop)
                placed.append((write, rows if write.rows is None else rows[list(write.rows)]))
        return placed

    @cached_property
    def sites(self) -> frozenset[Site]:
        """Those that are read or written. The pass stops at no others."""
        return self.reads | {write.site for write, _ in self.writes}

    def spans(self) -> Iterator[tuple[Branch, slice]]:
        """Each branch with its rows in the packed matrix."""
        start = 0
        for branch in self.branches:
            yield branch, slice(start, start + len(branch.tokens))
            start += len(branch.tokens)


def cache_room(places: int) -> int:
    """What a cache grows to, to hold this many: it doubles at first, and then grows in steps."""
    step = min(1024, 1 << (places - 1).bit_length())
    return -(-places // step) * step


@dataclass(frozen=True)
class Scores:
    """The log-probabilities that a batch gives back.

    Per scored row. A row with any logit that is not finite has a NaN `logprob`.
    """

    logprob: Floats  # [branch, target]
    kl: Floats  # [branch, target]: KL(reference ‖ row); zeros without a reference
    log_odds: Floats  # [branch, target]: log p − log(1 − p), exact even where p rounds to 1
    rival_logprob: Floats  # [branch, target]; zeros without rivals
    top_ids: Ints  # [branch, target, top], likeliest first; of equals, the lowest id
    top_logprobs: Floats  # [branch, target, top]


@dataclass(frozen=True)
class Outputs:
    scores: Scores | None = None  # if there are targets
    qkv: Floats | None = None  # if store, unless taken: [layer, row, qkv_width], after rotation
    attention: Floats | None = None  # if is_step: [layer, head, position]
    recurrent: Floats | None = None  # if store: [recurrent layer, row, `DeltaNet.kept_width`]
    residual: Floats | None = None  # if store or keep_residual: [row, width] after the last layer
    logits: Floats | None = None  # if keep_logits: [branch, target, vocabulary]
    sites: dict[Site, Floats] = field(default_factory=dict)  # [layer that ran, row, column]
