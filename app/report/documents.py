"""Runs and comparisons as the JSON that the commands print."""

from collections.abc import Sequence

from heedmap.explain.archive import archives
from heedmap.explain.circuits.patching import patches_of
from heedmap.explain.comparison import Comparison
from heedmap.explain.steering import steering_of
from heedmap.explain.what_if import what_ifs
from heedmap.explain.why import newest_finding
from heedmap.report.comparison import verdict_json
from heedmap.report.finding import finding_json
from heedmap.report.heads import heads_json, margin_json
from heedmap.report.patching import patch_json
from heedmap.report.plain import Json, as_json, held_json, prediction_json
from heedmap.report.steering import steering_json
from heedmap.runs.answering import mean_answer_row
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
        token |= prediction_json(prediction) | {"near_tie": prediction.near_tie}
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
        "unread": [span._asdict() for span in run.unread],
        "reasoning": run.reasoning,
        "reply_start": run.reply_start,
        "answer": run.reply,
        "stop": run.stop,
        "timing": as_json(run.timing),
        "tokens": tokens,
        "sinks": [{"token": token, "attention": float(read[token])} for token in run.sinks],
    }
    if finding := newest_finding(run):
        report["why"] = finding_json(finding) | margin_json(run)
    if steering := steering_of(run):
        report["steering"] = steering_json(run, steering, chosen)
    if asked := what_ifs(run):
        report["what_ifs"] = [
            {"change": each.change, "prompt": each.prompt(run)}
            | {"answer": each.answer(run).reply, "parts_at": each.parts_at(run)}
            for each in asked
        ]
    if archived := archives(run):
        report["archived"] = as_json(archived)
    return report | heads_json(run)


def comparison_report(comparison: Comparison, chosen: Sequence[int] = ()) -> Json:
    patches = patches_of(comparison)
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
        "shift": held_json(comparison.a, comparison.shift),
        "deletion": comparison.deletion and held_json(comparison.a, comparison.deletion),
        "noise_floor": comparison.noise_floor,
        "verdict": verdict_json(comparison),
        **({"patch": patch_json(patches)} if patches else {}),
    }
