"""The gradients of a margin, against PyTorch's autograd."""

import tracemalloc

import numpy as np
import pytest

import heedmap.engine.gradients
from heedmap.attention.gradient import AttentionGradient
from heedmap.engine.backends import load_engine
from heedmap.engine.generation import generate
from heedmap.engine.gradients import Objective, find_gradients
from heedmap.errors import Cancelled, HeedmapError
from heedmap.model.parameters import NamedTensors
from heedmap.model.synthetic import RandomTensors
from tests.engine import gradient_cases as cases
from tests.engine.gradient_cases import ANSWER, PROMPT, SITES, digest, digest_all, stored
from tests.engine.small_models import LLAMA, MISTRAL

MARGINS = [Objective(*one) for one in cases.MARGINS.values()]
VARIANTS = {"plain": frozenset(), "heads_off": cases.HEADS_OFF}
TOLERANCE = 1e-4  # of an array's root mean square


def assert_close(found, expected, tolerance=TOLERANCE):
    """Each row on its own scale."""
    errors = np.abs(found - expected).max(axis=-1) / np.sqrt(np.mean(expected**2, axis=-1))
    assert errors.max() < tolerance, errors


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", cases.stored_models())
def test_gradients_equal_autograd(small_engine, backend, name, variant):
    engine = small_engine(name, backend)
    options = {"sites": (*SITES, "v"), "heads_off": VARIANTS[variant]}
    for margin, objective in zip(cases.MARGINS, MARGINS, strict=True):
        one = find_gradients(engine, PROMPT, ANSWER, objective, **options)
        by_head = (*one.values["v"].shape[:2], -1, engine.config.head_dim)
        parts = one.gradients["z"].reshape(by_head), one.values["v"].reshape(by_head)
        cells = AttentionGradient(*parts).cells(*cases.HEAD, np.arange(len(one.embedding)))
        found = {"embedding": one.embedding, "attention": cells}
        for site in SITES:
            found |= {site: one.values[site], f"d_{site}": one.gradients[site]}
        key = f"{name}.{margin}.{variant}"
        np.testing.assert_allclose(one.terms, stored()[f"{key}.terms"], atol=1e-4)
        assert_close(digest_all(found), stored()[f"{key}.all"])


def embedding_digests(engine, margins=MARGINS, prompt=PROMPT):
    found = (find_gradients(engine, prompt, ANSWER, one) for one in margins)
    return np.stack([digest(one.embedding) for one in found])


@pytest.mark.parametrize("precision", ["q8", "q4"])
@pytest.mark.parametrize("backend", ["cpu", "wgsl"])
@pytest.mark.slow_on_wgsl(but_for=["q4"])
def test_rounded_weights_give_numpys_gradients(small_engine, backend, precision, in_floats):
    engines = (small_engine("qwen2", one, precision) for one in (backend, "numpy"))
    assert_close(*map(embedding_digests, engines))


def test_padding_as_on_a_gpu_changes_nothing(small_engine, backend, monkeypatch):
    engine = small_engine("gpt2", backend)
    monkeypatch.setattr(engine.backend, "is_gpu", False)
    expected = embedding_digests(engine)
    monkeypatch.setattr(engine.backend, "is_gpu", True)
    assert_close(embedding_digests(engine), expected)


def test_layers_that_are_computed_twice_give_the_same_bits(small_engine, backend, monkeypatch):
    engine = small_engine("gemma3", backend)
    expected = embedding_digests(engine)
    monkeypatch.setattr(heedmap.engine.gradients, "_CPU_KEPT_BYTES", 0)
    monkeypatch.setattr(heedmap.engine.gradients, "_GPU_KEPT_BYTES", 0)
    np.testing.assert_array_equal(embedding_digests(engine), expected)


@pytest.mark.parametrize(
    "changes", [{"sliding_window": 90}, {"head_dim": 72, "sliding_window": None}]
)
@pytest.mark.parametrize("backend", ["cpu", "wgsl"])
@pytest.mark.slow_on_wgsl
def test_many_tiles_and_wide_heads_equal_numpy(backend, changes):
    tensors = RandomTensors(MISTRAL | changes | {"max_position_embeddings": 256})
    engines = (load_engine(tensors, one) for one in (backend, "numpy"))
    assert_close(*(embedding_digests(one, prompt=(PROMPT * 4)[:203]) for one in engines))


@pytest.mark.parametrize("backend", [pytest.param("numpy", marks=pytest.mark.slow), "cpu"])
def test_memory_is_linear_in_the_length(backend):
    engine = load_engine(RandomTensors(LLAMA | {"max_position_embeddings": 4096}), backend)
    peaks = []
    for length in (1024, 4000):
        tracemalloc.start()
        embedding_digests(engine, MARGINS[:1], [5] * length)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 4 * peaks[0]


def test_a_cancel_ends_it_and_spoils_nothing(small_engine, backend):
    def cancel():
        raise Cancelled

    engine = small_engine("llama", backend)
    steps = generate(engine, PROMPT, 3)
    expected = [step.choice.id for step in generate(small_engine("llama", "numpy"), PROMPT, 3)]
    ids = [next(steps).choice.id]
    with pytest.raises(Cancelled):
        find_gradients(engine, PROMPT[::-1], ANSWER, MARGINS[0], check=cancel)
    found = find_gradients(engine, PROMPT, ANSWER, MARGINS[0])
    np.testing.assert_allclose(found.terms, stored()["llama.tokens.plain.terms"], atol=1e-4)
    assert ids + [step.choice.id for step in steps] == expected


def test_damaged_weights_are_named(backend):
    tensors = RandomTensors(LLAMA)
    named = tensors.to_dict()
    named["model.layers.1.mlp.up_proj.weight"][2, 3] = np.nan
    engine = load_engine(NamedTensors(tensors.config, named), backend)
    with pytest.raises(HeedmapError, match="may be damaged"):
        embedding_digests(engine)


@pytest.mark.parametrize(
    ("prompt", "answer", "margin"),
    [
        ([], [1], Objective((0,))),
        ([331], [1], Objective((0,))),
        ([1], [-1], Objective((0,))),
        ([1], [1], Objective((1,))),
        ([1, 2], [1], Objective((-1,))),
        ([1], [1], Objective((0,), 331)),
        ([1] * 128, [1, 1], Objective((1,))),
    ],
)
def test_an_index_out_of_range_never_reaches_a_kernel(small_engine, prompt, answer, margin):
    with pytest.raises(ValueError):
        find_gradients(small_engine("llama", "cpu"), prompt, answer, margin)
