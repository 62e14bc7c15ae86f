"""Pythia's published weights against transformers in float64, from make_pythia_reference.py.

Its last layers have scores so large that float32 cannot hold their differences. So each layer
may lie three times as far from float64 as transformers' own float32 run does, and no further.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation

EXPECTED = np.load(Path(__file__).with_name("pythia_reference.npz"))


@pytest.mark.slow_on_wgsl
def test_the_answer_and_every_map(backend):
    model = load_model(ModelOptions("EleutherAI/pythia-70m", backend))
    ids = EXPECTED["answer_ids"].tolist()
    # Software Vulkan takes seconds for each step, so there the answer is read in one pass.
    given = tuple(ids) if backend == "wgsl" else None
    run = answer(model, Request(Conversation.of(str(EXPECTED["prompt"])), len(ids), given))

    assert list(run.base.prompt) == EXPECTED["prompt_ids"].tolist()
    assert [one.choice.top_ids[0] for one in run.predictions] == ids
    assert_allclose(run.logprobs, EXPECTED["logprobs"], atol=3 * EXPECTED["logprobs_error"])
    rows = np.arange(len(run.tokens))
    for layer, error in enumerate(EXPECTED["attention_error"]):
        weights = run.activations.weights(layer, rows, None, False)
        assert_allclose(weights, EXPECTED["attention"][layer], rtol=0, atol=3 * error)
