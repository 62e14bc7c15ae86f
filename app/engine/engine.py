"""A loaded model: its back end, and the base sequence that its cache holds."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, NoReturn

import numpy as np

from heedmap.engine.activations import ActivationCache
from heedmap.engine.costs import CostModel
from heedmap.engine.transformer import forward
from heedmap.errors import Check, DeviceError, HeedmapError
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Head
from heedmap.model.matrix import Precision
from heedmap.model.weights import Weights, load_weights
from heedmap.ops.batch import Batch, Branch, Outputs
from heedmap.ops.protocol import Backend, Program
from heedmap.ops.sites import knock_outs
from heedmap.progress import SILENT, Reporter

OnReading = Callable[[int, int], None]
"""Told the work done and the work in all, while a sequence of several batches is read."""


class Engine:
    """A model on a back end, with its cache.

    Not thread-safe, but one thread may interleave jobs on it.
    Whenever the cache is rewritten, `cache` becomes a new object. So a job that resumes can tell
    whether the cache is still its own, and takes it back with `hold` if not.
    """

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
        self.program: Program = partial(forward, self.config, self.weights)
        self.cache = ActivationCache(self.config, 0)
        self.heads_off: frozenset[Head] = frozenset()
        self.costs = CostModel(self.config, backend, self.program)

    @property
    def chains_steps(self) -> bool:
        """Whether it pays to submit a step before the last one's choice has reached the host."""
        # Per-layer embeddings are read from the model's file, by a token that the host must know.
        return self.backend.is_gpu and not self.config.per_layer_width

    def rewind(self, ids: Sequence[int], capacity: int, heads_off: frozenset[Head]) -> None:
        """Start a new base sequence, keeping as much of the cached one as `ids` begins with."""
        self.backend.reserve(capacity)
        kept = common_prefix(self.cache.ids, ids) if heads_off == self.heads_off else 0
        self.cache = self.cache.fork(kept, capacity)
        self.heads_off = heads_off

    def forget(self) -> None:
        """Drop the cached sequence, so that the next job reuses nothing."""
        self.cache = ActivationCache(self.config, 0)

    def claim_cache(self) -> ActivationCache:
        """Keep the base sequence, and take the places after it from any job that is paused."""
        self.cache = copy(self.cache)
        return self.cache

    def extend(
        self,
        ids: Sequence[int],
        check: Check,
        on_reading: OnReading | None = None,
        **last_batch: Any,
    ) -> Outputs:
        """Compute the rest of `ids` into the cache. `last_batch` says how to score its end."""
        scored = max(1, len(last_batch.get("targets", ())))  # These rows stay in one batch.
        starts = range(len(self.cache.ids), len(ids) - scored + 1, self.backend.batch_rows)
        parts = [Branch(tuple(ids[a:b]), a) for a, b in pairwise([*starts, len(ids)])]
        work = [0, *accumulate(map(self.costs.work, parts))]
        outputs = Outputs()
        for done, part in enumerate(parts, 1):
            if on_reading and len(parts) > 1:
                on_reading(work[done - 1], work[-1])
            options = last_batch if done == len(parts) else {}
            outputs = self.run(self.storing_batch(part.tokens, part.shared, **options), check)
            self.cache.append(part.tokens, outputs)
        if on_reading and len(parts) > 1:
            on_reading(work[-1], work[-1])
        return outputs

    def storing_batch(self, tokens: tuple[int, ...], position: int, **scoring: Any) -> Batch:
        """A pass that writes these tokens into the back end's cache and the host's."""
        branch = Branch(tokens, position, knock_outs(self.heads_off))
        take_qkv = partial(self.cache.keep_qkv, position)
        return Batch((branch,), store=True, take_qkv=take_qkv, **scoring)

    def hold(
        self,
        ids: Sequence[int],
        heads_off: frozenset[Head],
        check: Check,
        on_reading: OnReading | None = None,
    ) -> None:
        """Make sure that the base sequence begins with `ids`."""
        if heads_off != self.heads_off or common_prefix(self.cache.ids, ids) < len(ids):
            self.rewind(ids, len(ids), heads_off)
            self.extend(ids, check, on_reading)

    def submit(self, batch: Batch, check: Check) -> Callable[[], Outputs]:
        check()
        started = time.perf_counter()
        awaited = self.backend.submit(self.program, batch, check)
        submitting = time.perf_counter() - started

        def timed() -> Outputs:
            started = time.perf_counter()
            outputs = awaited()
            self.costs.note(batch, submitting + time.perf_counter() - started)
            return outputs

        return timed

    def run(self, batch: Batch, check: Check) -> Outputs:
        return self.verify(batch, self.submit(batch, check)())

    def run_all(
        self, ids: Sequence[int], heads_off: frozenset[Head], batches: Iterable[Batch], check: Check
    ) -> Iterator[Outputs]:
        """Run batches that branch off `ids`. One is always queued, so that a GPU never idles."""
        record, queued = None, None
        for batch, following in pairwise(chain(batches, [None])):
            assert batch is not None
            if queued is None or self.cache is not record:
                self.hold(ids, heads_off, check)
                record, queued = self.cache, self.submit(batch, check)
            awaited, queued = queued, self.submit(following, check) if following else None
            yield self.verify(batch, awaited())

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
                    "damaged: fetch it again, or run `heedmap doctor` on this model."
                )
        raise DeviceError(
            "A pass gave a NaN that did not come back when it was repeated. "
            "Run `heedmap doctor`, or use the CPU (--backend cpu)."
        )


def common_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
