"""Speed is not timed here. What decides it is counted: submits, dispatches, rows and bytes."""

from dataclasses import replace

import numpy as np
import pytest

from heedmap.engine.experiments import Base, rerun_writes, score_prompts
from heedmap.engine.generation import TOP_CHOICES, generate
from heedmap.errors import Cancelled
from heedmap.kernels.backend import WgslBackend
from heedmap.model.matrix import Matrix, Rows
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.model.weights import load_weights
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import Write
from tests.kernels.twins import on_device, random_ids, random_model


def spent(device, work):
    before = replace(device.counters)
    work()
    return {name: count - getattr(before, name) for name, count in vars(device.counters).items()}


def watch_batches(engine):
    batches, submit = [], engine.backend.submit

    def noting(program, batch, check):
        batches.append(batch)
        return submit(program, batch, check)

    engine.backend.submit = noting
    return batches


def test_what_one_token_costs(device):
    engine = on_device(device, random_model(num_hidden_layers=3, vocab_size=5000))
    config, engine.backend.is_gpu = engine.config, False  # A GPU's queue deepens as it goes.
    steps = generate(engine, random_ids(1), 20)
    for _ in range(5):
        next(steps)
    cost = spent(device, lambda: next(steps))
    assert cost["submits"] == 1
    assert cost["dispatches"] == 5 * config.layers + 4
    # The pass queued meanwhile is that of the seventh position. No logits are among its results.
    per_layer = config.qkv_width + config.heads * 7
    assert cost["bytes_read"] == 4 * (3 * per_layer + config.width + 4 + 2 * TOP_CHOICES)


def test_decoding_binds_nothing_anew(native, monkeypatch):
    steps = generate(on_device(native, random_model()), random_ids(1), 20)
    next(steps), next(steps)
    monkeypatch.setattr(native, "bind", lambda *_: pytest.fail("a bind group was made"))
    assert len(list(steps)) == 18


def test_steering_computes_no_shared_prefix_twice(native):
    engine = on_device(native, random_model())
    template, words, closing = range(24), range(100, 110), range(200, 205)
    prompt = (*template, *words, *closing)
    answer = tuple(step.choice.id for step in generate(engine, prompt, 8))
    removals = [tuple(token for token in prompt if token != word) for word in words]
    batches = watch_batches(engine)
    cost = spent(native, lambda: list(score_prompts(engine, Base(prompt, answer), removals)))
    # Only what follows each word: 9 to 0 words, the closing, and 7 answer tokens.
    assert sum(batch.rows for batch in batches) == 45 + 10 * (5 + 7)
    assert cost["submits"] == 1
    assert cost["bytes_read"] == 10 * 8 * 4 * 4  # four scores for each token


def test_patches_skip_what_lies_below_and_before_and_share_a_plan(native):
    engine = on_device(native, random_model(num_hidden_layers=3))
    base, row = Base(random_ids(20), random_ids(2)), np.ones((1, engine.config.width), np.float32)
    list(rerun_writes(engine, base, [Write("resid_pre", 2, row, (4,))]))
    list(rerun_writes(engine, base, [Write("resid_pre", 2, row, (9,))]))
    plans, batches = dict(engine.backend._plans), watch_batches(engine)
    list(rerun_writes(engine, base, [Write("resid_pre", 2, 2 * row, (15,))]))
    assert (batches[-1].layers, batches[-1].rows) == (range(2, 3), 21 - 15)
    assert engine.backend._plans == plans


def test_an_edit_recomputes_only_from_the_changed_token(native):
    engine = on_device(native, random_model())
    prompt = tuple(range(40))
    list(generate(engine, prompt, 2))
    batches = watch_batches(engine)
    next(generate(engine, (*prompt[:33], 99, *prompt[34:]), 2))
    assert [(batch.branches[0].shared, batch.rows) for batch in batches] == [(33, 7)]


def test_a_long_pass_can_be_cancelled_between_its_submits(native):
    engine = on_device(native, random_model(num_hidden_layers=4))
    engine.backend.submit_flops = 10**6

    def cancel():
        raise Cancelled

    before = native.counters.submits
    with pytest.raises(Cancelled):
        engine.backend.submit(engine.program, Batch((Branch(random_ids(9)),)), cancel)
    assert native.counters.submits - before == 2


class Blank(RandomTensors):
    """Only shapes matter here, and half a billion random weights take long to make and round."""

    def read(self, name, shape):
        return np.broadcast_to(np.float32(0), shape)


def test_qwen_takes_265_mib_at_q4(portable, monkeypatch):
    def blank_q4(matrix, precision):
        levels = np.zeros((matrix.outputs, matrix.inputs // 2), np.uint8)
        scales = np.zeros((matrix.outputs, matrix.inputs // 32), np.float16)
        return Matrix.of("q4", matrix.inputs, Rows(levels, scales))

    tensors = Blank(SHAPES["qwen2.5-0.5b"])
    backend = WgslBackend(tensors.config, portable)
    sizes, allocate = [], portable.allocate
    monkeypatch.setattr(portable, "allocate", lambda size: sizes.append(size) or allocate(size))
    monkeypatch.setattr("heedmap.model.weights.round_matrix", blank_q4)
    load_weights(tensors, backend, "q4")
    assert backend.resident_bytes == sum(sizes)
    assert round(sum(sizes) / 2**20) == 265
