"""Every value of reference.json, through the functions that the window and the commands call."""

import numpy as np
import pytest

from heedmap.attention.maps import Target, reading
from heedmap.explain.heads import HEADS
from heedmap.report.documents import run_report
from heedmap.runs.answering import last
from tests.engine.passes import score_heads

CASES = pytest.mark.parametrize("index", range(5))


def assert_kl(found, wanted):
    assert abs(found - wanted) <= 0.002 + 0.01 * wanted


@CASES
def test_the_answer_and_its_attention(reference, reference_run, index):
    case, run = reference[index], reference_run(index)
    assert (list(run.base.prompt), list(run.base.answer)) == (
        case["prompt_ids"],
        case["answer_ids"],
    )
    assert run.answer == case["answer"]
    np.testing.assert_allclose(run.logprobs, case["logprobs"], rtol=0, atol=0.002)
    for row in case["attention_rows"]:
        weights = reading(run, row["row"], Target(row["layer"], row["head"]))
        np.testing.assert_allclose(weights, row["weights"], rtol=0, atol=0.001)


@CASES
def test_every_word(reference, reference_run, index):
    words = run_report(reference_run(index))["steering"]["words"]
    for found, wanted in zip(words, reference[index]["words"], strict=True):
        assert [found[key] for key in ("text", "start", "end")] == [
            wanted[key] for key in ("text", "start", "end")
        ]
        assert_kl(found["kl"], wanted["kl"])
        assert found["logprob_drop"] == pytest.approx(wanted["logprob_drop"], abs=0.002)
        assert found["attention"] == pytest.approx(wanted["attention"], abs=0.001)


def test_the_knock_outs_of_smollm2(reference, smol, gravity):
    wanted = {(out["layer"], out["head"]): out for out in reference[0]["knockouts"]}
    effects = dict(score_heads(smol.engine, gravity.base, list(wanted)))
    assert effects.keys() == wanted.keys()
    for head, effect in effects.items():
        assert_kl(effect.total, wanted[head]["kl"])
        drop = (gravity.logprobs - effect.logprobs).sum()
        assert drop == pytest.approx(wanted[head]["logprob_drop"], abs=0.002)


def test_the_knock_outs_of_gpt2_among_all_its_heads(reference, gpt2, reference_run):
    heads = last(HEADS.measure(gpt2, reference_run(3))).result(HEADS)
    assert np.isfinite(heads.kl).all()
    for wanted in reference[3]["knockouts"]:
        head = wanted["layer"], wanted["head"]
        assert_kl(heads.kl[head], wanted["kl"])
        assert heads.logprob_drop[head] == pytest.approx(wanted["logprob_drop"], abs=0.002)
    # The negative name movers of Wang et al. (2022): without them, " Mary" is likelier.
    assert heads.logprob_drop[10, 7] < 0 and heads.logprob_drop[11, 10] < 0
