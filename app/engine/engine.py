"""A loaded model: its back end, and the base sequence that its cache holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from app.engine.activations import Record
from app.engine.transformer import forward
from app.errors import Check, DeviceError, HeedmapError
from app.model.checkpoint import Tensors
from app.model.config import Head
from app.model.matrix import Precision
from app.model.weights import Weights, load_weights
from app.ops.batch import Batch, Branch, Outputs
from app.ops.protocol import Backend, Program
from app.progress import SILENT, Reporter


class Engine:
    """Not thread-safe: one thread owns it, and runs one job on it at a time."""

    def __init__(
        self,
        tensors: Tensors,
        backend: Backend,
        precision: Precision = "full",
        reporter: Reporter = SILENT,
    ) -> None:
        self.config = tensors.config
        self.backend = backend
        self.precision = precision
        self.weights: Weights[Any, Any] = load_weights(tensors, backend, precision, reporter)
        self.program: Program = partial(forward, self.weights)
        self.record = Record(self.config, 0)
        self.heads_off: frozenset[Head] = frozenset()

    def rewind(self, ids: Sequence[int], capacity: int, heads_off: frozenset[Head]) -> None:
        """Start a new base sequence, keeping as much of the cached one as `ids` begins with."""
        self.backend.reserve(capacity)
        kept = common_prefix(self.record.ids, ids) if heads_off == self.heads_off else 0
        self.record = self.record.fork(kept, capacity)
        self.heads_off = heads_off

    def forget(self) -> None:
        """Drop the cached sequence, so that the next job reuses nothing."""
        self.record = Record(self.config, 0)

    def extend(self, ids: Sequence[int], check: Check, **last_batch: Any) -> Outputs:
        """Compute the rest of `ids` into the cache. `last_batch` says how to score its end."""
        step = self.backend.batch_rows
        outputs = Outputs()
        for start in range(len(self.record.ids), len(ids), step):
            tokens = tuple(ids[start : start + step])
            options = last_batch if start + step >= len(ids) else {}
            outputs = self.run(self.storing_batch(tokens, start, **options), check)
            self.record.append(tokens, outputs)
        return outputs

    def storing_batch(self, tokens: tuple[int, ...], position: int, **scoring: Any) -> Batch:
        """A pass that writes these tokens into the cache and the record."""
        branch = Branch(tokens, position, self.heads_off)
        take_qkv = partial(self.record.keep_qkv, position)
        return Batch((branch,), store=True, take_qkv=take_qkv, **scoring)

    def hold(self, ids: Sequence[int], heads_off: frozenset[Head], check: Check) -> None:
        """Make sure that the base sequence begins with `ids`."""
        if heads_off != self.heads_off or common_prefix(self.record.ids, ids) < len(ids):
            self.rewind(ids, len(ids), heads_off)
            self.extend(ids, check)

    def submit(self, batch: Batch, check: Check) -> Callable[[], Outputs]:
        check()
        return self.backend.submit(self.program, batch, check)

    def run(self, batch: Batch, check: Check) -> Outputs:
        return self.verify(batch, self.submit(batch, check)())

    def run_all(self, batches: Iterable[Batch], check: Check) -> Iterator[Outputs]:
        """Each batch is submitted before the one before it is awaited, so a GPU never idles."""
        waiting: tuple[Batch, Callable[[], Outputs]] | None = None
        for batch in batches:
            earlier, waiting = waiting, (batch, self.submit(batch, check))
            if earlier:
                yield self.verify(earlier[0], earlier[1]())
        if waiting:
            yield self.verify(waiting[0], waiting[1]())

    def verify(self, batch: Batch, outputs: Outputs) -> Outputs:
        """A NaN anywhere reaches the last residual or the scores, so only those are checked."""
        scores = outputs.scores
        watched = [outputs.residual, *((scores.logprob, scores.kl) if scores else ())]
        if not all(np.isfinite(values).all() for values in watched if values is not None):
            self._name_the_fault(batch)
        return outputs

    def _name_the_fault(self, batch: Batch) -> NoReturn:
        self.forget()
        for point in self.backend.inspect(
            self.program, replace(batch, keep_logits=False, take_qkv=None)
        ):
            if not np.isfinite(point.rows).all():
                raise HeedmapError(
                    f"The model computed a NaN or an infinity at {point}. Its weights may be "
                    "damaged: fetch it again, or run `heedmap doctor` with this --model."
                )
        raise DeviceError(
            "A pass gave a NaN that did not come back when it was repeated. "
            "Run `heedmap doctor`, or use --backend numpy."
        )


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
