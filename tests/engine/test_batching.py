"""Answers that are written side by side are those that each would be alone."""

from dataclasses import replace

import numpy as np
import pytest

from heedmap.engine import batching
from heedmap.engine.batching import Continuation, generate_many
from heedmap.engine.generation import generate
from heedmap.engine.sampling import GREEDY, Sampling
from heedmap.errors import Cancelled, never_cancel
from heedmap.ops.batch import LAST_CHOICE, Batch, Branch, Slot
from tests.engine.small_models import IDS

NO_HEADS = frozenset()
SEEDED = Sampling(temperature=0.9, top_k=40, seed=5)
OTHER = [(3 + 17 * at * at) % 331 for at in range(40)]


def alone(engine, prompt, count, sampling=GREEDY, heads_off=NO_HEADS, end_ids=()):
    steps = generate(engine, prompt, count, end_ids, sampling, heads_off)
    return [step.choice.id for step in steps]


def together(engine, jobs, **options):
    sequences = [Continuation(*job) for job in jobs]
    for _ in generate_many(engine, sequences, **options):
        pass
    return [sequence.answer for sequence in sequences]


@pytest.fixture
def passes(monkeypatch):
    """Given an engine, the list of the batches that it runs from then on."""

    def watch(engine):
        batches, submit = [], engine.submit
        monkeypatch.setattr(engine, "submit", lambda b, c: batches.append(b) or submit(b, c))
        return batches

    return watch


@pytest.mark.parametrize("name", ["qwen2", "gpt2", "gemma3"])
@pytest.mark.slow_on_wgsl(but_for=["gemma3"])
def test_rows_in_slots_have_the_logits_of_a_whole_pass(small_engine, backend, name):
    engine, reference = small_engine(name, backend), small_engine(name, "numpy")
    texts = [IDS[:33] + OTHER[:9], IDS[:5] + OTHER, OTHER + IDS[:30], OTHER[:21] + IDS[:7], [9, 4]]
    slots = [Slot(128, 0, 33), Slot(320, 0, 5), Slot(192), Slot(384, 192, 21), Slot(448)]
    whole = Batch(tuple(Branch(tuple(text)) for text in texts), (0,), keep_logits=True)
    expected = reference.run(whole, never_cancel).logits

    engine.hold(IDS, NO_HEADS, never_cancel)
    pairs = list(zip(texts, slots, strict=True))
    first = [
        Branch(tuple(text[slot.prefix_length : -1]), slot.prefix_length, slot=slot)
        for text, slot in pairs
    ]
    engine.run(Batch(tuple(first)), never_cancel)
    last = tuple(Branch((text[-1],), len(text) - 1, slot=slot) for text, slot in pairs)
    for count in (5, 1):
        logits = engine.run(replace(whole, branches=last[:count]), never_cancel).logits
        np.testing.assert_allclose(logits, expected[:count], atol=2e-4)


def test_each_answer_is_the_one_that_it_would_be_alone(small_engine, backend):
    engine = small_engine("llama", backend)
    jobs = [
        (IDS[:20] + IDS[22:40], 6),
        (IDS[:40], 3, SEEDED),
        (IDS[:40], 7, replace(SEEDED, seed=6, repetition_penalty=1.3)),
        (IDS[:40], 5, GREEDY, frozenset({(0, 1), (1, 4)})),
        *(([*OTHER, token], 4) for token in (1, 2, 2)),
        ([7], 1),
        (IDS + IDS[:55], 9),  # meets the model's limit
    ]
    expected = [alone(small_engine("llama", "numpy"), *job) for job in jobs]
    engine.forget()
    engine.hold(IDS, NO_HEADS, never_cancel)
    assert together(engine, jobs) == expected
    assert engine.cache.ids == IDS
    assert alone(engine, IDS, 3) == alone(small_engine("llama", "numpy"), IDS, 3)


def test_a_common_prefix_is_computed_once_and_passes_are_shared(small_engine, passes):
    engine = small_engine("llama", "cpu")
    batches = passes(engine)
    together(engine, [([*text, token], 5) for text in (IDS, OTHER) for token in range(12)])
    assert len(batches) == 5
    assert batches[0].rows == len(IDS) + len(OTHER) + 24


def test_the_base_sequence_is_not_computed_again(small_engine, passes):
    engine = small_engine("llama", "cpu")
    engine.hold(IDS, NO_HEADS, never_cancel)
    batches = passes(engine)
    together(engine, [(IDS[:at] + IDS[at + 1 :], 1) for at in (50, 60)])
    assert [batch.rows for batch in batches] == [19 + 9]


def test_memory_stays_in_the_budget_and_slots_are_used_again(small_engine, passes):
    engine = small_engine("llama", "cpu")
    config = engine.config
    jobs = [([*OTHER[: 10 + 15 * (at // 20)], at], 2 + at % 5) for at in range(60)]
    expected = [alone(engine, *job) for job in jobs]
    engine.forget()
    batches = passes(engine)
    assert together(engine, jobs, budget=8 * config.key_width * config.layers * 256) == expected
    assert max(batch.cache_needed for batch in batches) <= 256 + len(OTHER)
    assert len(batches) < sum(count for _, count in jobs) / 2


@pytest.mark.parametrize("backend", ["cpu", "wgsl"])
def test_steps_that_run_ahead_as_on_a_gpu(small_engine, backend, passes, monkeypatch):
    """Answers end by length and by a token, and others take their places meanwhile."""
    monkeypatch.setattr(batching, "MOST_SEQUENCES", 3)
    monkeypatch.setattr(batching, "_FIRST_ROOM", 4)
    engine, reference = small_engine("llama", backend), small_engine("llama", "numpy")
    jobs = [([*OTHER[:9], at], 2 + at) for at in range(5)]
    end_ids = {alone(reference, *jobs[2])[1]}
    expected = [alone(reference, *job, end_ids=end_ids) for job in jobs]
    monkeypatch.setattr(type(engine), "chains_steps", True)
    batches = passes(engine)
    assert together(engine, jobs, end_ids=end_ids) == expected
    assert min(batch.tokens.min() for batch in batches) == LAST_CHOICE - 2


def test_an_answer_that_outgrows_its_slot_goes_on(small_engine, monkeypatch):
    monkeypatch.setattr(batching, "_FIRST_ROOM", 3)
    engine = small_engine("llama", "cpu")
    jobs = [(IDS[:62], 30, SEEDED), (OTHER, 30)]
    assert together(engine, jobs) == [alone(engine, *job) for job in jobs]


@pytest.mark.parametrize("sampling", [GREEDY, SEEDED])
def test_a_draft_saves_passes_and_changes_nothing(small_engine, passes, sampling):
    engine = small_engine("llama", "cpu")
    right = alone(engine, OTHER, 40, sampling)
    batches = passes(engine)
    assert together(engine, [(OTHER, 40, sampling, NO_HEADS, right)]) == [right]
    assert len(batches) <= 7
    wrong = [*right[:9], 331, -4, *right[::-1]]
    assert together(engine, [(OTHER, 40, sampling, NO_HEADS, wrong)]) == [right]


def test_an_end_token_or_the_caller_ends_an_answer(small_engine):
    engine = small_engine("llama", "cpu")
    right = alone(engine, IDS, 12, SEEDED)
    ended, stopped = Continuation(IDS, 12, SEEDED, draft=right), Continuation(IDS, 12, SEEDED)
    for sequence in generate_many(engine, [ended, stopped], end_ids={right[6]}):
        sequence.done |= sequence is stopped and len(stopped.answer) == 2
    assert (ended.answer, stopped.answer) == (right[: right.index(right[6]) + 1], right[:2])


@pytest.mark.slow_on_wgsl
def test_other_jobs_may_run_in_between(small_engine, backend):
    engine = small_engine("llama", backend)
    jobs = [([*IDS[:30], 1], 3), ([*IDS[:30], 2], 3, SEEDED)]
    expected = [alone(engine, *job) for job in jobs]
    single = alone(engine, IDS[:62], 7)
    steps = generate(engine, IDS[:62], 7)
    chosen = [next(steps).choice.id]
    sequences = [Continuation(*job) for job in jobs]
    for _ in generate_many(engine, sequences):
        chosen.append(next(steps).choice.id)
    assert ([sequence.answer for sequence in sequences], chosen) == (expected, single)


def test_a_cancel_stops_an_endless_list(small_engine):
    engine = small_engine("llama", "cpu")
    finished = []

    def check():
        if len(finished) == 100:
            raise Cancelled

    endless = iter(lambda: Continuation(OTHER, 2), None)
    with pytest.raises(Cancelled):
        finished.extend(one for one in generate_many(engine, endless, check=check) if one.done)
    assert len(finished) == 100
