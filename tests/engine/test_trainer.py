"""The training step, against PyTorch's autograd and AdamW."""

import gc
import tracemalloc

import numpy as np
import pytest

from heedmap.cpu.backend import CompiledBackend
from heedmap.cpu.library import load_library
from heedmap.engine.backends import open_device, open_trainer
from heedmap.engine.trainer import AdamW, Examples, Trainer
from heedmap.errors import Cancelled
from heedmap.model.synthetic import RandomTensors
from tests.engine import gradient_cases as cases
from tests.engine.gradient_cases import digest_all, stored
from tests.engine.small_models import LLAMA, MODELS


@pytest.fixture(autouse=True)
def one_device(monkeypatch):
    """Trainers then share compiled kernels with the other tests."""
    device = open_device()
    monkeypatch.setattr("heedmap.engine.backends.open_own_device", lambda: device)


def start(name, backend, **optimiser):
    tensors = RandomTensors(MODELS[name].fields, dtype=MODELS[name].dtype)
    trainer = open_trainer(tensors, backend, AdamW(**cases.OPTIMISER | optimiser))
    assert trainer.backend == backend
    return trainer


def take_step(trainer):
    batches = [Examples(*one) for one in cases.batches_at(trainer.steps)]
    return trainer.step(batches, cases.rate_at(trainer.steps))


def assert_close(found, expected, tolerance):
    """Each tensor on its own scale. Some gradients are zero but for rounding, as a key's bias's."""
    scales = np.sqrt(np.mean(expected**2, axis=1))
    errors = np.abs(found - expected).max(axis=1) / np.maximum(scales, np.median(scales) / 10)
    assert errors.max() < tolerance, errors


@pytest.mark.parametrize("name", cases.stored_models())
@pytest.mark.slow_on_wgsl(but_for=["llama", "gpt2"])
def test_ten_steps_equal_pytorch(backend, name):
    trainer = start(name, backend)
    before = trainer.weights()
    reports = [take_step(trainer)]
    assert_close(digest_all(trainer.gradients()), stored()[f"{name}.training.gradients"], 1e-4)
    reports += [take_step(trainer) for _ in range(cases.STEPS - 1)]

    losses, norms = [one.loss for one in reports], [one.gradient_norm for one in reports]
    np.testing.assert_allclose(losses, stored()[f"{name}.training.losses"], rtol=1e-5)
    np.testing.assert_allclose(norms, stored()[f"{name}.training.norms"], rtol=1e-4)
    changes = {key: values - before[key] for key, values in trainer.weights().items()}
    assert_close(digest_all(changes), stored()[f"{name}.training.changes"], 1e-3)


def assert_same_bits(found, expected):
    assert found.steps == expected.steps
    for kind in ("weights", "first_moments", "second_moments"):
        for name, values in getattr(expected, kind).items():
            assert getattr(found, kind)[name].tobytes() == values.tobytes(), (kind, name)


@pytest.mark.parametrize("name", ["llama3", "gemma3"])
@pytest.mark.slow_on_wgsl(but_for=["llama3"])
def test_a_restored_trainer_goes_on_with_the_same_bits(backend, name):
    left_alone, restored = start(name, backend), start(name, backend)
    take_step(left_alone)
    restored.restore(left_alone.state())
    restored.learner.kept_bytes = 0  # Computing layers twice changes nothing either.
    assert take_step(restored) == take_step(left_alone)
    assert_same_bits(restored.state(), left_alone.state())


def test_the_number_of_threads_changes_no_bit():
    fields = LLAMA | {"hidden_size": 192, "intermediate_size": 520}
    tensors, states = RandomTensors(fields), []
    for threads in (1, 3):
        learner = CompiledBackend(tensors.config, load_library(), threads).new_learner()
        trainer = Trainer(tensors, learner, AdamW())
        take_step(trainer)
        states.append(trainer.state())
    assert_same_bits(*states)


def test_a_batch_in_several_passes_gives_the_same_gradient(backend):
    trainer = start("llama", backend)
    trainer.learner.most_rows = 40
    take_step(trainer)
    assert_close(digest_all(trainer.gradients()), stored()["llama.training.gradients"], 1e-4)


def test_the_loss_alone_equals_pytorch_and_changes_nothing(backend):
    trainer = start("llama", backend)
    before = trainer.state()
    loss = trainer.loss([Examples(*one) for one in cases.batches_at(0)])
    assert loss == pytest.approx(stored()["llama.training.losses"][0], rel=1e-5)
    assert_same_bits(trainer.state(), before)


def test_a_cancelled_step_leaves_no_trace(backend):
    trainer, left_alone = start("llama", backend), start("llama", backend)
    batches, checks = [Examples(*one) for one in cases.batches_at(0)], []
    left_alone.step(batches, 0.01, lambda: checks.append(None))

    def cancel_at_the_last_check():
        checks.pop()
        if not checks:
            raise Cancelled

    with pytest.raises(Cancelled):
        trainer.step(batches, 0.01, cancel_at_the_last_check)
    trainer.step(batches, 0.01)
    assert_same_bits(trainer.state(), left_alone.state())


@pytest.mark.parametrize(("gain", "broken"), [(np.nan, "loss"), (1e22, "gradient_norm")])
def test_a_step_that_is_not_finite_changes_nothing(backend, gain, broken):
    trainer = start("llama", backend)
    state = trainer.state()
    state.weights["model.norm.weight"][3] = gain
    trainer.restore(state)
    report = take_step(trainer)
    assert not np.isfinite(getattr(report, broken))
    assert np.isfinite(report.loss) == (broken != "loss")
    assert_same_bits(trainer.state(), state)


@pytest.mark.parametrize(
    ("ids", "targets", "message"),
    [
        ([[1, 331]], [[2, 3]], "from 0 to 330"),
        ([[1, -1]], [[2, 3]], "from 0 to 330"),
        ([[1, 2]], [[2, 331]], "from 0 to 330"),
        ([[1, 2]], [[-1, -1]], "No target"),
        ([[1] * 129], [[1] * 129], "at most 128"),
    ],
)
def test_a_bad_batch_never_reaches_a_kernel(ids, targets, message):
    with pytest.raises(ValueError, match=message):
        start("llama", "cpu").step([Examples(np.array(ids), np.array(targets))], 0.01)


def start_smallest(backend):
    """And a batch for it."""
    fields = LLAMA | {"num_hidden_layers": 1, "intermediate_size": 32, "vocab_size": 40}
    tokens = np.random.default_rng(0).permutation(40)[:34].reshape(2, 17)
    trainer = open_trainer(RandomTensors(fields), backend, AdamW())
    return trainer, Examples(tokens[:, :-1], tokens[:, 1:])


def test_a_tiny_model_overfits_one_batch(backend):
    trainer, batch = start_smallest(backend)
    losses = [trainer.step([batch], 0.01).loss for _ in range(40)]
    assert losses[0] > np.log(40) and losses[-1] < 0.01


@pytest.mark.slow  # tests/training holds the whole loop to the same
def test_memory_does_not_grow_over_1000_steps(backend, monkeypatch):
    """Every batch has another mask. Software Vulkan takes 100 steps, to spare the time."""
    trainer, batch = start_smallest(backend)
    generator, steps = np.random.default_rng(0), 1000

    def held_after(steps):
        for _ in range(steps):
            trainer.step(
                [Examples(batch.ids, batch.targets, generator.random((2, 16)) < 0.7)], 1e-3
            )
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(10)
    if backend == "wgsl":
        device = trainer.learner.device
        steps = 1000 if device.adapter.is_hardware else 100
        monkeypatch.setattr(device.handle, "create_buffer", lambda **_: pytest.fail("It grew."))
    tracemalloc.start()
    try:
        early, late = held_after(20), held_after(steps)
    finally:
        tracemalloc.stop()
    assert late - early < 20_000
