"""The atlas's thumbnails on a GPU. It needs a run's queries and keys, and no model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Floats
from heedmap.kernels.device import Device
from heedmap.kernels.scratch import Scratch
from heedmap.model.config import TOKEN_LIMIT, LayerAttention
from heedmap.ops.attention import CellGrid

_LANES = 64  # as in pool_attention.wgsl
_ROWS_AT_ONCE = 2048  # so that no submit holds a weak GPU for long


class AttentionPooler:
    """Pools attention maps on the GPU. Not thread-safe, and neither is its device."""

    def __init__(self, device: Device) -> None:
        self._space = Scratch(device)

    def pool(
        self, queries: Floats, keys: Floats, factors: Floats, layer: LayerAttention, grid: CellGrid
    ) -> Floats:
        """[head, side, side]: the largest weight in each cell.

        queries and keys: [position, head, head_dim]. factors: [position, key head], by which
        weights are multiplied before each row is scaled to sum to 1.
        """
        space, device = self._space, self._space.device
        _, heads, head_dim = queries.shape
        shape = {"heads": heads, "kv_heads": keys.shape[1], "head_dim": head_dim, "cap": layer.cap}
        params = {"side": grid.side, "scale": layer.scale, "window": layer.window or TOKEN_LIMIT}
        places = np.stack([grid.positions, grid.row_cells], axis=1).astype(np.uint32)
        cells = np.zeros((heads, grid.side, grid.side), np.float32)
        views = {}

        def upload(**arrays: NDArray[Any]) -> None:
            for name, values in arrays.items():
                views[name] = space.scratch(name, values.nbytes)
                device.write(views[name], values)

        upload(keys=keys, factors=factors, key_cells=grid.key_cells.astype(np.uint32), cells=cells)
        for start in range(0, len(places), _ROWS_AT_ONCE):
            some = places[start : start + _ROWS_AT_ONCE]
            upload(places=some, queries=queries[some[:, 0]])
            counted, size = params | {"count": len(some)}, (-(-len(some) // _LANES), heads, 1)
            device.submit([space.dispatch("pool_attention.wgsl", shape, counted, views, size)])
        pooled = device.read(views["cells"].part(0, cells.nbytes))
        return pooled.view(np.float32).reshape(cells.shape)
