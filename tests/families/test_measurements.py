"""What is measured on a run, where a newer family changes the arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.attention.cell import Cell, dissect
from heedmap.diagnostics.trace.timing import trace_token
from heedmap.engine.attribution import direct_shares, head_logits
from heedmap.engine.experiments import Base
from heedmap.engine.gradients import Objective
from heedmap.errors import never_cancel
from heedmap.runs.model import ModelOptions, load_model
from tests.engine.passes import all_logits
from tests.families.models import IDS, PROMOTING

BASE = Base(tuple(IDS[:30]), tuple(IDS[30:32]))


@pytest.mark.parametrize("name", ["gemma2", "phi4-mini", "qwen3.5"])
def test_a_cells_scores_give_its_weights(engine_of, name):
    engine = engine_of(name, "numpy")
    engine.hold(IDS[:30], frozenset(), never_cancel)
    anatomy = dissect(engine.cache.activations(), Cell(1, 1, 29, 4))
    assert_allclose(
        np.exp(anatomy.scores) / np.exp(anatomy.scores).sum(), anatomy.weights, atol=1e-6
    )
    assert abs(anatomy.from_position[29]) < 1e-5  # A token stands at its own position.


def test_direct_shares_add_up_to_a_soft_capped_margin(engine_of):
    engine = engine_of("gemma2", "numpy")
    shares = direct_shares(engine, BASE, Objective((0,), 17), never_cancel)
    logits = all_logits(engine, BASE.prompt)[-1]
    parts = shares.embedding + shares.heads.sum() + shares.feed_forward.sum() + shares.biases
    assert parts + shares.soft_cap == pytest.approx(logits[BASE.answer[0]] - logits[17], abs=1e-4)
    assert abs(shares.soft_cap) > 0.01


@pytest.mark.parametrize("name", PROMOTING)
def test_what_a_head_promotes_matches_transformers(engine_of, expected, name):
    found = head_logits(engine_of(name, "cpu"), BASE, PROMOTING[name], 29, never_cancel)
    assert_allclose(found, expected[f"{name}.promoted"], atol=2e-4)


@pytest.mark.parametrize("name", ["gemma4", "qwen3.5"])
@pytest.mark.parametrize("backend", ["cpu", "wgsl"])
@pytest.mark.slow_on_wgsl
def test_the_trace_describes_every_step(folder_of, name, backend):
    steps = trace_token(load_model(ModelOptions(str(folder_of(name)), backend)), IDS[:9]).steps
    assert all("@compute" in step.source for step in {one.file: one for one in steps}.values())
    wanted = "layer 1's keys and values" if name == "gemma4" else "fades its state"
    assert any(wanted in step.description for step in steps if step.layer in (2, 3))
