"""The models that the doctor runs on both back ends, and what came of each."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from app.errors import DeviceError
from app.model.checkpoint import Tensors
from app.model.matrix import Precision
from app.model.synthetic import SHAPES, RandomTensors
from app.naming import setting
from app.progress import Reporter
from app.text.table import Table

if TYPE_CHECKING:
    from app.engine.twin import OperationCheck
    from app.kernels.device import Device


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

    def report(self) -> dict[str, Any]:
        mismatch = self.mismatch and {k: _for_json(v) for k, v in asdict(self.mismatch).items()}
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


def run_twin(subject: Subject, device: "Device", reporter: Reporter) -> TwinResult:
    from app.engine.twin import Twin  # Late, so that importing this loads no wgpu.

    try:
        twin = Twin(subject.tensors, device, subject.precision, reporter)
        comparisons = twin.compare(subject.prompt_length)
    except DeviceError as error:
        return TwinResult(subject.name, subject.precision, failure=str(error))
    return TwinResult(subject.name, subject.precision, tuple(comparisons))


def twin_table(results: tuple[TwinResult, ...], adapter: str) -> Table:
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
    faults = tuple(f"{one.model}: {_explain(one)}" for one in results if not one.ok)
    return Table(
        f"WGSL on {adapter} against NumPy",
        ("model", "precision", "results compared", "largest error", "verdict"),
        rows,
        faults
        or ("Every operation agrees, in a prompt, a decoding step, reruns, hiding and patches.",),
    )


def _explain(result: TwinResult) -> str:
    mismatch = result.mismatch
    if mismatch is None:
        return str(result.failure)
    if not math.isfinite(mismatch.numpy):
        return f"a NaN or an infinity arises in {mismatch}. The weights may be damaged."
    cpu = setting("backend numpy", "the CPU")
    return f"the first difference is in {mismatch}. Update the driver, or use {cpu}."


def _for_json(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
