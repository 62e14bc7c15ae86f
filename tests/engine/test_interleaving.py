"""Jobs that take turns on one engine give what each gives alone."""

from itertools import zip_longest

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.engine.experiments import Base, read_layers, score_prompts
from heedmap.engine.generation import generate
from heedmap.engine.sampling import Sampling
from tests.engine.passes import score_heads
from tests.engine.small_models import IDS


def answering(prompt, **options):
    def job(engine):
        for step in generate(engine, prompt, 5, **options):
            choice = step.choice
            yield np.r_[choice.id, choice.logprob, step.read.ravel(), step.activations.keys.ravel()]

    return job


def steering(engine):
    base = Base(tuple(IDS[20:29]), tuple(IDS[:3]))
    prompts = [base.prompt[:at] + base.prompt[at + 1 :] for at in range(2, 8)]
    return (np.r_[[one.kl for one in some]] for some in score_prompts(engine, base, prompts))


def knocking_out(engine):
    base = Base((*IDS[:4], *IDS[30:34]), tuple(IDS[:2]))
    return (effect.kl for _, effect in score_heads(engine, base, [(0, 1), (0, 2), (1, 0)]))


def lens(engine):
    base = Base(tuple(IDS[40:45]), tuple(IDS[:2]))
    return ([choice.logprob for choice in layer] for layer in read_layers(engine, base))


RIVALS = {
    "an answer": answering((*IDS[:4], *IDS[50:57])),
    "the same prompt": answering(IDS[:9]),
    "a head off": answering(IDS[:9], heads_off=frozenset({(0, 3)})),
    "a sampled answer": answering(IDS[:9], sampling=Sampling(temperature=2, seed=1)),
    "steering": steering,
    "knock-outs": knocking_out,
    "the lens": lens,
}


@pytest.mark.parametrize("rival", RIVALS.values(), ids=RIVALS)
def test_interleaved_jobs_equal_the_same_apart(small_engine, monkeypatch, backend, rival):
    engine, jobs = small_engine("llama", backend), (answering(IDS[:9]), rival)
    monkeypatch.setattr(engine.backend, "batch_rows", 10)
    apart = [list(job(engine)) for job in jobs]
    together = zip(*zip_longest(*(job(engine) for job in jobs)), strict=True)
    for alone, turns in zip(apart, together, strict=True):
        assert len(alone) > 1
        for expected, got in zip(alone, (one for one in turns if one is not None), strict=True):
            assert_allclose(got, expected, atol=1e-4)
