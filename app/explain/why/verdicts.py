"""How much a change of chance matters, held against what cosmetic edits do to the same chance."""

from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.runs.results import Verdict

VERDICTS: tuple[Verdict, ...] = ("unclear", "weak", "strong")
_SURE = 1e-4  # a chance nearer than this to 1 reads no differently
_LEAST_NOISE = 0.1  # log-odds: a prompt may have no control edit at all
# For weak, then strong. The log-odds move by this many times the noise, and the chance either
# by this factor or by this many points, so that a reader sees the change.
_NOISES = (1.5, 3.0)
_FACTORS = (1.25, 3.0)
_POINTS = (0.05, 0.3)
_CLOSE_CALL = 0.4  # nats between the two likeliest tokens: 40% against 27%


@dataclass(frozen=True, eq=False)
class Changes:
    """The chance of each subject, before any edit and after each."""

    before: Floats  # [subject]
    after: Floats  # [edit, subject]
    levels: Ints  # [edit, subject]: indexes into VERDICTS
    sizes: Floats  # [edit, subject]: how plainly it changed; positive where the chance fell


def judge(log_chances: Floats, controls: list[int]) -> Changes:
    """Give each change of chance its verdict and its size.

    `log_chances` is [edit, subject]. Its first row has no edit, and `controls` are cosmetic.
    """
    logs = np.minimum(log_chances.astype(np.float64), np.log1p(-_SURE))
    chances = np.exp(logs)
    log_odds = logs - np.log1p(-chances)
    moves = np.abs(log_odds - log_odds[0])
    noise = np.maximum(np.median(moves[controls], axis=0) if controls else 0, _LEAST_NOISE)
    ratios, points = np.abs(logs - logs[0]), np.abs(chances - chances[0])
    levels = np.zeros(logs.shape, np.int64)
    for noises, factor, least in zip(_NOISES, _FACTORS, _POINTS, strict=True):
        levels += (moves >= noises * noise) & ((ratios >= np.log(factor)) | (points >= least))
    sizes = np.sign(logs[0] - logs) * np.sqrt(ratios * points)
    exact = np.exp(log_chances)
    return Changes(exact[0], exact, levels, sizes.astype(np.float32))


def looks_strong(before: float, after: float) -> bool:
    """Whether the chances alone would make it strong, were it not for the controls."""
    low, high = sorted((before, after))
    return high >= low * _FACTORS[-1] or high - low >= _POINTS[-1]


def is_close_call(top_logprobs: tuple[float, ...]) -> bool:
    return top_logprobs[0] - top_logprobs[1] < _CLOSE_CALL
