"""What goes into a pass and what comes out. Every job is a batch of branches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.ops.sites import Site, Write

LAST_CHOICE = -1
"""As a token: the one that the previous pass ranked first, which the host need not know yet."""


@dataclass(frozen=True)
class Branch:
    """Tokens that follow the first `shared` positions of the cached base sequence."""

    tokens: tuple[int, ...]
    shared: int = 0
    writes: tuple[Write, ...] = ()
    hidden: frozenset[int] = frozenset()  # indexes into `tokens`: only the token itself reads each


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
        return np.concatenate([b.shared + np.arange(len(b.tokens)) for b in self.branches])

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
    residual: Floats | None = None  # if store or keep_residual: [row, width] after the last layer
    logits: Floats | None = None  # if keep_logits: [branch, target, vocabulary]
    sites: dict[Site, Floats] = field(default_factory=dict)  # [layer that ran, row, column]
