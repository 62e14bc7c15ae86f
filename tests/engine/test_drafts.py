"""A draft changes how many passes an answer takes, and nothing else."""

import pytest
from numpy.testing import assert_allclose

from heedmap.engine import generation
from heedmap.engine.generation import generate
from heedmap.engine.sampling import Sampling
from heedmap.errors import never_cancel
from tests.engine.small_models import IDS

PROMPT, LENGTH = IDS[:11], 14
CLOSE = {"atol": 2e-4}


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(generation, "_DRAFT_AT_ONCE", 5)


@pytest.fixture
def plain(small_engine):
    """Decoded token by token on the reference, with the activations of the whole sequence."""
    engine = small_engine("mistral", "numpy")
    return list(generate(engine, PROMPT, LENGTH)), engine.cache.activations()


def ids_of(steps):
    return [step.choice.id for step in steps]


def wrong_at(ids, place):
    return [token + 1 if at == place else token for at, token in enumerate(ids)]


@pytest.mark.parametrize(
    ("spoil", "passes"),
    [
        (lambda ids: ids, 3),
        (lambda ids: ids + ids, 3),
        (lambda ids: ids[:3], 1 + 10),
        (lambda ids: wrong_at(ids, 0), 1 + 13),
        (lambda ids: wrong_at(ids, 4), 1 + 9),
        (lambda ids: wrong_at(ids, 5), 1 + 8),
        (lambda ids: wrong_at(ids, 8), 2 + 5),
        (lambda ids: [*ids[:2], 10**6, -1], 1 + 11),
    ],
)
def test_any_draft_gives_the_plain_answer(small_engine, backend, plain, spoil, passes):
    expected, activations = plain
    engine = small_engine("mistral", backend)
    steps = list(generate(engine, PROMPT, LENGTH, draft=spoil(ids_of(expected))))
    assert sum(not step.next_is_ready for step in steps) == passes
    assert engine.cache.ids == PROMPT + ids_of(expected)
    assert_allclose(engine.cache.activations().keys, activations.keys, **CLOSE)
    for step, wanted in zip(steps, expected, strict=True):
        assert step.choice.top_ids == wanted.choice.top_ids
        assert_allclose(step.choice.logprob, wanted.choice.logprob, **CLOSE)
        assert_allclose(step.read, wanted.read, **CLOSE)


def test_an_end_token_in_the_draft_ends_the_answer(small_engine, plain):
    ids = ids_of(plain[0])
    engine, end = small_engine("mistral", "cpu"), ids[3]
    expected = ids[: ids.index(end) + 1]
    assert ids_of(generate(engine, PROMPT, LENGTH, {end}, draft=ids)) == expected
    assert engine.cache.ids == PROMPT + expected


def test_a_sampled_answer_is_the_same_with_any_draft(small_engine, backend, plain):
    engine = small_engine("mistral", backend)
    sampling = Sampling(temperature=3, repetition_penalty=2, seed=2)
    alone = list(generate(engine, PROMPT, LENGTH, sampling=sampling))
    assert ids_of(alone) != ids_of(plain[0])
    for draft in (ids_of(plain[0]), wrong_at(ids_of(alone), 8), ids_of(alone)):
        drafted = list(generate(engine, PROMPT, LENGTH, sampling=sampling, draft=draft))
        assert ids_of(drafted) == ids_of(alone)
    assert drafted[0].next_is_ready
    logprobs = ([step.choice.logprob for step in steps] for steps in (drafted, alone))
    assert_allclose(*logprobs, **CLOSE)


def test_another_job_may_take_the_cache_within_a_draft(small_engine, plain):
    engine, found = small_engine("mistral", "cpu"), []
    for step in generate(engine, PROMPT, LENGTH, draft=wrong_at(ids_of(plain[0]), 8)):
        found.append(step.choice.logprob)
        engine.hold(IDS[30:50], frozenset(), never_cancel)
    assert_allclose(found, [step.choice.logprob for step in plain[0]], **CLOSE)


@pytest.mark.parametrize("batch_rows", [4, 13])
def test_a_long_prompt_reports_its_progress(small_engine, plain, monkeypatch, batch_rows):
    engine, told = small_engine("mistral", "cpu"), []
    monkeypatch.setattr(engine.backend, "batch_rows", batch_rows)
    ids = ids_of(plain[0])
    prompt, rest = PROMPT + ids[:6], ids[6:]
    steps = generate(engine, prompt, len(rest), draft=rest, on_reading=lambda *at: told.append(at))
    assert ids_of(steps) == rest
    done, totals = zip(*told, strict=True)
    assert len(done) > 2 and list(done) == sorted(set(done))
    assert done[0] == 0 and set(totals) == {done[-1]}
