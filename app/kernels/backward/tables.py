"""What the host tells a recorded backward pass about each job."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Ints
from app.kernels.device import Device, round_up
from app.kernels.scratch import TILE, Rows
from app.model.config import Config, Head
from app.ops.gradients import NO_RIVAL, Formula, GradientJob, Place

_TARGET = np.dtype([("token", "u4"), ("rival", "i4"), ("weight", "f4")])  # as in score.wgsl


@dataclass(frozen=True)
class JobShape:
    """All that a job's dispatches depend on. Jobs of one shape share a plan."""

    sequences: int
    length: int
    copies: int
    formula: Formula | None
    targets: int  # with padding
    rules: bool
    learning: bool
    kept_layers: int
    heads_off: frozenset[Head]
    reads: frozenset[Place]
    resumes: bool

    @classmethod
    def of(cls, job: GradientJob) -> "JobShape":
        formula = None if job.targets is None else job.targets.formula
        # A loss mask differs from batch to batch, and so there is room for every row.
        targets = job.rows if formula == "loss" else round_up(len(job.targets or ()), TILE)
        switches = job.rules, job.learning, job.kept_layers, job.heads_off, job.reads
        resumes = job.residual is not None
        return cls(len(job.ids), job.length, job.copies, formula, targets, *switches, resumes)

    @property
    def rows(self) -> int:
        return self.sequences * self.length


class JobTables:
    def __init__(self, device: Device, config: Config, shape: JobShape) -> None:
        self._device = device
        self._shape = shape
        self._vocabulary = config.vocabulary
        self.token_uses = device.allocate(8 * shape.rows)
        self.position_uses = device.upload(_uses(np.arange(shape.rows) % shape.length))
        self.picks = device.allocate(4 * shape.targets)  # the row of each target
        self.gradient_sources = device.allocate(4 * shape.copies * shape.rows)  # the reverse
        self.targets = device.allocate(_TARGET.itemsize * shape.targets)
        self.among = device.allocate(4 * config.vocabulary if shape.formula == "expectation" else 0)
        self.values = device.allocate(4 * shape.targets)
        residual = device.allocate(4 * shape.rows * config.width if shape.resumes else 0)
        self.residual = Rows.within(residual, shape.rows, config.width)

    def write(self, job: GradientJob) -> None:
        write, shape, targets = self._device.write, self._shape, job.targets
        write(self.token_uses, _uses(job.ids.ravel()))
        if job.residual is not None:
            write(self.residual.view, job.residual)
        if targets is None:
            return
        picks = np.full(shape.targets, -1, np.int32)
        picks[: len(targets)] = targets.rows
        write(self.picks, picks)
        sources = np.full(shape.copies * shape.rows, -1, np.int32)
        sources[targets.gradient_rows] = np.arange(len(targets))
        write(self.gradient_sources, sources)
        table = np.zeros(shape.targets, _TARGET)
        table["rival"] = NO_RIVAL
        real = table[: len(targets)]
        real["token"], real["rival"], real["weight"] = (
            targets.tokens,
            targets.rivals,
            targets.weight,
        )
        write(self.targets, table)
        if targets.formula == "expectation":
            among = np.ones(self._vocabulary, bool) if targets.among is None else targets.among
            write(self.among, among.astype(np.uint32))


def _uses(entries: Ints) -> np.ndarray:
    """[row, 2], as in common/uses.wgsl: an entry of a table and a row that uses it, by entry."""
    rows = np.argsort(entries, kind="stable")
    return np.stack([entries[rows], rows], axis=1).astype(np.uint32)
