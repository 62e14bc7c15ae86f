"""Training on a GPU. Weights, gradients and moments stay there; a step reads back a few numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.kernels.backward.launches import Launcher
from heedmap.kernels.backward.operations import TrainedLinear, TrainedNorm
from heedmap.kernels.backward.plans import Planner
from heedmap.kernels.device import Device
from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.resident import Linear, Norm, upload_linear
from heedmap.kernels.scratch import Scratch
from heedmap.kernels.stages import submit_flops
from heedmap.model.config import Config, Rope
from heedmap.model.matrix import BLOCK, Matrix
from heedmap.ops.buffers import BufferPool
from heedmap.ops.gradients import GradientJob, GradientProgram
from heedmap.ops.learning import TENSOR_GROUPS, TensorGroup, Update

_MOST_ROWS = 32_768  # in one pass: some kernels launch a workgroup for each
_QUADS_IN_A_SUM = 8192  # for each workgroup of sum_squares.wgsl
_FEW_BYTES = 1 << 20  # not worth a wait of their own
_KEPT_BYTES = {"discrete": 4 << 30, "integrated": 1 << 30, "other": 1 << 30, "software": 1 << 30}


@dataclass(frozen=True)
class DeviceParameter:
    """A matrix, a gain or a bias, laid out as resident.py lays out float32 weights."""

    shape: tuple[int, ...]
    gated: bool
    views: dict[TensorGroup, list[BufferView]]  # one for each slab

    @property
    def bytes(self) -> int:
        return sum(view.size for view in self.views["weights"])

    def from_device(self, values: Floats) -> Floats:
        rows = values.reshape(self.shape[0], -1)[:, : math.prod(self.shape[1:])]
        return np.concatenate([rows[0::2], rows[1::2]] if self.gated else [rows]).reshape(
            self.shape
        )

    def to_device(self, values: Floats) -> Floats:
        if self.gated:
            values = np.stack(np.split(values, 2), axis=1).reshape(self.shape)
        if values.ndim == 2:
            values = np.pad(values, ((0, 0), (0, -self.shape[1] % BLOCK)))
        return values.ravel()


class WgslLearner:
    name = "wgsl"
    training_files = tuple(
        f"backward/{kernel}.wgsl"
        for kernel in ("weight_gradient", "look_up_backward", "sum_rows", "sum_squares", "adamw")
    )

    def __init__(
        self, config: Config, device: Device, rotations: Mapping[Rope, BufferView]
    ) -> None:
        self.device = device
        self.adapter = device.adapter.name
        self.kept_bytes = _KEPT_BYTES[device.adapter.kind]
        widest = max(config.width, config.qkv_width, 2 * config.query_width)
        self.most_rows = min(_MOST_ROWS, device.binding_limit // (4 * widest) // 64 * 64)
        self.planner = Planner(device, config, rotations, submit_flops(device))
        self._epsilon = config.epsilon
        self._parameters: list[DeviceParameter] = []
        self._update = device.allocate(64)
        self._squares = device.allocate(16)

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> TrainedLinear:
        linear = upload_linear(self.device, matrix, bias, gated)
        views = [slab.views["weights"] for slab in linear.slabs]
        gradients = self._keep((matrix.outputs, matrix.inputs), gated, views)
        slabs = [
            replace(slab, views={"weights": view})
            for slab, view in zip(linear.slabs, gradients, strict=True)
        ]
        d_bias = linear.bias and self._keep((matrix.outputs,), gated, [linear.bias])[0]
        gradient: Linear = replace(linear, slabs=tuple(slabs), bias=d_bias)
        return TrainedLinear(**vars(linear), gradient=gradient)

    def keep_norm(self, gain: Floats, bias: Floats | None) -> TrainedNorm:
        kept = self.device.upload(gain)
        (d_gain,) = self._keep(gain.shape, False, [kept])
        shift = None if bias is None else self.device.upload(bias)
        d_shift = shift and self._keep(gain.shape, False, [shift])[0]
        return TrainedNorm(kept, shift, self._epsilon, Norm(d_gain, d_shift, self._epsilon))

    def run(self, program: GradientProgram, jobs: Sequence[GradientJob], check: Check) -> Floats:
        if jobs[0].learning:
            self.device.submit(self._clearing)
        running = [self.planner.plan(program, job).start(job, check) for job in jobs]
        return np.concatenate([readings().values for readings in running])

    def update(self, update: Update) -> float:
        self.device.write(self._update, np.array(astuple(update), np.float32))
        squares = self.device.submit(self._updating, [self._squares])().view(np.float32)
        with np.errstate(all="ignore"):  # As adamw.wgsl adds them, so that both overflow alike.
            return float(np.sqrt((squares[0] + squares[1]) + (squares[2] + squares[3])))

    def read(self, kind: TensorGroup, parameters: Sequence[int]) -> list[Floats]:
        kept = [self._parameters[index] for index in parameters]
        if sum(one.bytes for one in kept) > _FEW_BYTES:
            return [self._read(kind, [one])[0] for one in kept]
        return self._read(kind, kept)

    def write(self, kind: TensorGroup, parameter: int, values: Floats) -> None:
        flat, start = self._parameters[parameter].to_device(values), 0
        for view in self._parameters[parameter].views[kind]:
            self.device.write(view, flat[start : start + view.size // 4])
            start += view.size // 4
        if flat.nbytes > _FEW_BYTES:
            # A write keeps a copy in host memory until a submit has carried it over.
            self.device.wait()

    def _read(self, kind: TensorGroup, kept: Sequence[DeviceParameter]) -> list[Floats]:
        data = self.device.submit((), [view for one in kept for view in one.views[kind]])()
        parts = np.split(data, np.cumsum([one.bytes for one in kept]))[:-1]
        pairs = zip(kept, parts, strict=True)
        return [one.from_device(part.view(np.float32)) for one, part in pairs]

    def _keep(
        self, shape: tuple[int, ...], gated: bool, weights: list[BufferView]
    ) -> list[BufferView]:
        """Returns the views of the gradient."""
        views = {
            kind: [self.device.allocate(view.size) for view in weights]
            for kind in TENSOR_GROUPS[1:]
        }
        self._parameters.append(DeviceParameter(shape, gated, {"weights": weights, **views}))
        return views["gradients"]

    @property
    def _gradients(self) -> list[BufferView]:
        return [view for parameter in self._parameters for view in parameter.views["gradients"]]

    def _new_launcher(self) -> Launcher:
        pool = BufferPool(self.device.allocate)
        return Launcher(Scratch(self.device), pool, self.planner.submit_flops)

    @cached_property
    def _clearing(self) -> list[Dispatch]:
        launcher = self._new_launcher()
        for view in self._gradients:
            launcher.sum_rows(self._squares, range(0), view.size // 16, view, adds=False)
        return launcher.dispatches

    @cached_property
    def _updating(self) -> list[Dispatch]:
        launcher = self._new_launcher()
        counts = [-(-view.size // (16 * _QUADS_IN_A_SUM)) for view in self._gradients]
        sums = launcher.rows(sum(counts), 4)
        first = 0
        for view, count in zip(self._gradients, counts, strict=True):
            params = {"quads": view.size // 16, "first": first}
            launcher.launch(
                "sum_squares", {}, params, {"input": view, "output": sums.view}, (count, 1, 1)
            )
            first += count
        launcher.sum_columns(sums, self._squares, adds=False)

        for parameter in self._parameters:
            for slab in zip(*parameter.views.values(), strict=True):
                views = dict(zip(map(str, TENSOR_GROUPS), slab, strict=True))
                views |= {"update": self._update, "squares": self._squares}
                params = {"quads": slab[0].size // 16, "decays": len(parameter.shape) == 2}
                launcher.each("adamw", {}, params, views, params["quads"])
        return launcher.dispatches
