"""What a measurement declares, so that the window can run it and a file can keep it."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from heedmap.progress import SILENT, Reporter
from heedmap.runs.answering import last
from heedmap.runs.fit import require_fit
from heedmap.runs.model import Model
from heedmap.runs.run import Run

Result = TypeVar("Result")


class Measurement(Generic[Result]):
    """Something that can be measured on a run.

    Subclass it as a frozen dataclass. The fields are its parameters, and an instance is a key.
    Parameters and results are made of plain values, tuples, dataclasses and arrays, which are
    saved with no further code. Only an array may hold NaN.
    """

    name: ClassVar[str]  # in JSON and saved runs, so it never changes
    label: ClassVar[str]  # what is going on while it is computed
    result_type: ClassVar[Any]

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Result]:
        """Ever fuller results. One that runs edits overrides `measure` in place of this."""
        raise NotImplementedError

    def estimate(self, model: Model, run: Run) -> float:
        """Seconds that `compute` would take."""
        return 0

    @property
    def key(self) -> "Measurement[Result]":
        """Where a run keeps the result. One that adds to another's result names that one."""
        return self

    def is_done(self, run: Run) -> bool:
        return run.result(self) is not None

    def measure(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
        """The run again with each fuller result."""
        require_fit(model, run, reporter)
        for result in self.compute(model, run, reporter):
            yield run.with_result(self, result)

    def finish(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Run:
        """The run with the full result."""
        return last(self.measure(model, run, reporter))

    def validate(self, run: Run, result: Result) -> None:
        """Raises ValueError if a result from a file does not fit its run."""


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def require_arrays(shape: Sequence[int], gaps: bool = False, **arrays: np.ndarray) -> None:
    """Each must have this shape, and be finite. With `gaps`, it may hold NaN."""
    for name, array in arrays.items():
        require(array.shape == tuple(shape), f"{name} must name a tensor of shape {list(shape)}")
        # The extremes show any NaN or infinity, with no mask as large as the array.
        known = array[~np.isnan(array)] if gaps else array
        extremes = known.min(initial=0), known.max(initial=0)
        require(bool(np.isfinite(extremes).all()), f"{name} holds a NaN or an infinity")
