"""The figures of two wordings: aligned maps, the heads that changed, and the size of the shift."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from heedmap.arrays import Floats
from heedmap.attention.maps import GAP, Block, Plane
from heedmap.explain.aligned_maps import Aligned, DifferencePlane
from heedmap.explain.comparison import Comparison, Pair, shifts
from heedmap.explain.differences import changed_stretches
from heedmap.explain.two_models import ModelComparison, differs
from heedmap.figures.atlas import Atlas
from heedmap.figures.axis import Axis
from heedmap.figures.bars import Bar, Bars
from heedmap.figures.grid import Grid
from heedmap.figures.of_attention import (
    READ,
    READER,
    brightest_columns,
    map_scale,
    places_of,
    token_label,
    with_selection,
)
from heedmap.figures.of_heads import uneven
from heedmap.figures.prose import Tint
from heedmap.figures.scale import Scale
from heedmap.figures.view import View
from heedmap.report.comparison import verdict_table
from heedmap.report.two_models import causes_table
from heedmap.text.table import BarCell
from heedmap.text.wording import nats

_LONG_STRETCH = 40  # characters
_SWAP = " → "
_SIDES = ("side_a", "side_b")
# The pointer changes the head at every move, and thousands of labels would be made anew.
_kept_axes: WeakKeyDictionary[Aligned, dict[tuple[int, ...], Axis]] = WeakKeyDictionary()


def planes_of(aligned: Aligned, view: View) -> list[Plane]:
    a, b = (aligned.plane(side, view.target, view.by_value, view.hide_sinks) for side in (0, 1))
    return [DifferencePlane(a, b, aligned.comparable)] if view.compare == "difference" else [a, b]


def compared_maps(aligned: Aligned, view: View, blocks: Sequence[Block]) -> list[Grid]:
    """One grid or, side by side, two. A and B always share one colour scale."""
    peak = max(block.peak for block in blocks)
    scale = map_scale(aligned.runs[0], view, peak)

    def grid(name: str, block: Block, sides: tuple[int, ...] = (0, 1)) -> Grid:
        kept = _kept_axes.setdefault(aligned, {})
        rows = kept[sides] = kept.get(sides) or _axis(aligned, sides)
        bands = {
            place
            for side in (sides if view.hide_sinks else ())
            for place in places_of(aligned.tokens[side], aligned.set_aside(side))
        }
        title = f"{view.target.title(aligned.runs[0].activations)} · {name}"
        # A slanted label has no room for both tokens of a swap.
        labels = [text.partition(_SWAP)[0] for text in rows.labels]
        favoured = rows.favoured + brightest_columns(blocks[0])
        columns = replace(rows, name=READ, labels=labels, favoured=favoured)
        return Grid(title, rows, columns, block, scale, set_aside=tuple(bands), whole_labels=True)

    if view.compare == "difference":
        scale = replace(scale, name="more in A  ←  →  more in B", ramp="difference")
        grids = [grid("B − A", blocks[0])]
    elif view.compare == "wipe":
        grids = [replace(grid("A beside B", blocks[0]), wipe=(blocks[1], _divider(aligned, view)))]
    else:
        grids = [grid("A", blocks[0], (0,)), grid("B", blocks[1], (1,))]
    return follow(grids, aligned, view)


def follow(grids: Sequence[Grid], aligned: Aligned, view: View) -> list[Grid]:
    """The same maps under another selection, zoom or divider."""
    run, tokens = aligned.runs[view.side], aligned.tokens[view.side]
    return [
        replace(
            with_selection(grid, run, view, tokens),
            wipe=grid.wipe and (grid.wipe[0], _divider(aligned, view)),
        )
        for grid in grids
    ]


def on_maps(comparison: Pair, view: View) -> View:
    """Where B is read over A's answer, the tokens of B's own answer are not on the maps."""
    if view.side == 0 or view.own_answers or not comparison.crossed or comparison.parts_at is None:
        return view
    parted = comparison.b.prompt_length + comparison.parts_at
    row, column = (None if at is None or at >= parted else at for at in (view.row, view.column))
    return replace(view, row=row, column=column)


def change_atlas(comparison: Pair, changes: Floats, view: View) -> Atlas:
    layers, heads = changes.shape
    scale = Scale("change", "attention", float(changes.max()))
    counts = [[comparison.a.activations.heads_in(layer)] for layer in range(layers)]
    return Atlas(
        layers,
        heads,
        scale,
        values=np.where(np.arange(heads) < counts, changes, np.float32("nan")),
        selected=view.target,
        off=comparison.a.request.heads_off,
        layout=uneven(comparison.a),
    )


def shift_bars(comparison: Comparison) -> Bars:
    rows = shifts(comparison).items()
    bars = [Bar(name, kl, (nats(kl),), faint=at > 0) for at, (name, kl) in enumerate(rows)]
    return Bars(bars, headings=("over A's answer", "shift", "nats"))


def change_bars(comparison: Comparison) -> Bars:
    """Each difference by itself, where there are several and they matter."""
    table = verdict_table(comparison)
    bars = [
        Bar(str(name), cell.share, (str(cell),))
        for name, cell in table.rows
        if isinstance(cell, BarCell)
    ]
    return Bars(bars, headings=("change", "", table.columns[-1]) if bars else ())


def model_bars(comparison: ModelComparison) -> Bars:
    """Each cause in both models."""
    table = causes_table(comparison)
    bars = [
        Bar(name, None, tuple(cells), faint=not differs(*pair))
        for (name, *cells), pair in zip(table.rows, comparison.causes, strict=True)
    ]
    return Bars(bars, headings=(table.columns[0], "", *table.columns[1:]) if bars else ())


def change_tints(comparison: Pair, side: int, message: int) -> list[Tint]:
    """One message's changed words or, where no word differs at all, its changed tokens."""
    spans = [(start, end) for at, start, end in comparison.changed[side] if at == message]
    if not any(comparison.changed):
        matched = {pair[side] for pair in comparison.alignment}
        tokens = enumerate((comparison.a, comparison.b)[side].tokens)
        spans = [(t.start, t.end) for at, t in tokens if t.message == message and at not in matched]
    text = (comparison.a, comparison.b)[side].request.conversation.messages[message].content
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        follows = joined and not text[joined[-1][1] : start].strip(" ,")
        joined.append((joined.pop()[0] if follows else start, end))
    return [Tint(*span, 0.7, _SIDES[side]) for span in joined]


def answer_tints(answer: str, other: str, side: int) -> list[Tint]:
    """What this answer says and the other does not. A long stretch is paler, so that it reads."""
    return [
        Tint(start, end, 0.55 if end - start < _LONG_STRETCH else 0.2, _SIDES[side])
        for start, end in _own_stretches(answer, other)
    ]


@lru_cache(maxsize=8)
def _own_stretches(text: str, other: str) -> list[tuple[int, int]]:
    return changed_stretches(text, other)[0]


def place_label(aligned: Aligned, place: int, sides: tuple[int, ...] = (0, 1)) -> str:
    tokens = ((aligned.runs[side], int(aligned.tokens[side][place])) for side in sides)
    names = dict.fromkeys(token_label(run, token) for run, token in tokens if token != GAP)
    return (_SWAP if aligned.swapped[place] else " | ").join(names)


def _divider(aligned: Aligned, view: View) -> float:
    """Until it is dragged, it stands where both sides' changed words show."""
    if view.wipe is not None:
        return view.wipe
    in_a, in_b = aligned.tokens
    halves = np.flatnonzero(aligned.swapped) + 0.5
    places = [*halves, *np.flatnonzero(in_a == GAP), *np.flatnonzero(in_b == GAP) + 1]
    return float(places[0] / len(in_a)) if places and view.window is None else 0.5


def _axis(aligned: Aligned, sides: tuple[int, ...]) -> Axis:
    labels, faint, only_in = [], set(), {}
    for place, pair in enumerate(zip(*(t.tolist() for t in aligned.tokens), strict=True)):
        present = [side for side in sides if pair[side] != GAP]
        alike = len({aligned.runs[side].tokens[pair[side]].id for side in present}) == 1
        first = (aligned.runs[present[0]], pair[present[0]]) if alike else None
        labels.append(token_label(*first) if first else place_label(aligned, place, sides))
        if len(present) == 1 and (GAP in pair or aligned.swapped[place]):
            only_in[place] = present[0]
        if all(aligned.runs[side].tokens[pair[side]].role != "prompt" for side in present):
            faint.add(place)
    swapped = tuple(np.flatnonzero(aligned.swapped).tolist())
    return Axis(READER, labels, frozenset(faint), only_in, favoured=swapped)
