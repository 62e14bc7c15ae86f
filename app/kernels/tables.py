"""A batch in the form that kernels read: its shape, and small tables about its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.kernels.device import round_up
from app.kernels.records import View
from app.kernels.workspace import Workspace, pad_rows
from app.model.config import Config
from app.ops.batch import Batch

_ROW_BYTES = 20
_PICK_BYTES = 12


@dataclass(frozen=True)
class Shape:
    """All that a pass's dispatches depend on. Everything else about a batch is in the tables."""

    rows: int
    picks: int  # the scored rows, then the reference rows
    reference_rows: int  # these wait in the residual's buffer, below the batch's own
    top: int
    chooser: int | None  # the pick whose likeliest token stays on the device
    store: bool
    resumes: bool
    layers: range | None
    keep_logits: bool
    context: int  # no row reads more positions; it only sizes the attention of a step

    @classmethod
    def of(cls, batch: Batch, context: int) -> "Shape":
        references = 0 if batch.reference is None else len(batch.targets)
        picks = len(batch.branches) * len(batch.targets) + references
        return cls(
            rows=1 if batch.is_step else pad_rows(batch.rows),
            picks=1 if picks == 1 else pad_rows(picks),
            reference_rows=pad_rows(references),
            top=batch.top,
            chooser=len(batch.targets) - 1 if batch.store and batch.targets else None,
            store=batch.store,
            resumes=batch.residual is not None,
            layers=batch.layers,
            keep_logits=batch.keep_logits,
            context=context,
        )

    @property
    def is_step(self) -> bool:
        return self.rows == 1


class Tables:
    """All three lie in one buffer, so that a pass costs the host a single write."""

    def __init__(self, space: Workspace, shape: Shape, config: Config) -> None:
        self._device = space.device
        self._shape = shape
        self._config = config
        bits = (shape.rows + 1) * config.layers * config.heads
        sizes = (_ROW_BYTES * shape.rows, _PICK_BYTES * shape.picks, -(-bits // 8))
        rows, picks, heads_off = (round_up(max(size, 1), 256) for size in sizes)
        self._whole = space.scratch("tables", rows + picks + heads_off)
        self.rows = self._whole.part(0, rows)
        self.picks = self._whole.part(rows, picks)
        self.heads_off = self._whole.part(rows + picks, heads_off)

    def write(self, batch: Batch) -> None:
        tables: dict[View, NDArray[Any]] = {
            self.rows: _row_table(batch, self._shape),
            self.picks: _pick_table(batch, self._shape),
            self.heads_off: _heads_off_table(batch, self._config),
        }
        data = b"".join(table.tobytes().ljust(view.size, b"\0") for view, table in tables.items())
        self._device.write(self._whole, np.frombuffer(data, np.uint8))


def _row_table(batch: Batch, shape: Shape) -> NDArray[np.int32]:
    """`struct Row` of common/rows.wgsl. A padding row is token 0, alone in its branch."""
    table = np.zeros((shape.rows, 5), np.int32)
    table[: batch.rows, 0] = batch.tokens
    table[: batch.rows, 1] = batch.positions
    for number, (branch, rows) in enumerate(batch.spans(), 1):
        table[rows, 2:4] = branch.shared, number
        for row in branch.hidden:
            table[rows.start + row, 4] = 1
    return table


def _pick_table(batch: Batch, shape: Shape) -> NDArray[np.int32]:
    """`struct Pick` of common/picks.wgsl."""
    table = np.zeros((shape.picks, 3), np.int32)
    scored, targets = batch.scored_rows.size, np.arange(len(batch.targets))
    table[:scored, 0] = batch.scored_rows.ravel()
    table[:scored, 1] = batch.targets * len(batch.branches)
    table[:, 2] = np.arange(shape.picks)
    if batch.reference is not None:
        table[scored + targets, 0] = shape.rows + targets
        table[:scored, 2] = np.tile(scored + targets, len(batch.branches))
    return table


def _heads_off_table(batch: Batch, config: Config) -> NDArray[np.uint8]:
    """One bit for each [branch, layer, head]. Branch 0 is the padding."""
    off = np.zeros((len(batch.branches) + 1, config.layers, config.heads), np.bool_)
    for number, branch in enumerate(batch.branches, 1):
        for layer, head in branch.heads_off:
            off[number, layer, head] = True
    return np.packbits(off, bitorder="little")
