"""Published checkpoints against the values that transformers gave in float32."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from heedmap.engine.generation import generate, read_answer
from heedmap.errors import never_cancel
from heedmap.model.checkpoint import Checkpoint
from heedmap.model.folder import OPTIONAL, REQUIRED, WEIGHTS
from heedmap.model.hub import SUGGESTED, locate
from heedmap.model.weights import count_formats
from heedmap.runs.model import ModelOptions, load_model

CASES = json.loads((Path(__file__).parents[1] / "data/reference.json").read_text(encoding="utf-8"))
GENERATED = [case for case in CASES if case["given_answer"] is None]


def named(case):
    return case["prompt"][:20]


def check_kept_attention(engine, case):
    activations = engine.cache.activations()
    for expected in case["attention_rows"]:
        row = activations.row(expected["row"])[expected["layer"], expected["head"]]
        assert_allclose(row, expected["weights"], atol=0.001)


def check_live_attention(engine, case):
    """A row is live when its token is run alone, as a decoding step."""
    ids = case["prompt_ids"] + case["answer_ids"]
    for expected in case["attention_rows"]:
        engine.hold(ids, frozenset(), never_cancel)
        (step,) = generate(engine, ids[: expected["row"] + 1], 1)
        row = step.read[expected["layer"], expected["head"]]
        assert_allclose(row, expected["weights"], atol=0.001)


def check_generation(model, case, max_tokens):
    model.engine.forget()
    steps = generate(model.engine, case["prompt_ids"], max_tokens, model.tokenizer.end_ids)
    choices = [step.choice for step in steps]
    assert [choice.id for choice in choices] == case["answer_ids"][:max_tokens]
    logprobs = [choice.logprob for choice in choices]
    assert_allclose(logprobs, case["logprobs"][:max_tokens], atol=0.002)


@pytest.mark.parametrize("case", GENERATED, ids=named)
def test_generating(model_named, case):
    model = model_named(case["model"])
    check_generation(model, case, case["max_tokens"])
    check_kept_attention(model.engine, case)


@pytest.mark.parametrize("case", CASES, ids=named)
def test_reading_the_answer(model_named, case):
    engine = model_named(case["model"]).engine
    engine.forget()
    choices = read_answer(engine, case["prompt_ids"], case["answer_ids"])
    assert_allclose([choice.logprob for choice in choices], case["logprobs"], atol=0.002)
    check_kept_attention(engine, case)
    check_live_attention(engine, case)


@pytest.mark.slow
def test_generating_on_wgsl():
    case = GENERATED[0]
    model = load_model(ModelOptions(case["model"], "wgsl"))
    assert model.info.backend == "wgsl"
    check_generation(model, case, max_tokens=2)
    prompt_rows = [row for row in case["attention_rows"] if row["row"] < len(case["prompt_ids"])]
    assert prompt_rows
    check_kept_attention(model.engine, {"attention_rows": prompt_rows})


@pytest.mark.parametrize("name", sorted({case["model"] for case in CASES}))
def test_a_suggested_size_is_what_is_downloaded(name):
    files = [locate(name).folder / file for file in (*REQUIRED, *OPTIONAL, WEIGHTS)]
    megabytes = sum(file.stat().st_size for file in files if file.exists()) / 1e6
    (suggestion,) = [one for one in SUGGESTED if one.name == name]
    assert suggestion.megabytes == round(megabytes, -1)
    ((format, count),) = count_formats(Checkpoint(locate(name).folder), "full").items()
    assert (suggestion.format, suggestion.million_weights) == (format, round(count / 1e6))
