"""The results about heads and layers, as JSON and as tables."""

from collections.abc import Iterator, Sequence
from math import exp
from typing import TypeVar

import numpy as np

from heedmap.arrays import Floats
from heedmap.attention.cell import dissect
from heedmap.explain.circuits.direct import SplitMargin, totals
from heedmap.explain.circuits.effects import SignedEffects, WeighHeads, extremes
from heedmap.explain.circuits.inspection import InspectCell, explain_cell
from heedmap.explain.circuits.mattered import WeighAttention, strongest_reads
from heedmap.explain.circuits.question import MarginQuestion, subject
from heedmap.explain.heads import HEADS, ROLES, badges, top_heads, top_shares
from heedmap.explain.lens import LENS, by_layer
from heedmap.explain.why import WhyQuestion
from heedmap.model.config import Head
from heedmap.report.plain import Json, as_json, prediction_json
from heedmap.runs.run import Run
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import (
    chance,
    head_names,
    label,
    nats,
    percent,
    quoted,
    signed,
    spaced_label,
)

_Result = TypeVar("_Result")
_LISTED, _READS, _READS_IN_JSON = 6, 8, 20


def heads_json(run: Run) -> Json:
    """Fields of the run."""
    found = {"heads": run.result(HEADS), "roles": run.result(ROLES)}
    report: Json = {name: as_json(each) for name, each in found.items() if each}
    if lens := run.result(LENS):
        report["layers"] = [list(map(prediction_json, row)) for row in lens.rows(run.answer_tokens)]
    inspected = run.newest(InspectCell.name)
    if isinstance(inspected, InspectCell) and (promotion := run.result(inspected)):
        anatomy = dissect(run.activations, inspected.cell)
        names = "query_vector", "key_vector", "products", "scores", "weights", "from_position"
        parts = {name: as_json(getattr(anatomy, name)) for name in names}
        report["cell"] = as_json(inspected.cell) | parts | as_json(promotion)
    return report


def margin_json(run: Run) -> Json:
    """Fields of `why`."""
    report: Json = {}
    if shares := for_why(run, SplitMargin):
        report["heads"] = {"direct": as_json(shares.heads)}
        blocks = {
            "embedding": shares.embedding,
            "attention": shares.heads.sum(axis=1),
            "feed_forward": shares.feed_forward,
            "biases": shares.biases,
            "entropy": shares.entropy,
            "soft_cap": shares.soft_cap,
        }
        report["direct"] = as_json(blocks)
    if effects := for_why(run, WeighHeads):
        found = as_json({"effect": effects.effect, "estimate": effects.estimate})
        report["heads"] = report.get("heads", {}) | found
    if gradient := for_why(run, WeighAttention):
        report["attention"] = strongest_reads(run, gradient, _READS_IN_JSON)
    return report


def heads_tables(run: Run, chosen: Sequence[int] = ()) -> Iterator[Table]:
    roles = run.result(ROLES)
    if shares := for_why(run, SplitMargin):
        listed = ", ".join(f"{name} {signed(share)}" for name, share in totals(shares).items())
        yield Table("", text=f"Direct shares of the margin, {signed(shares.margin)}: {listed}.")
    if signed_effects := for_why(run, WeighHeads):
        yield from _effect_tables(run, signed_effects, shares.heads if shares else None)
    if gradient := for_why(run, WeighAttention):
        reads = tuple(
            (
                f"{read['layer']}.{read['head']}",
                *(f"{quoted(run.tokens[read[at]].text)} ({read[at]})" for at in ("query", "key")),
                percent(read["weight"]),
                signed(read["effect"]),
            )
            for read in strongest_reads(run, gradient, _READS)
        )
        title = f"Attention that mattered for {subject(run, *_asked(run)[0])}"
        yield Table(title, ("head", "query", "key", "weight", "weight × gradient"), reads)
    if effects := run.result(HEADS):
        rows = tuple(
            (
                head_names([head]),
                BarCell(nats(effects.kl[head]), effects.kl[head], float(np.nanmax(effects.kl))),
                ", ".join(badges(roles, head) if roles else ()),
            )
            for head in top_heads(effects.kl, 10)
        )
        yield Table("", ("head", "shift when knocked out (nats)", "role"), rows)
    if roles:
        lines = (f"Top {role} heads: {top_shares(of)}" for role, of in roles.by_name().items())
        yield Table("", text="\n".join(lines))
    yield from _lens_table(run, next(iter(chosen or _asked(run)[0][0]), 0))
    yield from _cell_table(run)


def _asked(run: Run) -> list[tuple[tuple[int, ...], str | None]]:
    """The tokens and the rival that the newest `why` is about: as found, and as asked."""
    question = run.newest(WhyQuestion.name)
    if not isinstance(question, WhyQuestion) or not (why := run.result(question)):
        return [((), None)]
    return [(why.subject.tokens, why.subject.versus), (question.tokens, question.versus)]


def for_why(run: Run, kind: type[MarginQuestion[_Result]]) -> _Result | None:
    return next(filter(None, (run.result(kind(*asked)) for asked in _asked(run))), None)


def _effect_tables(run: Run, effects: SignedEffects, direct: Floats | None) -> Iterator[Table]:
    roles = run.result(ROLES)
    orders = {f"Heads by their effect on {subject(run, *_asked(run)[0])}": effects.best_known}
    if direct is not None:
        orders["Heads by their direct share"] = direct

    def row(head: Head, order: Floats) -> tuple[str, ...]:
        side = "for" if order[head] > 0 else "against"
        return (
            head_names([head]),
            BarCell(side, order[head] / 2, float(np.nanmax(np.abs(order)))),
            signed(effects.best_known[head]),
            "" if direct is None else signed(direct[head]),
            ", ".join(badges(roles, head) if roles else ()),
        )

    columns = ("head", "pushes", "knock-out effect", "direct share", "role")
    for title, order in orders.items():
        yield Table(title, columns, tuple(row(head, order) for head in extremes(order, _LISTED)))


def _lens_table(run: Run, token: int) -> Iterator[Table]:
    if lens := run.result(LENS):
        rows = []
        for layer, each in enumerate(by_layer(run, lens, token)):
            top = zip(each.top_texts[:3], each.choice.top_logprobs, strict=False)
            listed = ", ".join(f"{label(text)} {chance(exp(logprob))}" for text, logprob in top)
            rows.append((str(layer), chance(exp(each.choice.logprob)), listed))
        own = f"chance of “{label(run.answer_tokens[token].text)}”"
        yield Table("", ("layer", own, "top guesses"), tuple(rows))


def _cell_table(run: Run) -> Iterator[Table]:
    inspected = run.newest(InspectCell.name)
    if isinstance(inspected, InspectCell) and (found := run.result(inspected)):
        cell = inspected.cell
        lines = [explain_cell(run, dissect(run.activations, cell))]
        for verb, tokens in (("promotes", found.promotes), ("suppresses", found.suppresses)):
            listed = ", ".join(f"{spaced_label(t.text)} {signed(t.logit)}" for t in tokens[:5])
            lines.append(f"Its output there {verb} {listed or 'nothing'}.")
        yield Table(f"Head {cell.layer}.{cell.head}", text="\n".join(lines))
