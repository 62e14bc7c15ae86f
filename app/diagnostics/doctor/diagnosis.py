"""The doctor: what this machine has, and whether the kernels are right on it."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from app.cpu.numpy_backend import NumpyBackend
from app.diagnostics.doctor.facts import fact_tables, gather_facts
from app.diagnostics.doctor.twin import Subject, TwinResult, run_twin, small_subjects, twin_table
from app.diagnostics.ladder import Rung, climb_ladder, ladder_table
from app.engine.backends import BackendChoice, open_device, require_memory
from app.errors import DeviceError
from app.model import hub
from app.model.checkpoint import Checkpoint, read_folder_config
from app.model.matrix import Precision
from app.progress import SILENT, Reporter
from app.text.table import Table

_LABEL = "Comparing WGSL with NumPy"


@dataclass(frozen=True)
class Diagnosis:
    facts: dict[str, Any]
    twins: tuple[TwinResult, ...] = ()
    rungs: tuple[Rung, ...] = ()
    failure: str | None = None  # the adapter could not be opened, or was lost

    @property
    def ok(self) -> bool:
        """A machine with no adapter is healthy: it runs on NumPy."""
        verdicts = [*(twin.ok for twin in self.twins), *(rung.correct for rung in self.rungs)]
        return self.failure is None and all(verdicts)

    @property
    def tables(self) -> list[Table]:
        tables = fact_tables(self.facts)
        if self.twins:
            tables.append(twin_table(self.twins, self.facts["adapters"][0]["name"]))
        if self.rungs:
            tables.append(ladder_table(list(self.rungs)))
        if self.failure or not self.twins:
            tables.append(Table("The kernels", (), (), (self.failure or "They were not checked.",)))
        return tables

    def report(self) -> dict[str, Any]:
        return {
            "format": 1,
            "ok": self.ok,
            **self.facts,
            "twin": [twin.report() for twin in self.twins],
            "ladder": [asdict(rung) for rung in self.rungs],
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
    facts = gather_facts()
    wanted = backend == "wgsl" or ladder or model is not None
    if backend == "numpy" or not (facts["adapters"] or wanted):
        return Diagnosis(facts)

    quiet = replace(reporter, progress=SILENT.progress)
    twins: list[TwinResult] = []
    try:
        for subject in subjects:
            reporter.progress(_LABEL, len(twins), len(subjects))
            twins.append(run_twin(subject, open_device(), quiet))
        reporter.progress(_LABEL, len(subjects), len(subjects))
        rungs = climb_ladder(reporter) if ladder else []
    except DeviceError as error:
        return Diagnosis(facts, tuple(twins), failure=str(error))
    return Diagnosis(facts, tuple(twins), tuple(rungs))


def _real_subject(model: str, precision: Precision, reporter: Reporter) -> Subject:
    files = hub.locate(model, reporter, read_folder_config)
    checkpoint = Checkpoint(files.folder)
    require_memory(NumpyBackend.bytes_for(checkpoint, precision))
    return Subject(files.name, checkpoint, precision)
