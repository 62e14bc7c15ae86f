import json
from functools import cache
from pathlib import Path

import pytest

from tests.explain.samples import ask, compared_with_another, steer, with_everything


@pytest.fixture(scope="session")
def expected():
    """What tests/data/make_analysis_reference.py computed with transformers."""
    return json.loads((Path(__file__).parents[1] / "data/analysis_reference.json").read_bytes())


@pytest.fixture(scope="session")
def reference_run(reference, model_named):
    @cache
    def measured(index):
        case = reference[index]
        model = model_named(case["model"], "cpu")
        given = case["given_answer"]
        return steer(
            model, ask(model, case["prompt"], case["max_tokens"], case["raw"], answer=given)
        )

    return measured


@pytest.fixture(scope="session")
def gravity(reference_run):
    """“Explain gravity simply.” on SmolLM2, with 16 answer tokens and its steering."""
    return reference_run(0)


@pytest.fixture(scope="session")
def full_run(tiny):
    return with_everything(tiny)


@pytest.fixture(scope="session")
def full_comparison(tiny, full_run):
    return compared_with_another(tiny, full_run)
