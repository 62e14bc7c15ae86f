"""The reference's float32 against the definitions in float64."""

import math

import numpy as np
import pytest

from heedmap.errors import never_cancel
from heedmap.model.config import LayerAttention
from heedmap.model.matrix import make_matrix
from heedmap.ops.attention import causal_weights
from heedmap.ops.batch import Batch, Branch
from heedmap.reference.forward import Affine, NumpyOps, NumpyState
from heedmap.reference.functions import gate
from tests.kernels.one_operation import config_of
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
    expected = np.einsum("hgqk,hkd->qhgd", weights, values)

    assert_close(
        causal_weights(queries, keys, positions, LayerAttention(12**-0.5, window)), weights, 1e-5
    )
    layer = LayerAttention(12**-0.5, window)
    state = NumpyState(config_of(heads=6, kv_heads=2, head_dim=12, attention=(layer,)))
    state.reserve(shared)
    state.keys[0, :shared], state.values[0, :shared] = (
        one[:, :shared].swapaxes(0, 1) for one in (keys, values)
    )
    heads = np.concatenate([queries.reshape(6, rows, 12), keys[:, shared:], values[:, shared:]])
    ops = NumpyOps(state, Batch((Branch((0,) * rows, shared),)), never_cancel)
    attn_out = ops.attend(heads.swapaxes(0, 1).reshape(rows, -1), 0)
    assert_close(attn_out, expected.reshape(rows, -1), 1e-5)


def test_exact_gelu():
    values = np.linspace(-12, 12, 2001, dtype=np.float32)
    expected = [x * (1 + math.erf(x / 2**0.5)) / 2 for x in values.tolist()]
    assert_close(values * gate(values, "gelu_exact"), expected, 5e-7)


def test_scores():
    rows, head = random_rows(3, 4, 20), random_rows(101, 20)
    batch = Batch((Branch((0,) * 4),) * 2, (0, 100, 7, 7), reference=rows[2], top=2)
    ops = NumpyOps(NumpyState(config_of(epsilon=0)), batch, never_cancel)
    ops.score(rows[:2].reshape(8, 20), Affine(np.ones(20, np.float32), None), Affine(head, None))
    scores = ops.outputs().scores
    shares = softmax(rows / np.sqrt(np.mean(rows.astype(float) ** 2, 2, keepdims=True)) @ head.T)
    assert_close(scores.logprob, np.log(shares[:2, range(4), batch.targets]))
    assert_close(scores.kl, (shares[2] * np.log(shares[2] / shares[:2])).sum(axis=-1))
    np.testing.assert_array_equal(scores.top_ids, np.argsort(-shares[:2])[..., :2])


@pytest.mark.parametrize(("precision", "largest"), [("q8", -127), ("q4", -8)])
def test_rounding_keeps_whole_steps_exactly_and_the_rest_within_half(precision, largest):
    steps = np.random.default_rng(0).integers(largest + 1, -largest, (3, 40)).astype(np.float32)
    steps[:, [0, 32]] = largest
    for off in (0, 0.49, -0.49):
        weights = np.where(steps == largest, steps, steps + np.float32(off)) / 4
        np.testing.assert_array_equal(make_matrix(weights, precision).to_float32(), steps / 4)
