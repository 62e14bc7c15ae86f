"""NumPy's shortcuts against the plain formulas in float64."""

import math

import numpy as np
import pytest

from heedmap.errors import never_cancel
from heedmap.model.config import LayerAttention
from heedmap.model.matrix import make_matrix
from heedmap.ops.attention import causal_weights
from heedmap.ops.batch import Batch, Branch
from heedmap.reference import multiply as numpy_multiply
from heedmap.reference.activations import gelu_exact
from heedmap.reference.attention import attend_branch, attend_step
from heedmap.reference.scores import score_rows
from tests.kernels.twins import assert_close, random_rows


def softmax(scores):
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize(("shared", "rows"), [(0, 1), (40, 1), (0, 129), (7, 300)])
@pytest.mark.parametrize("window", [None, 1, 33])
def test_attention(shared, rows, window):
    queries = 4 * random_rows(2, 3, rows, 12)
    keys, values = random_rows(2, 2, shared + rows, 12)
    positions = shared + np.arange(rows)
    scores = np.einsum("hgqd,hkd->hgqk", queries.astype(float), keys) / 12**0.5
    keys_at, queries_at = np.arange(shared + rows), positions[:, None]
    read = (keys_at <= queries_at) & (keys_at > queries_at - (window or np.inf))
    weights = softmax(np.where(read, scores, -np.inf))
    expected = np.einsum("hgqk,hkd->hgdq", weights, values)

    assert_close(
        causal_weights(queries, keys, positions, LayerAttention(12**-0.5, window)), weights, 1e-5
    )
    scaled = np.ascontiguousarray(queries.swapaxes(2, 3)) / 12**0.5
    attn_out = np.full_like(scaled, np.nan)
    attend_branch(scaled, keys, values, (), window, attn_out, never_cancel)
    assert_close(attn_out, expected, 1e-5)
    mix, last_weights = attend_step(scaled[..., -1], keys, values, window)
    assert_close(mix, expected[..., -1], 1e-5)
    assert_close(last_weights, weights[:, :, -1], 1e-5)


def test_exact_gelu():
    values = np.linspace(-12, 12, 2001, dtype=np.float32)
    expected = [x * (1 + math.erf(x / 2**0.5)) / 2 for x in values.tolist()]
    gelu_exact(values)
    assert_close(values, expected, 5e-7)


def test_scores():
    rows, head = random_rows(3, 4, 20), random_rows(101, 20)
    batch = Batch((Branch((0,) * 4),) * 2, (0, 100, 7, 7), reference=rows[2], top=2)
    scores, _ = score_rows(rows, head, batch, never_cancel)
    shares = softmax(rows.astype(float) @ head.T)
    assert_close(scores.logprob, np.log(shares[:2, range(4), batch.targets]))
    assert_close(scores.kl, (shares[2] * np.log(shares[2] / shares[:2])).sum(axis=-1))
    np.testing.assert_array_equal(scores.top_ids, np.argsort(-shares[:2])[..., :2])


@pytest.mark.parametrize(("rows", "columns"), [(101, 13), (13, 101)])
def test_a_large_product_goes_in_slices_that_can_be_cancelled(rows, columns, monkeypatch):
    monkeypatch.setattr(numpy_multiply, "_FLOPS_AT_ONCE", 2 * rows * columns * 20 // 7 + 1)
    left, right, checks = random_rows(rows, 20), random_rows(20, columns), []
    product = numpy_multiply.multiply(left, right, lambda: checks.append(None))
    assert_close(product, left.astype(float) @ right)
    assert len(checks) == 7


@pytest.mark.parametrize(("precision", "largest"), [("q8", -127), ("q4", -8)])
def test_rounding_keeps_whole_steps_exactly_and_the_rest_within_half(precision, largest):
    steps = np.random.default_rng(0).integers(largest + 1, -largest, (3, 40)).astype(np.float32)
    steps[:, [0, 32]] = largest
    for off in (0, 0.49, -0.49):
        weights = np.where(steps == largest, steps, steps + np.float32(off)) / 4
        np.testing.assert_array_equal(make_matrix(weights, precision).to_float32(), steps / 4)
