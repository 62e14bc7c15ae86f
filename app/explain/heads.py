"""What each head does: its effect on this answer, and its role on probe sequences."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.experiments import score_heads
from heedmap.model.config import Head
from heedmap.ops.batch import Branch
from heedmap.progress import Reporter
from heedmap.runs.measurement import Measurement, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.results import HeadRole
from heedmap.runs.run import Run
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import head_names, nats

BADGE_SCORES: dict[HeadRole, float] = {
    "previous-token": 0.4,
    "duplicate-token": 0.4,
    "induction": 0.4,
    "sink": 0.8,
}
_PROBES = 3
_PROBE_TOKENS = 40


@dataclass(frozen=True, eq=False)
class HeadEffects:
    """[layer, head]; NaN where a head is not measured yet."""

    kl: Floats
    logprob_drop: Floats


@dataclass(frozen=True, eq=False)
class HeadRoles:
    """[layer, head]: the share of its attention that each head gives to a role's target."""

    previous_token: Floats
    duplicate_token: Floats
    induction: Floats
    sink: Floats

    def by_name(self) -> dict[HeadRole, Floats]:
        return dict(zip(get_args(HeadRole), vars(self).values(), strict=True))


@dataclass(frozen=True)
class KnockOutHeads(Measurement[HeadEffects]):
    """How far the whole answer moves when each head alone is knocked out."""

    name = "heads"
    label = "Knocking out every head"
    result_type = HeadEffects

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[HeadEffects]:
        config = model.engine.config
        heads = [(layer, head) for layer in range(config.layers) for head in range(config.heads)]
        kl = np.full((config.layers, config.heads), np.nan, np.float32)
        drop = kl.copy()
        logprob = run.logprobs.sum()
        # A head costs as much as the layers from its own upward.
        costs = np.cumsum([config.layers - layer for layer, _ in heads])
        effects = score_heads(model.engine, run.base, heads, reporter.check)
        for done, (head, effect) in zip(costs, effects, strict=True):
            kl[head], drop[head] = effect.total, logprob - effect.logprobs.sum()
            reporter.progress("Knocking out heads", int(done), int(costs[-1]))
            if head[1] == config.heads - 1:
                yield HeadEffects(kl.copy(), drop.copy())

    def estimate(self, model: Model, run: Run) -> float:
        heads = run.activations.layers * run.activations.heads
        # On average a knock-out skips half the layers, but never the output head.
        twice = model.estimate_seconds([Branch(run.base.inputs)], 2 * len(run.predictions))
        return heads * twice / 2

    def is_done(self, run: Run) -> bool:
        effects = run.result(self)
        return effects is not None and not np.isnan(effects.kl).any()

    def tables(self, run: Run, result: HeadEffects, chosen: Sequence[int]) -> list[Table]:
        roles, kl = run.result(ROLES), result.kl
        rows = tuple(
            (
                head_names([head]),
                BarCell(nats(kl[head]), kl[head], float(kl.max())),
                ", ".join(badges(roles, head) if roles else ()),
            )
            for head in top_heads(kl, 10)
        )
        return [Table("", ("head", "shift when knocked out (nats)", "role"), rows)]

    def validate(self, run: Run, result: HeadEffects) -> None:
        require_arrays((run.activations.layers, run.activations.heads), True, **vars(result))


@dataclass(frozen=True)
class ProbeRoles(Measurement[HeadRoles]):
    """Scores heads on random tokens said twice, where only position and repetition can matter."""

    name = "roles"
    label = "Probing heads"
    result_type = HeadRoles

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[HeadRoles]:
        yield probe_roles(model, reporter)

    def estimate(self, model: Model, run: Run) -> float:
        return _PROBES * model.estimate_seconds([Branch((0,) * 2 * _PROBE_TOKENS)])

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> list[Self]:
        return [cls()] if options.roles or options.heads else []

    def tables(self, run: Run, result: HeadRoles, chosen: Sequence[int]) -> list[Table]:
        lines = (f"Top {role} heads: {top_shares(of)}" for role, of in result.by_name().items())
        return [Table("", text="\n".join(lines))]

    def validate(self, run: Run, result: HeadRoles) -> None:
        require_arrays((run.activations.layers, run.activations.heads), **vars(result))


HEADS, ROLES = KnockOutHeads(), ProbeRoles()


def probe_roles(model: Model, reporter: Reporter) -> HeadRoles:
    engine, config = model.engine, model.engine.config
    length = min(_PROBE_TOKENS, (config.token_limit - 1) // 2)
    rows = np.arange(length + 2, 2 * length + 1)  # the repeat, once it can be recognised
    targets = np.stack([rows - 1, rows - length, rows - length + 1, np.zeros_like(rows)])
    # Vocabularies start with bytes and special tokens, and end with tokens that are hardly trained.
    ordinary = np.arange(model.tokenizer.size // 50, model.tokenizer.size // 2)
    generator = np.random.default_rng(0)
    scores = np.zeros((len(targets), config.layers, config.heads), np.float32)
    for probe in range(_PROBES):
        reporter.progress("Probing heads", probe, _PROBES)
        first, *repeated = generator.choice(ordinary, length + 1, replace=len(ordinary) <= length)
        engine.hold([int(t) for t in (first, *repeated, *repeated)], frozenset(), reporter.check)
        activations = engine.cache.activations()
        for layer in range(config.layers):
            weights = activations.weights(layer, rows)
            scores[:, layer] += weights[:, np.arange(len(rows)), targets].mean(axis=-1).T / _PROBES
    reporter.progress("Probing heads", _PROBES, _PROBES)
    return HeadRoles(*scores)


def badges(roles: HeadRoles, head: Head) -> list[HeadRole]:
    return [role for role, scores in roles.by_name().items() if scores[head] >= BADGE_SCORES[role]]


def top_heads(scores: Floats, count: int) -> list[Head]:
    order = np.argsort(-scores, axis=None, kind="stable")[:count]
    return [divmod(int(at), scores.shape[1]) for at in order]


def top_shares(shares: Floats) -> str:
    return ", ".join(f"{a}.{b} ({shares[a, b]:.0%})" for a, b in top_heads(shares, 5))
