"""The engine of machines with a GPU."""

from collections.abc import Callable, Iterator

from heedmap.arrays import Floats
from heedmap.errors import Check, InputError
from heedmap.kernels import encoding_ahead
from heedmap.kernels.backward.learner import WgslLearner
from heedmap.kernels.backward.plans import Planner
from heedmap.kernels.device import Device
from heedmap.kernels.plan import Plan
from heedmap.kernels.resident import Linear, Norm, upload_linear
from heedmap.kernels.scratch import Scratch
from heedmap.kernels.stages import submit_flops
from heedmap.kernels.state import DeviceState
from heedmap.kernels.tables import Shape
from heedmap.model.config import Config
from heedmap.model.matrix import Matrix
from heedmap.ops.batch import Batch, Outputs
from heedmap.ops.gradients import GradientJob, GradientProgram, Readings
from heedmap.ops.protocol import Point, Program

_MOST_PLANS = 128
_LARGEST_HEAD = 512
_LEAST_CONTEXT = 256


class WgslBackend:
    name = "wgsl"

    def __init__(self, config: Config, device: Device) -> None:
        if fault := unsupported(config):
            raise InputError(f"{fault} Use the CPU (--backend cpu).")
        self.device = device
        self.adapter = device.adapter.name
        self.is_gpu = device.adapter.is_hardware
        if self.is_gpu:
            encoding_ahead.prepare()
        self.resident_bytes = 0
        self.space = Scratch(device)
        self.state = DeviceState(device, config)
        discrete = device.adapter.kind == "discrete"
        self.batch_rows = 4096 if discrete else 1024
        self.submit_flops = submit_flops(device)
        self.planner = Planner(device, config, self.state.rotations, self.submit_flops)
        self._plans: dict[tuple[Program, Shape], Plan] = {}

    @property
    def working_bytes(self) -> int:
        """Of the cache and the scratch memory, which grow with the longest job so far."""
        cached = (*self.state.cache, *self.state.delta_inputs, *self.state.delta_states)
        return self.space.bytes + self.planner.bytes + sum(view.size for view in cached)

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> Linear:
        linear = upload_linear(self.device, matrix, bias, gated)
        self.resident_bytes += linear.bytes
        return linear

    def keep_norm(self, gain: Floats, bias: Floats | None) -> Norm:
        self.resident_bytes += gain.nbytes * (1 if bias is None else 2)
        shift = None if bias is None else self.device.upload(bias)
        return Norm(self.device.upload(gain), shift, self.state.config.epsilon)

    def reserve(self, positions: int) -> None:
        if positions > self.state.positions:
            self._plans.clear()
            self.space.unbind()
            self.state.grow(positions)

    def submit(self, program: Program, batch: Batch, check: Check) -> Callable[[], Outputs]:
        return self.plan(program, batch).run(batch, check)

    def inspect(self, program: Program, batch: Batch) -> Iterator[Point[Floats]]:
        return self.plan(program, batch).inspect(batch)

    def differentiate(self, program: GradientProgram, job: GradientJob, check: Check) -> Readings:
        return self.planner.plan(program, job).start(job, check)()

    def new_learner(self) -> WgslLearner:
        return WgslLearner(self.state.config, self.device, self.state.rotations)

    def plan(self, program: Program, batch: Batch) -> Plan:
        """The dispatches of this batch, each labelled with its place in the pass."""
        seen = max(branch.shared + len(branch.tokens) for branch in batch.branches)
        self.reserve(batch.cache_needed if batch.store or batch.has_slots else 1)
        shape = Shape.of(batch, max(_LEAST_CONTEXT, 1 << (seen - 1).bit_length()))
        plan = self._plans.get((program, shape))
        if plan is None:
            replacements = self.space.replacements
            plan = Plan(self.space, self.state, shape, program, batch, self.submit_flops)
            # Older plans would still run, but they would keep outgrown buffers alive.
            if self.space.replacements != replacements or len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[program, shape] = plan
        return plan


def unsupported(config: Config) -> str | None:
    """Why the kernels cannot run a model of this shape, if they cannot."""
    sizes = {
        "hidden_size": config.width,
        "intermediate_size": config.mlp_width,
        "head_dim": config.head_dim,
        "hidden_size_per_layer_input": config.per_layer_width,
    }
    for layer, shape in enumerate(config.shapes):
        sizes[f"layer {layer}'s head_dim"] = shape.head_dim
        sizes[f"layer {layer}'s intermediate_size"] = shape.mlp_width
    if net := config.recurrent:
        sizes["linear_key_head_dim"], sizes["linear_value_head_dim"] = net.key_dim, net.value_dim
        sizes["twice linear_num_value_heads"] = 2 * net.heads
    for name, size in sizes.items():
        if size % 4:
            return f"The GPU kernels need {name} to be a multiple of 4, and this model's is {size}."
    if config.head_dim > _LARGEST_HEAD:
        return f"The GPU kernels take a head_dim up to {_LARGEST_HEAD}, not {config.head_dim}."
    return None
