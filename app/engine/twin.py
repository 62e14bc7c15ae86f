"""The twin: one model on our kernels and on NumPy, compared operation by operation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.backward_twin import compare_gradients
from heedmap.engine.engine import Engine
from heedmap.engine.generation import TOP_CHOICES
from heedmap.engine.operation_check import (
    INTEGER_TOLERANCE,
    TOLERANCE,
    OperationCheck,
    compare_point,
    until_mismatch,
)
from heedmap.kernels.backend import WgslBackend
from heedmap.kernels.device import Device
from heedmap.kernels.pooling import AttentionPooler
from heedmap.kernels.records import files_at
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.matrix import Precision
from heedmap.ops.attention import CellGrid, causal_weights
from heedmap.ops.batch import LAST_CHOICE, SLOT_ALIGNMENT, Batch, Branch, Outputs, Slot
from heedmap.ops.protocol import Backend, Ops, Point
from heedmap.ops.sites import Site, Write, knock_outs
from heedmap.progress import SILENT, Reporter
from heedmap.reference.backend import NumpyBackend

_LOGARITHMS = (
    "score",
    "the returned log-probabilities",
    "the returned KL",
    "the returned log-odds",
)


class Twin:
    def __init__(
        self, tensors: Tensors, backend: Backend, precision: Precision, reporter: Reporter = SILENT
    ) -> None:
        self._checked = Engine(tensors, backend, precision, reporter)
        self._numpy = Engine(tensors, NumpyBackend(tensors.config), precision, reporter)
        self._check = reporter.check
        in_integers = backend.name == "cpu" and precision != "full"
        self._tolerance = INTEGER_TOLERANCE if in_integers else TOLERANCE

    def compare(self, prompt_length: int) -> list[OperationCheck]:
        """In the order of the pass, up to and including the first that disagrees."""
        checks = self._compare_jobs(prompt_length)
        return until_mismatch(replace(one, tolerance=self._tolerance) for one in checks)

    def _compare_jobs(self, prompt_length: int) -> Iterator[OperationCheck]:
        config = self._numpy.config
        length = min(prompt_length, config.token_limit - 2)
        ids = tuple(np.random.default_rng(0).integers(config.vocabulary, size=length + 2).tolist())
        prompt, answer = ids[:length], ids[length:]
        scored: dict[str, Any] = {"targets": answer[:1], "top": TOP_CHOICES, "store": True}

        yield from self._compare_job("prompt", Batch((Branch(prompt),), **scored))
        step = Batch((Branch(answer[:1], length),), **scored)
        yield from self._compare_job("decoding step", step)
        # Running this one a second time would start it from its own choice.
        chained = Batch((Branch((LAST_CHOICE,), length + 1),), keep_logits=True, **scored)
        yield from _compare_outputs("step after it", *self._run_whole(chained))

        shared = max(0, length - 9)
        last_head = frozenset({(config.layers - 1, config.heads_in(config.layers - 1) - 1)})
        branches = (
            Branch(prompt[shared + 1 :] + answer, shared),
            Branch(prompt[:7] + answer, 0, knock_outs(last_head)),
            Branch(prompt[shared:] + answer, shared, hidden=frozenset({0, 2})),
        )
        rows = np.random.default_rng(1).standard_normal((2, config.width), np.float32)
        batch = Batch(branches, answer, rows, rivals=answer[::-1])
        yield from self._compare_job("batch of branches", batch)

        writes = (
            Write("resid_pre", config.layers - 1, rows, (0, 2)),
            Write("z", 0, np.resize(rows, (1, config.query_width // config.heads_in(0))), (1,), 0),
            Write("mlp_out", 0, rows, (1, 2)),
        )
        patched = tuple(Branch(prompt[shared:] + answer, shared, (one,)) for one in writes)
        batch = Batch(patched, answer, reads=frozenset(get_args(Site)))
        yield from self._compare_job("batch of patches", batch)

        # The second reads the first's opening in the same pass, unless that lies in a state.
        first, second = (SLOT_ALIGNMENT * (length // SLOT_ALIGNMENT + gap) for gap in (2, 3))
        reader = Slot(second) if config.recurrent else Slot(second, first, 1)
        slots = Slot(first), reader, Slot(second + SLOT_ALIGNMENT, 0, shared)
        begun = tuple(Branch(answer, slot.prefix_length, slot=slot) for slot in slots)
        prompts = Batch(begun, answer[:1], top=1)
        yield from self._compare_job("prompts side by side", prompts)
        steps = tuple(Branch(answer[:1], slot.prefix_length + 2, slot=slot) for slot in slots)
        yield from self._compare_job("step side by side", Batch(steps, answer[:1], top=1), prompts)
        self._run_whole(prompts)
        chosen = (replace(one, tokens=(LAST_CHOICE - at,)) for at, one in enumerate(steps[::-1]))
        chained = Batch(tuple(chosen), answer[:1], top=1)
        yield from _compare_outputs("step after those", *self._run_whole(chained))
        if config.is_differentiable:
            yield from compare_gradients(self._checked, self._numpy, prompt, self._check)
        if isinstance(self._checked.backend, WgslBackend):
            yield _compare_atlas(self._checked.backend.device, config, length)

    def _compare_job(
        self, job: str, batch: Batch, before: Batch | None = None
    ) -> Iterator[OperationCheck]:
        """Kernels that are right alone can fail together, so the whole pass is compared too.

        `before` takes recurrent states back to where this batch found them.
        """
        whole = self._run_whole(batch)
        if before:
            self._run_whole(before)
        yield from self._compare_operations(job, batch)
        yield from _compare_outputs(job, *whole)

    def _run_whole(self, batch: Batch) -> tuple[Outputs, Outputs]:
        found = self._checked.submit(batch, self._check)()
        return found, self._numpy.submit(replace(batch, keep_logits=True), self._check)()

    def _compare_operations(self, job: str, batch: Batch) -> Iterator[OperationCheck]:
        def following(ops: Ops[Floats, Any, Any], batch: Batch) -> Iterator[Point[Floats]]:
            """NumPy goes on from our result, so that no operation inherits an earlier error."""
            for point in self._numpy.program(ops, batch):
                yield point
                point.rows[:] = found.rows

        backend, program = self._checked.backend, self._checked.program
        dispatches = (
            backend.plan(program, batch).dispatches if isinstance(backend, WgslBackend) else ()
        )
        expected = self._numpy.backend.inspect(following, batch)
        points = backend.inspect(program, batch)
        for wanted in expected:
            self._check()
            found = next(points)
            files = files_at(dispatches, wanted.layer, wanted.operation)
            yield _compare(job, wanted, found.rows, files)


def _compare_atlas(device: Device, config: Config, length: int) -> OperationCheck:
    """Random queries and keys, pooled in cells of four."""
    random, layer, positions = np.random.default_rng(2), config.attention[0], np.arange(length)
    queries, keys = (
        random.standard_normal((length, heads, config.head_dim), np.float32)
        for heads in (config.heads, config.kv_heads)
    )
    cells, starts = positions // 4, positions[::4]
    grid = CellGrid(len(starts), positions, cells, cells)
    found = AttentionPooler(device).pool(queries, keys, np.ones_like(keys[..., 0]), layer, grid)

    grouped = queries.reshape(length, config.kv_heads, -1, config.head_dim).transpose(1, 2, 0, 3)
    weights = causal_weights(grouped, keys.swapaxes(0, 1), positions, layer)
    pooled = np.maximum.reduceat(np.maximum.reduceat(weights, starts, 2), starts, 3)
    wanted = Point(None, "pool", pooled.reshape(-1, grid.side))
    return compare_point("atlas", wanted, found.reshape(-1, grid.side), ("pool_attention.wgsl",))


def _compare_outputs(job: str, found: Outputs, expected: Outputs) -> Iterator[OperationCheck]:
    assert found.scores and expected.scores and expected.logits is not None
    logits = expected.logits

    def logits_of(ids: Any) -> Floats:
        """Tokens that tie may come in either order, so ids are compared by their logits."""
        return np.take_along_axis(logits, ids.clip(0, logits.shape[2] - 1), axis=2)

    pairs = {
        "residual": (found.residual, expected.residual),
        "queries, keys and values": (found.qkv, expected.qkv),
        "recurrent queries and keys": (found.recurrent, expected.recurrent),
        "attention weights": (found.attention, expected.attention),
        "logits": (found.logits, logits),
        "log-probabilities": (found.scores.logprob, expected.scores.logprob),
        "log-odds": (found.scores.log_odds, expected.scores.log_odds),
        "KL": (found.scores.kl, expected.scores.kl),
        "likeliest tokens": (logits_of(found.scores.top_ids), logits_of(expected.scores.top_ids)),
    } | {site: (found.sites[site], values) for site, values in expected.sites.items()}
    for name, (ours, numpy) in pairs.items():
        if ours is not None and numpy is not None and numpy.size:
            wanted = Point(None, f"the returned {name}", numpy.reshape(-1, numpy.shape[-1]))
            yield _compare(job, wanted, ours.reshape(wanted.rows.shape), ())


def _compare(
    job: str, wanted: Point[Floats], found: Floats, files: tuple[str, ...]
) -> OperationCheck:
    # A log-probability near 0 is a difference of large logits, and no more exact than they.
    if wanted.operation in _LOGARITHMS:
        return compare_point(job, wanted, found, files, floor=1)
    return compare_point(job, wanted, found, files)
