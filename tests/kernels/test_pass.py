"""The assembled pass against NumPy: kernels that are right alone can be wrong together."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from heedmap.engine.experiments import Base, read_layers, score_branches, score_prompts
from heedmap.engine.generation import generate
from heedmap.engine.sampling import Sampling
from heedmap.errors import never_cancel
from heedmap.kernels import encoding_ahead
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import knock_outs
from tests.engine.passes import score_heads
from tests.kernels.twins import (
    assert_close,
    assert_same_outputs,
    poison_scratch,
    random_ids,
    random_model,
    twin_engines,
)

FAMILIES = ["small-llama3", "small-qwen2", "small-qwen3", "small-gpt2"]


def run_poisoned(wgsl, batch):
    wgsl.backend.plan(wgsl.program, batch)
    poison_scratch(wgsl.backend.space)
    return wgsl.run(batch, never_cancel)


def assert_same_steps(got, expected):
    assert [step.choice.id for step in got] == [step.choice.id for step in expected]
    for ours, twin in zip(got, expected, strict=True):
        assert ours.choice.top_ids == twin.choice.top_ids
        assert_close(ours.choice.logprob, twin.choice.logprob)
        assert_close(ours.read, twin.read)


def assert_same_effects(got, expected):
    assert_close([effect.kl for effect in got], [effect.kl for effect in expected])
    assert_close([effect.logprobs for effect in got], [effect.logprobs for effect in expected])


@pytest.mark.parametrize("shape", FAMILIES)
def test_prefill_step_and_branches(device, shape):
    wgsl, numpy = twin_engines(device, random_model(shape))
    ids = random_ids(71)
    scoring = {"store": True, "targets": (7,), "top": 5, "keep_logits": True}
    branches = (
        Branch(random_ids(5, 1), 0),
        Branch(random_ids(41, 2), 33, knock_outs(frozenset({(0, 2), (1, 0)}))),
        Branch(random_ids(3, 3), 70),
    )
    reference = np.linspace(-1, 2, 3 * wgsl.config.width, dtype=np.float32).reshape(3, -1)
    for batch in (
        Batch((Branch(ids[:37]),), **scoring),
        Batch((Branch(ids[37:70], 37),), **scoring),
        Batch((Branch(ids[70:], 70),), **scoring),
        Batch(branches, (4, 330, 0), reference, top=2, keep_residual=True),
    ):
        assert_same_outputs(run_poisoned(wgsl, batch), numpy.run(batch, never_cancel))


@pytest.mark.parametrize("precision", ["full", "q8", "q4"])
def test_generation_with_the_choice_kept_on_the_device(native, precision):
    engines = twin_engines(native, random_model(), precision)
    assert_same_steps(*(list(generate(engine, random_ids(9), 12)) for engine in engines))


@pytest.mark.parametrize("shape", ["small-mistral", "small-gemma3", "small-neox"])
def test_windows_and_partial_rotation_in_every_path(native, shape):
    """The answer crosses from one span of keys into two, far past any window."""
    engines = twin_engines(native, random_model(shape))
    steps = [list(generate(engine, random_ids(254), 5)) for engine in engines]
    assert_same_steps(*steps)
    assert_close(steps[0][-1].read, steps[0][-1].activations.row(257))
    base = Base(random_ids(254), tuple(step.choice.id for step in steps[0]))
    branches = [base.hiding([100]), base.hiding([249, 251]), base.branch(base.prompt[:-3])]
    assert_same_effects(*(next(score_branches(engine, base, branches)) for engine in engines))


def test_a_deep_queue_of_steps_changes_nothing(native, monkeypatch):
    monkeypatch.setattr("heedmap.engine.step_queue._AHEAD_SECONDS", 1000)
    wgsl, numpy = twin_engines(native, random_model())
    wgsl.backend.is_gpu = True
    expected = list(generate(numpy, random_ids(9), 30))
    steps = generate(wgsl, random_ids(9), 30)
    got = [next(steps)]
    before = native.counters.submits
    got += islice(steps, 16)
    assert native.counters.submits - before == 16 + 4
    list(generate(wgsl, random_ids(5, 1), 2))  # takes the cache from under the queued steps
    assert_same_steps([*got, *steps], expected)
    assert wgsl.cache.ids == numpy.cache.ids


@pytest.mark.parametrize("has_llvm", [True, False])
def test_steps_that_are_encoded_ahead(native, monkeypatch, has_llvm):
    wgsl, numpy = twin_engines(native, random_model())
    monkeypatch.setattr(native, "adapter", replace(native.adapter, kind="integrated"))
    if not has_llvm:
        monkeypatch.setattr(encoding_ahead, "_compile", lambda: None)
    take, taken = encoding_ahead.CommandStock.take, []

    def take_patiently(stock):
        encoding_ahead._THREAD.submit(int).result()
        commands = take(stock)
        taken.append(commands is not None)
        return commands

    monkeypatch.setattr(encoding_ahead.CommandStock, "take", take_patiently)
    assert_same_steps(*(list(generate(engine, random_ids(9), 15)) for engine in (wgsl, numpy)))
    assert taken == [False] + [has_llvm] * 14


def test_sampling_reads_the_same_logits(native):
    sampling = Sampling(temperature=1.5, seed=3)
    engines = twin_engines(native, random_model())
    assert_same_steps(*(list(generate(e, random_ids(9), 6, (), sampling)) for e in engines))


def test_the_cache_survives_growing(native):
    engines = twin_engines(native, random_model())
    prompt = random_ids(300)
    for length in (250, 300):
        assert_same_steps(*(list(generate(engine, prompt[:length], 3)) for engine in engines))


def test_an_abandoned_answer_does_not_spoil_the_next(native):
    wgsl, numpy = twin_engines(native, random_model())
    abandoned = generate(wgsl, random_ids(20), 30)
    written = [next(abandoned).choice.id for _ in range(4)]
    prompt = (*random_ids(20), *written[:2], 5)
    assert_same_steps(list(generate(wgsl, prompt, 4)), list(generate(numpy, prompt, 4)))


def test_steering_over_several_batches(native):
    engines = twin_engines(native, random_model("small-qwen2"))
    base = Base(random_ids(30), random_ids(6, 1))
    prompts = [base.prompt[:at] + base.prompt[at + 1 :] for at in range(30)]
    engines[0].backend.batch_rows = 150
    assert_same_effects(
        *([one for some in score_prompts(e, base, prompts) for one in some] for e in engines)
    )


def test_knock_outs_and_the_lens(native):
    engines = twin_engines(native, random_model("small-qwen2"))
    base = Base(random_ids(11), random_ids(3, 1))
    heads = [(0, 0), (0, 13), (1, 6), (1, 7)]
    assert_same_effects(*([one for _, one in score_heads(e, base, heads)] for e in engines))
    got, expected = ([c for layer in read_layers(e, base) for c in layer] for e in engines)
    assert [choice.top_ids for choice in got] == [choice.top_ids for choice in expected]
    assert_close([choice.logprob for choice in got], [choice.logprob for choice in expected])


def test_a_pass_split_over_several_submits(native):
    wgsl, numpy = twin_engines(native, random_model())
    wgsl.backend.submit_flops = 10**6
    batch = Batch((Branch(random_ids(37)),), (7,), top=5, store=True)
    before = native.counters.submits
    assert_same_outputs(run_poisoned(wgsl, batch), numpy.run(batch, never_cancel))
    assert native.counters.submits - before > 4


@pytest.mark.parametrize(
    ("limit", "value", "submits"),
    [("plan._LEAST_STAGE_FLOPS", 1, (5, 6, 7)), ("stages.STAGING_BYTES", 2 * 64 * 480 + 4, (4,))],
    ids=["by work", "by bytes"],
)
def test_a_prompt_sent_in_stages_reaches_the_record_whole(
    native, monkeypatch, limit, value, submits
):
    monkeypatch.setattr(f"heedmap.kernels.{limit}", value)
    monkeypatch.setattr("heedmap.cores._BYTES_A_THREAD", 5000)
    engines = twin_engines(native, random_model(num_hidden_layers=7))
    before = native.counters.submits
    got, expected = (next(generate(engine, random_ids(37), 1)).activations for engine in engines)
    assert native.counters.submits - before in submits
    for name in ("queries", "keys", "value_norms"):
        assert_close(getattr(got, name), getattr(expected, name))
