"""Direct shares: how much of a margin each head and block writes into the output itself."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.attribution import DirectShares, direct_shares
from heedmap.engine.gradients import Objective
from heedmap.explain.circuits.question import MarginQuestion
from heedmap.ops.batch import Branch
from heedmap.progress import Reporter
from heedmap.runs.measurement import require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.wording import signed


@dataclass(frozen=True)
class SplitMargin(MarginQuestion[DirectShares]):
    name = "direct"
    label = "Splitting the margin"
    result_type = DirectShares

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[DirectShares]:
        margin = self.margin(model, run)
        objective = Objective(margin.tokens, margin.rival)
        shares = direct_shares(model.engine, margin.base(run), objective, reporter.check)
        yield shares if margin.sign > 0 else shares.negated()

    def estimate(self, model: Model, run: Run) -> float:
        return model.estimate_seconds([Branch(run.base.inputs)])

    def validate(self, run: Run, result: DirectShares) -> None:
        super().validate(run, result)
        layers = run.activations.layers
        require_arrays((layers, run.activations.heads), heads=result.heads)
        require_arrays((layers,), biases=result.attention_biases, feed_forward=result.feed_forward)


def totals(shares: DirectShares) -> dict[str, float]:
    """The margin's parts by kind, without those that round to nothing."""
    parts = {
        "embedding": shares.embedding,
        "heads": float(shares.heads.sum()),
        "feed-forward blocks": float(shares.feed_forward.sum()),
        "biases": shares.biases,
        "the other tokens' entropy": shares.entropy,
    }
    return {name: share for name, share in parts.items() if signed(share) != "0"}


def by_block(shares: DirectShares) -> Floats:
    """[layer, 2]: what attention adds with its bias, and what the feed-forward block adds."""
    attention = shares.heads.sum(axis=1) + shares.attention_biases
    return np.stack([attention, shares.feed_forward], axis=1)


def starting_margin(shares: DirectShares) -> float:
    """All that no block adds."""
    return shares.embedding + shares.final_bias + shares.entropy
