"""The figures of activation patching: the residual's map, the heads' atlas, and one patch."""

from dataclasses import replace

import numpy as np

from heedmap.arrays import Floats
from heedmap.attention.maps import Block
from heedmap.explain.circuits.patching import Patches, PatchGrid
from heedmap.figures.atlas import Atlas
from heedmap.figures.axis import Axis, with_positions
from heedmap.figures.bar_table import BarColumn, BarTable
from heedmap.figures.grid import Grid
from heedmap.figures.scale import Scale, share, signed_scale
from heedmap.report.patching import next_tokens, pair_label, restored_text, token_name


def positions_grid(patches: Patches, grid: PatchGrid) -> Grid:
    """For the residual stream, or the MLPs."""
    is_residual = grid is patches.residual
    values, scale = _coloured(patches, grid, least_top=1 if is_residual else 0.1)
    labels = [pair_label(patches, pair) for pair in range(len(patches.pairs))]
    changed = tuple(at for at, (a, b) in enumerate(patches.ids) if a != b)
    strongest = np.argsort(-np.nan_to_num(np.abs(values)).max(axis=0), kind="stable")[:8].tolist()
    positions = Axis(
        "position: A's token → B's, where they differ",
        with_positions(labels, (in_b for _, in_b in patches.pairs)),
        faint=frozenset(range(len(labels))) - {*changed, len(labels) - 1},
        favoured=(*changed, *strongest),
    )
    layers = Axis(
        f"layer: its {'input' if is_residual else 'MLP'} is patched",
        [str(layer) for layer in range(len(values))],
    )
    drawn = Grid("", positions, layers, Block(values.T), scale, aspect=None, largest_cell=(56, 30))
    return replace(drawn, whole_labels=True)


def heads_atlas(patches: Patches) -> Atlas:
    values, scale = _coloured(patches, patches.heads, least_top=0.01)
    return Atlas(len(values), values.shape[1], scale, values=values, numbered=True)


def chances_table(patches: Patches, grid: PatchGrid, place: tuple[int, int], rows: int) -> BarTable:
    """The next token's chances under one patch."""
    chances = next_tokens(patches, grid, place)
    wanted = (patches.answer[0], patches.rival)
    kept = sorted(chances, key=lambda token: token not in wanted)[:rows]
    tokens = [token for token in chances if token in kept]
    column = BarColumn("chance", [chances[token] for token in tokens], share, "attention", 1)
    names = [token_name(patches, token) for token in tokens]
    return BarTable("next token", names, [column], tokens.index(patches.answer[0]))


def _coloured(patches: Patches, grid: PatchGrid, least_top: float) -> tuple[Floats, Scale]:
    """Shares of a tiny gap would look large, so there the margin's own change is drawn."""
    if patches.hardly_differ:
        changes = grid.margins - np.float32(patches.margin_b)
        return changes, signed_scale("change of the margin", max(Block(changes).peak, 0.5))
    shares = patches.restored(grid)
    top = max(Block(shares).peak, least_top)
    return shares, Scale("margin restored", "signed", top, restored_text)
