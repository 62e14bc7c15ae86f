"""The race's transformers side, for real. It runs if this Python has torch, or the race's has."""

import os
from importlib.util import find_spec

import pytest

from heedmap.diagnostics.race import OURS, PEER, RaceOptions, run_race
from heedmap.runs.model import ModelOptions

pytestmark = pytest.mark.skipif(
    not (os.environ.get("HEEDMAP_RACE_PYTHON") or all(map(find_spec, ("torch", "transformers")))),
    reason="needs torch and transformers, here or in HEEDMAP_RACE_PYTHON",
)


def test_transformers_does_the_same_job():
    options = RaceOptions(
        ModelOptions(backend="numpy"), "small-llama", 1, rounded=False, edits=False
    )
    texts = {}
    result = run_race(options, on_text=texts.__setitem__)
    assert result.peer.startswith("transformers ") and result.peer.endswith("cpu, float32")
    assert result.agreement.holds
    assert (result.agreement.tokens, result.agreement.same_tokens) == (32, 32)
    assert texts[PEER] == texts[OURS] != ""
    assert set(result.theirs) == {"decode", "first_token", "steering_each", "steering_f32"}
    assert all(figure.median > 0 for figure in result.theirs.values())
