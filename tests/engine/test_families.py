"""Every family against transformers, whose values make_family_reference.py stores."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.errors import never_cancel
from heedmap.ops.batch import Batch, Branch
from tests.engine.small_models import HIDDEN, IDS, MODELS, REFERENCE_ROWS

EXPECTED = np.load(Path(__file__).with_name("family_reference.npz"))
PROMPT_LENGTH = 68


@pytest.mark.parametrize("name", MODELS)
def test_a_prompt_and_two_steps_match_transformers(small_engine, name, backend):
    engine = small_engine(name, backend)
    engine.rewind([], len(IDS), frozenset())
    prompt = IDS[:PROMPT_LENGTH]
    passes = [engine.extend(prompt, never_cancel, targets=tuple(prompt), keep_logits=True)]
    for stop in range(PROMPT_LENGTH + 1, len(IDS) + 1):
        passes.append(engine.extend(IDS[:stop], never_cancel, targets=(0,), keep_logits=True))

    logits = np.concatenate([outputs.logits[0] for outputs in passes])
    assert_allclose(logits[REFERENCE_ROWS], EXPECTED[f"{name}.logits"], atol=2e-4)
    attention = dict(zip(REFERENCE_ROWS, EXPECTED[f"{name}.attention"], strict=True))
    for row, expected in attention.items():
        assert_allclose(engine.cache.activations().row(row), expected[..., : row + 1], atol=2e-5)
    for row, step in enumerate(passes[1:], PROMPT_LENGTH):
        assert_allclose(step.attention, attention[row][..., : row + 1], atol=2e-5)


@pytest.mark.parametrize("name", MODELS)
def test_hidden_tokens_match_an_attention_mask_in_transformers(small_engine, name, backend):
    batch = Batch((Branch(tuple(IDS), hidden=frozenset(HIDDEN)),), tuple(IDS), keep_logits=True)
    logits = small_engine(name, backend).run(batch, never_cancel).logits[0]
    assert_allclose(logits[REFERENCE_ROWS], EXPECTED[f"{name}.hiding"], atol=2e-4)
    assert np.abs(EXPECTED[f"{name}.hiding"] - EXPECTED[f"{name}.logits"]).max() > 0.01
