from dataclasses import replace

import numpy as np
import pytest

from heedmap.engine.experiments import Effect
from heedmap.engine.sampling import Sampling
from heedmap.errors import InputError
from heedmap.explain import deep
from tests.explain.samples import ask, deepen, steer

COLOURS = "red green blue pink grey teal"


@pytest.fixture(scope="module")
def run(tiny):
    return steer(tiny, ask(tiny, COLOURS, 1))


def fitted_to(shift, model, run, monkeypatch):
    """The regression, with `shift` of the words that are left in place of the model."""

    def rerun_all(model, run, prompts, label, reporter):
        shifts = (np.float32([shift(prompt.text.split())]) for prompt in prompts)
        return [Effect(kl, kl) for kl in shifts]

    monkeypatch.setattr(deep, "rerun_all", rerun_all)
    found = deepen(model, run).steering
    return {word.text: word.deep for word in found.words}, found.deep


def test_effects_that_add_up_are_recovered(tiny, run, monkeypatch):
    def shift(left):
        return 6 * ("red" not in left) + 2 * ("pink" not in left)

    scores, fit = fitted_to(shift, tiny, run, monkeypatch)
    # The ridge shrinks each slope by about 7%.
    assert scores == pytest.approx(dict.fromkeys(scores, 0) | {"red": 5.6, "pink": 1.9}, abs=0.25)
    assert (fit.subsets, fit.held_out) == (64, 16) and fit.r_squared > 0.98


def test_words_that_cover_for_each_other_are_both_seen(tiny, run, monkeypatch):
    scores, _ = fitted_to(
        lambda left: 9 * {"green", "grey"}.isdisjoint(left), tiny, run, monkeypatch
    )
    assert set(sorted(scores, key=scores.get)[-2:]) == {"green", "grey"}


def test_the_fit_is_judged_on_subsets_that_it_has_not_seen(tiny, run, monkeypatch):
    signs = iter([1] * 64 + [-1] * 16)
    _, fit = fitted_to(lambda left: next(signs) * len(left), tiny, run, monkeypatch)
    assert fit.r_squared < 0 and fit.spearman < -0.8


def test_each_answer_token_gets_slopes_of_its_own(tiny, monkeypatch):
    def rerun_all(model, run, prompts, label, reporter):
        shifts = (
            np.float32([6 * ("red" not in p.text), 2 * ("pink" not in p.text)]) for p in prompts
        )
        return [Effect(kl, kl) for kl in shifts]

    two_tokens = steer(tiny, ask(tiny, COLOURS, 2))
    monkeypatch.setattr(deep, "rerun_all", rerun_all)
    red, _, _, pink, *_ = deepen(tiny, two_tokens).steering.words
    np.testing.assert_allclose(
        [red.deep_per_token, pink.deep_per_token], [[5.6, 0], [0, 1.9]], 0, 0.25
    )
    assert red.deep == pytest.approx(red.deep_per_token.sum())


def test_more_words_get_more_subsets(tiny, monkeypatch):
    many = steer(tiny, ask(tiny, " ".join("abcdefghijklmnopqrst"), 1))
    assert fitted_to(len, tiny, many, monkeypatch)[1].subsets == 80


def test_the_seed_decides_the_subsets(tiny, run):
    reseeded = replace(run, request=replace(run.request, sampling=Sampling(seed=1)))
    first, again, other = (
        [word.deep for word in deepen(tiny, each).steering.words] for each in (run, run, reseeded)
    )
    assert first == pytest.approx(again, abs=1e-5) and first != pytest.approx(other, abs=1e-3)


def test_without_measured_words_it_says_so(tiny):
    lone = ask(tiny, "Hello", 1, raw=True)
    with pytest.raises(InputError, match="Measure steering first"):
        deepen(tiny, lone)
    with pytest.raises(InputError, match="words that can be removed"):
        deepen(tiny, steer(tiny, lone))
