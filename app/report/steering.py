"""A steering result as sentences, as JSON and as a table."""

from collections.abc import Sequence

import numpy as np

from heedmap.explain.steering import Ranked, Ranking, Steering
from heedmap.report.plain import Json, held_json
from heedmap.runs.run import Run
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import chance_change, label, nats, percent, quoted, shorten

_EXPLAINED = 3


def row_name(row: Ranked) -> str:
    count = f" ×{len(row.part.spans)}" if len(row.part.spans) > 1 else ""
    text = shorten(label(row.part.text))
    return (f"“{text}”" if row.kind == "phrase" else text) + count


def row_notes(row: Ranked) -> list[str]:
    flags = {
        "copied": row.copied,
        "first token": row.part.moves_sink,
        "last token": row.escapes_hiding,
        row.source: row.source != "prompt",
    }
    return [note for note, applies in flags.items() if applies]


def explain(ranking: Ranking, row: Ranked) -> str:
    """One sentence, about the answer token whose chance moves most."""
    run, name, conversation = ranking.run, quoted(row.part.text), ranking.run.request.conversation
    if row.held is None:
        if conversation.raw and not conversation.without(row.part.spans).text:
            return f"Without {name} nothing is left to read, so it cannot be measured."
        return f"{name} was not measured alone."
    before, after, tokens = np.exp(run.logprobs), np.exp(row.held.logprobs), list(ranking.tokens)
    at = tokens[int(np.abs(before - after)[tokens].argmax())]
    change, several = chance_change(float(before[at]), float(after[at])), len(row.part.spans) > 1
    token = run.answer_tokens[at]
    subject = (
        "stopping there" if token.start == token.end and run.stop == "end" else quoted(token.text)
    )
    edit = f"Without {'any ' if several else ''}{name}"
    if ranking.steering.method == "hide":
        edit = f"With {'every ' if several else ''}{name} hidden"
    sentence = f"{edit}, the chance of {subject} {change}."
    if row.escapes_hiding:
        return f"{sentence} The answer's first token sees it even when it is hidden."
    return sentence


def steering_table(run: Run, steering: Steering, chosen: Sequence[int]) -> Table:
    ranking = Ranking(run, steering, chosen)
    shift = f"shift when {'hidden' if steering.method == 'hide' else 'removed'} (nats)"
    rows = tuple(
        (
            row_name(row),
            BarCell(nats(row.kl or 0), row.kl or 0, ranking.strongest),
            row.verdict or "",
            percent(row.part.attention),
            ", ".join(row_notes(row)),
        )
        for row in ranking.measured
    )
    notes = [f"The noise floor is {nats(ranking.judge.noise_floor)} nats."]
    unmeasured = ranking.rows[len(rows) :]
    if len(unmeasured) > 1:
        notes.append(f"{len(unmeasured)} words were not measured alone; --by word does all.")
    explained = ranking.measured[:_EXPLAINED] + (unmeasured if len(unmeasured) == 1 else ())
    text = "\n".join(explain(ranking, row) for row in explained)
    return Table("", (steering.unit, shift, "verdict", "attention", ""), rows, tuple(notes), text)


def steering_json(run: Run, steering: Steering, chosen: Sequence[int]) -> Json:
    ranking, conversation = Ranking(run, steering), run.request.conversation
    rows, judge = {(row.kind, row.part): row for row in ranking.rows}, ranking.judge
    controls = (c for c in judge.cache.controls if c.held and c.held.covers(ranking.tokens))
    report: Json = {
        "unit": steering.unit,
        "method": steering.method,
        "noise_floor": judge.noise_floor,
        "strong_from": judge.strong_from,
        "controls": [{"edit": c.edit.name, "kl": held_json(run, c.held)["kl"]} for c in controls],
    }
    # `words` has offsets into `prompt`, so other messages have lists of their own.
    lists = {"": range(conversation.last, conversation.last + 1)}
    if conversation.system:
        lists["system_"] = range(1)
    if conversation.has_turns:
        lists["earlier_"] = range(0 if conversation.system is None else 1, conversation.last)
    for kind in ("word", "group", "sentence", "phrase"):
        parts = [rows[key] for key in steering.parts if key[0] == kind]
        for prefix, messages in lists.items() if parts or kind in ("word", "group") else ():
            own = (row for row in parts if row.part.message in messages)
            report[f"{prefix}{kind}s"] = [_part(ranking, row) for row in own]
    if chosen:
        report["for_tokens"] = _for_tokens(Ranking(run, steering, chosen))
    return report


def _for_tokens(ranking: Ranking) -> Json:
    rows = [
        {
            "text": row.part.text,
            "kind": row.kind,
            "source": row.source,
            "message": row.part.message,
            "spans": [[start, end] for _, start, end in row.part.spans],
            "kl": row.kl,
            "verdict": row.verdict,
        }
        for row in ranking.measured
    ]
    bounds = {"noise_floor": ranking.judge.noise_floor, "strong_from": ranking.judge.strong_from}
    return {"tokens": list(ranking.tokens), **bounds, "ranking": rows}


def _part(ranking: Ranking, row: Ranked) -> Json:
    part, fresh = row.part, row.outcome and row.outcome.fresh
    report: Json = {"text": part.text, "message": part.message}
    if row.kind in ("group", "phrase"):
        report["spans"] = [[start, end] for _, start, end in part.spans]
    else:
        _, report["start"], report["end"] = part.span
    return (
        report
        | held_json(ranking.run, row.held)
        | {
            "attention": part.attention,
            "verdict": row.verdict,
            "answer_without": fresh and fresh.reply,
            "copied": row.copied,
            "moves_sink": part.moves_sink,
            "escapes_hiding": row.escapes_hiding,
            "explanation": explain(ranking, row),
        }
    )
