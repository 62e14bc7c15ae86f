"""The models that the doctor runs on our kernels and on NumPy, and what came of each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike

from heedmap.engine.operation_check import OperationCheck, until_mismatch
from heedmap.errors import DeviceError
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.matrix import Precision
from heedmap.model.random_quants import SMALL_SHAPE, RandomQuants
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.ops.protocol import Backend
from heedmap.progress import Reporter
from heedmap.text.table import Table


@dataclass(frozen=True)
class Subject:
    name: str
    tensors: Tensors
    precision: Precision
    prompt_length: int = 37
    trains: bool = False  # also compare a training step, which takes 32 bytes for each weight


@dataclass(frozen=True)
class TwinResult:
    model: str
    precision: Precision
    comparisons: tuple[OperationCheck, ...] = ()  # up to the first that disagrees
    failure: str | None = None  # why the pass could not run at all

    @property
    def mismatch(self) -> OperationCheck | None:
        return next((one for one in self.comparisons if not one.agrees), None)

    @property
    def ok(self) -> bool:
        return self.failure is None and self.mismatch is None

    @property
    def largest_error(self) -> float:
        return max((one.error for one in self.comparisons), default=math.nan)

    def report(self, backend: str) -> dict[str, Any]:
        mismatch = self.mismatch and {
            backend if name == "found" else name: _for_json(value)
            for name, value in asdict(self.mismatch).items()
        }
        return {
            "model": self.model,
            "precision": self.precision,
            "ok": self.ok,
            "compared": len(self.comparisons),
            "largest_error": _for_json(self.largest_error),
            "kernels": sorted({file for one in self.comparisons for file in one.files}),
            "mismatch": mismatch,
            "failure": self.failure,
        }


def small_subjects(precision: Precision | None = None) -> Iterator[Subject]:
    """The small random models that the doctor checks.

    Between them they meet every kernel, every weight format and a step over two spans.
    """

    def trained(name: str, shape: str, dtype: DTypeLike = bfloat16) -> Subject:
        tensors = RandomTensors(SHAPES[f"small-{shape}"], dtype=dtype)
        return Subject(f"small {name}", tensors, precision or "full", trains=True)

    yield replace(trained("Llama, bf16", "llama3"), prompt_length=101)
    yield trained("GPT-2, f32", "gpt2", np.float32)
    yield trained("Qwen3, f16", "qwen3", np.float16)
    yield replace(trained("Gemma 3, bf16", "gemma3"), prompt_length=261)
    yield trained("Pythia, bf16", "neox")
    for name, shape in (("Gemma 4", "small-gemma4"), ("Qwen3.5", "small-qwen3.5")):
        yield Subject(f"small {name}, bf16", RandomTensors(SHAPES[shape]), precision or "full", 77)
    for rounded in (precision,) if precision else ("q8", "q4"):
        yield Subject("small Qwen2, bf16", RandomTensors(SHAPES["small-qwen2"]), rounded)
    yield Subject("small Qwen2, K-quants", RandomQuants(SMALL_SHAPE), precision or "full")


def run_twin(
    subject: Subject, open_backend: Callable[[Config], Backend], reporter: Reporter
) -> TwinResult:
    # Late, so that importing this loads no wgpu.
    from heedmap.engine.backward_twin import compare_training
    from heedmap.engine.twin import Twin

    try:
        backend = open_backend(subject.tensors.config)
        twin = Twin(subject.tensors, backend, subject.precision, reporter)
        comparisons = twin.compare(subject.prompt_length)
        if subject.trains and comparisons[-1].agrees:
            learner = backend.new_learner()
            comparisons += until_mismatch(
                compare_training(subject.tensors, learner, reporter.check)
            )
    except DeviceError as error:
        return TwinResult(subject.name, subject.precision, failure=str(error))
    return TwinResult(subject.name, subject.precision, tuple(comparisons))


def twin_table(results: tuple[TwinResult, ...], kernels: str, advice: str) -> Table:
    """The checks as a table. `advice` says what to do if these kernels are wrong."""
    rows = tuple(
        (
            one.model,
            one.precision,
            str(len(one.comparisons)),
            f"{one.largest_error:.1e}" if one.comparisons else "–",
            "agree" if one.ok else "FAILED" if one.failure else "DIFFER",
        )
        for one in results
    )
    faults = tuple(f"{one.model}: {_explain(one, advice)}" for one in results if not one.ok)
    return Table(
        f"{kernels} against NumPy",
        ("model", "precision", "results compared", "largest error", "verdict"),
        rows,
        faults
        or (
            "Every operation agrees, in a prompt, decoding, reruns, hiding, patches and gradients.",
        ),
    )


def _explain(result: TwinResult, advice: str) -> str:
    mismatch = result.mismatch
    if mismatch is None:
        return str(result.failure)
    if not math.isfinite(mismatch.numpy):
        return f"a NaN or an infinity arises in {mismatch}. The weights may be damaged."
    return f"the first difference is in {mismatch}. {advice}"


def _for_json(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
