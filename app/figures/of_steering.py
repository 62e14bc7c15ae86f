"""The figures of steering: tints, the ranking, and the grid of words against answer tokens."""

import numpy as np

from heedmap.attention.maps import Block
from heedmap.explain.ranking import Ranked, Ranking
from heedmap.figures.axis import Axis
from heedmap.figures.bars import Bar, Bars
from heedmap.figures.grid import Grid
from heedmap.figures.of_attention import token_label
from heedmap.figures.prose import Tint
from heedmap.figures.scale import nats_scale
from heedmap.figures.view import View
from heedmap.runs.run import Run
from heedmap.text.wording import nats, percent

_STRENGTH = {"strong": 1.0, "weak": 0.6, "unclear": 0.28, None: 0.0}


def tints(ranking: Ranking, message: int) -> list[Tint]:
    """One message's tints, by steering.

    Sentences lie faintly under their words. A prompt of weak words never looks strong.
    """
    rows = [row for row in ranking.measured if row.kind in ("sentence", "word")]
    by_sentence_alone = all(row.kind == "sentence" for row in rows)
    found = []
    for kind, weight in (("sentence", 1 if by_sentence_alone else 0.35), ("word", 1)):
        alike = [row for row in rows if row.kind == kind]
        top = max([ranking.strong_from, *(row.kl or 0 for row in alike)])
        found += [
            Tint(*row.removal.spans[0][1:], weight * ((row.kl or 0) / top) ** 0.75)
            for row in alike
            if row.removal.message == message
        ]
    return found


def ranking_bars(run: Run, ranking: Ranking) -> Bars:
    finished = bool(run.steering and run.steering.complete)
    bars = [
        Bar(
            row.name,
            row.kl,
            ("not measured alone" if finished else "…") if row.kl is None else nats(row.kl),
            _STRENGTH[row.verdict],
            note=", ".join(row.notes),
            verdict=row.verdict or "",
            deep="" if row.removal.deep is None else nats(row.removal.deep),
            attention=percent(row.removal.attention),
        )
        for row in ranking.rows
    ]
    unit = run.steering.unit if run.steering else "word"
    heading = "shift when hidden (nats)" if run.hides_words else "shift without it (nats)"
    return Bars(bars, headings=(unit, heading), floor=ranking.floor)


def grid_rows(ranking: Ranking) -> list[Ranked]:
    """The measured parts in the prompt's order, each kind apart."""
    kinds = ("word", "group", "phrase", "sentence")
    return sorted(
        ranking.measured,
        key=lambda row: (kinds.index(row.kind), row.removal.spans),
    )


def answer_axis(run: Run, view: View, name: str) -> Axis:
    labels = [token_label(run, at) for at in range(run.prompt_length, len(run.tokens))]
    pointed = view.answer_token(run)
    return Axis(name, labels, marked=(() if pointed is None else (pointed,)) + view.chosen)


def steering_grid(run: Run, view: View, rows: list[Ranked]) -> Grid:
    effects = [row.removal.effect for row in rows if row.removal.effect]
    block = Block(np.stack([effect.kl for effect in effects]))
    before = np.exp(run.logprobs)

    def chances(row: int, token: int) -> str:
        pair = before[token], np.exp(effects[row].logprobs[token])
        return " → ".join(f"{min(100 * chance, 99):.0f}" for chance in pair)

    return Grid(
        title="",
        rows=Axis(
            "hidden" if run.hides_words else "removed",
            [row.name for row in rows],
            faint=frozenset(at for at, row in enumerate(rows) if row.verdict == "unclear"),
            marked=tuple(at for at, row in enumerate(rows) if row.removal.spans == view.removal),
        ),
        columns=answer_axis(run, view, "answer token"),
        block=block,
        scale=nats_scale("shift (nats)", block.peak),
        window=view.steering_window,
        cell_text=chances,
        cell_text_width=56,
        cell_text_key=", with its chance in %, before → after",
        aspect=None,
        largest_cell=(84, 72),
    )
