"""Each head's signed effect on a margin: the gradient's estimate, then real knock-outs."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.experiments import read_sites, rerun_writes
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.question import MarginQuestion, narrowed, subject
from heedmap.explain.heads import ROLES, badges, top_heads
from heedmap.model.config import Head
from heedmap.ops.batch import Branch
from heedmap.ops.sites import Write
from heedmap.progress import Reporter
from heedmap.runs.measurement import Json, as_json, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import head_names, signed

EVERY_HEAD = 1 << 30
_PATIENCE = 60.0  # seconds that knock-outs may take, unasked
_FIRST_ROUND = 4  # heads; each round has twice as many, since large batches run faster
_LISTED = 6


@dataclass(frozen=True, eq=False)
class SignedEffects:
    """[layer, head]: the margin, minus the margin with that head knocked out."""

    estimate: Floats  # to first order
    effect: Floats  # by a real rerun; NaN until then
    complete: bool = False  # as many are checked as will be unasked

    @property
    def best_known(self) -> Floats:
        return np.where(np.isnan(self.effect), self.estimate, self.effect)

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

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[SignedEffects]:
        """Goes on from an earlier result."""
        found = replace(run.result(self) or self._estimated(model, run, reporter), complete=False)
        yield found
        margin = self.margin(model, run)
        base, margin = narrowed(margin.base(run), margin)
        effect = found.effect.copy()
        waiting = [h for h in top_heads(np.abs(found.estimate), effect.size) if np.isnan(effect[h])]
        if self.check is None:
            waiting = waiting[: max(1, int(_PATIENCE / _seconds_each(model, run)))]
        else:
            waiting = waiting[: max(0, self.check - found.checked)]
        engine, rivals = model.engine, margin.rivals(base)
        sites, scores = read_sites(engine, base, ["resid_pre"], reporter.check, rivals)
        unchanged, inputs = margin.read(scores)[0], sites["resid_pre"]
        size, total = _FIRST_ROUND, found.checked + len(waiting)
        while waiting:
            heads = {Write("z", layer, head=head): (layer, head) for layer, head in waiting[:size]}
            waiting, size = waiting[size:], 2 * size
            reruns = rerun_writes(engine, base, list(heads), reporter.check, rivals, 0, inputs)
            for writes, scores in reruns:
                for write, changed in zip(writes, margin.read(scores), strict=True):
                    effect[heads[write]] = unchanged - changed
                found = replace(found, effect=effect.copy())
                reporter.progress(self.label, found.checked, total)
                yield found
        yield replace(found, complete=self.check is None)

    def estimate(self, model: Model, run: Run) -> float:
        """Unless every head is asked for, only until the gradient's estimate: the rest streams."""
        found, heads = run.result(self), run.activations.layers * run.activations.heads
        first = 0 if found else model.estimate_seconds([Branch(run.base.inputs)] * 3)
        left = heads - (found.checked if found else 0)
        return first + left * _seconds_each(model, run) if self.check == EVERY_HEAD else first

    def is_done(self, run: Run) -> bool:
        found = run.result(self)
        if found is None:
            return False
        enough = found.checked >= min(self.check or EVERY_HEAD, found.effect.size)
        return enough or (found.complete and self.check is None)

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> list[Self]:
        return [cls(options.chosen, options.versus, EVERY_HEAD)] if options.heads else []

    def why_fields(self, run: Run, result: SignedEffects) -> Json:
        return {"heads": as_json({"effect": result.effect, "estimate": result.estimate})}

    def tables(self, run: Run, result: SignedEffects, chosen: Sequence[int]) -> list[Table]:
        shares, roles = run.result(SplitMargin(self.tokens, self.versus)), run.result(ROLES)
        about = subject(run, self.tokens, self.versus)
        orders = {f"Heads by their effect on {about}": result.best_known}
        if shares:
            orders["Heads by their direct share"] = shares.heads

        def row(head: Head, order: Floats) -> tuple[str, ...]:
            side = "for" if order[head] > 0 else "against"
            return (
                head_names([head]),
                BarCell(side, order[head] / 2, float(np.abs(order).max())),
                signed(result.best_known[head]),
                signed(shares.heads[head]) if shares else "",
                ", ".join(badges(roles, head) if roles else ()),
            )

        columns = ("head", "pushes", "knock-out effect", "direct share", "role")
        return [
            Table(title, columns, tuple(row(head, order) for head in extremes(order, _LISTED)))
            for title, order in orders.items()
        ]

    def validate(self, run: Run, result: SignedEffects) -> None:
        super().validate(run, result)
        shape = run.activations.layers, run.activations.heads
        require_arrays(shape, estimate=result.estimate)
        require_arrays(shape, True, effect=result.effect)

    def _estimated(self, model: Model, run: Run, reporter: Reporter) -> SignedEffects:
        estimate = self.gradients(model, run, ["z"], reporter.check).head_effects()
        estimate *= self.margin(model, run).sign
        return SignedEffects(estimate, np.full_like(estimate, np.nan))


def extremes(values: Floats, count: int) -> list[Head]:
    """The heads that are furthest from zero, from the most positive to the most negative."""
    return sorted(top_heads(np.abs(values), count), key=lambda head: -values[head])


def _seconds_each(model: Model, run: Run) -> float:
    """A knock-out starts at its own layer, so on average it is a little over half a pass."""
    return 0.6 * model.estimate_seconds([Branch(run.base.inputs)])
