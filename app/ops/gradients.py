"""What goes into a backward pass, and what a back end must offer for it to run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.model.config import Config, Head
from heedmap.ops.protocol import Point, Rows

_Linear = TypeVar("_Linear", contravariant=True)
_Norm = TypeVar("_Norm", contravariant=True)

Formula = Literal["loss", "margin"]
"""What is computed from a row's logits.

loss: −log p of the target.
margin: the target's logit minus the rival's, or with no rival log p − log(1 − p).
"""

NO_RIVAL = -1

Place = tuple[int | None, str]
"""The layer and the operation of a `Point`."""


@dataclass(frozen=True)
class Targets:
    """The rows that are scored. Each array has one entry for each of them."""

    formula: Formula
    rows: Ints  # the row of the pass that is scored; no two are the same
    tokens: Ints
    rivals: Ints  # NO_RIVAL where there is none
    weight: float = 1.0  # multiplies every gradient

    @classmethod
    def at(cls, formula: Formula, rows: Ints, tokens: Ints, weight: float = 1.0) -> "Targets":
        """With no rivals."""
        return cls(formula, rows, tokens, np.full(len(rows), NO_RIVAL), weight)

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class GradientJob:
    """Whole sequences of one length, packed into rows one after the other."""

    ids: Ints  # [sequence, position]
    targets: Targets | None = None
    frozen_norms: bool = False  # a norm's divisor counts as a constant, for direct attribution
    learning: bool = False  # also add to each weight's gradient
    kept_layers: int = 0  # the last layers keep their activations; the rest are computed twice
    heads_off: frozenset[Head] = frozenset()
    reads: frozenset[Place] = frozenset()  # the points to bring to the host

    @property
    def length(self) -> int:
        return int(self.ids.shape[1])

    @property
    def rows(self) -> int:
        return int(self.ids.size)

    def require_valid(self, config: Config) -> None:
        """For a pass through the layers. Kernels do not check their indexes."""
        if self.length > config.token_limit:
            raise ValueError(f"This model takes at most {config.token_limit} positions.")
        require_known(config, self.ids)
        if targets := self.targets:
            require_known(config, targets.tokens)
            require_known(config, targets.rivals[targets.rivals != NO_RIVAL])

    def split(self, count: int) -> Iterator["GradientJob"]:
        """A loss as so many jobs of whole sequences. One with no target is left out."""
        targets = self.targets
        assert targets is not None and targets.formula == "loss"
        for first, end in pairwise(len(self.ids) * at // count for at in range(count + 1)):
            own = slice(*np.searchsorted(targets.rows, [first * self.length, end * self.length]))
            rows = targets.rows[own] - first * self.length
            if len(rows):
                own_targets = Targets.at("loss", rows, targets.tokens[own], weight=targets.weight)
                yield replace(self, ids=self.ids[first:end], targets=own_targets)


@dataclass(frozen=True)
class Readings:
    """What a pass brings to the host."""

    values: Floats  # [target]: the formula at each, without the weight
    # [row, column] for each of `reads`. One with a row for each target may have padding below.
    points: dict[Place, Floats] = field(default_factory=dict)


def require_known(config: Config, ids: Ints) -> None:
    if ids.min(initial=0) < 0 or ids.max(initial=0) >= config.vocabulary:
        raise ValueError(f"Token ids must be from 0 to {config.vocabulary - 1}.")


def normed_columns(config: Config) -> tuple[slice, slice]:
    """Where the queries and the keys lie in a row of queries, keys and values."""
    return slice(config.query_width), slice(config.query_width, -config.key_width)


class GradientOps(Protocol[Rows, _Linear, _Norm]):
    """Each operation and its backward, bound to one job. `d` is the gradient of its result.

    A backward returns the gradient of the operation's input. In a learning job it also adds to
    the gradients of the operation's weights. Nothing changes its arguments unless it says so.
    """

    def embed(self, embedding: _Linear, positions: _Linear | None, scale: float) -> Rows:
        """Each token's row times `scale`, plus its position's where those are learned."""

    def embed_backward(
        self, d: Rows, embedding: _Linear, positions: _Linear | None, scale: float
    ) -> None:
        """Only for a learning job."""

    def add(self, first: Rows, second: Rows) -> Rows: ...

    def norm(self, rows: Rows, norm: _Norm) -> Rows:
        """RMSNorm or LayerNorm."""

    def norm_backward(self, d: Rows, rows: Rows, norm: _Norm, plus: Rows | None) -> Rows:
        """`plus` is added: what reached `rows` by another way."""

    def linear(self, rows: Rows, linear: _Linear) -> Rows:
        """rows × weightsᵀ + bias"""

    def linear_backward(self, d: Rows, rows: Rows | None, linear: _Linear) -> Rows:
        """d × weights. Only a learning job needs `rows`."""

    def norm_heads(self, qkv: Rows, norms: tuple[_Norm, _Norm]) -> Rows:
        """RMSNorm on each head's query and key. Values pass through."""

    def norm_heads_backward(self, d: Rows, qkv: Rows, norms: tuple[_Norm, _Norm]) -> Rows: ...

    def rotate(self, qkv: Rows, layer: int) -> None:
        """Turn queries and keys by their positions, in place."""

    def rotate_backward(self, d: Rows, layer: int) -> None:
        """Turn them back, in place."""

    def attend(self, qkv: Rows, layer: int) -> tuple[Rows, Rows]:
        """Each head's mix of values [row, query_width], and its softmax's log-sum [row, head]."""

    def attend_backward(self, d: Rows, qkv: Rows, attn_out: Rows, lse: Rows, layer: int) -> Rows:
        """The gradient of `qkv`. The weights are computed again, from `lse`."""

    def knock_out(self, attn_out: Rows, layer: int) -> None:
        """Zero the heads that are off, in place. It is its own backward."""

    def activate(self, wide: Rows) -> Rows:
        """f(wide), or f(gate) × up: [row, mlp_width]."""

    def activate_backward(self, d: Rows, wide: Rows) -> Rows:
        """The gradient of `wide`."""

    def pick(self, rows: Rows) -> Rows:
        """The rows that are scored: [target, width]."""

    def pick_backward(self, d: Rows) -> Rows:
        """Each at its row, among zeros: [row, width]."""

    def score(self, normed: Rows, head: _Linear) -> None:
        """Fill `Readings.values`."""

    def score_and_backward(self, normed: Rows, head: _Linear) -> Rows:
        """As `score`, and return the gradient of `normed`.

        The two are one operation so that logits, a vocabulary for each row, exist only for a few
        rows at a time.
        """


GradientProgram = Callable[[GradientOps[Any, Any, Any], GradientJob], Iterator[Point[Any]]]
"""A pass with its weights bound. Its calls depend only on the job's shape."""
