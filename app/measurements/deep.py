"""Steering by regression over random subsets, which sees words that cover for each other."""

from dataclasses import replace

import numpy as np

from app.arrays import Bools
from app.errors import InputError
from app.measurements.statistics import spearman
from app.measurements.steering import VERBS, estimate_reruns, updated
from app.progress import SILENT, Reporter
from app.runs.fit import require_fit
from app.runs.model import Model
from app.runs.rerun import rerun_all, taking_out
from app.runs.results import DeepFit, Removal
from app.runs.run import Run

REMOVED_SHARE = 0.3
RIDGE = 1.0
_FEWEST_SUBSETS = 64
_SUBSETS_PER_WORD = 4
_HELD_OUT_SHARE = 0.25  # of the fitted subsets, drawn besides them


def measure_deep(model: Model, run: Run, reporter: Reporter = SILENT) -> Run:
    """Each unit's `deep` is the nats that removing it adds, among random other removals."""
    require_fit(model, run, reporter)
    if run.steering is None:
        raise InputError("The regression builds on steering. Measure steering first.")
    units = _measured_units(run)
    if not units:
        raise InputError("--deep needs a prompt with words that can be removed.")
    fitted, held_out = _subset_counts(len(units))
    generator = np.random.default_rng(run.request.sampling.seed)
    removed: Bools = generator.random((fitted + held_out, len(units))) < REMOVED_SHARE
    if run.request.prompt.raw and not run.hides_words:
        removed[removed.all(axis=1)] = False  # nothing would be left to read

    edits = [taking_out(run, [units[at] for at in np.flatnonzero(row)]) for row in removed]
    label = f"{VERBS[run.steering.method]} random subsets"
    effects = rerun_all(model, run, edits, label, reporter)
    measured = np.array([effect is not None for effect in effects])
    shifts = np.zeros((len(effects), len(run.guesses)))  # [subset, answer token]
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
    return replace(run, steering=replace(updated(run.steering, scored), deep=fit))


def estimate_deep(model: Model, run: Run) -> float:
    return estimate_reruns(model, run, sum(_subset_counts(len(_measured_units(run)))), 0.2)


def _measured_units(run: Run) -> list[Removal]:
    assert run.steering
    units = run.steering.sentences if run.steering.unit == "sentence" else run.steering.words
    return [unit for unit in units if unit.effect]


def _subset_counts(units: int) -> tuple[int, int]:
    fitted = max(_FEWEST_SUBSETS, _SUBSETS_PER_WORD * units)
    return fitted, int(fitted * _HELD_OUT_SHARE)
