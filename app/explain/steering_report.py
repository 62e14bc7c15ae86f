"""A steering result as JSON, and as a table for the terminal."""

from collections.abc import Sequence

from heedmap.engine.experiments import Effect
from heedmap.explain.ranking import Ranked, explain, rank
from heedmap.runs.measurement import Json, as_json
from heedmap.runs.results import Steering
from heedmap.runs.run import Run
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import nats, percent

_EXPLAINED = 3


def steering_table(run: Run, steering: Steering, chosen: Sequence[int]) -> Table:
    ranking, fit = rank(run, chosen), steering.deep
    shift = f"shift when {'hidden' if run.hides_words else 'removed'} (nats)"
    rows = tuple(
        (
            row.name,
            BarCell(nats(row.kl or 0), row.kl or 0, ranking.strongest),
            row.verdict or "",
            percent(row.removal.attention),
            *(["" if row.removal.deep is None else nats(row.removal.deep)] if fit else []),
            ", ".join(row.notes),
        )
        for row in ranking.measured
    )
    notes = [f"The noise floor is {nats(ranking.floor)} nats."]
    if fit:
        notes.append(f"The regression {fit}.")
    unmeasured = ranking.rows[len(rows) :]
    if len(unmeasured) > 1:
        notes.append(f"{len(unmeasured)} words were not measured alone; --by word does all.")
    explained = ranking.measured[:_EXPLAINED] + (unmeasured if len(unmeasured) == 1 else ())
    text = "\n".join(explain(run, row.removal, chosen) for row in explained)
    columns = (steering.unit, shift, "verdict", "attention", *(["deep"] if fit else []), "")
    return Table("", columns, rows, tuple(notes), text)


def steering_json(run: Run, steering: Steering, chosen: Sequence[int]) -> Json:
    ranking, conversation = rank(run), run.request.conversation
    rows = {row.removal: row for row in ranking.rows}
    report: Json = {
        "unit": steering.unit,
        "method": steering.method,
        "noise_floor": ranking.floor,
        "strong_from": ranking.strong_from,
        "controls": [{"edit": c.edit, "kl": c.effect.total} for c in steering.controls],
    }
    # `words` has always had offsets into `prompt`, so other messages have lists of their own.
    lists = {"": range(conversation.last, conversation.last + 1)}
    if conversation.system:
        lists["system_"] = range(1)
    if conversation.has_turns:
        lists["earlier_"] = range(0 if conversation.system is None else 1, conversation.last)
    for kind in ("words", "groups", "sentences", "phrases"):
        parts = getattr(steering, kind)
        for prefix, messages in lists.items() if parts or kind in ("words", "groups") else ():
            report[prefix + kind] = [_part(run, rows[p]) for p in parts if p.message in messages]
    if steering.deep:
        report["deep_fit"] = as_json(steering.deep)
    if chosen:
        report["for_tokens"] = _for_tokens(run, chosen)
    return report


def effect_json(run: Run, effect: Effect | None) -> Json:
    return {
        "kl": effect and effect.total,
        "kl_per_token": effect and effect.kl.tolist(),
        "logprob_drop": effect and float((run.logprobs - effect.logprobs).sum()),
        "logprob_per_token": effect and effect.logprobs.tolist(),
    }


def _for_tokens(run: Run, chosen: Sequence[int]) -> Json:
    ranking = rank(run, chosen)
    rows = [
        {
            "text": row.removal.text,
            "kind": row.kind,
            "source": row.source,
            "message": row.removal.message,
            "spans": [[start, end] for _, start, end in row.removal.spans],
            "kl": row.kl,
            "verdict": row.verdict,
        }
        for row in ranking.measured
    ]
    bounds = {"noise_floor": ranking.floor, "strong_from": ranking.strong_from}
    return {"tokens": list(chosen), **bounds, "ranking": rows}


def _part(run: Run, row: Ranked) -> Json:
    removal = row.removal
    report: Json = {"text": removal.text, "message": removal.message}
    if row.kind in ("group", "phrase"):
        report["spans"] = [[start, end] for _, start, end in removal.spans]
    else:
        _, report["start"], report["end"] = removal.spans[0]
    report |= effect_json(run, removal.effect) | {
        "attention": removal.attention,
        "verdict": row.verdict,
        "copied": row.copied,
        "moves_sink": removal.moves_sink,
        "escapes_hiding": row.escapes_hiding,
        "explanation": explain(run, removal),
    }
    if run.steering and run.steering.deep and row.kind in ("word", "sentence"):
        report |= {"deep": removal.deep, "deep_per_token": as_json(removal.deep_per_token)}
    return report
