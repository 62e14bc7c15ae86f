"""Runs and comparisons as the JSON that the commands print. Fields are added, never renamed."""

from collections.abc import Sequence

from heedmap.explain.catalogue import shown_results
from heedmap.explain.circuits.patching import patches_of
from heedmap.explain.circuits.patching_report import patch_json
from heedmap.explain.comparison_verdict import ComparisonVerdict
from heedmap.explain.steering_report import effect_json
from heedmap.runs.answering import mean_answer_row
from heedmap.runs.comparison import Comparison
from heedmap.runs.measurement import Json, as_json
from heedmap.runs.run import Run

FORMAT = 1


def run_report(run: Run, chosen: Sequence[int] = ()) -> Json:
    request, conversation = run.request, run.request.conversation
    assert run.answer_read is not None
    read = run.answer_read.mean(axis=(0, 1))
    weighted = mean_answer_row(run, by_value=True).mean(axis=(0, 1))
    tokens: list[Json] = [
        {"id": t.id, "text": t.text, "role": t.role, "message": t.message}
        | {"attention": raw, "value_weighted": by_value}
        for t, raw, by_value in zip(run.tokens, read.tolist(), weighted.tolist(), strict=True)
    ]
    for token, prediction in zip(tokens[run.prompt_length :], run.predictions, strict=True):
        token |= prediction.report() | {"near_tie": prediction.near_tie}
    report: Json = {
        "format": FORMAT,
        "model": run.model.name,
        "revision": run.model.revision,
        "backend": run.model.backend,
        "adapter": run.model.adapter,
        "precision": run.model.precision,
        "rounded": run.model.rounded_to,
        "prompt": conversation.text,
        "system": conversation.system,
        **as_json(conversation),
        "messages": [
            {k: v for k, v in vars(m).items() if v is not None} for m in conversation.messages
        ],
        "sampling": as_json(request.sampling),
        "knocked_out": [list(head) for head in sorted(request.heads_off)],
        "answer": run.answer,
        "stop": run.stop,
        "timing": as_json(run.timing),
        "tokens": tokens,
        "sinks": [{"token": token, "attention": float(read[token])} for token in run.sinks],
    }
    for measurement, result in shown_results(run):
        _merge(report, measurement.report(run, result, chosen))
    return report


def comparison_report(comparison: Comparison, chosen: Sequence[int] = ()) -> Json:
    over_a, patches = comparison.over_a, patches_of(comparison)
    sides = list(zip("ab", (comparison.a, comparison.b), comparison.changed, strict=True))
    return {
        "format": FORMAT,
        **{side: run_report(run, chosen) for side, run, _ in sides},
        "alignment": [list(pair) for pair in comparison.alignment],
        "changed": {
            side: [[start, end] for at, start, end in spans if at == run.request.conversation.last]
            for side, run, spans in sides
        },
        "changed_spans": {side: list(map(list, spans)) for side, _, spans in sides},
        "parts_at": comparison.parts_at,
        "shift": effect_json(comparison.a, over_a.shift),
        "deletion": over_a.deletion and effect_json(comparison.a, over_a.deletion),
        "noise_floor": over_a.noise_floor,
        "verdict": ComparisonVerdict(comparison).report(),
        **({"patch": patch_json(patches)} if patches else {}),
    }


def _merge(report: Json, fields: Json) -> None:
    """Several measurements may fill one object."""
    for name, value in fields.items():
        if isinstance(report.get(name), dict):
            _merge(report[name], value)
        else:
            report[name] = value
