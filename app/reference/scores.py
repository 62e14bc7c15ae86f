"""From final rows to log-probabilities, KL and the likeliest tokens, in NumPy."""

import math

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.errors import Check
from heedmap.ops.batch import Batch, Scores
from heedmap.reference.multiply import multiply

_LOGITS_AT_ONCE = 20_000_000


def score_rows(
    rows: Floats, head: Floats, batch: Batch, check: Check
) -> tuple[Scores, Floats | None]:
    """Score each branch's targets with the output head.

    rows: [branch, target, width], with the reference, if any, as one more branch.
    """
    branches, targets = len(batch.branches), len(batch.targets)
    scores = Scores(
        logprob=np.empty((branches, targets), np.float32),
        kl=np.zeros((branches, targets), np.float32),
        log_odds=np.empty((branches, targets), np.float32),
        rival_logprob=np.zeros((branches, targets), np.float32),
        top_ids=np.empty((branches, targets, batch.top), np.int64),
        top_logprobs=np.empty((branches, targets, batch.top), np.float32),
    )
    kept = np.empty((branches, targets, len(head)), np.float32) if batch.keep_logits else None
    step = max(1, _LOGITS_AT_ONCE // (len(rows) * len(head)))
    for start in range(0, targets, step):
        check()
        block = rows[:, start : start + step].transpose(1, 0, 2)
        block_logits = multiply(block.reshape(-1, block.shape[-1]), head.T, check)
        for index, logits in enumerate(block_logits.reshape(*block.shape[:2], -1), start):
            check()
            if kept is not None:
                kept[:, index] = logits[:branches]
            logprobs = _log_softmax(logits)
            own = logprobs[:branches]
            scores.logprob[:, index] = own[:, batch.targets[index]]
            scores.log_odds[:, index] = [_log_odds(row, batch.targets[index]) for row in own]
            if batch.rivals:
                scores.rival_logprob[:, index] = own[:, batch.rivals[index]]
            if batch.top:
                scores.top_ids[:, index] = ids = _likeliest(own, batch.top)
                scores.top_logprobs[:, index] = np.take_along_axis(own, ids, axis=1)
            if batch.reference is not None:
                gaps = np.subtract(logprobs[-1], own, out=own)
                scores.kl[:, index] = np.maximum(np.vecdot(gaps, np.exp(logprobs[-1])), 0)
    return scores, kept


def _log_softmax(logits: Floats) -> Floats:
    """In place, a row at a time so that each stays in the processor's cache."""
    for row in logits:
        row -= row.max() if np.isfinite(row.min()) else np.nan
        row -= np.log(np.exp(row).sum())
    return logits


def _log_odds(logprobs: Floats, token: int) -> float:
    """Near p = 1 nothing is left of 1 − p, so there the other tokens' chances are summed."""
    logprob = float(logprobs[token])
    if logprob < -0.1:
        return logprob - math.log1p(-math.exp(logprob))
    others = np.delete(logprobs, token)
    highest = others.max()
    return logprob - float(highest + np.log(np.exp(others - highest).sum()))


def _likeliest(logprobs: Floats, count: int) -> Ints:
    remaining = logprobs.copy()
    ids = np.empty((len(logprobs), count), np.int64)
    for rank in range(count):
        ids[:, rank] = remaining.argmax(axis=1)
        remaining[np.arange(len(ids)), ids[:, rank]] = -np.inf
    return ids
