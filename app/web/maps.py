"""Every head's attention, packed small enough for a page.

A weight is one byte, the square root of it in 255 steps, so it is within 0.004. A row holds
[frame, layer, head, key up to that row], and is compressed alone. When the bytes run out, rows
are left out and heads never are. In a recurrent layer, a byte's last bit is its sign.
"""

import base64
import zlib
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.attention.maps import GAP, shown_tokens
from heedmap.explain.aligned_maps import Aligned
from heedmap.runs.run import Run
from heedmap.text.wording import label
from heedmap.web.document import Maps

BUDGET = 4_400_000  # characters, which leaves the rest of a page room under 5 MB
_LEAST_LEVEL = 6  # under 0.05%. Most weights of a long row are, and as zeros they take no room.


def run_maps(run: Run, title: str, token: int = 0, budget: int = BUDGET) -> Maps:
    """It opens on the row that writes this token of the answer."""
    labels = [label(each.text) for each in run.tokens]
    start = run.row_writing(token)
    return pack_maps(
        title,
        lambda row: run.activations.whole_row(row)[None],
        labels=[labels],
        start=(*_telling_head(run, start), start),
        budget=budget,
        folded=np.setdiff1d(range(len(labels)), _shown(run)).tolist(),
        signed=run.activations.signed_layers,
        sinks=run.sinks,
    )


def aligned_maps(aligned: Aligned, title: str) -> Maps:
    """Two runs of one shape on shared axes, and their difference."""
    a = aligned.runs[0]
    sides = list(zip(aligned.runs, aligned.tokens, strict=True))

    def row(place: int) -> Floats:
        weights = np.zeros((2, a.activations.layers, a.activations.heads, place + 1), np.float32)
        for frame, (run, tokens) in zip(weights, sides, strict=True):
            if tokens[place] != GAP:
                frame[..., tokens[: place + 1] != GAP] = run.activations.whole_row(tokens[place])
        return weights

    shown = np.any([np.isin(tokens, _shown(run)) for run, tokens in sides], axis=0)
    sinks = np.any([np.isin(tokens, run.sinks) for run, tokens in sides], axis=0)
    start = int(np.argmax(aligned.tokens[0] == a.row_writing(0)))
    moved = np.abs(np.diff(row(start), axis=0)[0])[..., (shown & ~sinks)[: start + 1]]
    return pack_maps(
        title,
        row,
        labels=[
            [None if at == GAP else label(run.tokens[at].text) for at in tokens]
            for run, tokens in sides
        ],
        start=(*divmod(int(moved.sum(axis=-1).argmax()), a.activations.heads), start),
        folded=np.flatnonzero(~shown).tolist(),
        sinks=np.flatnonzero(sinks).tolist(),
        signed=a.activations.signed_layers,
        sides=True,
    )


def pack_maps(
    title: str,
    read: Callable[[int], Floats],
    labels: Sequence[Sequence[str | None]],
    start: tuple[int, int, int],
    budget: int = BUDGET,
    signed: tuple[int, ...] = (),
    **data: Any,
) -> Maps:
    """`read` gives a row's weights. `start` is the layer, the head and the row to open on."""
    count, rows = len(labels[0]), {}
    for row in chain(range(start[2], count), reversed(range(start[2]))):
        weights = read(row)
        levels = np.rint(255 * np.sqrt(np.minimum(np.abs(weights), 1))).astype(np.uint8)
        levels[levels < _LEAST_LEVEL] = 0
        levels[:, signed] = levels[:, signed] & 254 | (
            weights[:, signed] < -((_LEAST_LEVEL / 255) ** 2)
        )
        packed = base64.b64encode(zlib.compress(levels.tobytes())).decode()
        if (budget := budget - len(packed)) < 0:
            break
        rows[row] = packed
    notes = ["Each row is a token, and shows how it shares its attention among those before it."]
    if data.get("sinks"):
        notes.append("Grey columns are attention sinks, which are left out of the colour scale.")
    if data.get("sides"):
        notes.append("In B − A, green cells get more attention in B, and purple ones in A.")
    if signed:
        notes.append(
            "Layers marked ± are Gated DeltaNet. Their weights are signed, and red ones subtract a "
            "token's value. Each of their rows is scaled so that its sizes add up to 100%. "
            "The other layers may have fewer heads, and leave the remaining tiles blank."
        )
    if len(rows) < count:
        kept = f"tokens {min(rows):,} to {max(rows):,}" if rows else "none"
        notes.append(
            f"To keep this page small, the rows of {count - len(rows):,} of the {count:,} tokens "
            f"are left out. It has every head for {kept}. A saved run (.heed) holds them all."
        )
    shape = {"layers": weights.shape[1], "heads": weights.shape[2], "signed": signed}
    return Maps(title, {"rows": rows, "labels": labels, "start": start, **shape, **data}, notes)


def _shown(run: Run) -> Ints:
    return shown_tokens(run, fold=not run.request.conversation.raw)


def _telling_head(run: Run, row: int) -> tuple[int, int]:
    """The head that reads one token of the user's text most from this row, neighbours aside."""
    typed = [
        at
        for at, token in enumerate(run.tokens[: max(row - 1, 0)])
        if token.role == "prompt" and at not in run.sinks
    ]
    peaks = run.activations.row(row)[..., typed].max(axis=-1, initial=0)
    at, head = divmod(int(peaks.argmax()), peaks.shape[1])
    return run.activations.softmax_layers[at], head
