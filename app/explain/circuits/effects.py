"""Each head's signed effect on a margin: the gradient's estimate, then real knock-outs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from heedmap.arrays import Floats
from heedmap.explain.ablate import ablate, ablations
from heedmap.explain.circuits.question import MarginQuestion
from heedmap.explain.edits import UNCHANGED
from heedmap.explain.heads import knocking_out, top_heads
from heedmap.model.config import Head, every_head
from heedmap.ops.batch import Branch
from heedmap.progress import SILENT, Reporter
from heedmap.runs.fit import require_fit
from heedmap.runs.measurement import require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Run

EVERY_HEAD = 1 << 30
_PATIENCE = 60.0  # seconds that knock-outs may take, unasked
_FIRST_ROUND = 4  # heads; each round has four times as many, since large batches run faster


@dataclass(frozen=True, eq=False)
class SignedEffects:
    """[layer, head]: the margin, minus the margin with that head knocked out."""

    estimate: Floats  # to first order; NaN for a model with no backward pass
    effect: Floats  # by a real rerun; NaN until then
    complete: bool = False  # as many are checked as will be unasked

    @property
    def best_known(self) -> Floats:
        return np.where(np.isnan(self.effect), self.estimate, self.effect)

    @property
    def has_estimate(self) -> bool:
        return bool(np.isfinite(self.estimate).all())

    @property
    def checked(self) -> int:
        return int(np.isfinite(self.effect).sum())


@dataclass(frozen=True)
class WeighHeads(MarginQuestion[SignedEffects]):
    check: int | None = None  # how many heads to knock out. None: all, unless that would take long.

    name = "head_effects"
    label = "Knocking out heads"
    result_type = SignedEffects

    @property
    def key(self) -> Self:
        return replace(self, check=None)

    def measure(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
        """Goes on from an earlier result."""
        require_fit(model, run, reporter)
        found = replace(run.result(self) or self._estimated(model, run, reporter), complete=False)
        yield run.with_result(self, found)
        margin, effect = self.margin(model, run), found.effect.copy()
        heads = every_head(run.activations)[::-1]  # With no estimate, the cheapest come first.
        if found.has_estimate:
            heads = top_heads(np.abs(found.estimate), effect.size)
        waiting = [head for head in heads if np.isnan(effect[head])]
        if self.check is None:
            waiting = waiting[: max(1, int(_PATIENCE / _seconds_each(model, run)))]
        else:
            waiting = waiting[: max(0, self.check - found.checked)]
        tokens = () if margin.sequel is not None else margin.tokens
        size, total = _FIRST_ROUND, found.checked + len(waiting)
        quiet = Reporter(check=reporter.check)
        while waiting:
            edits = {head: knocking_out(run, head) for head in waiting[:size]}
            waiting, size, every = waiting[size:], 4 * size, [UNCHANGED, *edits.values()]
            reruns = ablate(model, run, every, quiet, self.label, tokens, margin.as_rival)
            for run in reruns:
                cache = ablations(run)
                unchanged = margin.of(cache[UNCHANGED])
                for head, edit in edits.items():
                    if unchanged is not None and (changed := margin.of(cache[edit])) is not None:
                        effect[head] = unchanged - changed
                found = replace(found, effect=effect.copy())
                reporter.progress(self.label, found.checked, total)
                yield run.with_result(self, found)
        yield run.with_result(self, replace(found, complete=self.check is None))

    def estimate(self, model: Model, run: Run) -> float:
        """Unless every head is asked for, only until the gradient's estimate: the rest streams."""
        found, heads = run.result(self), len(every_head(run.activations))
        first = 0 if found else model.estimate_seconds([Branch(run.base.inputs)] * 3)
        left = heads - (found.checked if found else 0)
        return first + left * _seconds_each(model, run) if self.check == EVERY_HEAD else first

    def is_done(self, run: Run) -> bool:
        found = run.result(self)
        if found is None:
            return False
        enough = found.checked >= min(self.check or EVERY_HEAD, len(every_head(run.activations)))
        return enough or (found.complete and self.check is None)

    def validate(self, run: Run, result: SignedEffects) -> None:
        super().validate(run, result)
        shape = run.activations.layers, run.activations.heads
        require_arrays(shape, True, estimate=result.estimate, effect=result.effect)

    def _estimated(self, model: Model, run: Run, reporter: Reporter) -> SignedEffects:
        if not (config := model.engine.config).is_differentiable:
            return SignedEffects(
                *np.full((2, config.layers, config.most_heads), np.nan, np.float32)
            )
        estimate = self.gradients(model, run, ["z"], reporter.check).head_effects()
        estimate *= self.margin(model, run).sign
        return SignedEffects(estimate, np.full_like(estimate, np.nan))


def extremes(values: Floats, count: int) -> list[Head]:
    """The heads that are furthest from zero, from the most positive to the most negative."""
    return sorted(top_heads(np.abs(values), count), key=lambda head: -values[head])


def _seconds_each(model: Model, run: Run) -> float:
    """A knock-out starts at its own layer, so on average it is a little over half a pass."""
    return 0.6 * model.estimate_seconds([Branch(run.base.inputs)])
