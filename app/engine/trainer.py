"""A model that learns: one training step at a time, and its state under published names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from heedmap.arrays import Bools, Floats, Ints
from heedmap.engine import backward
from heedmap.errors import Check, never_cancel
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.parameters import NamedTensors as NamedTensors
from heedmap.model.parameters import load_parameters
from heedmap.model.weights import count_weights
from heedmap.ops.gradients import GradientJob, Targets
from heedmap.ops.learning import AdamW as AdamW
from heedmap.ops.learning import Learner, TensorGroup
from heedmap.progress import SILENT, Reporter
from heedmap.reference.learner import NumpyLearner


@dataclass(frozen=True)
class Examples:
    """Sequences of one length. Each array is [sequence, position]."""

    ids: Ints
    targets: Ints  # the token that should follow each position; a negative one does not count
    mask: Bools | None = None  # where it is false, the target does not count

    @property
    def counted(self) -> Bools:
        return self.targets >= 0 if self.mask is None else (self.targets >= 0) & self.mask


@dataclass(frozen=True)
class StepReport:
    loss: float  # the mean over the counted targets, before the update
    gradient_norm: float  # before clipping


@dataclass(frozen=True)
class TrainerState:
    """All that the next step depends on, in the published layout, for any back end."""

    steps: int
    weights: Mapping[str, Floats]
    first_moments: Mapping[str, Floats]
    second_moments: Mapping[str, Floats]


class Trainer:
    """Takes training steps on one model. Not thread-safe."""

    def __init__(
        self, tensors: Tensors, learner: Learner, optimiser: AdamW, reporter: Reporter = SILENT
    ) -> None:
        self.config = tensors.config
        self.backend = learner.name
        self.adapter = learner.adapter
        self.learner = learner
        self.steps = 0
        self._optimiser = optimiser
        weights, self._parameters = load_parameters(tensors, learner, reporter)
        self._learn = backward.Pass(backward.forward_and_backward, self.config, weights)
        self._score = backward.Pass(backward.forward_only, self.config, weights)

    def step(
        self, batches: Sequence[Examples], rate: float, check: Check = never_cancel
    ) -> StepReport:
        """One update, from the gradient of the mean loss over all these batches.

        If it is cancelled, or its loss or gradient is not finite, the state stays as it was.
        """
        loss = _mean(self.learner.run(self._learn, self._jobs(batches, learning=True), check))
        if not np.isfinite(loss):
            return StepReport(loss, np.nan)
        norm = self.learner.update(self._optimiser.update(rate, self.steps + 1))
        if np.isfinite(norm):
            self.steps += 1
            self._round_offset_gains()
        return StepReport(loss, norm)

    def loss(self, batches: Sequence[Examples], check: Check = never_cancel) -> float:
        """The mean over the counted targets. Nothing changes."""
        return _mean(self.learner.run(self._score, self._jobs(batches, learning=False), check))

    def weights(self) -> dict[str, Floats]:
        return self._read("weights")

    def gradients(self) -> dict[str, Floats]:
        """Of the last step, before clipping."""
        return self._read("gradients")

    def state(self) -> TrainerState:
        moments = self._read("first_moments"), self._read("second_moments")
        return TrainerState(self.steps, self.weights(), *moments)

    def restore(self, state: TrainerState) -> None:
        self._write("weights", state.weights)
        self._write("first_moments", state.first_moments)
        self._write("second_moments", state.second_moments)
        self.steps = state.steps

    def _jobs(self, batches: Sequence[Examples], learning: bool) -> list[GradientJob]:
        counted = [np.flatnonzero(batch.counted) for batch in batches]
        total = sum(map(len, counted))
        if not total:
            raise ValueError("No target counts in these batches.")
        jobs = []
        for batch, rows in zip(batches, counted, strict=True):
            ids = np.asarray(batch.ids, np.int64)
            tokens = np.asarray(batch.targets, np.int64).ravel()[rows]
            job = GradientJob(
                ids, Targets.at("loss", rows, tokens, weight=1 / total), learning=learning
            )
            job.require_valid(self.config)
            sequences = max(1, self.learner.most_rows // job.length)
            for part in job.split(-(-len(ids) // sequences)):
                room = self.learner.kept_bytes
                kept = backward.count_kept_layers(self.config, part.rows, learning, room)
                jobs.append(replace(part, kept_layers=kept))
        return jobs

    def _read(self, kind: TensorGroup) -> dict[str, Floats]:
        tensors: dict[str, Floats] = {}
        arrays = self.learner.read(kind, range(len(self._parameters)))
        for parameter in reversed(self._parameters):
            values = arrays.pop()
            if kind == "weights" and parameter.offset:
                values -= parameter.offset
            tensors |= parameter.split(values)
        return tensors

    def _write(self, kind: TensorGroup, tensors: Mapping[str, Floats]) -> None:
        for index, parameter in enumerate(self._parameters):
            values = parameter.join(NamedTensors(self.config, tensors))
            if kind == "weights" and parameter.offset:
                values += parameter.offset
            self.learner.write(kind, index, values)

    def _round_offset_gains(self) -> None:
        """Gemma publishes gain − 1, which has fewer digits near 0. A resumed run has only those."""
        offsets = {at: one.offset for at, one in enumerate(self._parameters) if one.offset}
        if offsets:
            for at, gain in zip(offsets, self.learner.read("weights", list(offsets)), strict=True):
                self.learner.write("weights", at, gain - offsets[at] + offsets[at])


def training_bytes(config: Config, batch: int, context: int) -> int:
    """About the most that a trainer takes, with as many activations kept as a CPU keeps."""
    rows = min(batch, max(1, NumpyLearner.most_rows // context)) * context
    kept = backward.count_kept_layers(config, rows, True, NumpyLearner.kept_bytes)
    # Each layer's input, the kept layers, and as much as a layer again for the gradients.
    columns = config.layers * config.width + (kept + 1) * backward.saved_columns(config, True)
    logits = min(rows * config.vocabulary, 1 << 23)
    return 4 * (4 * count_weights(config) + rows * columns + 2 * logits)


def _mean(values: Floats) -> float:
    return float(values.mean(dtype=np.float64))
