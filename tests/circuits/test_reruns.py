"""What is rerun, in which order, and what is not computed again."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.engine import experiments
from heedmap.explain.circuits.direct import SplitMargin, by_block, starting_margin
from heedmap.explain.circuits.effects import WeighHeads
from heedmap.explain.circuits.patching import Patch
from heedmap.explain.why import WhyQuestion
from heedmap.report.documents import run_report
from heedmap.report.patching import margins_sentence, pair_label, patch_tables
from heedmap.runs.alignment import pair_positions
from tests.circuits.cases import ANSWER, CLEAN, CORRUPTED, RIVAL
from tests.explain.samples import ask


@pytest.fixture
def model(small):
    return small("qwen3")


def given(model, text=CLEAN, **request):
    return ask(model, text, raw=True, answer=ANSWER, **request)


def patched(model, a, b, versus=RIVAL):
    patch = Patch.between(model.tokenizer, a, b, (), versus)
    return patch.finish(model, b).result(patch)


def test_a_patch_runs_only_its_own_layers_and_rows(model, monkeypatch):
    a, b, config = given(model), given(model, CORRUPTED), model.engine.config
    batches, submit = [], model.engine.submit
    monkeypatch.setattr(model.engine, "submit", lambda x, c: batches.append(x) or submit(x, c))
    patched(model, a, b)
    patching = [batch for batch in batches if batch.writes]
    assert len(batches) - len(patching) <= 3  # each wording once, and B into the cache
    for batch in patching:
        assert {write.layer for write, _ in batch.writes} == {batch.layers.start}
    # B has 10 rows. The residual and the MLP are patched at rows 4 to 9, and heads from row 4 on.
    rows = 2 * (6 + 5 + 4 + 3 + 2 + 1) + config.heads * 6
    row_layers = sum(batch.rows * len(batch.layers) for batch in patching)
    assert row_layers == rows * sum(range(1, config.layers + 1))


def test_patches_of_several_layers_may_share_a_batch_as_on_a_gpu(model, expected, monkeypatch):
    apart = experiments._by_first_layer
    monkeypatch.setattr(experiments, "_by_first_layer", lambda *call: apart(*call[:2], 512))
    patches = patched(model, given(model), given(model, CORRUPTED))
    assert_allclose(patches.residual.margins, expected("qwen3", "residual"), atol=2e-4)
    assert_allclose(patches.heads.margins, expected("qwen3", "heads"), atol=2e-4)


def test_equal_wordings_are_said_to_hardly_differ(model):
    patches = patched(model, given(model), given(model), versus=None)
    assert patches.complete and "hardly differ" in margins_sentence(patches)
    assert not patches.restored(patches.heads).any()


def test_without_a_rival_the_margin_is_where_the_answers_part(model, expected):
    b = ask(model, CORRUPTED, raw=True, answer=RIVAL + "h")
    patches = patched(model, given(model), b, versus=None)
    assert_allclose(patches.heads.margins, expected("qwen3", "heads"), atol=2e-4)


@pytest.mark.parametrize(
    ("a", "b", "pairs"),
    [
        ("abc", "bca", [(0, 0), (1, 1), (2, 2)]),
        ("axc", "ayzc", [(0, 0), (1, 2), (2, 3)]),
        ("xyab", "ab", [(2, 0), (3, 1)]),
        ("axyz", "aw", [(0, 0), (3, 1)]),
    ],
)
def test_positions_pair(a, b, pairs):
    assert pair_positions(a.encode(), b.encode()) == pairs


def test_the_estimate_comes_first_and_then_the_strongest_heads(model):
    few, run = WeighHeads((), RIVAL, check=4), given(model)
    first, *_, run = few.measure(model, run)
    assert first.result(few).checked == 0 and np.isfinite(first.result(few).best_known).all()
    effects = run.result(few)
    strongest = np.argsort(-np.abs(effects.estimate), axis=None)[:4]
    assert set(np.flatnonzero(np.isfinite(effects.effect))) == set(strongest)
    rest = replace(few, check=None)
    assert few.is_done(run) and not rest.is_done(run)
    assert rest.finish(model, run).result(few).checked == effects.effect.size


@pytest.mark.parametrize(("tokens", "versus"), [((1,), None), ((), RIVAL), ((), ANSWER + "x")])
def test_shares_add_up_to_the_margin_of_why_with_a_head_off(model, tokens, versus):
    run = given(model, heads_off=frozenset({(0, 1)}))
    for measurement in (
        WhyQuestion(tokens, versus, 0),
        SplitMargin(tokens, versus),
        WeighHeads(tokens, versus),
    ):
        run = measurement.finish(model, run)
    why, shares = run_report(run)["why"], run.result(SplitMargin(tokens, versus))
    # Where the rival only carries on, why's margin is −log p of that, and this one −log-odds.
    margin = np.log(np.expm1(why["margin"])) if versus == ANSWER + "x" else why["margin"]
    assert_allclose(starting_margin(shares) + by_block(shares).sum(), margin, atol=2e-4)
    assert why["heads"]["direct"][0][1] == 0 and abs(why["heads"]["effect"][0][1]) < 1e-4
    assert (
        np.corrcoef(np.ravel(why["heads"]["effect"]), np.ravel(why["heads"]["estimate"]))[0, 1] > 0
    )


def test_json_never_sets_one_questions_heads_under_another(model):
    run = WhyQuestion((0,), check=0).finish(model, SplitMargin((1,)).finish(model, given(model)))
    assert "heads" not in run_report(run)["why"]


@pytest.mark.parametrize("given_as", ["answer", "versus"])
def test_a_name_that_is_spelt_in_bytes_is_labelled_by_its_letters(tiny, given_as):
    name, text = " Ọláyínká", "When Sam and Ọláyínká went to the park, {} gave a ball to"
    answer, versus = (name, " Sam") if given_as == "answer" else (" Sam", name)
    a, b = (ask(tiny, text.format(who), raw=True, answer=answer) for who in ("Sam", name[1:]))
    patches = patched(tiny, a, b, versus)
    assert f"“{answer[1:]}” rather than “{versus[1:]}”" in margins_sentence(patches)
    assert "<0x" not in str([table.rows for table in patch_tables(patches)])
    assert "Ọ" in [pair_label(patches, pair) for pair in range(len(patches.pairs))]
