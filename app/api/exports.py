"""Any result as JSON, as tables, as a page, and as the kind of file that a name asks for."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from heedmap.errors import InputError
from heedmap.explain.circuits.study import Study
from heedmap.explain.comparison import Comparison, Pair
from heedmap.explain.steering import steering_of
from heedmap.explain.two_models import ModelComparison
from heedmap.explain.why import newest_finding
from heedmap.files import atomic_write
from heedmap.progress import SILENT, Reporter
from heedmap.report import documents, study, tables, two_models
from heedmap.report.plain import Json
from heedmap.runs.model import ModelInfo
from heedmap.runs.run import Run, require_done
from heedmap.storage import data_files
from heedmap.storage.trial_files import write_answers
from heedmap.text.table import Table
from heedmap.trial.results import Results
from heedmap.web import pages
from heedmap.web.document import Page


@dataclass(frozen=True)
class Export:
    subject: Run | Comparison | ModelComparison | Study | Results
    chosen: Sequence[int] = ()  # the answer tokens that steering is ranked for
    side: int = 0  # of a comparison, for a file that holds one run's attention
    model: ModelInfo | None = None  # of a table of tests, which does not know it

    def json(self) -> Json:
        match subject := self.subject:
            case Run():
                require_done(subject)
                return documents.run_report(subject, self.chosen)
            case Comparison():
                return documents.comparison_report(subject, self.chosen)
            case ModelComparison():
                sides = {"a": documents.run_report(subject.a), "b": documents.run_report(subject.b)}
                return {"format": documents.FORMAT, **sides, **two_models.models_json(subject)}
            case Study():
                return study.study_json(subject)
        return subject.to_dict()

    def tables(self) -> list[Table]:
        match subject := self.subject:
            case Run():
                return list(tables.run_tables(subject, self.chosen))
            case Comparison():
                return tables.comparison_tables(subject, self.chosen)
            case ModelComparison():
                return list(two_models.models_tables(subject))
            case Study():
                return list(study.study_tables(subject))
        return subject.tables()

    def page(self) -> Page:
        match subject := self.subject:
            case Run():
                return pages.run_page(subject, self.chosen)
            case Comparison():
                return pages.comparison_page(subject)
            case ModelComparison():
                return pages.models_page(subject)
            case Study():
                return pages.study_page(subject)
        return pages.trial_page(subject, self.model)

    def write(self, path: Path, reporter: Reporter = SILENT, kind: str | None = None) -> None:
        """`kind` is a suffix that counts in place of the name's own."""
        kind, subject = kind or path.suffix.lower(), self.subject
        if kind == ".html":
            self.page().write(path)
        elif kind == ".json":
            text = json.dumps(self.json(), allow_nan=False)
            with atomic_write(path) as scratch:
                scratch.write_text(f"{text}\n", encoding="utf-8")
        elif kind == ".csv":
            self._write_table(path)
        elif kind == ".npy" and isinstance(subject, Run | Pair):
            run = subject if isinstance(subject, Run) else (subject.a, subject.b)[self.side]
            data_files.write_attention(run, path, reporter)
        else:
            raise InputError(
                f"Cannot export {path}: the name must end in .html, .json or .csv, or for a run's "
                "attention in .npy. `heedmap export` draws a saved run as an image."
            )

    def _write_table(self, path: Path) -> None:
        match subject := self.subject:
            case Run() if newest_finding(subject) and not steering_of(subject):
                data_files.write_causes(subject, path)
            case Run() | Comparison():
                data_files.write_steering(subject, path, self.chosen)
            case ModelComparison():
                table = two_models.causes_table(subject)
                data_files.write_csv([table.columns, *table.rows], path)
            case Study():
                data_files.write_csv(study.study_rows(subject), path)
            case Results():
                write_answers(subject.trial, path)
