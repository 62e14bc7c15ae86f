import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.engine.generation import generate
from heedmap.engine.sampling import Sampler, Sampling
from heedmap.errors import InputError
from tests.engine.passes import answer_logprobs
from tests.engine.small_models import IDS

CHANCES = np.array([0.15, 0.5, 0.05, 0.3])


def choose(logits, earlier, **options):
    return Sampler(Sampling(**options)).choose(np.float32(logits), earlier)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, CHANCES),
        ({"temperature": 0.5}, CHANCES**2),
        ({"temperature": 1e-300}, [0, 1, 0, 0]),
        ({"temperature": 1, "top_k": 2}, [0, 0.5, 0, 0.3]),
        ({"temperature": 1, "top_k": 99}, CHANCES),
        ({"temperature": 1, "top_p": 0.85}, [0.15, 0.5, 0, 0.3]),
        ({"temperature": 1, "top_p": 0.01}, [0, 1, 0, 0]),
        # Among the two that top-k leaves, the likelier has 0.625 alone.
        ({"temperature": 1, "top_k": 2, "top_p": 0.6}, [0, 1, 0, 0]),
        ({"temperature": 1, "no_repeat_ngram": 1}, [0, 0.5, 0.05, 0.3]),
    ],
)
def test_tokens_are_drawn_as_often_as_they_should_be(options, weights):
    sampler, logits = Sampler(Sampling(**options)), np.log(CHANCES).astype(np.float32)
    shares = np.bincount([sampler.choose(logits, [0]) for _ in range(3000)], minlength=4) / 3000
    expected = np.divide(weights, np.sum(weights))
    assert_allclose(shares, expected, atol=0.03)
    assert ((shares == 0) == (expected == 0)).all()


def test_the_penalty_lowers_a_seen_token_once_whatever_its_sign():
    assert choose([4, 2.1], [0], repetition_penalty=2) == 1
    assert choose([4, 1.9], [0, 0, 0], repetition_penalty=2) == 0
    assert choose([-1, -1.9], [0], repetition_penalty=2) == 1
    assert choose([-1, -2.1], [0], repetition_penalty=2) == 0


def test_only_a_token_that_would_repeat_an_ngram_is_banned():
    logits = [0, 1, 3, 2]
    assert choose(logits, [0, 1, 2, 0, 1], no_repeat_ngram=3) == 3
    assert choose(logits, [0, 1, 2, 3, 1], no_repeat_ngram=3) == 2
    assert choose(logits, [0, 1, 2, 3, 1], no_repeat_ngram=2) == 3
    assert choose(logits, [2], no_repeat_ngram=9) == 2
    assert choose(logits, [0, 1, 2, 3], no_repeat_ngram=1) == 2  # With all banned, none is.


@pytest.mark.parametrize("penalty", [1e-320, 1e308])
def test_an_extreme_penalty_still_gives_a_token(penalty):
    token = choose([5, -5, 0, 1], [0, 1, 2], temperature=1, repetition_penalty=penalty)
    assert token in ((0,) if penalty < 1 else (0, 2, 3))


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_k": -1},
        {"top_p": 0},
        {"top_p": 1.5},
        {"repetition_penalty": 0},
        {"no_repeat_ngram": -1},
        {"seed": -1},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=f"^The {next(iter(options)).replace('_', '-')} setting"):
        Sampling(**options)


def test_a_seed_fixes_the_answer_and_probabilities_stay_the_models_own(small_engine):
    def sample(backend, seed):
        sampling = Sampling(1.5, 50, 0.95, 1.3, 2, seed)
        steps = generate(small_engine("qwen2", backend), IDS[:9], 8, sampling=sampling)
        return zip(*((step.choice.id, step.choice.logprob) for step in steps), strict=True)

    answer, _ = sample("numpy", seed=1)
    assert answer != next(sample("numpy", seed=2))
    expected = answer_logprobs(small_engine("qwen2", "numpy"), IDS[:9], answer)
    assert answer != tuple(expected.argmax(axis=1))
    for backend in ("numpy", "cpu", "wgsl"):
        again, logprobs = sample(backend, seed=1)
        assert again == answer
        assert_allclose(logprobs, expected[range(8), answer], atol=2e-4)
