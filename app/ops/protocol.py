"""What a back end must offer for the transformer to run on it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar

from heedmap.arrays import Floats
from heedmap.errors import Check
from heedmap.model.table_rows import RowReader
from heedmap.model.weights import Store
from heedmap.ops.batch import Batch, Outputs
from heedmap.ops.sites import Site

if TYPE_CHECKING:
    from heedmap.ops.gradients import GradientJob, GradientProgram, Readings
    from heedmap.ops.learning import Learner

Rows = TypeVar("Rows")  # a float32 [row, column] matrix, wherever the back end keeps it
_Linear = TypeVar("_Linear", contravariant=True)
_Norm = TypeVar("_Norm", contravariant=True)

GateActivation = Literal["sigmoid", "silu", "gelu"]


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

    def add(self, rows: Rows, residual: Rows, factor: float = 1.0) -> Rows:
        """residual = (residual + rows) × factor, in place."""

    def visit(self, site: Site, layer: int, rows: Rows) -> None:
        """Apply the branches' writes in place, then keep a copy if the batch reads this site."""

    def norm_activate(self, residual: Rows, norm: _Norm, linear: _Linear) -> Rows:
        """The first half of the feed-forward block, with its activation: [row, mlp_width]."""

    def score(self, residual: Rows, norm: _Norm, head: _Linear) -> Rows:
        """Fill the batch's `Scores`. Returns their first four fields: [scored row, 4]."""

    # Only Gemma 4 and Qwen3.5 need the rest.

    def project_aside(self, name: str, rows: Rows, norm: _Norm | None, linear: _Linear) -> Rows:
        """linear(norm(rows)), which lasts until the next result of this name."""

    def gate(
        self,
        rows: Rows,
        gates: Rows,
        activation: GateActivation,
        norm: _Norm | None = None,
        addend: Rows | None = None,
    ) -> Rows:
        """rows = (norm(rows) + addend) × activation(gates), in place.

        A gain that is shorter than a row norms each part of that length by itself.
        """

    def look_up(self, embedding: _Linear, table: RowReader) -> tuple[Rows, Sequence[Rows]]:
        """Each token's embedding, unscaled; and for each layer, its row of the per-layer table."""

    def pad_heads(self, queries: Rows, keys_values: Rows, norms: tuple[_Norm, _Norm]) -> Rows:
        """In place of `norm_project`'s result: each head, normed and padded to `head_dim`."""

    def arrange_heads(self, attn_out: Rows, heads: int, head_dim: int, group: int) -> Rows:
        """Each head without its padding: the first of every group, then the second, and so on."""

    def delta_rule(self, qkv: Rows, rates: Rows, filters: _Norm, number: int) -> Rows:
        """Each head's output in this one of the recurrent layers: [row, query_width].

        A storing batch caches its inputs and states, and gives `Outputs.recurrent`.
        """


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
