"""The figure of one cell of a map: why the head looks there, and what it then promotes."""

from collections.abc import Sequence

import numpy as np

from heedmap.attention.cell import Cell, CellAnatomy, dissect
from heedmap.attention.maps import reading
from heedmap.explain.circuits.inspection import Promotion, explain_cell, promotion_at
from heedmap.figures.axis import with_positions
from heedmap.figures.bar_table import BarColumn, BarTable
from heedmap.figures.of_attention import most_read, token_label
from heedmap.figures.page import Band, fixed_band, text_band
from heedmap.figures.prose import Prose
from heedmap.figures.scale import share
from heedmap.figures.vectors import Vectors
from heedmap.figures.view import View
from heedmap.runs.run import Run
from heedmap.text.wording import spaced_label

_NARROW = 480


def chosen_cell(run: Run, view: View) -> Cell | None:
    """The cell that the view points at.

    With no row, the one that writes the answer; with no key, the one that the row reads most.
    """
    layer, head = view.target
    query = run.prompt_length - 1 if view.row is None else view.row
    if layer is None or head is None or not Cell(layer, head, query, 0).lies_in(run.activations):
        return None
    if view.column is not None and view.column <= query:
        return Cell(layer, head, query, view.column)
    strongest = most_read(run, view, reading(run, query, view.target), 1)
    return Cell(layer, head, query, (strongest or [0])[0])


def cell_bands(run: Run, cell: Cell, rows: int) -> list[Band]:
    """The parts of a cell's figure. Its tables have at most this many rows."""
    anatomy, promotion = dissect(run.activations, cell), promotion_at(run, cell)
    vectors = Vectors(
        {"query": anatomy.query_vector, "key": anatomy.key_vector, "product": anatomy.products}
    )
    tables = [_row_table(run, anatomy, rows)]
    if promotion and promotion.promotes:
        tables.append(_promotion_table(promotion, rows))
    return [
        text_band(Prose(explain_cell(run, anatomy), size=13)),
        fixed_band(vectors, vectors.height, stretches=True),
        _side_by_side(tables),
    ]


def _side_by_side(tables: Sequence[BarTable]) -> Band:
    alone = [fixed_band(table, table.height) for table in tables]
    if len(tables) == 1:
        return alone[0]
    height = max(table.height for table in tables)
    parts = list(zip(tables, (0.66, 0.34), strict=True))
    return Band(parts, lambda _: height, narrow=(_NARROW, alone))


def _row_table(run: Run, anatomy: CellAnatomy, rows: int) -> BarTable:
    """The row's highest scores and the cell's own, in the order of the text."""
    readable = np.flatnonzero(~np.isnan(anatomy.scores)).tolist()
    keys = sorted(readable, key=lambda at: (at != anatomy.cell.key, -anatomy.scores[at]))[:rows]
    keys.sort()
    labels = [token_label(run, at) for at in range(len(anatomy.scores))]
    names = with_positions(labels, range(len(labels)))
    columns = [BarColumn("score", anatomy.scores[keys].tolist())]
    if anatomy.from_position is not None:
        columns.append(BarColumn("from position", anatomy.from_position[keys].tolist()))
    columns.append(BarColumn("weight", anatomy.weights[keys].tolist(), share, "attention", 1))
    marked = keys.index(anatomy.cell.key) if anatomy.cell.key in keys else None
    heading = "key" if len(keys) == len(readable) else f"top {len(keys)} keys"
    return BarTable(heading, [names[at] for at in keys], columns, marked)


def _promotion_table(promotion: Promotion, rows: int) -> BarTable:
    lowered = min(rows // 3, len(promotion.suppresses))
    tokens = [*promotion.promotes[: rows - lowered], *reversed(promotion.suppresses[:lowered])]
    column = BarColumn("logit added", [token.logit for token in tokens])
    return BarTable("its output", [spaced_label(token.text) for token in tokens], [column])
