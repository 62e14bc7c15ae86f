"""What a back end must offer for the transformer to run on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.model.checkpoint import Tensors
from heedmap.model.matrix import Precision
from heedmap.model.weights import Store
from heedmap.ops.batch import Batch, Outputs
from heedmap.ops.sites import Site

if TYPE_CHECKING:
    from heedmap.ops.gradients import GradientJob, GradientProgram, Readings
    from heedmap.ops.learning import Learner

Rows = TypeVar("Rows")  # a float32 [row, column] matrix, wherever the back end keeps it
_Linear = TypeVar("_Linear", contravariant=True)
_Norm = TypeVar("_Norm", contravariant=True)


class Ops(Protocol[Rows, _Linear, _Norm]):
    """The fused operations of one pass, bound to one batch."""

    def embed(self, embedding: _Linear, positions: _Linear | None) -> Rows:
        """Each token's embedding, scaled, plus its position's where those are learned."""

    def resume(self) -> Rows:
        """The batch's own residual, for a pass that starts above the embedding."""

    def norm_project(self, residual: Rows, norm: _Norm, linear: _Linear) -> Rows:
        """Queries, keys and values side by side: [row, qkv_width]."""

    def rotate_store(self, qkv: Rows, layer: int, head_norms: tuple[_Norm, _Norm] | None) -> Rows:
        """Norm and rotate queries and keys in place; a storing batch caches keys and values.

        For a step, all this may wait until `attend`.
        """

    def attend(self, qkv: Rows, layer: int) -> Rows:
        """Each head's mix of values, under the layer's scale and window: [row, query_width]."""

    def project_add(self, rows: Rows, linear: _Linear, residual: Rows) -> Rows:
        """residual += linear(rows), in place."""

    def project(self, rows: Rows, linear: _Linear, post_norm: _Norm | None) -> Rows:
        """A block's output, for when it is needed apart from the residual: [row, width]."""

    def add(self, rows: Rows, residual: Rows) -> Rows:
        """residual += rows, in place."""

    def visit(self, site: Site, layer: int, rows: Rows) -> None:
        """Apply the branches' writes in place, then keep a copy if the batch reads this site."""

    def norm_activate(self, residual: Rows, norm: _Norm, linear: _Linear) -> Rows:
        """The first half of the feed-forward block, with its activation: [row, mlp_width]."""

    def score(self, residual: Rows, norm: _Norm, head: _Linear) -> Rows:
        """Fill the batch's `Scores`. Returns their first four fields: [scored row, 4]."""


@dataclass(frozen=True)
class Point(Generic[Rows]):
    """A named place in the pass, and what was just computed there."""

    layer: int | None
    operation: str
    rows: Rows

    def __str__(self) -> str:
        return self.operation if self.layer is None else f"layer {self.layer}, {self.operation}"


Program = Callable[[Ops[Any, Any, Any], Batch], Iterator[Point[Any]]]
"""The transformer with its weights bound. Its calls depend only on the batch's shape."""


class Backend(Store[Any, Any], Protocol):
    name: str  # as it is chosen, such as "wgsl" or "numpy"
    adapter: str
    is_gpu: bool  # software that stands in for one is not
    batch_rows: int  # a batch of this many rows is efficient, and still quick to cancel
    resident_bytes: int  # of the weights kept so far

    @staticmethod
    def bytes_for(tensors: Tensors, precision: Precision) -> int:
        """About how much memory this model's weights will take here."""

    def reserve(self, positions: int) -> None:
        """Make room in the cache for this many positions, keeping what it holds."""

    def submit(self, program: Program, batch: Batch, check: Check) -> Callable[[], Outputs]:
        """Start a pass and return the call that waits for it.

        Passes take effect in order. The next may be submitted before this one is awaited, and a
        pass that is never awaited may or may not have run.
        """

    def inspect(self, program: Program, batch: Batch) -> Iterator[Point[Floats]]:
        """Run a pass slowly, bringing the result of every operation to the host."""

    def differentiate(
        self, program: "GradientProgram", job: "GradientJob", check: Check
    ) -> "Readings":
        """Run a pass of engine/backward.py on the resident weights. It leaves the cache alone."""

    def new_learner(self) -> "Learner":
        """An empty one for this shape of model, on the same kernels."""
