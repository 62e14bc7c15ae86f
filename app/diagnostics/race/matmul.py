"""The tuned matmul alone, at the size of Qwen2.5-0.5B's widest layer under a steering batch."""

import time

import numpy as np

from heedmap.errors import DeviceError
from heedmap.kernels.device import Device
from heedmap.kernels.multiply import multiply
from heedmap.kernels.resident import upload_linear
from heedmap.kernels.scratch import Rows, Scratch
from heedmap.model.matrix import make_matrix

SHAPE = ROWS, INPUTS, OUTPUTS = 2048, 896, 9728
_SECONDS = 0.02  # long enough to hide the cost of a submit


class Matmul:
    """One matrix product, to be timed. Float32 weights, as the peer's are."""

    def __init__(self, device: Device) -> None:
        generator = np.random.default_rng(0)
        rows = generator.standard_normal((ROWS, INPUTS), dtype=np.float32)
        weights = generator.standard_normal((OUTPUTS, INPUTS), dtype=np.float32)
        space = Scratch(device)
        output = space.rows("output", ROWS, OUTPUTS)
        linear = upload_linear(device, make_matrix(weights, "full"), None, gated=False)
        resident = Rows.within(device.upload(rows), ROWS, INPUTS)
        self._device = device
        self._dispatches = list(multiply(space, resident, linear, output))
        self._time(1)
        self._repeats = max(1, round(_SECONDS / self._time(1)))
        last_row = device.read(output.starting_at(ROWS - 1).part(0, 4 * OUTPUTS)).view(np.float32)
        if not np.allclose(last_row, weights @ rows[-1], atol=1e-2):
            raise DeviceError("The matmul kernel gave a wrong product. Run `heedmap doctor`.")

    def teraflops(self) -> float:
        self._time(1)  # A warm-up, as the peer has.
        return 2e-12 * ROWS * INPUTS * OUTPUTS * self._repeats / self._time(self._repeats)

    def _time(self, repeats: int) -> float:
        started = time.perf_counter()
        self._device.submit(self._dispatches * repeats)()
        return time.perf_counter() - started
