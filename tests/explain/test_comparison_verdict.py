"""A comparison in words."""

from dataclasses import replace

import numpy as np
import pytest

from heedmap.engine.experiments import Effect
from heedmap.explain.comparison_verdict import ComparisonVerdict
from heedmap.explain.comparison import compare
from heedmap.storage import saved
from tests.explain.samples import ask, logprobs_after


def with_chances(tiny, answers, own, crossed):
    """Two wordings whose answers' tokens have these chances, under their own and the other's."""
    a, b = (
        ask(tiny, text, raw=True, answer=answer)
        for text, answer in zip(("Name a bird", "Name a fish"), answers, strict=True)
    )
    comparison, runs, readings = compare(tiny, a, b), [], []
    sides = zip((a, b), (comparison.over_a, comparison.over_b), own, crossed, strict=True)
    for run, reading, before, after in sides:
        predictions = (
            replace(each, choice=replace(each.choice, logprob=np.log(p)))
            for each, p in zip(run.predictions, before, strict=True)
        )
        runs.append(replace(run, predictions=tuple(predictions)))
        readings.append(
            replace(reading, shift=Effect(reading.shift.kl, np.log(after)), controls=())
        )
    return ComparisonVerdict(type(comparison)(*runs, *readings))


def test_a_firm_change(tiny):
    verdict = with_chances(
        tiny, (" It is red", " It is blue"), [[0.9, 0.9, 0.8]] * 2, [[0.9, 0.9, 0.01]] * 2
    )
    assert verdict.text == (
        "After “It is”, A writes “red” and B writes “blue”. Changing “bird” to “fish” did it. "
        "That is more than a near tie: the chance of “red” falls from 80% to 1%."
    )


def test_a_near_tie_is_called_one(tiny):
    verdict = with_chances(tiny, (" red", " blue"), [[0.41], [0.42]], [[0.38], [0.39]])
    assert verdict.near_tie and verdict.reasons == (
        "B only changes “bird” to “fish”. That only tips a near tie: “red” and “blue” get "
        "41% and 39% from A, and 38% and 42% from B."
    )


def test_a_near_tie_does_not_hide_a_later_change(tiny):
    answers = " red crow", " blue cod"
    verdict = with_chances(tiny, answers, [[0.41, 0.9], [0.42, 0.9]], [[0.38, 0.02], [0.39, 0.9]])
    assert verdict.firmness.endswith("the chance of “crow” falls from 90% to 2%.")


@pytest.mark.parametrize(("after", "said"), [(0.89, "No word’s chance"), (0.4, "from 90% to 40%")])
def test_the_same_answer_may_be_less_sure(tiny, after, said):
    verdict = with_chances(tiny, (" red", " red"), [[0.9], [after]], [[after], [0.9]])
    assert verdict.headline == "The answer stays the same." and said in verdict.firmness


def test_chances_too_small_to_print_are_given_as_a_factor(tiny):
    verdict = with_chances(tiny, (" red", " blue"), [[8e-5], [8e-5]], [[1e-6], [1e-6]])
    assert verdict.firmness.endswith("the small chance of “red” falls 80-fold.")


def test_one_answer_may_stop_where_the_other_goes_on(tiny):
    verdict = with_chances(tiny, (" red", " red fox"), [[0.9], [0.9, 0.7]], [[0.9], [0.9, 0.1]])
    assert verdict.headline == "After “red”, A stops and B writes “fox”."
    assert "“fox” rises from 10% to 70%" in verdict.firmness


def test_of_several_changes_the_one_that_did_it_is_named(smol, tmp_path):
    a = ask(smol, "Well, the capital of France is", raw=True, answer=" Paris")
    b = ask(smol, "So, the capital of Italy is", raw=True, answer=" Rome")
    comparison = compare(smol, a, b)
    verdict = ComparisonVerdict(comparison)
    assert verdict.cause == "Of the 2 changes, changing “France” to “Italy” does most of it."
    alone = logprobs_after(smol, "Well, the capital of Italy is", a)
    assert verdict.culprits[0].chance == pytest.approx(np.exp(alone[0]), rel=1e-3)
    assert "“Italy” to “France”" in ComparisonVerdict(comparison.swapped()).cause
    saved.save(comparison, tmp_path / "both.heed")
    assert ComparisonVerdict(saved.load(tmp_path / "both.heed")).report() == verdict.report()
