"""What each head does: its effect on this answer, and its role on probe sequences."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.engine.experiments import score_heads
from app.model.config import Head
from app.ops.batch import Branch
from app.progress import SILENT, Reporter
from app.runs.fit import require_fit
from app.runs.model import Model
from app.runs.results import HeadEffects, HeadRoles, Role
from app.runs.run import Run

BADGE_SCORES: dict[Role, float] = {
    "previous-token": 0.4,
    "duplicate-token": 0.4,
    "induction": 0.4,
    "sink": 0.8,
}
_PROBES = 3
_PROBE_TOKENS = 40


def measure_heads(model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
    """Knock out every head in turn. Yields the run again after each layer."""
    require_fit(model, run, reporter)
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
            yield replace(run, heads=HeadEffects(kl.copy(), drop.copy()))


def estimate_heads(model: Model, run: Run) -> float:
    config = model.engine.config
    return config.layers * config.heads * 0.6 * model.estimate_seconds([Branch(run.base.inputs)])


def measure_roles(model: Model, reporter: Reporter = SILENT) -> HeadRoles:
    """Each probe is random tokens said twice, so that only position and repetition can matter."""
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
        activations = engine.record.activations()
        for layer in range(config.layers):
            weights = activations.weights(layer, rows)
            scores[:, layer] += weights[:, np.arange(len(rows)), targets].mean(axis=-1).T / _PROBES
    reporter.progress("Probing heads", _PROBES, _PROBES)
    return HeadRoles(*scores)


def badges(roles: HeadRoles, head: Head) -> list[Role]:
    return [role for role, scores in roles.by_name().items() if scores[head] >= BADGE_SCORES[role]]
