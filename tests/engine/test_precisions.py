"""q8 and q4 run the weights that the definitions give, on every back ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.engine.backends import load_engine
from heedmap.engine.generation import generate
from heedmap.model.checkpoint import Checkpoint
from tests.engine.passes import all_logits, answer_logprobs
from tests.engine.small_models import IDS, MODELS
from tests.model.block_rounding import rounded_tensors


@pytest.mark.parametrize("precision", ["q8", "q4"])
@pytest.mark.parametrize("name", ["llama3", "gpt2"])
def test_a_rounded_model_equals_its_rounded_checkpoint(
    small_engine, tmp_path, name, precision, in_floats
):
    tensors = rounded_tensors(MODELS[name].tensors(), precision, transposed=(".c_",))
    plain = load_engine(Checkpoint(MODELS[name].save(tmp_path, tensors)), "numpy")
    published, prompt = MODELS[name].save(tmp_path / "published"), IDS[:20]
    expected = all_logits(plain, prompt)
    assert np.abs(expected - all_logits(small_engine(name, "numpy"), prompt)).max() > 0.01

    for backend in ("numpy", "cpu", "wgsl"):
        engine = load_engine(Checkpoint(published), backend, precision)
        assert_allclose(all_logits(engine, prompt), expected, atol=2e-4)
        choices = [step.choice for step in generate(engine, prompt, 3)]
        best = answer_logprobs(plain, prompt, [choice.id for choice in choices]).max(axis=1)
        assert_allclose([choice.logprob for choice in choices], best, atol=2e-4)
