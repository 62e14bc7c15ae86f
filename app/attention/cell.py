"""One cell of one head's map, taken apart. It needs only the run's queries and keys."""

import re
from dataclasses import dataclass, replace

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.activations import Activations
from heedmap.errors import InputError
from heedmap.model.config import Rope, has_head
from heedmap.model.rope import rotation_table
from heedmap.ops.attention import soft_cap

NO_SCORES = "A Gated DeltaNet layer has no scores to take apart. Choose a layer with a softmax."


@dataclass(frozen=True)
class Cell:
    layer: int
    head: int
    query: int  # the token that reads
    key: int  # the token that is read

    def lies_in(self, activations: Activations) -> bool:
        known = has_head((self.layer, self.head), activations)
        known &= self.layer not in activations.signed_layers
        return known and 0 <= self.key <= self.query < len(activations)

    def require_in(self, activations: Activations) -> None:
        if self.layer in activations.signed_layers:
            raise InputError(NO_SCORES)
        if not self.lies_in(activations):
            raise InputError(
                f"There is no such cell: this run has layers 0 to {activations.layers - 1}, heads "
                f"0 to {activations.queries.shape[2] - 1} and tokens 0 to {len(activations) - 1}."
            )


@dataclass(frozen=True, eq=False)
class CellAnatomy:
    cell: Cell
    query_vector: Floats  # [dimension], after rotation
    key_vector: Floats
    products: (
        Floats  # [dimension], with the layer's scale: they add up to the score, before any cap
    )
    scores: Floats  # [key] of the whole row, before the softmax; NaN outside a sliding window
    weights: Floats  # [key], after it
    # [key]: each score, minus what it would be if that key stood at the query's own position.
    # None unless the model is rotary.
    from_position: Floats | None


def parse_cell(text: str) -> Cell:
    found = re.fullmatch(r"\s*(\d{1,6})\.(\d{1,6}):(\d{1,6}):(\d{1,6})\s*", text)
    if not found:
        raise InputError(
            f"A cell (--cell) takes layer.head:query:key, such as 9.9:14:2; {text!r} is not that."
        )
    cell = Cell(*map(int, found.groups()))
    if cell.key > cell.query:
        raise InputError(f"Token {cell.query} cannot read token {cell.key}, which comes after it.")
    return cell


def dissect(activations: Activations, cell: Cell) -> CellAnatomy:
    cell.require_in(activations)
    at = activations.softmax_index(cell.layer)
    attention = activations.attention[at]
    group = activations.queries.shape[2] // activations.keys.shape[2]
    query = activations.queries[cell.query, at, cell.head]
    keys = activations.keys[: cell.query + 1, at, cell.head // group]
    scaled = query * np.float32(attention.scale)
    scores = soft_cap(keys @ scaled, attention.cap)
    if attention.window:
        scores[: -attention.window] = np.nan
    from_position = None
    if attention.rope:
        from_position = scores - soft_cap(
            _moved_to_last(keys, attention.rope) @ scaled, attention.cap
        )
    weights = activations.weights(cell.layer, np.array([cell.query]), cell.head)[0, 0]
    key = keys[cell.key]
    return CellAnatomy(cell, query, key, scaled * key, scores, weights, from_position)


def _moved_to_last(keys: Floats, rope: Rope) -> Floats:
    """Each key turned on by its distance from the last."""
    cos, sin = rotation_table(replace(rope, gain=1), len(keys))[::-1].swapaxes(0, 1)
    first, second = np.split(keys[:, : rope.size], 2, axis=1)
    return np.hstack([first * cos - second * sin, second * cos + first * sin, keys[:, rope.size :]])
