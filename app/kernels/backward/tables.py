"""What the host tells a recorded backward pass about each job."""

import numpy as np

from heedmap.arrays import Ints
from heedmap.kernels.device import Device, round_up
from heedmap.kernels.scratch import TILE
from heedmap.ops.gradients import GradientJob
from heedmap.ops.job_shape import JobShape, TargetTables

_TARGET = np.dtype([("token", "u4"), ("rival", "i4"), ("weight", "f4")])  # as in score.wgsl


def shape_of(job: GradientJob) -> JobShape:
    """A loss mask differs from batch to batch, and so there is room for every row."""
    if job.targets is not None and job.targets.formula == "loss":
        return JobShape.of(job, job.rows)
    return JobShape.of(job, round_up(len(job.targets or ()), TILE))


class JobTables:
    def __init__(self, device: Device, shape: JobShape) -> None:
        self._device = device
        self._padded = TargetTables(shape)
        self.token_uses = device.allocate(8 * shape.rows)
        self.position_uses = device.upload(_uses(np.arange(shape.rows) % shape.length))
        self.picks = device.allocate(4 * shape.targets)  # the row of each target
        self.gradient_sources = device.allocate(4 * shape.rows)  # the reverse
        self.targets = device.allocate(_TARGET.itemsize * shape.targets)
        self.values = device.allocate(4 * shape.targets)

    def write(self, job: GradientJob) -> None:
        write, targets = self._device.write, job.targets
        write(self.token_uses, _uses(job.ids.ravel()))
        if targets is None:
            return
        padded = self._padded
        padded.fill(targets)
        write(self.picks, padded.picks.astype(np.int32))
        write(self.gradient_sources, padded.gradient_sources.astype(np.int32))
        write(
            self.targets, np.rec.fromarrays([padded.tokens, padded.rivals, padded.weights], _TARGET)
        )


def _uses(entries: Ints) -> np.ndarray:
    """[row, 2], as in common/uses.wgsl: an entry of a table and a row that uses it, by entry."""
    rows = np.argsort(entries, kind="stable")
    return np.stack([entries[rows], rows], axis=1).astype(np.uint32)
