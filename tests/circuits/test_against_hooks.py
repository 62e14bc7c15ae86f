"""Direct shares, effects, patches and gradients of small models, on every back end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.attention.cell import Cell, dissect
from heedmap.attention.maps import Target, weighed_rows
from heedmap.errors import never_cancel
from heedmap.explain.circuits.direct import SplitMargin, by_block, starting_margin
from heedmap.explain.circuits.effects import WeighHeads
from heedmap.explain.circuits.inspection import InspectCell
from heedmap.explain.circuits.mattered import WeighAttention
from heedmap.explain.circuits.patching import Patch
from tests.circuits.cases import ANSWER, CELL, CLEAN, CORRUPTED, PAIRS, RIVAL, SMALL
from tests.explain.samples import ask

CLOSE = {"atol": 2e-4}
pytestmark = pytest.mark.slow_on_wgsl(but_for=["gpt2", "qwen3"])


@pytest.fixture(params=SMALL)
def name(request):
    return request.param


@pytest.fixture(params=["numpy", "cpu", "wgsl"])
def model(request, small, name):
    return small(name, request.param)


def measured(model, measurement, text=CLEAN):
    run = measurement.finish(model, ask(model, text, raw=True, answer=ANSWER))
    return run, run.result(measurement)


def test_direct_shares_equal_hooks_and_add_up(model, name, expected):
    _, shares = measured(model, SplitMargin((), RIVAL))
    assert_allclose(shares.heads, expected(name, "direct"), **CLOSE)
    for kind in ("margin", "embedding", "feed_forward", "biases"):
        assert_allclose(getattr(shares, kind), expected(name, kind), **CLOSE)
    total = shares.heads.sum() + shares.embedding + shares.feed_forward.sum() + shares.biases
    assert_allclose(total, expected(name, "margin"), **CLOSE)
    assert_allclose(starting_margin(shares) + by_block(shares).sum(), total, **CLOSE)


def test_effects_equal_hooks(model, name, expected):
    _, effects = measured(model, WeighHeads((), RIVAL))
    assert_allclose(effects.effect, expected(name, "effect"), **CLOSE)
    assert_allclose(effects.estimate, expected(name, "estimate"), **CLOSE)


def test_with_no_rival_effects_are_on_the_log_odds(small, name, expected):
    _, effects = measured(small(name), WeighHeads((1,)))
    assert_allclose(effects.effect, expected(name, "effect_on_odds"), **CLOSE)


def test_patches_equal_hooks(model, name, expected):
    a, b = (ask(model, text, raw=True, answer=ANSWER) for text in (CLEAN, CORRUPTED))
    _, patches = measured(model, Patch.between(model.tokenizer, a, b, (), RIVAL), CORRUPTED)
    assert list(patches.pairs) == PAIRS
    assert_allclose(patches.margin_a, expected(name, "margin"), **CLOSE)
    assert_allclose(patches.margin_b, expected(name, "margin_b"), **CLOSE)
    for kind in ("residual", "heads"):
        grid = getattr(patches, kind)
        assert_allclose(grid.margins, expected(name, kind), **CLOSE)
        assert_allclose(grid.top_logprobs[..., 0], expected(name, f"{kind}_top"), **CLOSE)
    assert_allclose(patches.mlps.margins, expected(f"study.{name}", "mlps_by_position"), **CLOSE)


def test_attention_that_mattered_equals_autograd(model, name, expected):
    run, gradient = measured(model, WeighAttention((), RIVAL))
    rows = np.arange(len(run.tokens))
    cells = weighed_rows(run.activations, gradient, Target(*CELL[:2]), rows, never_cancel)
    assert_allclose(cells[:-1, :-1], expected(name, "mattered"), atol=2e-5)
    assert not cells[-1].any()  # That token comes after the margin.
    layer = weighed_rows(run.activations, gradient, Target(1), rows, never_cancel)
    assert_allclose(layer.sum(), expected(name, "estimate")[1].sum(), **CLOSE)


def test_promoted_tokens_equal_the_heads_own_logits(model, name, expected, monkeypatch):
    monkeypatch.setattr(model.tokenizer, "size", model.engine.config.vocabulary)
    _, promotion = measured(model, InspectCell(Cell(*CELL)))
    assert [each.id for each in promotion.promotes] == expected(name, "promoted_ids").tolist()
    logits = [each.logit for each in promotion.promotes]
    assert_allclose(logits, expected(name, "promoted"), **CLOSE)


def test_a_cells_products_give_its_score_and_the_scores_its_weight(small, name, expected):
    anatomy = dissect(ask(small(name), CLEAN, raw=True, answer=ANSWER).activations, Cell(*CELL))
    powers = np.nan_to_num(np.exp(anatomy.scores))
    for weights in (anatomy.weights, powers / powers.sum()):
        assert_allclose(weights, expected(name, "weights"), atol=2e-5)
    assert_allclose(anatomy.products.sum(), anatomy.scores[CELL[3]], atol=1e-5)
    assert (anatomy.from_position is None) == (name == "gpt2")
    if name == "qwen3":
        content = anatomy.scores - anatomy.from_position
        assert_allclose(content, expected(name, "unrotated_scores"), **CLOSE)
