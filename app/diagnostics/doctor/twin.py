"""The models that the doctor runs on our kernels and on NumPy, and what came of each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from app.errors import DeviceError
from app.model.checkpoint import Tensors
from app.model.config import Config
from app.model.matrix import Precision
from app.model.synthetic import SHAPES, RandomTensors
from app.ops.protocol import Backend
from app.progress import Reporter
from app.text.table import Table

if TYPE_CHECKING:
    from app.engine.twin import OperationCheck


@dataclass(frozen=True)
class Subject:
    name: str
    tensors: Tensors
    precision: Precision
    prompt_length: int = 37


@dataclass(frozen=True)
class TwinResult:
    model: str
    precision: Precision
    comparisons: tuple["OperationCheck", ...] = ()  # up to the first that disagrees
    failure: str | None = None  # why the pass could not run at all

    @property
    def mismatch(self) -> "OperationCheck | None":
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
    """Between them they meet every kernel, every weight format and both sizes of tile."""
    qwen2, qwen3, gpt2 = (SHAPES[f"small-{name}"] for name in ("qwen2", "qwen3", "gpt2"))
    llama = RandomTensors(SHAPES["small-llama3"])
    yield Subject("small Llama, bf16", llama, precision or "full", prompt_length=101)
    yield Subject("small GPT-2, f32", RandomTensors(gpt2, dtype=np.float32), precision or "full")
    yield Subject("small Qwen3, f16", RandomTensors(qwen3, dtype=np.float16), precision or "full")
    yield Subject("small Gemma 3, bf16", RandomTensors(SHAPES["small-gemma3"]), precision or "full")
    yield Subject("small Pythia, bf16", RandomTensors(SHAPES["small-neox"]), precision or "full")
    for rounded in (precision,) if precision else ("q8", "q4"):
        yield Subject("small Qwen2, bf16", RandomTensors(qwen2), rounded)


def run_twin(
    subject: Subject, open_backend: Callable[[Config], Backend], reporter: Reporter
) -> TwinResult:
    from app.engine.twin import Twin  # Late, so that importing this loads no wgpu.

    try:
        backend = open_backend(subject.tensors.config)
        twin = Twin(subject.tensors, backend, subject.precision, reporter)
        comparisons = twin.compare(subject.prompt_length)
    except DeviceError as error:
        return TwinResult(subject.name, subject.precision, failure=str(error))
    return TwinResult(subject.name, subject.precision, tuple(comparisons))


def twin_table(results: tuple[TwinResult, ...], kernels: str, advice: str) -> Table:
    """`advice` says what to do if these kernels are wrong."""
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
        or ("Every operation agrees, in a prompt, a decoding step, reruns, hiding and patches.",),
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
