"""Steering by regression over random subsets, which sees words that cover for each other."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from heedmap.arrays import Bools
from heedmap.errors import InputError
from heedmap.explain.statistics import spearman
from heedmap.explain.steering import VERBS, Steer, updated
from heedmap.progress import Reporter
from heedmap.runs.measurement import Measurement
from heedmap.runs.model import Model
from heedmap.runs.rerun import estimate_reruns, rerun_all, taking_out
from heedmap.runs.results import DeepFit, Removal, Steering
from heedmap.runs.run import Run

REMOVED_SHARE = 0.3
RIDGE = 1.0
_FEWEST_SUBSETS = 64
_SUBSETS_PER_WORD = 4
_HELD_OUT_SHARE = 0.25  # of the fitted subsets, drawn besides them


@dataclass(frozen=True)
class SteerDeep(Measurement[Steering]):
    """Adds to each unit of a steering result the nats that removing it adds among others."""

    steer: Steer

    name = "deep"
    label = "Removing random subsets"

    @property
    def key(self) -> Steer:
        return self.steer

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Steering]:
        if (steering := run.result(self)) is None:
            raise InputError("The regression builds on steering. Measure steering first.")
        yield _regress(model, run, steering, reporter)

    def estimate(self, model: Model, run: Run) -> float:
        units = _measured_units(run.result(self) or self.steer.plan(run))
        distinct = min(sum(_subset_counts(len(units))), 2 ** len(units))
        return estimate_reruns(model, run, distinct, 0.2)

    def is_done(self, run: Run) -> bool:
        steering = run.result(self)
        return steering is not None and steering.deep is not None

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> list[Self]:
        return [cls(steer) for steer in Steer.asked(options, run) if options.deep]


def _regress(model: Model, run: Run, steering: Steering, reporter: Reporter) -> Steering:
    units = _measured_units(steering)
    if not units:
        raise InputError("The regression needs a prompt with words that can be removed.")
    fitted, held_out = _subset_counts(len(units))
    generator = np.random.default_rng(run.request.sampling.seed)
    removed: Bools = generator.random((fitted + held_out, len(units))) < REMOVED_SHARE
    if run.request.conversation.raw and steering.method == "delete":
        removed[removed.all(axis=1)] = False  # nothing would be left to read

    subsets = ([units[at] for at in np.flatnonzero(row)] for row in removed)
    edits = [taking_out(run, subset, steering.method) for subset in subsets]
    label = f"{VERBS[steering.method]} random subsets"
    effects = rerun_all(model, run, edits, label, reporter)
    measured = np.array([effect is not None for effect in effects])
    shifts = np.zeros((len(effects), len(run.predictions)))  # [subset, answer token]
    shifts[measured] = [effect.kl for effect in effects if effect]
    fitting = (np.arange(len(shifts)) < fitted) & measured
    testing = (np.arange(len(shifts)) >= fitted) & measured

    centred = removed - removed[fitting].mean(axis=0)
    inputs, mean_shift = centred[fitting], shifts[fitting].mean(axis=0)
    gram = inputs.T @ inputs + RIDGE * np.eye(len(units))
    slopes = np.linalg.solve(gram, inputs.T @ (shifts[fitting] - mean_shift))

    predicted = (centred[testing] @ slopes + mean_shift).sum(axis=1)
    actual = shifts[testing].sum(axis=1)
    r_squared = 1 - np.mean((predicted - actual) ** 2) / max(actual.var(), 1e-12)
    fit = DeepFit(
        int(fitting.sum()), int(testing.sum()), float(r_squared), spearman(predicted, actual)
    )
    scored = {
        unit: replace(unit, deep=float(own.sum()), deep_per_token=own.astype(np.float32))
        for unit, own in zip(units, slopes, strict=True)
    }
    return replace(updated(steering, scored), deep=fit)


def _measured_units(steering: Steering) -> list[Removal]:
    units = steering.sentences if steering.unit == "sentence" else steering.words
    return [unit for unit in units if unit.effect]


def _subset_counts(units: int) -> tuple[int, int]:
    fitted = max(_FEWEST_SUBSETS, _SUBSETS_PER_WORD * units)
    return fitted, int(fitted * _HELD_OUT_SHARE)
