"""The path of one decoded token through the pass, with the measured time of each step."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from heedmap.diagnostics.trace.source import kernel_source, usual_constants
from heedmap.diagnostics.trace.steps import Operation, describe_kernel, describe_operations
from heedmap.engine.engine import Engine
from heedmap.engine.generation import TOP_CHOICES
from heedmap.errors import InputError
from heedmap.kernels.source import Constants
from heedmap.model.weights import count_weights
from heedmap.ops.batch import Batch, Branch
from heedmap.progress import SILENT, Reporter
from heedmap.runs.model import Model

if TYPE_CHECKING:
    from heedmap.kernels.backend import WgslBackend

_PASSES = 5


@dataclass(frozen=True)
class TimedStep:
    """A dispatch on a GPU; an operation on a CPU."""

    layer: int | None
    operation: str
    description: str
    shapes: str
    bytes: int  # the least that it must read and write
    seconds: float
    file: str  # on a CPU, the kernel that does this on a GPU
    constants: Constants

    @property
    def source(self) -> str:
        return kernel_source(self.file, self.constants)


@dataclass(frozen=True)
class Trace:
    token: str
    position: int
    steps: tuple[TimedStep, ...]
    clock: str  # how the seconds were measured

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)


_Operations = list[dict[str, Operation]]  # by layer and name
_TimedPass = Callable[[], tuple[list[TimedStep], str]]
"""Runs the step, and says how it was timed."""


def trace_token(model: Model, ids: Sequence[int], reporter: Reporter = SILENT) -> Trace:
    """Follow the likeliest token after `ids`, or after as many of them as leave it room."""
    engine = model.engine
    ids = ids[: engine.config.token_limit - 1]
    if not ids:
        raise InputError("There is no token to follow yet. Run a prompt first.")
    engine.rewind(ids[:-1], len(ids) + 1, frozenset())
    scores = engine.extend(ids, reporter.check, targets=(0,), top=TOP_CHOICES).scores
    assert scores is not None
    token = int(scores.top_ids[0, 0, 0])
    # The token never joins the engine's record, so the same step can run again and again.
    batch = Batch((Branch((token,), len(ids)),), targets=(0,), top=TOP_CHOICES, store=True)
    layers = range(engine.config.layers)
    operations = [describe_operations(engine.config, len(ids) + 1, layer) for layer in layers]
    prepare = _on_wgsl if engine.backend.name == "wgsl" else _on_host
    run_pass = prepare(engine, batch, operations)

    steps, clock = run_pass()  # Not counted: it also compiles and fills caches.
    timings = []
    for done in range(1, _PASSES + 1):
        reporter.check()
        timings.append([step.seconds for step in run_pass()[0]])
        reporter.progress("Timing one token", done, _PASSES)
    medians = zip(steps, np.median(timings, axis=0).tolist(), strict=True)
    return Trace(
        model.tokenizer.token_text(token),
        len(ids),
        tuple(replace(step, seconds=seconds) for step, seconds in medians),
        f"{clock}; the median of {_PASSES} passes.",
    )


def _on_host(engine: Engine, batch: Batch, operations: _Operations) -> _TimedPass:
    # The bytes that a packed weight takes less than a float32.
    spared = max(0, 4 - engine.backend.resident_bytes / count_weights(engine.config))

    def run_pass() -> tuple[list[TimedStep], str]:
        steps, usual = [], usual_constants(engine.config)
        started = time.perf_counter()
        for point in engine.backend.inspect(engine.program, batch):
            seconds = time.perf_counter() - started
            about = operations[point.layer or 0][point.operation]
            size = 4 * about.numbers - round(spared * about.weights)
            described = (about.description, about.shapes, size)
            kernel = about.file, {**usual, **about.constants}
            steps.append(TimedStep(point.layer, point.operation, *described, seconds, *kernel))
            started = time.perf_counter()
        return steps, "The host's clock around each operation"

    return run_pass


def _on_wgsl(engine: Engine, batch: Batch, operations: _Operations) -> _TimedPass:
    from heedmap.kernels.trace import time_dispatches  # Late: this loads wgpu.

    backend = cast("WgslBackend", engine.backend)
    plan = backend.plan(engine.program, batch)

    def run_pass() -> tuple[list[TimedStep], str]:
        plan.load(batch)
        timings, clock = time_dispatches(backend.device, plan.dispatches)
        steps = []
        for dispatch, seconds in zip(plan.dispatches, timings, strict=True):
            about, file = operations[dispatch.layer or 0][dispatch.operation], dispatch.kernel.file
            shapes, size = dispatch.shapes, dispatch.bytes
            if dispatch.operation == "attend" and file == about.file:
                # A plan serves many lengths, so it knows only the most that it may read.
                shapes, size = about.shapes, 4 * about.numbers
            described = (describe_kernel(about, file), shapes, size)
            kernel = file, dispatch.kernel.constants
            steps.append(
                TimedStep(dispatch.layer, dispatch.operation, *described, seconds, *kernel)
            )
        return steps, clock

    return run_pass
