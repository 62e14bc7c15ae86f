"""What a back end needs to record a backward pass once, and run it for many jobs."""

from dataclasses import dataclass

import numpy as np

from heedmap.model.config import Head
from heedmap.ops.gradients import NO_RIVAL, Formula, GradientJob, Place, Targets


@dataclass(frozen=True)
class JobShape:
    """All that a job's calls depend on. Jobs of one shape share a plan."""

    sequences: int
    length: int
    formula: Formula | None
    targets: int  # with padding
    frozen_norms: bool
    learning: bool
    kept_layers: int
    heads_off: frozenset[Head]
    reads: frozenset[Place]

    @classmethod
    def of(cls, job: GradientJob, targets: int) -> "JobShape":
        """With room for so many targets."""
        formula = None if job.targets is None else job.targets.formula
        switches = job.frozen_norms, job.learning, job.kept_layers, job.heads_off, job.reads
        return cls(len(job.ids), job.length, formula, targets, *switches)

    @property
    def rows(self) -> int:
        return self.sequences * self.length


class TargetTables:
    """A job's targets, padded to its shape. A target that only pads has no row and no weight."""

    def __init__(self, shape: JobShape) -> None:
        self.picks = np.empty(shape.targets, np.int64)  # the row of each target, or −1
        self.gradient_sources = np.empty(shape.rows, np.int64)  # the reverse
        self.tokens = np.empty(shape.targets, np.int64)
        self.rivals = np.empty(shape.targets, np.int64)
        self.weights = np.empty(shape.targets, np.float32)

    def fill(self, targets: Targets) -> None:
        count = len(targets)
        self.picks[:count], self.picks[count:] = targets.rows, -1
        self.tokens[:count], self.tokens[count:] = targets.tokens, 0
        self.rivals[:count], self.rivals[count:] = targets.rivals, NO_RIVAL
        self.weights[:count], self.weights[count:] = targets.weight, 0
        self.gradient_sources[:] = -1
        self.gradient_sources[targets.rows] = np.arange(count)
