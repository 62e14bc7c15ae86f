"""From logits to log-probabilities, log-odds, the likeliest tokens and KL. A task is a row.

Rows come as [target, branch], and the reference, if there is one, is each target's last branch.
"""

import math

from heedmap.cpu.kernels.attend import largest
from heedmap.cpu.kernels.functions import cap_all, exp
from heedmap.cpu.kernels.language import Pointer, function, kernel
from heedmap.cpu.kernels.vectors import any_above, broadcast, load_some, sum_lanes
from heedmap.cpu.layout import LANES


@function
def _find_likeliest(
    logits: Pointer[float], vocabulary: int, top: int, ids: Pointer[int], best: Pointer[float]
) -> None:
    """An insertion sort, which skips each vector that holds nothing better than its last place."""
    for rank in range(top):
        ids[rank], best[rank] = 0, -math.inf
    for at in range(0, vocabulary, LANES):
        if any_above(load_some(logits + at, vocabulary - at, -math.inf), best[top - 1]):
            for token in range(at, min(at + LANES, vocabulary)):
                rank = top
                while rank > 0 and logits[token] > best[rank - 1]:
                    if rank < top:
                        ids[rank], best[rank] = ids[rank - 1], best[rank - 1]
                    rank -= 1
                if rank < top:
                    ids[rank], best[rank] = token, logits[token]


@kernel
def summarise(
    task: int,
    scratch: Pointer[float],
    logits: Pointer[float],  # [row, vocabulary]
    vocabulary: int,
    branches: int,
    targets: Pointer[int],
    rivals: Pointer[int],  # −1 for none
    top: int,
    cap: float,
    summaries: Pointer[float],  # [row, 5]: logprob, KL, log-odds, rival, log Σ exp
    top_ids: Pointer[int],  # [row, top]
    top_logprobs: Pointer[float],
) -> None:
    logits += task * vocabulary
    cap_all(logits, vocabulary, cap)
    target, rival = targets[task // branches], rivals[task // branches]
    zero_if_finite = broadcast(0)
    for at in range(0, vocabulary, LANES):
        zero_if_finite += load_some(logits + at, vocabulary - at, 0) * 0

    # The other tokens are summed apart from the target, so 1 − p is exact when p is near 1.
    own = logits[target]
    logits[target] = -math.inf
    peak, powers = largest(logits, vocabulary), broadcast(0)
    for at in range(0, vocabulary, LANES):
        powers += exp(load_some(logits + at, vocabulary - at, -math.inf) - peak)
    logits[target] = own
    # From here on in float64.
    others = peak + math.log(sum_lanes(powers) * 1.0) + sum_lanes(zero_if_finite)
    log_total = max(own, others) + math.log(1 + math.exp(-abs(own - others)))

    if top:
        ids, best = top_ids + task * top, top_logprobs + task * top
        _find_likeliest(logits, vocabulary, top, ids, best)
        for rank in range(top):
            best[rank] -= log_total
    summary = summaries + task * 5
    summary[0] = own - log_total
    summary[2] = own - others
    summary[3] = logits[rival] - log_total if rival >= 0 else 0
    summary[4] = log_total


@kernel
def diverge(
    task: int,
    scratch: Pointer[float],
    logits: Pointer[float],
    vocabulary: int,
    branches: int,
    summaries: Pointer[float],
) -> None:
    """KL(reference ‖ row), once every row has its summary."""
    reference = (task // branches + 1) * branches - 1
    terms = broadcast(0)
    for at in range(0, vocabulary, LANES):
        count = vocabulary - at
        before = load_some(logits + reference * vocabulary + at, count, -1e30)
        after = load_some(logits + task * vocabulary + at, count, -1e30)
        before, after = before - summaries[reference * 5 + 4], after - summaries[task * 5 + 4]
        terms += exp(before) * (before - after)
    total = sum_lanes(terms)
    summaries[task * 5 + 1] = 0 if total < 0 else total
