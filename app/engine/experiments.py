"""Rerunning a fixed answer under a change: another prompt, hidden tokens, a head off, the lens."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.engine.engine import Engine, common_prefix
from app.engine.generation import Choice, score_residual
from app.errors import Check, never_cancel
from app.model.config import Head
from app.ops.batch import Batch, Branch, Outputs


@dataclass(frozen=True)
class Base:
    """The unchanged sequence that every experiment is compared with."""

    prompt: tuple[int, ...]
    answer: tuple[int, ...]
    heads_off: frozenset[Head] = frozenset()

    @property
    def inputs(self) -> tuple[int, ...]:
        """The last answer token predicts nothing that is scored."""
        return self.prompt + self.answer[:-1]

    def branch(self, prompt: Sequence[int]) -> Branch:
        """The answer after another prompt. Its last token is recomputed, to be scored."""
        shared = min(common_prefix(self.prompt, prompt), len(prompt) - 1)
        return Branch((*prompt[shared:], *self.answer[:-1]), shared, self.heads_off)

    def hiding(self, tokens: Collection[int]) -> Branch:
        """The same sequence, in which no other token can read these tokens of the prompt."""
        shared = min([*tokens, len(self.prompt) - 1])
        hidden = frozenset(token - shared for token in tokens)
        return Branch(self.inputs[shared:], shared, self.heads_off, hidden)


@dataclass(frozen=True, eq=False)
class Effect:
    """What a change did at each answer token."""

    kl: Floats  # KL(unchanged ‖ changed), in nats
    logprobs: Floats  # of the answer's own tokens, after the change

    @property
    def total(self) -> float:
        return float(self.kl.sum())


def score_prompts(
    engine: Engine, base: Base, prompts: Sequence[Sequence[int]], check: Check = never_cancel
) -> Iterator[list[Effect]]:
    return score_branches(engine, base, [base.branch(prompt) for prompt in prompts], check)


def score_branches(
    engine: Engine, base: Base, branches: Sequence[Branch], check: Check = never_cancel
) -> Iterator[list[Effect]]:
    """The effect of each on the base's answer: in order, a batch at a time."""
    reference = _reference(engine, base, check)
    groups = _pack(branches, engine.backend.batch_rows)
    batches = (Batch(group, base.answer, reference) for group in groups)
    return map(_effects, engine.run_all(batches, check))


def score_heads(
    engine: Engine, base: Base, heads: Sequence[Head], check: Check = never_cancel
) -> Iterator[tuple[Head, Effect]]:
    """The effect of knocking out each head alone. The layers below it are computed once."""
    reference = _reference(engine, base, check)
    layers = engine.config.layers
    top_layer = max((layer for layer, _ in heads), default=0)
    for layer, residual in zip(range(top_layer + 1), _residuals(engine, base, check), strict=False):
        here = [head for head in heads if head[0] == layer]
        branches = [Branch(base.inputs, 0, base.heads_off | {head}) for head in here]
        batches = (
            Batch(
                group,
                base.answer,
                reference,
                layers=range(layer, layers),
                residual=np.tile(residual, (len(group), 1)),
            )
            for group in _pack(branches, engine.backend.batch_rows)
        )
        effects = (effect for out in engine.run_all(batches, check) for effect in _effects(out))
        yield from zip(here, effects, strict=True)


def read_layers(engine: Engine, base: Base, check: Check = never_cancel) -> Iterator[list[Choice]]:
    """The logit lens: after each layer, what the model would say at every answer token."""
    residuals = _residuals(engine, base, check)
    next(residuals)
    for residual in residuals:
        yield score_residual(engine, residual[-len(base.answer) :], base.answer, check)


def _reference(engine: Engine, base: Base, check: Check) -> Floats:
    engine.hold(base.inputs, base.heads_off, check)
    return engine.record.residual(len(base.prompt) - 1, len(base.inputs))


def _residuals(engine: Engine, base: Base, check: Check) -> Iterator[Floats]:
    """The base's residual before each layer, and after the last."""
    branch = Branch(base.inputs, 0, base.heads_off)
    residual = None
    for layers in (range(0), *(range(at, at + 1) for at in range(engine.config.layers))):
        batch = Batch((branch,), layers=layers, residual=residual, keep_residual=True)
        residual = engine.run(batch, check).residual
        assert residual is not None
        yield residual


def _pack(branches: Sequence[Branch], limit: int) -> Iterator[tuple[Branch, ...]]:
    """Groups of at most `limit` rows; a longer branch goes alone."""
    group: list[Branch] = []
    rows = 0
    for branch in branches:
        if group and rows + len(branch.tokens) > limit:
            yield tuple(group)
            group, rows = [], 0
        group.append(branch)
        rows += len(branch.tokens)
    if group:
        yield tuple(group)


def _effects(outputs: Outputs) -> list[Effect]:
    assert outputs.scores is not None
    return list(map(Effect, outputs.scores.kl, outputs.scores.logprob))
