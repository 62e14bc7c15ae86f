"""The backward pass and a training step, on our kernels and on NumPy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine import backward
from heedmap.engine.engine import Engine
from heedmap.engine.operation_check import OperationCheck, compare_point
from heedmap.engine.trainer import AdamW, Examples, Trainer
from heedmap.errors import Check
from heedmap.kernels.backend import WgslBackend
from heedmap.kernels.backward.learner import WgslLearner
from heedmap.kernels.records import files_at
from heedmap.model.checkpoint import Tensors
from heedmap.ops.gradients import NO_RIVAL, GradientJob, GradientOps, Place, Targets
from heedmap.ops.learning import Learner
from heedmap.ops.protocol import Point
from heedmap.reference.learner import NumpyLearner

# So large an epsilon keeps a gradient that is only rounding from moving its weight a whole step.
_OPTIMISER = AdamW(epsilon=1e-3, weight_decay=0.5)
_RATE = 0.1
_LEAST_GRADIENT = 1e-3  # Some are zero but for rounding, as a key's bias's is.


def compare_gradients(
    checked: Engine, numpy: Engine, ids: Sequence[int], check: Check
) -> Iterator[OperationCheck]:
    """Check each operation of the backward pass against NumPy, with a head off."""
    config, length = numpy.config, len(ids)
    rows = np.unique([length // 2, length - 1])
    tokens = np.resize(ids, len(rows))
    rivals = np.where(rows == length - 1, (tokens + 1) % config.vocabulary, NO_RIVAL)
    job = GradientJob(
        np.array([ids], np.int64),
        Targets("margin", rows, tokens, rivals),
        kept_layers=config.layers,
        heads_off=frozenset({(0, 0)}),
    )
    yield from _compare_pass("backward pass", checked, numpy, job, check)


def compare_training(tensors: Tensors, learner: Learner, check: Check) -> Iterator[OperationCheck]:
    """One step on a masked batch: its loss, each weight's gradient, and each weight after it."""
    generator = np.random.default_rng(0)
    tokens = generator.integers(tensors.config.vocabulary, size=(3, 22))
    batch = Examples(tokens[:, :-1], tokens[:, 1:], generator.random((3, 21)) < 0.8)
    results: list[dict[str, Floats]] = []
    for one in (learner, NumpyLearner(tensors.config)):
        trainer = Trainer(tensors, one, _OPTIMISER)
        report = trainer.step([batch], _RATE, check)
        results.append(
            {"the loss": np.array([report.loss], np.float32)}
            | {f"the gradient of {name}": values for name, values in trainer.gradients().items()}
            | {"the gradient's norm": np.array([report.gradient_norm], np.float32)}
            | {f"the updated {name}": values for name, values in trainer.weights().items()}
        )
    files = learner.training_files if isinstance(learner, WgslLearner) else ()
    for name, expected in results[1].items():
        wanted, found = Point(None, name, expected.reshape(1, -1)), results[0][name].reshape(1, -1)
        yield compare_point("training step", wanted, found, files, _LEAST_GRADIENT)


def _compare_pass(
    name: str, checked: Engine, numpy: Engine, job: GradientJob, check: Check
) -> Iterator[OperationCheck]:
    reference = backward.Pass(backward.forward_and_backward, numpy.config, numpy.weights)
    places: list[Place] = []

    def listing(ops: GradientOps[Any, Any, Any], job: GradientJob) -> Iterator[Point[Any]]:
        for point in reference(ops, job):
            places.append((point.layer, point.operation))
            yield point

    def following(ops: GradientOps[Any, Any, Any], job: GradientJob) -> Iterator[Point[Any]]:
        """NumPy goes on from our result, so that no operation inherits an earlier error."""
        for point in reference(ops, job):
            yield point
            point.rows[:] = found.points[point.layer, point.operation][: len(point.rows)]

    numpy.backend.differentiate(listing, job, check)
    job = replace(job, reads=frozenset(places))
    backend, program = checked.backend, replace(reference, weights=checked.weights)
    found = backend.differentiate(program, job, check)
    expected = numpy.backend.differentiate(following, job, check)
    dispatches = (
        backend.planner.plan(program, job).dispatches if isinstance(backend, WgslBackend) else ()
    )
    for place in places:
        rows = expected.points[place]
        files = files_at(dispatches, *place)
        yield compare_point(name, Point(*place, rows), found.points[place][: len(rows)], files)
    margins = Point(None, "the returned margins", expected.values[None])
    yield compare_point(name, margins, found.values[None], (), floor=1)
