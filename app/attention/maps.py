"""Any block of any attention map, from queries and keys. No model is needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.attention.gradient import AttentionGradient
from heedmap.engine.activations import Activations
from heedmap.errors import Check, never_cancel
from heedmap.model.config import has_head
from heedmap.runs.run import Run

GAP = -1  # in a list of tokens: a place that only the other wording fills
LARGEST_SIDE = 768  # cells; a larger map is max-pooled until it is zoomed into
_WEIGHTS_AT_ONCE = 1 << 21


class Target(NamedTuple):
    """One head, the mean of a layer's heads, or the mean of all."""

    layer: int | None = None
    head: int | None = None

    @classmethod
    def highest(cls, scores: Floats, layers: Sequence[int] = ()) -> "Target":
        """The head with the highest of these scores: [layer, head], of `layers` or else of all."""
        at, head = divmod(int(scores.argmax()), scores.shape[1])
        return cls(layers[at] if layers else at, head)

    def __str__(self) -> str:
        if self.layer is None:
            return "Mean of all heads"
        return f"Layer {self.layer} · " + ("mean" if self.head is None else f"head {self.head}")

    def is_signed(self, activations: Activations) -> bool:
        return self.layer in activations.signed_layers

    def title(self, activations: Activations) -> str:
        if self.is_signed(activations):
            return f"{self} · Gated DeltaNet, signed"
        mixed = self.layer is None and activations.signed_layers
        return "Mean of all softmax heads" if mixed else str(self)

    def lies_in(self, activations: Activations) -> bool:
        return has_head((self.layer or 0, self.head or 0), activations)


def shown_tokens(run: Run, fold: bool) -> Ints:
    """The indexes of the tokens that a map shows.

    Folding keeps the template's last token, whose row writes the answer's first.
    """
    tokens = run.tokens[: len(run.activations)]
    last = run.prompt_length - 1
    kept = [at for at, t in enumerate(tokens) if not fold or t.role != "template" or at == last]
    return np.array(kept, np.int64)


def attention_rows(
    activations: Activations, target: Target, rows: Ints, by_value: bool, check: Check
) -> Floats:
    """[row, key] for these rising rows, with keys up to the last of them."""
    if target.layer is not None and target.head is not None:
        return np.asarray(activations.weights(target.layer, rows, target.head, by_value)[0])
    layers = activations.softmax_layers if target.layer is None else [target.layer]
    total = np.zeros((len(rows), rows[-1] + 1), np.float32)
    for layer in layers:
        check()
        total += activations.weights(layer, rows, target.head, by_value).mean(axis=0)
    total /= len(layers)
    return total


def weighed_rows(
    activations: Activations, gradient: AttentionGradient, target: Target, rows: Ints, check: Check
) -> Floats:
    """As `attention_rows`, with each weight times its gradient. Several heads add up."""
    total = np.zeros((len(rows), rows[-1] + 1), np.float32)
    heads = range(activations.heads) if target.head is None else [target.head]
    for layer in range(activations.layers) if target.layer is None else [target.layer]:
        check()
        for head, weights in zip(heads, activations.weights(layer, rows, target.head), strict=True):
            total += weights * gradient.cells(layer, head, rows)
    return total


def reading(run: Run, row: int, target: Target, by_value: bool = False) -> Floats:
    """[key]: the share that one row gave to each token up to itself."""
    kept = None if by_value or target.is_signed(run.activations) else run.newest_read
    if kept is not None and row == kept.shape[-1] - 1:
        return _of_target(kept, run.activations, target)
    return attention_rows(run.activations, target, np.array([row]), by_value, never_cancel).ravel()


def answer_reading(run: Run, target: Target) -> Floats | None:
    """[key]: the mean of the rows that wrote the answer, once that is done."""
    if run.answer_read is None:
        return None
    if not target.is_signed(run.activations):
        return _of_target(run.answer_read, run.activations, target)
    rows = np.arange(run.prompt_length - 1, len(run.tokens) - 1)
    return np.pad(
        attention_rows(run.activations, target, rows, False, never_cancel).mean(0), (0, 1)
    )


def answer_shares(run: Run, keys: list[int]) -> Floats:
    """[layer, head]: the share of each softmax head's attention that these keys got; else NaN."""
    assert run.answer_read is not None
    activations, read = run.activations, run.answer_read[:, :, keys].sum(axis=2)
    shares = np.full((activations.layers, activations.heads), np.nan, np.float32)
    shares[activations.softmax_layers, : read.shape[1]] = read
    return shares


def _of_target(weights: Floats, activations: Activations, target: Target) -> Floats:
    """[key] from [softmax layer, head, key]."""
    layer = None if target.layer is None else activations.softmax_index(target.layer)
    chosen = weights[tuple(slice(None) if at is None else at for at in (layer, target.head))]
    mean: Floats = chosen.reshape(-1, weights.shape[-1]).mean(axis=0)
    return mean


class Plane(Protocol):
    """A square map whose exact values can be asked for, some rows at a time."""

    @property
    def size(self) -> int: ...

    @property
    def rows_at_once(self) -> int: ...

    def strip(self, rows: slice, check: Check) -> Floats:
        """[row, size]; NaN where there is nothing to draw."""


@dataclass(frozen=True, eq=False)
class AttentionPlane:
    activations: Activations
    target: Target
    by_value: bool
    tokens: Ints  # the token at each place of both axes, or GAP
    set_aside: tuple[int, ...] = ()  # tokens whose columns stay empty
    gradient: AttentionGradient | None = None  # to weigh each cell by

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def rows_at_once(self) -> int:
        heads = self.activations.heads if self.target.head is None else 1
        return max(1, _WEIGHTS_AT_ONCE // (heads * len(self.activations)))

    def strip(self, rows: slice, check: Check) -> Floats:
        tokens = self.tokens[rows]
        present = tokens != GAP
        if present.all():
            return self._rows(tokens, check)
        values = np.full((len(tokens), self.size), np.nan, np.float32)
        if present.any():
            values[present] = self._rows(tokens[present], check)
        return values

    def _rows(self, queries: Ints, check: Check) -> Floats:
        activations, target = self.activations, self.target
        if self.gradient:
            weights = weighed_rows(activations, self.gradient, target, queries, check)
        else:
            weights = attention_rows(activations, target, queries, self.by_value, check)
        values: Floats = weights.take(self.tokens, axis=1, mode="clip")
        np.copyto(values, np.float32("nan"), where=self.tokens > queries[:, None])
        if window := self._window():
            np.copyto(values, np.float32("nan"), where=self.tokens <= queries[:, None] - window)
        values[:, np.isin(self.tokens, (GAP, *self.set_aside))] = np.nan
        return values

    def _window(self) -> int | None:
        """How far the target's furthest-reaching layer reads, if not all the way."""
        if self.activations.recurrence:
            return None
        layers, at = self.activations.attention, self.target.layer
        windows = [layer.window or 0 for layer in (layers if at is None else [layers[at]])]
        return max(windows) if all(windows) else None


class Viewport(NamedTuple):
    """A part of a map, in cells."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, eq=False)
class Block:
    """Each value stands for pool × pool cells, and is the largest of them in magnitude."""

    values: Floats
    top: int = 0
    left: int = 0
    pool: int = 1
    rows_done: int = 0  # cells, from `top`
    complete: bool = True

    @property
    def peak(self) -> float:
        return float(np.fmax.reduce(np.abs(self.values), axis=None, initial=0))


def frame(size: int, window: Viewport | None) -> tuple[range, range, int]:
    """The rows, columns and pooling of the block that serves this window."""
    if window is None or size <= LARGEST_SIDE:
        window = Viewport(0, 0, size, size)
    span = max(window.right - window.left, window.bottom - window.top)
    pool = 1 << max(0, int(np.ceil(np.log2(span / LARGEST_SIDE))))
    step = 128 * pool  # coarse edges, so that a small pan needs no new block

    def around(start: float, stop: float) -> range:
        return range(max(0, int(start // step) * step), min(size, -int(-stop // step) * step))

    return around(window.top, window.bottom), around(window.left, window.right), pool


def render(
    plane: Plane,
    window: Viewport | None = None,
    earlier: Block | None = None,
    check: Check = never_cancel,
) -> Iterator[Block]:
    """The block after each strip. The rows of an `earlier` block of this plane are kept."""
    rows, columns, pool = frame(plane.size, window)
    values = np.full((-(-len(rows) // pool), -(-len(columns) // pool)), np.nan, np.float32)
    done = 0
    if earlier and (earlier.top, earlier.left, earlier.pool) == (rows.start, columns.start, pool):
        # Old rows have nothing in new columns only if those lie above the diagonal.
        width = earlier.values.shape[1]
        if (
            width >= values.shape[1]
            or columns.start + width * pool >= rows.start + earlier.rows_done
        ):
            kept = min(earlier.rows_done, len(rows)) // pool
            values[:kept, :width] = earlier.values[:kept, : values.shape[1]]
            done = kept * pool
    step = max(1, plane.rows_at_once // pool) * pool
    while done < len(rows):
        part = rows[done : done + step]
        strip = plane.strip(slice(part.start, part.stop), check)[:, columns.start : columns.stop]
        values[done // pool : -(-(done + len(part)) // pool)] = _pooled(strip, pool)
        done += len(part)
        if done < len(rows):
            yield Block(values, rows.start, columns.start, pool, done, complete=False)
    yield Block(values, rows.start, columns.start, pool, done)


def _pooled(strip: Floats, pool: int) -> Floats:
    if pool == 1:
        return strip
    padding = [(0, -size % pool) for size in strip.shape]
    cells = np.pad(strip, padding, constant_values=np.nan)
    cells = cells.reshape(len(cells) // pool, pool, -1, pool)
    highest = np.fmax.reduce(np.fmax.reduce(cells, axis=1), axis=-1)
    lowest = np.fmin.reduce(np.fmin.reduce(cells, axis=1), axis=-1)
    return np.asarray(np.where(-lowest > highest, lowest, highest))
