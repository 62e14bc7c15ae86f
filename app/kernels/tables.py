"""A batch in the form that kernels read: its shape, and small tables about its rows."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Floats
from heedmap.kernels.device import round_up
from heedmap.kernels.records import BufferView
from heedmap.kernels.scratch import Scratch, pad_rows, pad_step
from heedmap.model.config import Config
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import Site

_ROW_BYTES = 32
_PICK_BYTES = 16
_WRITE_BYTES = 20


@dataclass(frozen=True)
class Shape:
    """All that a pass's dispatches depend on. Everything else about a batch is in the tables."""

    rows: int
    picks: int  # the scored rows, then the reference rows
    reference_rows: int  # these wait in the residual's buffer, below the batch's own
    top: int
    chooser: int | None  # the first pick whose likeliest token stays on the device
    store: bool
    slots: bool
    slot_step: bool  # each branch is one token of a sequence that runs beside others
    resumes: bool
    layers: range | None
    keep_logits: bool
    reads: frozenset[Site]
    written: frozenset[Site]
    write_room: tuple[int, int]  # in bytes: for the table of writes, and for their values
    context: int  # no row reads more positions; it only sizes the attention of a step

    @classmethod
    def of(cls, batch: Batch, context: int) -> "Shape":
        references = 0 if batch.reference is None else len(batch.targets)
        picks = len(batch.branches) * len(batch.targets) + references
        written_rows = sum(len(rows) for _, rows in batch.writes)
        values = sum(4 * write.values.size for write, _ in batch.writes if write.values is not None)
        pad = pad_step if batch.is_step or batch.is_slot_step else pad_rows
        return cls(
            rows=pad(batch.rows),
            picks=pad_step(picks) if batch.has_slots or picks == 1 else pad_rows(picks),
            reference_rows=pad_rows(references),
            top=batch.top,
            chooser=len(batch.targets) - 1 if batch.chooses else None,
            store=batch.store,
            slots=batch.has_slots,
            slot_step=batch.is_slot_step,
            resumes=batch.residual is not None,
            layers=batch.layers,
            keep_logits=batch.keep_logits,
            reads=batch.reads,
            written=frozenset(write.site for write, _ in batch.writes),
            write_room=(_room(_WRITE_BYTES * (written_rows + 1)), _room(values)),
            context=context,
        )

    @property
    def is_step(self) -> bool:
        return self.store and self.rows == 1


class Tables:
    """The tables that describe a batch to the kernels.

    They all lie in one buffer, so that a pass costs the host a single write.
    """

    def __init__(self, space: Scratch, shape: Shape, config: Config) -> None:
        self._device = space.device
        self._shape = shape
        self._config = config
        rows = round_up(_ROW_BYTES * shape.rows, 256)
        picks = round_up(_PICK_BYTES * max(shape.picks, 1), 256)
        writes, values = shape.write_room
        self._whole = space.scratch("tables", rows + picks + writes + values)
        self.rows = self._whole.part(0, rows)
        self.picks = self._whole.part(rows, picks)
        self.writes = self._whole.part(rows + picks, writes)
        self.values = self._whole.part(rows + picks + writes, values)

    def write(self, batch: Batch) -> None:
        if batch.is_step and not (
            self._shape.written or batch.rivals or self._shape.reference_rows
        ):
            self._write_step(batch.branches[0], batch.targets[0] if batch.targets else 0)
            return
        writes, values = _write_tables(batch, self._config)
        tables: dict[BufferView, NDArray[Any]] = {
            self.rows: _row_table(batch, self._shape),
            self.picks: _pick_table(batch, self._shape),
            self.writes: writes,
            self.values: values,
        }
        data = b"".join(table.tobytes().ljust(view.size, b"\0") for view, table in tables.items())
        self._device.write(self._whole, np.frombuffer(data, np.uint8))

    def _write_step(self, branch: Branch, target: int) -> None:
        """One `Row` and one `Pick`, without the arrays that would take most of the time."""
        table = np.zeros(self.rows.size // 4 + 4, np.int32)
        table[:4] = branch.tokens[0], branch.shared, branch.shared, 1
        table[-4:] = 0, target, 0, -1
        self._device.write(self._whole, table)


def _row_table(batch: Batch, shape: Shape) -> NDArray[np.int32]:
    """`struct Row` of common/rows.wgsl. A padding row is token 0, alone in its branch."""
    table = np.zeros((shape.rows, 8), np.int32)
    table[: batch.rows, 0] = batch.tokens
    table[: batch.rows, 1] = batch.positions
    if batch.has_slots:
        own = table[: batch.rows]
        own[:, 2], own[:, 3], own[:, 5] = batch.slots[:, 2], 1, batch.slots[:, 1]
        own[:, 6] = batch.places - batch.positions
        own[:, 7] = np.repeat(batch.lengths, batch.lengths) > 1
        return table
    for branch, rows in batch.spans():
        table[rows, 2:4] = branch.shared, 1
        for row in branch.hidden:
            table[rows.start + row, 4] = 1
    return table


def _pick_table(batch: Batch, shape: Shape) -> NDArray[np.int32]:
    """`struct Pick` of common/picks.wgsl."""
    table = np.zeros((shape.picks, 4), np.int32)
    scored, targets = batch.scored_rows.size, np.arange(len(batch.targets))
    table[:scored, 0] = batch.scored_rows.ravel()
    table[:scored, 1] = batch.targets * len(batch.branches)
    table[:, 2] = np.arange(shape.picks)
    table[:scored, 3] = batch.rivals * len(batch.branches) or -1
    if batch.reference is not None:
        table[scored + targets, 0] = shape.rows + targets
        table[:scored, 2] = np.tile(scored + targets, len(batch.branches))
    return table


def _write_tables(batch: Batch, config: Config) -> tuple[NDArray[np.int32], Floats]:
    """`struct Write` of overwrite.wgsl for each run of neighbouring rows, and their values."""
    table, values, source = [], [np.empty(0, np.float32)], 0
    for write, rows in batch.writes:
        place = place_number(write.site, write.layer)
        whole = config.query_width if write.site == "z" else config.width
        quads = whole // (1 if write.head is None else config.heads_in(write.layer)) // 4
        for run in np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else ():
            start = -1 if write.values is None else source
            table.append((place, run[0], len(run), -1 if write.head is None else write.head, start))
            source += 0 if write.values is None else len(run) * quads
        if write.values is not None:
            values.append(write.values.reshape(len(rows) * quads * 4))
    return np.array(table, np.int32), np.concatenate(values, dtype=np.float32)


def place_number(site: Site, layer: int) -> int:
    """From 1, since zeros end the table of writes."""
    sites = get_args(Site)
    return 1 + layer * len(sites) + sites.index(site)


def _room(size: int) -> int:
    """A power of two, so that batches which write about as much share a plan."""
    return max(256, 1 << (size - 1).bit_length())
