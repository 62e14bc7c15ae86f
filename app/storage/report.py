"""Runs and comparisons as the JSON that the commands print. Fields are added, never renamed."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from app.arrays import Floats
from app.engine.experiments import Effect
from app.measurements.ranking import Ranked, explain, rank
from app.runs.answering import mean_answer_row
from app.runs.comparison import Comparison
from app.runs.results import Guess, Removal, Steering, WhatIf
from app.runs.run import Run

FORMAT = 1
Json = dict[str, Any]


def run_report(run: Run, chosen: Sequence[int] = ()) -> Json:
    request = run.request
    assert run.answer_read is not None
    read = run.answer_read.mean(axis=(0, 1))
    weighted = mean_answer_row(run, by_value=True).mean(axis=(0, 1))
    tokens: list[Json] = [
        {"id": t.id, "text": t.text, "role": t.role, "attention": raw, "value_weighted": by_value}
        for t, raw, by_value in zip(run.tokens, read.tolist(), weighted.tolist(), strict=True)
    ]
    for token, guess in zip(tokens[run.prompt_length :], run.guesses, strict=True):
        token |= _guess(guess) | {"near_tie": guess.near_tie}
    report: Json = {
        "format": FORMAT,
        "model": run.model.name,
        "revision": run.model.revision,
        "backend": run.model.backend,
        "adapter": run.model.adapter,
        "precision": run.model.precision,
        "prompt": request.prompt.text,
        "system": request.prompt.system,
        "raw": request.prompt.raw,
        "sampling": asdict(request.sampling),
        "knocked_out": [list(head) for head in sorted(request.heads_off)],
        "answer": run.answer,
        "stop": run.stop,
        "timing": asdict(run.timing),
        "tokens": tokens,
        "sinks": [{"token": token, "attention": float(read[token])} for token in run.sinks],
    }
    if run.steering:
        report["steering"] = _steering(run, run.steering)
        if chosen:
            report["steering"]["for_tokens"] = _for_tokens(run, chosen)
    if run.heads:
        report["heads"] = {"kl": _grid(run.heads.kl), "logprob_drop": _grid(run.heads.logprob_drop)}
    if run.roles:
        report["roles"] = {name: _grid(scores) for name, scores in asdict(run.roles).items()}
    if run.lens:
        report["layers"] = [[_guess(guess) for guess in layer] for layer in run.lens]
    if run.what_ifs:
        report["what_ifs"] = [_what_if(what_if) for what_if in run.what_ifs]
    return report


def comparison_report(comparison: Comparison, chosen: Sequence[int] = ()) -> Json:
    crossing = comparison.over_a
    return {
        "format": FORMAT,
        "a": run_report(comparison.a, chosen),
        "b": run_report(comparison.b, chosen),
        "alignment": [list(pair) for pair in comparison.alignment],
        "changed": dict(zip("ab", (list(map(list, s)) for s in comparison.changed), strict=True)),
        "parts_at": comparison.parts_at,
        "shift": _effect(comparison.a, crossing.shift),
        "deletion": crossing.deletion and _effect(comparison.a, crossing.deletion),
        "noise_floor": crossing.noise_floor,
    }


def _steering(run: Run, steering: Steering) -> Json:
    ranking = rank(run)
    rows = {row.removal: row for row in ranking.rows}

    def listed(removals: tuple[Removal, ...], source: str) -> list[Json]:
        return [_removal(run, rows[part]) for part in removals if part.source == source]

    report: Json = {
        "unit": steering.unit,
        "method": steering.method,
        "noise_floor": ranking.floor,
        "strong_from": ranking.strong_from,
        "controls": [{"edit": c.edit, "kl": c.effect.total} for c in steering.controls],
    }
    # Offsets point into one text, so the system prompt's parts have lists of their own.
    sources = {"": "prompt"} | ({"system_": "system"} if run.request.prompt.system else {})
    for prefix, source in sources.items():
        report[f"{prefix}words"] = listed(steering.words, source)
        report[f"{prefix}groups"] = listed(steering.groups, source)
        if steering.sentences:
            report[f"{prefix}sentences"] = listed(steering.sentences, source)
        if steering.phrases:
            report[f"{prefix}phrases"] = listed(steering.phrases, source)
    if steering.deep:
        report["deep_fit"] = asdict(steering.deep)
    return report


def _for_tokens(run: Run, chosen: Sequence[int]) -> Json:
    ranking = rank(run, chosen)
    rows = [
        {
            "text": row.removal.text,
            "kind": row.kind,
            "source": row.removal.source,
            "spans": [list(span) for span in row.removal.spans],
            "kl": row.kl,
            "verdict": row.verdict,
        }
        for row in ranking.measured
    ]
    bounds = {"noise_floor": ranking.floor, "strong_from": ranking.strong_from}
    return {"tokens": list(chosen), **bounds, "ranking": rows}


def _removal(run: Run, row: Ranked) -> Json:
    removal = row.removal
    report: Json = {"text": removal.text}
    if row.kind in ("group", "phrase"):
        report["spans"] = [list(span) for span in removal.spans]
    else:
        report["start"], report["end"] = removal.spans[0]
    report |= _effect(run, removal.effect) | {
        "attention": removal.attention,
        "verdict": row.verdict,
        "copied": row.copied,
        "moves_sink": removal.moves_sink,
        "escapes_hiding": row.escapes_hiding,
        "explanation": explain(run, removal),
    }
    if run.steering and run.steering.deep and row.kind in ("word", "sentence"):
        slopes = removal.deep_per_token
        report |= {
            "deep": removal.deep,
            "deep_per_token": None if slopes is None else slopes.tolist(),
        }
    return report


def _effect(run: Run, effect: Effect | None) -> Json:
    return {
        "kl": effect and effect.total,
        "kl_per_token": effect and effect.kl.tolist(),
        "logprob_drop": effect and logprob_drop(run, effect),
        "logprob_per_token": effect and effect.logprobs.tolist(),
    }


def logprob_drop(run: Run, effect: Effect) -> float:
    return float((run.logprobs - effect.logprobs).sum())


def _guess(guess: Guess) -> Json:
    choice = guess.choice
    top = zip(choice.top_ids, guess.top_texts, choice.top_logprobs, strict=True)
    return {
        "logprob": choice.logprob,
        "top": [{"id": token, "text": text, "logprob": logprob} for token, text, logprob in top],
    }


def _what_if(what_if: WhatIf) -> Json:
    return {
        "change": what_if.change,
        "prompt": what_if.prompt,
        "answer": what_if.answer,
        "parts_at": what_if.parts_at,
    }


def _grid(values: Floats) -> list[list[float | None]]:
    return [[None if np.isnan(value) else value for value in row] for row in values.tolist()]
