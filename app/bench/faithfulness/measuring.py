"""Measuring one case as `heedmap run --deep --json` would."""

import hashlib
import json
from pathlib import Path

from app.analysis.answering import answer, last
from app.analysis.deep import measure_deep
from app.analysis.model import Model
from app.analysis.report import Json, run_report
from app.analysis.run import Request
from app.analysis.steering import measure_steering
from app.bench.faithfulness.prompts import Case
from app.files import atomic_write
from app.model.chat import Prompt

ANSWER_TOKENS = 16


def measure_case(model: Model, case: Case, kept_in: Path | None = None) -> Json:
    """A report that `kept_in` already holds, for these weights and this prompt, is reused."""
    identity = f"{model.info.revision} {model.info.precision} {case.text}"
    path = kept_in and kept_in / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    if path and path.exists():
        return dict(json.loads(path.read_bytes()))
    run = answer(model, Request(Prompt(case.text), ANSWER_TOKENS))
    report = run_report(measure_deep(model, last(measure_steering(model, run))))
    if path:
        with atomic_write(path) as scratch:
            scratch.write_text(json.dumps(report), encoding="utf-8")
    return report
