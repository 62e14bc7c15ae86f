"""A GPU for the atlas of long runs, apart from the model's so that neither waits for the other."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.activations import Activations
from heedmap.engine.backends import open_own_device
from heedmap.errors import DeviceError
from heedmap.ops.attention import CellGrid

if TYPE_CHECKING:
    from heedmap.kernels.pooling import AttentionPooler


class GpuAtlas:
    """Pools the atlas's thumbnails on the GPU.

    For one thread. It opens its device when first needed, and gives up after any failure.
    """

    def __init__(self) -> None:
        self._failed = False

    def pool(
        self, activations: Activations, layer: int, by_value: bool, grid: CellGrid
    ) -> Floats | None:
        """[head, side, side]: the largest weight in each cell. None if the CPU must do it."""
        if layer in activations.signed_layers:
            return None
        layer = activations.softmax_index(layer)
        queries, keys = activations.queries[:, layer], activations.keys[:, layer]
        if self._failed or queries.shape[-1] % 4:
            return None
        norms = activations.value_norms[:, layer]
        factors = norms if by_value else np.ones_like(norms)
        try:
            return self._pooler.pool(queries, keys, factors, activations.attention[layer], grid)
        except DeviceError:
            self._failed = True
            return None

    @cached_property
    def _pooler(self) -> "AttentionPooler":
        from heedmap.kernels.pooling import (
            AttentionPooler,  # Only a GPU's user waits for wgpu to load.
        )

        return AttentionPooler(open_own_device())
