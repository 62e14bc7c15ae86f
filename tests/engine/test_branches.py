"""Streaming, batching and the cache are shortcuts: each must give what whole passes give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.engine.backends import load_engine
from heedmap.engine.experiments import Base, read_layers, score_branches, score_prompts
from heedmap.engine.generation import generate, read_answer
from heedmap.model.checkpoint import Checkpoint
from tests.engine.passes import answer_logprobs, kl, score_heads
from tests.engine.small_models import IDS, MODELS

PROMPT, ANSWER = tuple(IDS[:9]), tuple(IDS[9:13])
BASE = Base(PROMPT, ANSWER)
CLOSE = {"atol": 2e-4, "rtol": 0}


def check_effect(effect, whole, changed):
    assert effect.total > 0.001
    assert_allclose(effect.kl, kl(whole, changed), **CLOSE)
    assert_allclose(effect.logprobs, changed[range(len(ANSWER)), ANSWER], **CLOSE)


@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
def test_streaming_equals_one_pass(small_engine, name, backend):
    engine = small_engine(name, backend)
    steps = list(generate(engine, PROMPT, 6))
    answer = [step.choice.id for step in steps]
    expected = answer_logprobs(small_engine(name, "numpy"), PROMPT, answer)

    engine.forget()
    read = read_answer(engine, PROMPT, answer)
    for index, step in enumerate(steps):
        best = np.argsort(-expected[index])[:5]
        for choice in (step.choice, read[index]):
            assert (choice.id, choice.top_ids) == (best[0], tuple(best))
            assert_allclose(choice.top_logprobs, expected[index, best], **CLOSE)
            assert_allclose(choice.logprob, expected[index, best[0]], **CLOSE)
        assert_allclose(step.read, engine.cache.activations().row(len(PROMPT) + index - 1), **CLOSE)


@pytest.mark.parametrize("batch_rows", [512, 16], ids=["together", "in several batches"])
@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
def test_removals_equal_separate_passes(small_engine, monkeypatch, name, backend, batch_rows):
    engine = small_engine(name, backend)
    monkeypatch.setattr(engine.backend, "batch_rows", batch_rows)
    prompts = [PROMPT[:at] + PROMPT[at + 1 :] for at in (0, 3, 7, 8)] + [(5,), (*PROMPT, 5)]
    effects = [effect for batch in score_prompts(engine, BASE, prompts) for effect in batch]

    twin = small_engine(name, "numpy")
    whole = answer_logprobs(twin, PROMPT, ANSWER)
    for prompt, effect in zip(prompts, effects, strict=True):
        check_effect(effect, whole, answer_logprobs(twin, prompt, ANSWER))


@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
def test_hiding_equals_separate_passes(small_engine, name, backend):
    hidings = [frozenset(tokens) for tokens in ({0}, {3, 4}, {2, 7}, {8}, range(9))]
    branches = [BASE.hiding(tokens) for tokens in hidings]
    assert [branch.shared for branch in branches] == [0, 3, 2, 8, 0]
    (effects,) = score_branches(small_engine(name, backend), BASE, [*branches, BASE.hiding(())])

    twin = small_engine(name, "numpy")
    whole = answer_logprobs(twin, PROMPT, ANSWER)
    assert effects.pop().total == pytest.approx(0, abs=1e-4)
    for hidden, effect in zip(hidings, effects, strict=True):
        check_effect(effect, whole, answer_logprobs(twin, PROMPT, ANSWER, hidden=hidden))


def test_a_knock_out_takes_only_that_head_of_14_on_2(small_engine, tmp_path, backend):
    """Zeroing a head's columns of the output projection removes it in another way."""
    engine = small_engine("qwen2", backend)
    effects = dict(score_heads(engine, BASE, [(0, 13), (1, 0), (1, 13)]))
    assert engine.cache.activations().row(3).shape == (2, 14, 4)
    assert len(effects) == 3

    whole = answer_logprobs(small_engine("qwen2", "numpy"), PROMPT, ANSWER)
    for (layer, head), effect in effects.items():
        tensors = MODELS["qwen2"].tensors()
        tensors[f"model.layers.{layer}.self_attn.o_proj.weight"][:, 12 * head : 12 * head + 12] = 0
        folder = MODELS["qwen2"].save(tmp_path / f"{layer}.{head}", tensors)
        without = answer_logprobs(load_engine(Checkpoint(folder), "numpy"), PROMPT, ANSWER)
        check_effect(effect, whole, without)
        (step,) = generate(engine, PROMPT, 1, heads_off=frozenset({(layer, head)}))
        assert_allclose(step.choice.logprob, without[0].max(), **CLOSE)


def test_the_lens_equals_a_model_with_fewer_layers(small_engine, tmp_path, backend):
    first, second = read_layers(small_engine("qwen2", backend), BASE)
    small = MODELS["qwen2"]
    shorter = type(small)(small.fields | {"num_hidden_layers": 1}).save(tmp_path)
    engines = (load_engine(Checkpoint(shorter), "numpy"), small_engine("qwen2", "numpy"))
    for choices, engine in zip((first, second), engines, strict=True):
        expected = answer_logprobs(engine, PROMPT, ANSWER)[range(len(ANSWER)), ANSWER]
        assert_allclose([choice.logprob for choice in choices], expected, **CLOSE)


def test_an_abandoned_answer_leaves_a_cache_that_an_edit_can_reuse(small_engine, backend):
    engine = small_engine("qwen2", backend)
    abandoned = generate(engine, PROMPT, 8)
    next(abandoned), next(abandoned), next(abandoned)
    edited = (*PROMPT[:5], 200, *PROMPT[5:])
    choices = [step.choice for step in generate(engine, edited, 3)]
    answer = [choice.id for choice in choices]
    expected = answer_logprobs(small_engine("qwen2", "numpy"), edited, answer)
    assert_allclose([choice.logprob for choice in choices], expected.max(axis=1), **CLOSE)


def test_an_answer_stops_at_an_end_token_and_at_the_limit(small_engine, backend):
    engine = small_engine("gpt2", backend)
    free = [step.choice.id for step in generate(engine, PROMPT, 5)]
    ended = [step.choice.id for step in generate(engine, PROMPT, 5, end_ids={free[2]})]
    assert ended == free[: free.index(free[2]) + 1]
    assert engine.cache.ids == [*PROMPT, *ended]
    assert len(list(generate(engine, (IDS * 2)[:125], 48))) == 128 - 125
