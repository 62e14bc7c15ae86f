"""The kernels of a backward pass that go row by row. A task is TASK_ROWS rows."""

import math

from heedmap.cpu.kernels.attend import largest
from heedmap.cpu.kernels.functions import cap_all, cap_slope, exp, share_of, slope_of_share
from heedmap.cpu.kernels.language import Pointer, function, kernel
from heedmap.cpu.kernels.rows import normalise
from heedmap.cpu.kernels.vectors import broadcast, load_some, max_lane, store_some, sum_lanes
from heedmap.cpu.layout import LANES, TASK_ROWS


@function
def _zero(place: Pointer[float], count: int) -> None:
    for at in range(0, count, LANES):
        store_some(place + at, count - at, 0)


@kernel
def gather(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [any number of rows, width]
    picks: Pointer[int],  # [rows]: which of them, or −1 for zeros
    rows: int,
    width: int,
    result: Pointer[float],
) -> None:
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        for at in range(0, width, LANES):
            count = width - at if picks[row] >= 0 else 0
            picked = load_some(source + picks[row] * width + at, count, 0)
            store_some(result + row * width + at, width - at, picked)


@kernel
def norm_parts(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],  # [rows, stride], whose rows begin with so many parts of `width`
    rows: int,
    stride: int,
    parts: int,
    width: int,
    centred: bool,
    epsilon: float,
    gain: Pointer[float],
    bias: Pointer[float],
    result: Pointer[float],
) -> None:
    """A part is a whole row, or one head."""
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        for part in range(parts):
            at = row * stride + part * width
            normalise(source + at, width, centred, epsilon, gain, bias, result + at)


@kernel
def norm_parts_backward(
    task: int,
    scratch: Pointer[float],
    source: Pointer[float],
    rows: int,
    stride: int,
    parts: int,
    width: int,
    centred: bool,
    epsilon: float,
    gain: Pointer[float],
    frozen: bool,
    d: Pointer[float],
    terms: Pointer[float],  # [task, 2, width]: its share of the gain's and the bias's gradient
    result: Pointer[float],
) -> None:
    """The divisor takes back what lies along the row, unless it is frozen."""
    terms += task * 2 * width
    _zero(terms, 2 * width)
    for index in range(task * TASK_ROWS * parts, min((task + 1) * TASK_ROWS, rows) * parts):
        row, start = index // parts, index % parts * width
        own = row * stride + start
        saved = source + own
        mean = squares = level = along = broadcast(0)
        if centred:
            for at in range(0, width, LANES):
                mean += load_some(saved + at, width - at, 0)
            mean = broadcast(sum_lanes(mean) / width)
        for at in range(0, width, LANES):
            count = width - at
            spread = load_some(saved + at, count, mean) - mean
            d_standard = load_some(d + own + at, count, 0) * load_some(gain + at, count, 0)
            squares += spread * spread
            level += d_standard
            along += d_standard * spread
        factor = 1 / math.sqrt(sum_lanes(squares) / width + epsilon)
        level = broadcast(sum_lanes(level) / width if centred else 0)
        along = broadcast(0 if frozen else sum_lanes(along) * factor / width)
        for at in range(0, width, LANES):
            count = width - at
            standard = (load_some(saved + at, count, 0) - mean) * factor
            d_own = load_some(d + own + at, count, 0)
            d_standard = d_own * load_some(gain + at, count, 0)
            store_some(result + own + at, count, (d_standard - level - along * standard) * factor)
            store_some(terms + at, count, load_some(terms + at, count, 0) + d_own * standard)
            store_some(terms + width + at, count, load_some(terms + width + at, count, 0) + d_own)


@kernel
def rotate(
    task: int,
    scratch: Pointer[float],
    qkv: Pointer[float],  # [rows, stride], changed in place
    rows: int,
    stride: int,
    heads: int,  # of queries and keys
    size: int,
    length: int,
    pairs: int,
    rotations: Pointer[float],  # [position, cos or sin, pair]
    direction: float,  # 1, or −1 for the backward, which is the turn back
) -> None:
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        for at in range(0, pairs, LANES):
            cosines, count = rotations + row % length * 2 * pairs + at, pairs - at
            cos = load_some(cosines, count, 0)
            sin = load_some(cosines + pairs, count, 0) * direction
            for head in range(heads):
                first = qkv + row * stride + head * size + at
                x, y = load_some(first, count, 0), load_some(first + pairs, count, 0)
                store_some(first, count, x * cos - y * sin)
                store_some(first + pairs, count, y * cos + x * sin)


@kernel
def activate_rows(
    task: int,
    scratch: Pointer[float],
    wide: Pointer[float],  # [rows, width]; if gated, a row holds its gates and then its ups
    rows: int,
    width: int,
    activation: int,
    gated: bool,
    result: Pointer[float],
) -> None:
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        gates = wide + row * width * (1 + gated)
        for at in range(0, width, LANES):
            gate = load_some(gates + at, width - at, 0)
            up = load_some(gates + width + at, width - at if gated else 0, 1)
            store_some(
                result + row * width + at, width - at, gate * share_of(gate, activation) * up
            )


@kernel
def activate_backward(
    task: int,
    scratch: Pointer[float],
    wide: Pointer[float],
    rows: int,
    width: int,
    activation: int,
    gated: bool,
    d: Pointer[float],
    result: Pointer[float],  # as `wide`
) -> None:
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        gates = wide + row * width * (1 + gated)
        d_gates = result + row * width * (1 + gated)
        for at in range(0, width, LANES):
            count = width - at
            gate = load_some(gates + at, count, 0)
            d_own = load_some(d + row * width + at, count, 0)
            share = share_of(gate, activation)
            slope = share + gate * slope_of_share(gate, share, activation)
            if gated:
                store_some(d_gates + width + at, count, d_own * gate * share)
                slope *= load_some(gates + width + at, count, 0)
            store_some(d_gates + at, count, d_own * slope)


@kernel
def score_backward(
    task: int,
    scratch: Pointer[float],
    logits: Pointer[float],  # [rows, vocabulary], which become their own gradient
    rows: int,
    vocabulary: int,
    is_margin: bool,
    cap: float,
    tokens: Pointer[int],
    rivals: Pointer[int],  # −1 for none
    weights: Pointer[float],  # of each row's gradient
    values: Pointer[float],
) -> None:
    """With L the logarithm of a sum of exponentials, whose gradient is the softmax:

    loss = L(all) − target, margin = target − L(the others) or target − rival.
    """
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows)):
        own, token, rival = logits + row * vocabulary, tokens[row], rivals[row]
        cap_all(own, vocabulary, cap)
        chosen, sign = own[token], -1 if is_margin else 1
        own_weight = weights[row] * max_lane(cap_slope(broadcast(chosen), cap))
        if rival >= 0:
            values[row] = chosen - own[rival]
            rival_weight = weights[row] * max_lane(cap_slope(broadcast(own[rival]), cap))
            _zero(own, vocabulary)
            own[rival] = -rival_weight
            own[token] += own_weight
            continue
        if is_margin:
            own[token] = -math.inf
        peak, total = largest(own, vocabulary), broadcast(0)
        for at in range(0, vocabulary, LANES):
            some = load_some(own + at, vocabulary - at, -math.inf)
            powers, slope = exp(some - peak), cap_slope(some, cap)
            store_some(own + at, vocabulary - at, powers * slope)
            total += powers
        values[row] = sign * (peak - chosen + math.log(sum_lanes(total)))
        factor = sign * weights[row] / sum_lanes(total)
        for at in range(0, vocabulary, LANES):
            store_some(own + at, vocabulary - at, load_some(own + at, vocabulary - at, 0) * factor)
        own[token] -= sign * own_weight
