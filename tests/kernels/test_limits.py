"""Sizes that pass WebGPU's default limits. A large GPU would hide a mistake here."""

import pytest

from heedmap.engine.experiments import Base, score_prompts
from heedmap.engine.generation import generate
from tests.kernels.twins import assert_close, random_ids, random_model, twin_engines

NARROW = {
    "num_hidden_layers": 1,
    "hidden_size": 24,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "intermediate_size": 40,
}
QWEN_ROWS = 151_936


def test_an_embedding_larger_than_one_binding(portable):
    tensors = random_model(vocab_size=QWEN_ROWS, hidden_size=456, head_dim=12, num_hidden_layers=1)
    wgsl, numpy = twin_engines(portable, tensors)
    assert len(wgsl.weights.embedding.slabs) == 2
    got, expected = (next(generate(engine, [QWEN_ROWS - 1], 1)).choice for engine in (wgsl, numpy))
    assert got.top_ids == expected.top_ids
    assert_close(got.top_logprobs, expected.top_logprobs)


@pytest.mark.slow
def test_a_256_token_answer_over_151_936_tokens(portable):
    """Its logits are 148 MiB, and twice that beside the reference's."""
    engines = twin_engines(portable, random_model(vocab_size=QWEN_ROWS, **NARROW))
    base = Base(random_ids(6, 0, QWEN_ROWS), (*random_ids(255, 1, QWEN_ROWS), QWEN_ROWS - 1))
    ([got],), ([expected],) = (score_prompts(one, base, [base.prompt[1:]]) for one in engines)
    assert expected.kl[0] > 0.01
    assert_close(got.kl, expected.kl)
    assert_close(got.logprobs, expected.logprobs)


def test_4096_positions(portable):
    engines = twin_engines(portable, random_model(max_position_embeddings=4096, **NARROW))
    prompt = random_ids(4093)
    got, expected = (list(generate(engine, prompt, 3)) for engine in engines)
    assert [step.choice.top_ids for step in got] == [step.choice.top_ids for step in expected]
    assert got[-1].read.shape == (1, 2, 4095)
    assert_close(got[-1].read, expected[-1].read, tolerance=1e-5)
    assert_close(*(engine.cache.residual(0, 4096) for engine in engines))

    base = Base(prompt, tuple(step.choice.id for step in got))
    shorter = prompt[:4050] + prompt[4051:]
    ([got],), ([expected],) = (score_prompts(engine, base, [shorter]) for engine in engines)
    assert_close(got.logprobs, expected.logprobs)
