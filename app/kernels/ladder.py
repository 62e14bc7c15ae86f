"""One product of square matrices, set up for each kernel of the matmul ladder."""

import time
from collections.abc import Sequence

import numpy as np

from heedmap.arrays import Floats
from heedmap.kernels.device import Device
from heedmap.kernels.multiply import multiply
from heedmap.kernels.records import Dispatch
from heedmap.kernels.resident import upload_linear
from heedmap.kernels.scratch import Rows, Scratch
from heedmap.model.matrix import make_matrix

NAIVE = "ladder/naive.wgsl"
TILED = "ladder/tiled.wgsl"
_TILE = 16  # as in both files


class SquareProduct:
    """left × right in float32, with seeded operands. `size` is a multiple of 128."""

    def __init__(self, device: Device, size: int) -> None:
        self.size = size
        self.flops = 2 * size**3
        self.left, self.right = np.random.default_rng(0).random((2, size, size), np.float32) - 0.5
        self._device = device
        self._space = Scratch(device)
        self._views = {
            "left": device.upload(self.left),
            "right": device.upload(self.right),
            "product": device.allocate(self.left.nbytes),
        }

    def textbook(self, file: str) -> list[Dispatch]:
        grid = (self.size // _TILE, self.size // _TILE, 1)
        return [self._space.dispatch(file, {}, {"size": self.size}, self._views, grid)]

    def tuned(self) -> list[Dispatch]:
        """Exactly as a pass multiplies, with the right operand kept as a model's weights are."""
        weights = make_matrix(np.ascontiguousarray(self.right.T), "full")
        linear = upload_linear(self._device, weights, None, gated=False)
        left, product = (
            Rows.within(self._views[name], self.size, self.size) for name in ("left", "product")
        )
        return list(multiply(self._space, left, linear, product))

    def compute(self, dispatches: Sequence[Dispatch]) -> Floats:
        """An element that the kernel fails to write is NaN, not the previous kernel's answer."""
        product = self._views["product"]
        self._device.write(product, np.full_like(self.left, np.nan))
        return self._device.submit(dispatches, [product])().view(np.float32).reshape(self.size, -1)

    def seconds(self, dispatches: Sequence[Dispatch], repeats: int = 1) -> float:
        """Of one product, from this many in a single submit."""
        started = time.perf_counter()
        self._device.submit([*dispatches] * repeats)()
        return (time.perf_counter() - started) / repeats
