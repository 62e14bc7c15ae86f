"""The backward kernels in poisoned memory, and at sizes that pass a device's limits."""

from contextlib import suppress

import numpy as np
import pytest

from heedmap.engine.backward_twin import compare_training
from heedmap.engine.gradients import Objective, find_gradients
from heedmap.errors import Cancelled, never_cancel
from heedmap.kernels.device import OutOfMemoryError
from heedmap.ops.buffers import BufferPool
from tests.kernels.twins import (
    assert_close,
    on_device,
    poison,
    random_ids,
    random_model,
    twin_engines,
)

ANSWER = random_ids(70, seed=1)
WHOLE = Objective(tuple(range(len(ANSWER))))


@pytest.fixture(autouse=True)
def poisoned_pool(monkeypatch):
    def take(pool, size):
        view = fresh(pool, size)
        poison(pool._allocate.__self__, view)
        return view

    fresh = BufferPool._take
    monkeypatch.setattr(BufferPool, "_take", take)


def explain(engine, prompt_length=13, **options):
    prompt = random_ids(prompt_length)
    return find_gradients(engine, prompt, ANSWER, WHOLE, **options)


def assert_explains_and_trains(device, tensors):
    engines = twin_engines(device, tensors)
    found, expected = map(explain, engines)
    scale = expected.embedding.std()
    assert_close(found.embedding / scale, expected.embedding / scale)
    learner = engines[0].backend.new_learner()
    checks = compare_training(tensors, learner, never_cancel)
    assert [str(check) for check in checks if not check.agrees] == []


def test_no_kernel_lets_in_what_nothing_wrote(device):
    assert_explains_and_trains(device, random_model("small-llama3"))


def test_matrices_larger_than_one_binding(native, monkeypatch):
    """Weights then come in slabs, and logits and the feed-forward block's rows in blocks."""
    monkeypatch.setattr(native, "binding_limit", 570_000)
    tensors = random_model(vocab_size=2201, num_hidden_layers=1, intermediate_size=1100)
    assert_explains_and_trains(native, tensors)


def test_a_long_pass_is_cut_into_submits_and_can_be_cancelled_between_them(native):
    wgsl, numpy = twin_engines(native, random_model())
    wgsl.backend.planner.submit_flops = 400_000
    checks = []
    found = explain(wgsl, check=lambda: checks.append(native.counters.submits))
    assert_close(found.terms, explain(numpy).terms)
    assert_close(found.embedding / 10, explain(numpy).embedding / 10)

    def cancel_early():
        if native.counters.submits > checks[-1] + 5:
            raise Cancelled

    with suppress(Cancelled):
        explain(wgsl, check=cancel_early)
    assert native.counters.submits - checks[-1] < len(checks) / 4


def test_memory_is_linear_in_the_length(native):
    sizes = []
    for length in (186, 954):
        engine = on_device(native, random_model(max_position_embeddings=1024, num_hidden_layers=1))
        explain(engine, length)
        sizes.append(engine.backend.planner.pool.bytes)
    assert sizes[1] < 4 * sizes[0]


def test_short_of_memory_it_computes_layers_twice(native, monkeypatch):
    tensors = random_model(num_hidden_layers=6)
    roomy, short = on_device(native, tensors), on_device(native, tensors)
    expected, lend = explain(roomy), BufferPool._take

    def take(pool, size):
        if pool.bytes > 0.6 * roomy.backend.planner.pool.bytes:
            raise OutOfMemoryError("It is full.")
        return lend(pool, size)

    monkeypatch.setattr(BufferPool, "_take", take)
    np.testing.assert_array_equal(explain(short).embedding, expected.embedding)
