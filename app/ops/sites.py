"""Named places in a layer, which a batch can read and a branch can overwrite."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from heedmap.arrays import Floats
from heedmap.model.config import Config, Head

if TYPE_CHECKING:
    from heedmap.ops.batch import Batch

Site = Literal["resid_pre", "z", "mlp_out"]
"""A layer's input; its heads' outputs side by side; what its feed-forward block adds."""


@dataclass(frozen=True, eq=False)
class Write:
    """Values that replace those of a site. Where two writes overlap, the later one stays."""

    site: Site
    layer: int
    values: Floats | None = None  # [row, column]; None: zeros
    rows: tuple[int, ...] | None = None  # indexes into the branch's tokens; None: all
    head: int | None = None  # for z: only this head's columns


@lru_cache
def knock_outs(heads: frozenset[Head]) -> tuple[Write, ...]:
    return tuple(Write("z", layer, head=head) for layer, head in sorted(heads))


def overwrite(batch: "Batch", site: Site, layer: int, rows: Floats, config: Config) -> None:
    """Apply the batch's writes at this place to its rows, which are in the host's memory."""
    head_dim = config.query_width // config.heads_in(layer)
    for write, written in batch.writes:
        if (write.site, write.layer) == (site, layer):
            part = rows if write.head is None else rows[:, write.head * head_dim :][:, :head_dim]
            part[written] = 0 if write.values is None else write.values
