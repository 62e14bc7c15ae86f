"""The figures of shifts: a steering ranking, and the grid of causes against answer tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heedmap.attention.maps import Block
from heedmap.explain.ablate import Held
from heedmap.explain.edits import Method
from heedmap.explain.steering import Ranked, Ranking
from heedmap.figures.axis import Axis
from heedmap.figures.bars import Bar, Bars
from heedmap.figures.grid import Grid
from heedmap.figures.of_attention import token_label
from heedmap.figures.prose import Tint
from heedmap.figures.scale import nats_scale
from heedmap.figures.view import View
from heedmap.report.steering import row_name, row_notes
from heedmap.runs.run import Run
from heedmap.text.conversation import Spans
from heedmap.text.wording import nats, percent, shorten


class Shift(NamedTuple):
    """A part of the prompt, and the answer as it is read without that."""

    name: str
    spans: Spans
    held: Held
    faint: bool


def tints(ranking: Ranking, message: int) -> list[Tint]:
    """Sentences lie faintly under their words. A prompt of weak words never looks strong."""
    rows = [row for row in ranking.measured if row.kind in ("sentence", "word")]
    by_sentence_alone = all(row.kind == "sentence" for row in rows)
    found = []
    for kind, weight in (("sentence", 1 if by_sentence_alone else 0.35), ("word", 1)):
        alike = [row for row in rows if row.kind == kind]
        top = max([ranking.judge.strong_from, *(row.kl or 0 for row in alike)])
        found += [
            Tint(*row.part.span[1:], weight * ((row.kl or 0) / top) ** 0.75)
            for row in alike
            if row.part.message == message
        ]
    return found


def ranking_bars(ranking: Ranking, rows: Sequence[Ranked]) -> Bars:
    bars = [
        Bar(
            row_name(row),
            row.kl,
            (nats(row.kl or 0), row.verdict or "", percent(row.part.attention)),
            row.verdict == "unclear",
            ", ".join(row_notes(row)),
        )
        for row in rows
    ]
    how = "when masked" if ranking.steering.method == "hide" else "without it"
    return Bars(
        bars, headings=(ranking.steering.unit, f"shift {how}", "nats", "verdict", "attention")
    )


def ranked_shifts(ranking: Ranking) -> list[Shift]:
    """The measured parts in the prompt's order, each kind apart."""
    kinds = ("word", "group", "phrase", "sentence")
    rows = sorted(ranking.measured, key=lambda row: (kinds.index(row.kind), row.part.spans))
    return [
        Shift(row_name(row), row.part.spans, row.held, row.verdict == "unclear")
        for row in rows
        if row.held
    ]


def answer_axis(run: Run, view: View, name: str, count: int | None = None) -> Axis:
    labels = [token_label(run, at) for at in range(run.prompt_length, len(run.tokens))[:count]]
    marked = (at for at in (view.answer_token(run), *view.chosen) if at is not None)
    return Axis(name, labels, marked=tuple(at for at in marked if at < len(labels)))


def shift_grid(run: Run, view: View, rows: Sequence[Shift], method: Method) -> Grid:
    """As wide as the reruns went."""
    count = max(len(row.held.kl) for row in rows)
    kl = [
        np.pad(row.held.kl, (0, count - len(row.held.kl)), constant_values=np.nan) for row in rows
    ]
    block, before = Block(np.stack(kl)), np.exp(run.logprobs)

    def chances(row: int, token: int) -> str:
        pair = before[token], np.exp(rows[row].held.logprobs[token])
        return " → ".join(f"{min(100 * chance, 99):.0f}" for chance in pair)

    return Grid(
        title="",
        rows=Axis(
            "masked" if method == "hide" else "deleted",
            [shorten(row.name, 28) for row in rows],
            faint=frozenset(at for at, row in enumerate(rows) if row.faint),
            marked=tuple(at for at, row in enumerate(rows) if row.spans == view.removal),
        ),
        columns=answer_axis(run, view, "answer token", count),
        block=block,
        scale=nats_scale("shift (nats)", block.peak),
        window=view.steering_window,
        cell_text=chances,
        cell_text_width=56,
        cell_text_key=", with its chance in %, before → after",
        aspect=None,
        largest_cell=(84, 72),
    )
