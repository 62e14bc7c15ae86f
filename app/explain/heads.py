"""What each head does: its effect on this answer, and its role on probe sequences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from heedmap.arrays import Floats
from heedmap.explain.ablate import ablate, ablations
from heedmap.explain.edits import Edit
from heedmap.model.config import Head, every_head
from heedmap.ops.batch import Branch
from heedmap.progress import SILENT, Reporter
from heedmap.runs.fit import require_fit
from heedmap.runs.measurement import Measurement, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Run

HeadRole = Literal["previous-token", "duplicate-token", "induction", "sink"]
BADGE_SCORES: dict[HeadRole, float] = {
    "previous-token": 0.4,
    "duplicate-token": 0.4,
    "induction": 0.4,
    "sink": 0.8,
}
_PROBES = 6
_PROBE_TOKENS = 25


@dataclass(frozen=True, eq=False)
class HeadEffects:
    """[layer, head]; NaN where a head is not measured yet, or its layer has fewer."""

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

    def measure(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
        require_fit(model, run, reporter)
        shape, every_token = (
            (run.activations.layers, run.activations.heads),
            range(len(run.predictions)),
        )
        edits = {head: knocking_out(run, head) for head in every_head(run.activations)}
        logprob = run.logprobs.sum()
        for fuller in ablate(model, run, edits.values(), reporter, self.label, every_token):
            kl, drop = np.full((2, *shape), np.nan, np.float32)
            for head, edit in edits.items():
                if (held := ablations(fuller)[edit].held) and held.covers(every_token):
                    kl[head], drop[head] = held.kl.sum(), logprob - held.logprobs.sum()
            yield fuller.with_result(self, HeadEffects(kl, drop))

    def estimate(self, model: Model, run: Run) -> float:
        heads = len(every_head(run.activations))
        # On average a knock-out skips half the layers, but never the output head.
        twice = model.estimate_seconds([Branch(run.base.inputs)], 2 * len(run.predictions))
        return heads * twice / 2

    def is_done(self, run: Run) -> bool:
        effects = run.result(self)
        return effects is not None and np.isfinite(effects.kl).sum() == len(
            every_head(run.activations)
        )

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

    def validate(self, run: Run, result: HeadRoles) -> None:
        require_arrays((run.activations.layers, run.activations.heads), **vars(result))


HEADS, ROLES = KnockOutHeads(), ProbeRoles()


def knocking_out(run: Run, head: Head) -> Edit:
    return Edit.with_heads_off(run.request.heads_off | {head})


def probe_roles(model: Model, reporter: Reporter) -> HeadRoles:
    engine, config = model.engine, model.engine.config
    length = min(_PROBE_TOKENS, (config.token_limit - 1) // 2)
    rows = np.arange(length + 2, 2 * length + 1)  # the repeat, once it can be recognised
    targets = np.stack([rows - 1, rows - length, rows - length + 1, np.zeros_like(rows)])
    # Vocabularies start with bytes and special tokens, and end with tokens that are hardly trained.
    ordinary = np.arange(model.tokenizer.size // 50, model.tokenizer.size // 2)
    generator = np.random.default_rng(0)
    scores = np.zeros((len(targets), config.layers, config.most_heads), np.float32)
    for probe in range(_PROBES):
        reporter.progress("Probing heads", probe, _PROBES)
        first, *repeated = generator.choice(ordinary, length + 1, replace=len(ordinary) <= length)
        # With no sink at the start, Pythia's induction heads score a third less.
        first = first if model.tokenizer.start_id is None else model.tokenizer.start_id
        engine.hold([int(t) for t in (first, *repeated, *repeated)], frozenset(), reporter.check)
        activations = engine.cache.activations()
        for layer in range(config.layers):
            weights = np.abs(activations.shares(layer, rows))
            scores[:, layer, : len(weights)] += (
                weights[:, np.arange(len(rows)), targets].mean(axis=-1).T / _PROBES
            )
    reporter.progress("Probing heads", _PROBES, _PROBES)
    return HeadRoles(*scores)


def badges(roles: HeadRoles, head: Head) -> list[HeadRole]:
    return [role for role, scores in roles.by_name().items() if scores[head] >= BADGE_SCORES[role]]


def top_heads(scores: Floats, count: int) -> list[Head]:
    order = np.argsort(-scores, axis=None, kind="stable")[: min(count, np.isfinite(scores).sum())]
    return [divmod(int(at), scores.shape[1]) for at in order]


def top_shares(shares: Floats) -> str:
    return ", ".join(f"{a}.{b} ({shares[a, b]:.0%})" for a, b in top_heads(shares, 5))
