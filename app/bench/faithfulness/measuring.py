"""Checking one case, and measuring it as `heedmap run --deep --json` would."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from app.analysis.answering import answer, last
from app.analysis.deep import measure_deep
from app.analysis.model import Model
from app.analysis.report import Json, run_report
from app.analysis.run import Request
from app.analysis.steering import measure_steering
from app.bench.faithfulness.cases import Case
from app.files import atomic_write
from app.model.chat import Prompt

ANSWER_TOKENS = 16


def counts(model: Model, case: Case, kept_in: Path | None = None) -> bool:
    """Decided by the greedy answers alone, so that no score can choose the prompts."""
    if case.contrast is None:
        return True
    texts = (case.text, case.contrast.text)
    return case.contrast.heeded(*(answer_text(model, Prompt(t, case.raw), kept_in) for t in texts))


def answer_text(model: Model, prompt: Prompt, kept_in: Path | None = None) -> str:
    def generate() -> Json:
        return {"answer": answer(model, Request(prompt, ANSWER_TOKENS)).answer}

    return str(_kept(model, prompt, kept_in, ".answer.json", generate)["answer"])


def measure_case(model: Model, case: Case, kept_in: Path | None = None) -> Json:
    prompt = Prompt(case.text, case.raw)

    def measure() -> Json:
        run = answer(model, Request(prompt, ANSWER_TOKENS))
        return run_report(measure_deep(model, last(measure_steering(model, run))))

    return _kept(model, prompt, kept_in, ".json", measure)


def _kept(
    model: Model, prompt: Prompt, folder: Path | None, suffix: str, compute: Callable[[], Json]
) -> Json:
    """What `folder` already holds, for these weights and this prompt, is reused."""
    if folder is None:
        return compute()
    identity = f"{model.info.revision} {model.info.precision} {prompt.text}"
    name = hashlib.sha256(identity.encode()).hexdigest()[:16]
    path = folder / f"{name}{'.raw' if prompt.raw else ''}{suffix}"
    if path.exists():
        return dict(json.loads(path.read_bytes()))
    result = compute()
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(result), encoding="utf-8")
    return result
