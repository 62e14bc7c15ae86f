"""The training step, against PyTorch's autograd and AdamW."""

import numpy as np
import pytest

from app.engine.trainer import AdamW, Examples, open_trainer
from app.model.synthetic import RandomTensors
from tests.engine import gradient_cases as cases
from tests.engine.gradient_cases import digest_all, stored
from tests.engine.small_models import MODELS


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
