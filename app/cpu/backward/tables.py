"""What the host tells a recorded backward pass about each job."""

import numpy as np

from heedmap.model.config import Config
from heedmap.ops.gradients import GradientJob
from heedmap.ops.job_shape import JobShape, TargetTables


class JobArrays:
    def __init__(self, config: Config, shape: JobShape) -> None:
        self._config = config
        self.each_row = np.arange(shape.copies * shape.rows, dtype=np.int64)
        self.ids = np.empty(shape.rows, np.int64)
        self.positions = self.each_row[: shape.rows] % shape.length
        self.residual = np.zeros((shape.rows if shape.resumes else 0, config.width), np.float32)
        self.targets = TargetTables(shape)
        self.barred = np.zeros(config.vocabulary, np.float32)
        self.values = np.empty(shape.targets, np.float32)

    def write(self, job: GradientJob) -> None:
        self.ids[:] = job.ids.ravel()
        if job.residual is not None:
            self.residual[: len(job.residual)] = job.residual
        if job.targets is not None:
            self.targets.fill(job.targets)
            if job.targets.formula == "expectation":
                among = job.targets.among
                self.barred[:] = 0 if among is None else np.where(among, 0, -np.inf)
