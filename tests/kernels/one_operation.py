"""A single operation on both back ends, from the same input and into poisoned memory."""

from dataclasses import replace

import numpy as np

from heedmap.errors import never_cancel
from heedmap.kernels.backend import WgslBackend
from heedmap.kernels.scratch import Rows
from heedmap.kernels.tables import Shape
from heedmap.kernels.wgsl_ops import WgslOps
from heedmap.model.matrix import make_matrix
from heedmap.reference import forward as numpy_ops
from heedmap.reference.backend import NumpyBackend
from tests.kernels.twins import poison_scratch, random_model, random_rows, read_rows


def config_of(shape="small-llama", **changes):
    return replace(random_model(shape).config, **changes)


class Bench:
    """Its makers give pairs: the thing for WGSL, and the same for NumPy."""

    def __init__(self, device, config, batch):
        self.device, self.batch = device, batch
        self._backends = wgsl, _ = WgslBackend(config, device), NumpyBackend(config)
        seen = max(branch.shared + len(branch.tokens) for branch in batch.branches)
        wgsl.reserve(seen)
        self.space, self.state, self.shape = wgsl.space, wgsl.state, Shape.of(batch, seen)
        self.numpy_state = numpy_ops.NumpyState(config)
        self.wgsl = WgslOps(self.space, self.state, self.shape)
        self.numpy = numpy_ops.NumpyOps(self.numpy_state, batch, never_cancel)

    def rows(self, values):
        padded = np.pad(values, ((0, self.shape.rows - len(values)), (0, 0)))
        return Rows.within(self.device.upload(padded), *padded.shape), values.copy()

    def linear(self, weights, precision="full", biased=False, gated=False):
        matrix = make_matrix(weights, precision)
        bias = random_rows(len(weights)) if biased else None
        return tuple(backend.keep_linear(matrix, bias, gated) for backend in self._backends)

    def norm(self, size, shifted=False, seed=0):
        gain = 1 + random_rows(size, seed=seed) / 4
        shift = random_rows(size, seed=seed + 1) if shifted else None
        return tuple(backend.keep_norm(gain, shift) for backend in self._backends)

    def fill_cache(self, layer, positions):
        """Past those positions it holds NaN, which no kernel may let in."""
        config = self.state.config
        held = np.full((self.state.positions, 2, config.kv_heads, config.head_dim), np.nan)
        held[:positions] = random_rows(positions, *held.shape[1:])
        self.device.write(self.state.cache[layer], held.astype(np.float32))
        self.numpy_state.keys[layer, :positions] = held[:positions, 0]
        self.numpy_state.values[layer, :positions] = held[:positions, 1]

    def run(self, operation, *pairs):
        """The result on WGSL, and on NumPy."""
        result = getattr(self.wgsl, operation)(*(pair[0] for pair in pairs))
        poison_scratch(self.space)
        self.wgsl.tables.write(self.batch)
        self.device.submit(self.wgsl.dispatches)()
        with np.errstate(all="ignore"):
            expected = getattr(self.numpy, operation)(*(pair[1] for pair in pairs))
        return read_rows(self.device, result, len(expected)), expected

    @property
    def files(self):
        return [dispatch.kernel.file for dispatch in self.wgsl.dispatches]


def both(value):
    return value, value
