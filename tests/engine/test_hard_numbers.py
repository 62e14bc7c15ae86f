"""Weights and inputs that strain the arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from heedmap.engine.backends import load_engine
from heedmap.engine.generation import generate, read_answer
from heedmap.errors import HeedmapError, never_cancel
from heedmap.model.checkpoint import Checkpoint
from tests.engine.small_models import IDS, MODELS


def every_map(engine, ids):
    """[layer, head, query, key]"""
    engine.hold(ids, frozenset(), never_cancel)
    activations, rows = engine.cache.activations(), np.arange(len(ids))
    return np.stack([activations.weights(layer, rows) for layer in range(activations.layers)])


def test_query_and_key_biases_of_300_give_finite_rows_that_sum_to_1(tmp_path, backend):
    tensors = MODELS["qwen2"].tensors()
    for name, values in tensors.items():
        if name.endswith(("q_proj.bias", "k_proj.bias")):
            values[:] = 300
    engine = load_engine(Checkpoint(MODELS["qwen2"].save(tmp_path, tensors)), backend)
    for step in generate(engine, IDS[:40], 3):
        assert np.isfinite(step.choice.logprob)
        assert_allclose(step.read.sum(axis=-1), 1, atol=1e-5)
    assert_allclose(every_map(engine, IDS[:40]).sum(axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("tensor", "value", "place"),
    [
        ("embed_tokens.weight", np.nan, "at embed"),
        ("layers.0.self_attn.k_proj.bias", np.nan, "layer 0, project_qkv"),
        ("layers.1.self_attn.k_proj.bias", np.inf, "layer 1, project_qkv"),
        ("layers.1.self_attn.o_proj.weight", np.nan, "layer 1, project_out"),
        ("layers.0.mlp.gate_proj.weight", np.nan, "layer 0, feed_up"),
        ("layers.1.mlp.down_proj.weight", -np.inf, "layer 1, feed_down"),
        ("norm.weight", np.nan, "at score"),
    ],
)
@pytest.mark.parametrize("precision", ["full", "q4"])
@pytest.mark.parametrize("length", [1, 5], ids=["step", "prompt"])
def test_a_nan_is_named_by_layer_and_operation(
    tmp_path, backend, tensor, value, place, precision, length
):
    tensors = MODELS["qwen2"].tensors()
    tensors[f"model.{tensor}"][IDS[0], ...].flat[0] = value
    engine = load_engine(Checkpoint(MODELS["qwen2"].save(tmp_path, tensors)), backend, precision)
    with pytest.raises(HeedmapError, match=place):
        next(generate(engine, IDS[:length], 2))
    with pytest.raises(HeedmapError, match=place):
        read_answer(engine, IDS[:length], IDS[5:7])


def test_a_nan_that_only_a_later_step_meets_is_named_and_soon_forgotten(tmp_path, backend):
    tensors = MODELS["gpt2"].tensors()
    tensors["wpe.weight"][7, 3] = np.nan
    engine = load_engine(Checkpoint(MODELS["gpt2"].save(tmp_path, tensors)), backend)
    written = []
    with pytest.raises(HeedmapError, match="at embed"):
        written += (step.choice for step in generate(engine, IDS[:5], 8))
    assert len(written) == 3
    again = read_answer(engine, IDS[:5], [choice.id for choice in written[:2]])
    assert_allclose([c.logprob for c in again], [c.logprob for c in written[:2]], atol=2e-4)


def test_a_later_token_changes_nothing_before_it(small_engine, backend):
    blue = every_map(small_engine("qwen2", backend), [10, 11, 12])
    cat = every_map(small_engine("qwen2", backend), [10, 11, 99])
    assert (blue[:, :, :2] == cat[:, :, :2]).all()
    assert (blue[:, :, 2] != cat[:, :, 2]).any()


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.sampled_from(list(MODELS)), st.lists(st.integers(0, 330), min_size=1, max_size=127))
def test_attention_rows_are_causal_and_sum_to_1(small_engine, name, ids):
    engine = small_engine(name, "numpy")
    maps = every_map(engine, ids)
    assert (np.triu(maps, 1) == 0).all() and (maps >= 0).all()
    assert_allclose(maps.sum(axis=-1), 1, atol=1e-5)
    (step,) = generate(engine, ids, 1)
    assert_allclose(step.read, maps[:, :, -1], atol=1e-4)
