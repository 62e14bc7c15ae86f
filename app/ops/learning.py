"""What a back end must offer for a model to be trained on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.model.weights import Store
from heedmap.ops.gradients import GradientJob, GradientProgram

TensorGroup = Literal["weights", "gradients", "first_moments", "second_moments"]
"""The four numbers that training keeps for each weight."""

TENSOR_GROUPS: tuple[TensorGroup, ...] = ("weights", "gradients", "first_moments", "second_moments")


@dataclass(frozen=True)
class AdamW:
    """Adam with decoupled weight decay (Loshchilov and Hutter 2019), after clipping."""

    beta1: float = 0.9
    beta2: float = 0.95
    epsilon: float = 1e-8
    weight_decay: float = 0.0  # of matrices; gains and biases have none
    clip: float = 1.0  # a longer gradient is shortened to this norm

    def update(self, rate: float, step: int) -> "Update":
        """For this step, counted from 1."""
        return Update(
            beta1=self.beta1,
            beta2=self.beta2,
            first_share=1 - self.beta1,
            second_share=1 - self.beta2,
            epsilon=self.epsilon,
            clip=min(self.clip, 3e38),
            decay=1 - rate * self.weight_decay,
            step_size=rate / (1 - self.beta1**step),
            correction=(1 - self.beta2**step) ** -0.5,
        )


@dataclass(frozen=True)
class Update:
    """The numbers of one AdamW step. With g the clipped gradient:

    first = beta1 × first + first_share × g
    second = beta2 × second + second_share × g²
    weight = decay × weight − step_size × first / (correction × √second + epsilon)
    """

    beta1: float
    beta2: float
    first_share: float
    second_share: float
    epsilon: float
    clip: float
    decay: float
    step_size: float
    correction: float

    def shortening(self, norm: float) -> float:
        """The factor that clips a gradient of this norm."""
        return min(1, self.clip / (norm + 1e-6))


class Learner(Store[Any, Any], Protocol):
    """Keeps float32 weights with their gradients and moments. Equal calls give equal bits.

    A parameter is a matrix, a gain or a bias. They are numbered in the order in which they were
    kept, each bias after its matrix or gain.
    """

    name: str
    adapter: str
    kept_bytes: int  # room for activations that would otherwise be computed twice
    most_rows: int  # in one job, unless a single sequence has more

    def run(self, program: GradientProgram, jobs: Sequence[GradientJob], check: Check) -> Floats:
        """The values of all the jobs' targets. Learning jobs replace the gradients by their sum."""

    def update(self, update: Update) -> float:
        """Returns the gradient's norm. If that is not finite, nothing changes."""

    def read(self, kind: TensorGroup, parameters: Sequence[int]) -> list[Floats]:
        """Copies, each in the shape that it was kept in."""

    def write(self, kind: TensorGroup, parameter: int, values: Floats) -> None: ...
