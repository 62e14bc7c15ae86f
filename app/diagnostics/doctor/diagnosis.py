"""The doctor: what this machine has, and whether the kernels are right on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from heedmap.diagnostics.doctor.facts import fact_tables, gather_facts
from heedmap.diagnostics.doctor.twin import (
    Subject,
    TwinResult,
    run_twin,
    small_subjects,
    twin_table,
)
from heedmap.diagnostics.ladder import Rung, climb_ladder, ladder_table
from heedmap.engine.backends import BackendChoice, open_compiled, open_device
from heedmap.engine.memory import fit_in_memory
from heedmap.errors import CannotCompile, DeviceError
from heedmap.model import hub
from heedmap.model.checkpoint import read_folder_config
from heedmap.model.config import Config
from heedmap.model.matrix import Precision
from heedmap.ops.protocol import Backend
from heedmap.progress import SILENT, Reporter
from heedmap.runs.opening import open_files
from heedmap.text.table import Table


@dataclass(frozen=True)
class Diagnosis:
    facts: dict[str, Any]
    twins: tuple[TwinResult, ...] = ()
    rungs: tuple[Rung, ...] = ()
    failure: str | None = None  # the adapter could not be opened, or was lost
    cpu_twins: tuple[TwinResult, ...] = ()
    cpu_problem: str | None = None  # why NumPy stands in for the compiled kernels
    cpu_needed: bool = False  # whether that fails the check

    @property
    def ok(self) -> bool:
        """A machine with no adapter is healthy: it runs on the CPU."""
        agree = all(twin.ok for twin in (*self.twins, *self.cpu_twins))
        ran = not (self.failure or (self.cpu_problem and self.cpu_needed))
        return ran and agree and all(rung.correct for rung in self.rungs)

    @property
    def tables(self) -> list[Table]:
        tables = fact_tables(self.facts)
        if self.cpu_twins:
            advice = "Use --backend numpy."
            tables.append(twin_table(self.cpu_twins, "The compiled CPU kernels", advice))
        else:
            verdict = self.cpu_problem or "They were not checked."
            tables.append(Table("The compiled CPU kernels", (), (), (verdict,)))
        if self.twins:
            kernels = f"WGSL on {self.facts['adapters'][0]['name']}"
            advice = "Update the driver, or use --backend cpu."
            tables.append(twin_table(self.twins, kernels, advice))
        if self.rungs:
            tables.append(ladder_table(list(self.rungs)))
        if self.failure or not self.twins:
            tables.append(
                Table("The WGSL kernels", (), (), (self.failure or "They were not checked.",))
            )
        return tables

    def report(self) -> dict[str, Any]:
        return {
            "format": 1,
            "ok": self.ok,
            **self.facts,
            "twin": [twin.report("wgsl") for twin in self.twins],
            "cpu_twin": [twin.report("cpu") for twin in self.cpu_twins],
            "cpu_problem": self.cpu_problem,
            "ladder": [rung.report() for rung in self.rungs],
            "failure": self.failure,
        }


def diagnose(
    reporter: Reporter = SILENT,
    *,
    model: str | None = None,
    precision: Precision | None = None,
    backend: BackendChoice = "auto",
    ladder: bool = False,
) -> Diagnosis:
    """The twin runs on `model`'s real weights, or else on small random models."""
    if model is None:
        subjects = list(small_subjects(precision))
    else:
        subjects = [_real_subject(model, precision or "full", reporter)]
    found = Diagnosis(gather_facts(), cpu_needed=backend == "cpu")
    if backend in ("auto", "cpu"):
        try:
            on_cpu = partial(open_compiled, reporter=reporter)
            found = replace(found, cpu_twins=tuple(_twins(subjects, "the CPU", on_cpu, reporter)))
        except CannotCompile as error:
            found = replace(found, cpu_problem=f"NumPy stands in for them: {error}")
    if backend == "wgsl" or (backend == "auto" and (ladder or found.facts["adapters"])):
        return _with_wgsl(found, subjects, ladder, reporter)
    return found


def _with_wgsl(
    found: Diagnosis, subjects: list[Subject], ladder: bool, reporter: Reporter
) -> Diagnosis:
    from heedmap.kernels.backend import WgslBackend  # Late, so that importing this loads no wgpu.

    try:
        for twin in _twins(subjects, "WGSL", partial(WgslBackend, device=open_device()), reporter):
            found = replace(found, twins=(*found.twins, twin))
        return replace(found, rungs=tuple(climb_ladder(reporter) if ladder else ()))
    except DeviceError as error:
        return replace(found, failure=str(error))


def _twins(
    subjects: list[Subject],
    name: str,
    open_backend: Callable[[Config], Backend],
    reporter: Reporter,
) -> Iterator[TwinResult]:
    label, quiet = f"Comparing {name} with NumPy", replace(reporter, progress=SILENT.progress)
    for done, subject in enumerate(subjects):
        reporter.progress(label, done, len(subjects))
        yield run_twin(subject, open_backend, quiet)
    reporter.progress(label, len(subjects), len(subjects))


def _real_subject(model: str, precision: Precision, reporter: Reporter) -> Subject:
    files = hub.locate(model, reporter, read_folder_config)
    tensors = open_files(files)[0]
    fit_in_memory(tensors, precision, SILENT, numpy=True)
    return Subject(files.name, tensors, precision)
