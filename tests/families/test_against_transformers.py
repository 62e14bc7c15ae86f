"""The newer families against transformers, whose values make_reference.py stores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.engine.backends import load_engine, open_trainer
from heedmap.engine.trainer import AdamW, Examples
from heedmap.errors import never_cancel
from heedmap.model.checkpoint import Checkpoint
from heedmap.model.gguf.tensors import GgufTensors
from heedmap.ops.batch import Batch, Branch
from tests.engine.gradient_cases import digest_all
from tests.engine.passes import all_logits
from tests.families.models import ANSWER, DELETED, HERE, HIDDEN, IDS, MODELS, ROWS, TRAINED

pytestmark = pytest.mark.slow_on_wgsl(but_for=["gemma2", "gemma4", "qwen3.5"])


@pytest.mark.parametrize("name", MODELS)
def test_a_prompt_and_two_steps(engine_of, expected, name, backend):
    engine = engine_of(name, backend)
    engine.rewind([], len(IDS), frozenset())
    passes = [engine.extend(IDS[:-2], never_cancel, targets=tuple(IDS[:-2]), keep_logits=True)]
    for stop in (len(IDS) - 1, len(IDS)):
        passes.append(engine.extend(IDS[:stop], never_cancel, targets=(0,), keep_logits=True))

    logits = np.concatenate([outputs.logits[0] for outputs in passes])
    assert_allclose(logits[ROWS], expected[f"{name}.logits"], atol=2e-4)
    attention = expected[f"{name}.attention"]
    for row, weights in zip(ROWS, attention, strict=True):
        assert_allclose(engine.cache.activations().row(row), weights[..., : row + 1], atol=2e-5)
    assert_allclose(passes[-1].attention, attention[-1], atol=2e-5)


@pytest.mark.parametrize("name", MODELS)
def test_deletions_that_branch_off_the_cache(engine_of, expected, name, backend):
    engine = engine_of(name, backend)
    engine.hold(IDS, frozenset(), never_cancel)
    branches = tuple(Branch(tuple(IDS[at + 1 : -1]), at) for at in DELETED)
    scores = engine.run(Batch(branches, ANSWER), never_cancel).scores
    assert_allclose(scores.logprob, expected[f"{name}.deleting"], atol=2e-4)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "qwen3.5"])
def test_hidden_tokens(engine_of, expected, name, backend):
    logits = all_logits(engine_of(name, backend), IDS, hidden=frozenset(HIDDEN))
    assert_allclose(logits[ROWS], expected[f"{name}.hiding"], atol=2e-4)
    assert np.abs(expected[f"{name}.hiding"] - expected[f"{name}.logits"]).max() > 0.01


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.slow_on_wgsl
def test_the_gradients_of_training(folder_of, expected, name, backend):
    trainer = open_trainer(Checkpoint(folder_of(name)), backend, AdamW())
    trainer.step([Examples(np.array([IDS[:-1]]), np.array([IDS[1:]]))], rate=1e-3)
    wanted = expected[f"{name}.gradients"]
    sizes = np.sqrt(np.mean(wanted**2, axis=1, keepdims=True))  # of each tensor
    assert_allclose(digest_all(trainer.gradients()) / sizes, wanted / sizes, atol=1e-4)


@pytest.mark.parametrize("name", ["qwen3.5"])
def test_signed_maps_are_what_the_recurrence_does_to_values(engine_of, expected, name, backend):
    engine = engine_of(name, backend)
    engine.hold(IDS, frozenset(), never_cancel)
    activations, wanted = engine.cache.activations(), expected["qwen3.5.signed"]
    maps = [activations.weights(layer, np.array(ROWS)) for layer in activations.signed_layers]
    assert_allclose(np.transpose(maps, (2, 0, 1, 3)), wanted, atol=2e-6)
    assert wanted.min() < -0.01 and np.abs(wanted[-1, :, :, :64]).max() > 1e-4
    alone = activations.weights(2, np.array([ROWS[2]]), head=3)[0, 0]
    assert_allclose(alone, wanted[2, 1, 3, : ROWS[2] + 1], atol=2e-6)


@pytest.mark.parametrize("name", MODELS)
def test_the_file_that_llama_cpp_converted(expected, name):
    engine = load_engine(GgufTensors(HERE / f"gguf/{name}.gguf"), "numpy", "full")
    assert_allclose(all_logits(engine, IDS)[ROWS], expected[f"{name}.logits"], atol=2e-4)
