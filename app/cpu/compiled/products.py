"""What the backward pass asks of packed weights, with no float32 copy of them."""

import numpy as np

from app.arrays import Floats, Ints
from app.cpu.compiled import steps
from app.cpu.compiled.plan import Plan
from app.cpu.compiled.threads import Threads
from app.cpu.compiled.weights import NormVectors, Panels
from app.errors import Check, never_cancel
from app.model.config import Config


class CompiledProducts:
    def __init__(self, config: Config, threads: Threads) -> None:
        self._centred = config.norm == "layer"
        self._threads = threads

    def multiply(self, rows: Floats, linear: Panels, check: Check) -> Floats:
        plan, rows = Plan(self._threads), np.ascontiguousarray(rows, np.float32)
        product = np.empty((len(rows), linear.halves, linear.outputs), np.float32)
        for half in range(linear.halves):
            steps.project(plan, rows, linear, product[:, half], half=half)
        plan.run(check)
        return product.reshape(len(rows), -1)

    def multiply_transposed(self, rows: Floats, linear: Panels, check: Check) -> Floats:
        plan = Plan(self._threads)
        halves = np.ascontiguousarray(rows, np.float32).reshape(len(rows), linear.halves, -1)
        product = np.zeros((len(rows), linear.inputs), np.float32)
        for half in range(linear.halves):
            steps.project_back(plan, halves[:, half], linear, product, half)
        plan.run(check)
        return product

    def look_up(self, linear: Panels, ids: Ints) -> Floats:
        if len(ids) and not 0 <= ids.min() <= ids.max() < linear.outputs:
            raise IndexError("A row is outside the table.")  # The kernels check no index.
        plan, rows = Plan(self._threads), np.empty((len(ids), linear.inputs), np.float32)
        steps.look_up(plan, np.ascontiguousarray(ids, np.int64), linear, rows)
        plan.run(never_cancel)
        return rows

    def vectors(self, norm: NormVectors) -> tuple[Floats, Floats | None]:
        return norm.gain, norm.bias if self._centred else None
