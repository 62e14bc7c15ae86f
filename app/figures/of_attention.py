"""The figures of a run's attention: the large map, and what one token read."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import regex

from heedmap.arrays import Floats, Ints
from heedmap.attention.gradient import AttentionGradient
from heedmap.attention.maps import AttentionPlane, Block, shown_tokens
from heedmap.explain.answer_words import is_spelt_out
from heedmap.explain.circuits.mattered import WeighAttention
from heedmap.explain.parts import tokens_of
from heedmap.figures.axis import Axis, with_positions
from heedmap.figures.bars import Bar, Bars
from heedmap.figures.grid import Grid
from heedmap.figures.scale import Scale, signed_scale, weight_text
from heedmap.figures.view import View
from heedmap.runs.run import Run
from heedmap.text.wording import label, percent, shorten

READER, READ = "while it reads this…", "…it looks back at this"
_LETTERS = regex.compile(r"\p{WB=ALetter}+")
_LETTERS_AT_END = regex.compile(r"(?r)\p{WB=ALetter}+\Z")


def set_aside(run: Run, view: View) -> tuple[int, ...]:
    return run.sinks if view.hide_sinks else ()


def plane_of(run: Run, view: View) -> AttentionPlane:
    tokens, gradient = shown_tokens(run, view.fold), gradient_of(run, view)
    aside = () if gradient else set_aside(run, view)  # Weighed by the gradient, a sink fades.
    return AttentionPlane(run.activations, view.target, view.by_value, tokens, aside, gradient)


def gradient_of(run: Run, view: View) -> AttentionGradient | None:
    return run.result(view.question(run, WeighAttention)) if view.by_gradient else None


def attention_name(view: View) -> str:
    return "value-weighted attention" if view.by_value else "attention"


def map_scale(run: Run, view: View, top: float) -> Scale:
    if view.target.is_signed(run.activations):
        name = "signed share, by value" if view.by_value else "signed weight"
        return Scale(name, "weights", top, weight_text, root=spreads_thin(run))
    return Scale(attention_name(view), "attention", top, root=spreads_thin(run))


def reading_text(run: Run, view: View, weight: float) -> str:
    return weight_text(weight) if view.target.is_signed(run.activations) else percent(weight)


def spreads_thin(run: Run) -> bool:
    """Whether the prompt is long enough to need a square-root scale.

    Over many tokens most shares are tiny, and only a square-root scale shows them.
    """
    return run.prompt_length > 128


def token_label(run: Run, index: int) -> str:
    token = run.tokens[index]
    if (
        token.role == "answer"
        and token is run.tokens[-1]
        and token.start == token.end
        and not token.partial
    ):
        return "(end)"
    # Each piece of a character shows the whole character, and a mark that it is a piece.
    return f"{label(token.text)}·" if token.partial else label(token.text)


def token_in_word(run: Run, index: int) -> str:
    """For a sentence: a piece of a word comes with the rest of it, as in “(Bisc)uit”."""
    token = run.tokens[index]
    if (
        token.role == "template"
        or token.partial
        or is_spelt_out(run)
        or not _LETTERS.fullmatch(token.text.lstrip(" "))
    ):
        return shorten(token_label(run, index), 20)
    in_message = token.message is not None
    text = (
        run.request.conversation.messages[token.message or 0].content if in_message else run.answer
    )
    piece = token.text.lstrip(" ")
    before = _LETTERS_AT_END.search(text[: token.end - len(piece)])
    after = _LETTERS.match(text, token.end)
    parts = f"({before[0]})" if before else "", piece, f"({after[0]})" if after else ""
    return shorten("".join(parts), 28)


def places_of(tokens: Ints, wanted: Iterable[int | None]) -> tuple[int, ...]:
    found = (np.flatnonzero(tokens == token).tolist() for token in wanted if token is not None)
    return tuple(place for places in found for place in places)


def marked_columns(run: Run, view: View) -> list[int]:
    if view.column is not None:
        return [view.column]
    return tokens_of(run, view.removal) if view.removal else []


def token_axis(run: Run, tokens: Ints) -> Axis:
    listed = tokens.tolist()
    faint = frozenset(at for at, token in enumerate(listed) if run.tokens[token].role != "prompt")
    return Axis(READER, [token_label(run, token) for token in listed], faint)


def head_map(
    run: Run, view: View, plane: AttentionPlane, block: Block, rows: Axis | None = None
) -> Grid:
    """The large map, as a grid. `rows` saves labelling the same tokens again for another head."""
    rows = rows or token_axis(run, plane.tokens)
    scale = map_scale(run, view, block.peak)
    if plane.gradient:
        scale = signed_scale("attention × gradient", block.peak)
    grid = Grid(
        title=plane.target.title(run.activations),
        rows=rows,
        columns=rows.changed(name=READ, favoured=brightest_columns(block)),
        block=block,
        scale=scale,
        set_aside=places_of(plane.tokens, plane.set_aside),
    )
    return with_selection(grid, run, view, plane.tokens)


def brightest_columns(block: Block) -> tuple[int, ...]:
    """The columns that get most attention.

    Their labels are the ones that people look for. A pooled column has no one token.
    """
    if block.pool > 1:
        return ()
    totals = np.nansum(np.abs(block.values), axis=0)
    return tuple((block.left + ranked(totals)[:8]).tolist())


def with_selection(grid: Grid, run: Run, view: View, tokens: Ints) -> Grid:
    rows, columns = places_of(tokens, [view.row]), places_of(tokens, marked_columns(run, view))
    return replace(
        grid,
        window=view.window,
        rows=grid.rows.changed(marked=rows),
        columns=grid.columns.changed(marked=columns[:12], stressed=_read_most(grid.block, rows)),
    )


def _read_most(block: Block, rows: tuple[int, ...]) -> tuple[int, ...]:
    """The strongest column of each of these rows. A pooled column has no one token."""
    inside = [row - block.top for row in rows if 0 <= row - block.top < len(block.values)]
    strongest = (
        np.argmax(np.abs(np.nan_to_num(block.values[row]))) for row in inside if block.pool == 1
    )
    return tuple(block.left + int(column) for column in strongest)


def on_paper(grid: Grid, positions: Ints) -> Grid:
    """The grid for an export: with the field's names for its axes, and positions for repeats."""
    labels = with_positions(grid.rows.labels, positions.tolist())
    return replace(
        grid,
        rows=replace(grid.rows, name="query: the token that reads", labels=labels),
        columns=replace(grid.columns, name="key: the earlier token that it reads", labels=labels),
        whole_labels=True,
    )


def ranked(values: Floats) -> Ints:
    return np.argsort(-values, axis=None, kind="stable")


def reading_title(run: Run, view: View) -> str:
    if view.row is None:
        return "Over the answer, raw weights" if view.by_value else "Over the answer, it read"
    if view.answer_token(run) is None:
        return f"At “{shorten(token_label(run, view.row), 14)}”, it read"
    return f"To write “{shorten(token_label(run, view.row + 1), 14)}”, it read"


def reading_bars(run: Run, view: View, weights: Floats, count: int) -> Bars:
    """The tokens that one row read most. Sinks always have their share shown."""
    text = partial(reading_text, run, view)
    bars = [
        Bar(token_label(run, index), abs(float(weights[index])), (text(weights[index]),))
        for index in most_read(run, view, weights, count)
    ]
    for name, tokens in _summed(run, view, len(weights)).items():
        if tokens:
            bars.append(Bar(name, None, (text(float(weights[tokens].sum())),), faint=True))
    return Bars(bars, "attention")


def most_read(run: Run, view: View, weights: Floats, count: int) -> list[int]:
    listed = np.abs(weights)
    for tokens in _summed(run, view, len(weights)).values():
        listed[tokens] = -1
    return [index for index in ranked(listed)[:count].tolist() if listed[index] >= 0]


def _summed(run: Run, view: View, seen: int) -> dict[str, list[int]]:
    sinks = [token for token in run.sinks if token < seen]
    folded = enumerate(run.tokens[:seen] if view.fold else ())
    template = [at for at, token in folded if token.role == "template" and at not in sinks]
    return {"sinks": sinks, "template": template}
