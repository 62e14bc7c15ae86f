"""Choosing the next token from logits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import InputError


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0  # 0 takes the likeliest token
    top_k: int = 0  # 0 keeps every token
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    no_repeat_ngram: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        rules = (
            ("temperature", "0 or more", 0 <= self.temperature < math.inf),
            ("top-k", "0 or more", self.top_k >= 0),
            ("top-p", "above 0 and at most 1", 0 < self.top_p <= 1),
            ("repetition-penalty", "above 0", 0 < self.repetition_penalty < math.inf),
            ("no-repeat-ngram", "0 or more", self.no_repeat_ngram >= 0),
            ("seed", "0 or more", self.seed >= 0),
        )
        for name, allowed, holds in rules:
            if not holds:
                raise InputError(f"The {name} setting (--{name}) must be {allowed}.")

    @property
    def is_greedy(self) -> bool:
        """The device can choose alone, and no logits need to reach the host."""
        return self.temperature == 0 and self.repetition_penalty == 1 and not self.no_repeat_ngram


GREEDY = Sampling()


class Sampler:
    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._generator = np.random.default_rng(sampling.seed)

    def choose(self, logits: Floats, earlier: Sequence[int]) -> int:
        """Penalties count the prompt's tokens too, as transformers does."""
        sampling = self._sampling
        scores = logits.astype(np.float64)
        seen = np.unique(earlier)
        penalty = sampling.repetition_penalty
        with np.errstate(over="ignore"):
            penalised = np.where(scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty)
        scores[seen] = np.nan_to_num(penalised)  # An extreme penalty overflows.
        banned = _completing_a_repeat(earlier, sampling.no_repeat_ngram)
        if len(banned) < len(scores):
            scores[banned] = -np.inf
        if sampling.temperature == 0:
            return int(scores.argmax())

        with np.errstate(over="ignore"):
            weights = np.exp((scores - scores.max()) / sampling.temperature)
        ids, whole = np.arange(len(scores)), weights.sum()
        if sampling.top_k or sampling.top_p < 1:
            # Sorting a whole vocabulary takes longer than a row of the model, so only those are
            # sorted that can be kept. The rest weigh less together than the nucleus leaves out.
            if sampling.top_k:
                last = -min(sampling.top_k, len(ids))
                ids = ids[scores >= np.partition(scores, last)[last]]
            else:
                ids = ids[weights >= (1 - sampling.top_p) * whole / (2 * len(ids))]
            ids = ids[np.argsort(-scores[ids], kind="stable")][: sampling.top_k or None]
        totals = weights[ids].cumsum()
        wanted = sampling.top_p * (totals[-1] if sampling.top_k else whole)
        nucleus = totals[min(np.searchsorted(totals, wanted), len(totals) - 1)]
        return int(ids[np.searchsorted(totals, self._generator.random() * nucleus, side="right")])


def _completing_a_repeat(ids: Sequence[int], size: int) -> list[int]:
    if not size:
        return []
    tail = ids[len(ids) - size + 1 :]
    starts = range(len(ids) - size + 1)
    return list({ids[at + size - 1] for at in starts if ids[at : at + size - 1] == tail})
