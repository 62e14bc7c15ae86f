"""Attention that mattered: each weight times the margin's gradient at that weight."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import nlargest
from typing import Any

import numpy as np

from heedmap.attention.gradient import AttentionGradient
from heedmap.attention.maps import Target, weighed_rows
from heedmap.errors import never_cancel
from heedmap.explain.circuits.question import MarginQuestion
from heedmap.ops.batch import Branch
from heedmap.progress import SILENT, Reporter
from heedmap.runs.measurement import require, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Run

_ROWS_AT_ONCE = 256
_SMALL_BYTES = 16 << 20


@dataclass(frozen=True)
class WeighAttention(MarginQuestion[AttentionGradient]):
    name = "attention_gradient"
    label = "Weighing attention"
    result_type = AttentionGradient

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[AttentionGradient]:
        found = self.gradients(model, run, ["z", "v"], reporter.check)
        by_head = (*found.values["v"].shape[:2], -1, model.engine.config.head_dim)
        d_mixed = self.margin(model, run).sign * found.gradients["z"]
        yield AttentionGradient(d_mixed.reshape(by_head), found.values["v"].reshape(by_head))

    def measure(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
        """Each result is as large as the run's queries and keys, so a long run keeps only one."""
        if run.activations.queries.nbytes > _SMALL_BYTES:
            others = {key: kept for key, kept in run.results.items() if key.name != self.name}
            run = replace(run, results=others)
        return super().measure(model, run, reporter)

    def estimate(self, model: Model, run: Run) -> float:
        return model.estimate_seconds([Branch(run.base.inputs)] * 3)

    def validate(self, run: Run, result: AttentionGradient) -> None:
        super().validate(run, result)
        (_, layers, heads, size), keys = run.activations.queries.shape, run.activations.keys
        require(result.values.ndim == 4, "values must have four axes")
        tokens = min(result.tokens, len(run.tokens))
        require_arrays((layers, tokens, heads, size), d_mixed=result.d_mixed)
        require_arrays((layers, tokens, keys.shape[2], size), values=result.values)


def strongest_reads(run: Run, gradient: AttentionGradient, count: int) -> list[dict[str, Any]]:
    """Of all cells of all heads, those whose weight times gradient is largest in size."""
    activations, reads = run.activations, []
    for layer, head in np.ndindex(activations.layers, activations.heads):
        for start in range(0, gradient.tokens, _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, gradient.tokens))
            cells = weighed_rows(activations, gradient, Target(layer, head), rows, never_cancel)
            sizes = np.abs(cells).ravel()
            for at in np.argpartition(-sizes, min(count, len(sizes)) - 1)[:count].tolist():
                row, key = divmod(at, cells.shape[1])
                if cells[row, key]:
                    reads.append((float(cells[row, key]), layer, head, start + row, key))
    return [
        {"layer": layer, "head": head, "query": query, "key": key, "effect": effect}
        | {"weight": float(activations.weights(layer, np.array([query]), head)[0, 0, key])}
        for effect, layer, head, query, key in nlargest(count, reads, lambda read: abs(read[0]))
    ]
