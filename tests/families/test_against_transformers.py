"""The newer families against transformers, whose values make_reference.py stores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.engine.backends import load_engine
from heedmap.errors import never_cancel
from heedmap.model.gguf.tensors import GgufTensors
from heedmap.ops.batch import Batch, Branch
from tests.engine.passes import all_logits
from tests.families.models import ANSWER, DELETED, HERE, HIDDEN, IDS, MODELS, ROWS

# These bring no arithmetic of their own, and software Vulkan takes seconds to compile for each.
_SLOW_ON_WGSL = ("gemma3-vision", "qwen3-vl", "phi3")
CASES = [
    pytest.param(
        name, backend, marks=pytest.mark.slow if backend == "wgsl" and name in _SLOW_ON_WGSL else ()
    )
    for name in MODELS
    for backend in ("numpy", "cpu", "wgsl")
]


@pytest.mark.parametrize(("name", "backend"), CASES)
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


@pytest.mark.parametrize(("name", "backend"), CASES)
def test_deletions_that_branch_off_the_cache(engine_of, expected, name, backend):
    engine = engine_of(name, backend)
    engine.hold(IDS, frozenset(), never_cancel)
    branches = tuple(Branch(tuple(IDS[at + 1 : -1]), at) for at in DELETED)
    scores = engine.run(Batch(branches, ANSWER), never_cancel).scores
    assert_allclose(scores.logprob, expected[f"{name}.deleting"], atol=2e-4)


@pytest.mark.parametrize(("name", "backend"), CASES)
def test_hidden_tokens(engine_of, expected, name, backend):
    logits = all_logits(engine_of(name, backend), IDS, hidden=frozenset(HIDDEN))
    assert_allclose(logits[ROWS], expected[f"{name}.hiding"], atol=2e-4)
    assert np.abs(expected[f"{name}.hiding"] - expected[f"{name}.logits"]).max() > 0.01


@pytest.mark.parametrize("name", MODELS)
def test_the_file_that_llama_cpp_converted(expected, name):
    engine = load_engine(GgufTensors(HERE / f"gguf/{name}.gguf"), "numpy", "full")
    assert_allclose(all_logits(engine, IDS)[ROWS], expected[f"{name}.logits"], atol=2e-4)
