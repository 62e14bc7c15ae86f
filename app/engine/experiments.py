"""Rerunning a fixed answer under a change: another prompt, hidden tokens, a write, the lens."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice, pairwise, starmap
from operator import attrgetter

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.engine import Engine, common_prefix
from heedmap.engine.generation import Choice, score_residual
from heedmap.errors import Check, never_cancel
from heedmap.model.config import Head
from heedmap.ops.batch import Batch, Branch, Scores
from heedmap.ops.sites import Site, Write, knock_outs

_GPU_IDLE_ROWS = 512  # so few leave a GPU partly idle, and cost less than another pass would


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
        return Branch((*prompt[shared:], *self.answer[:-1]), shared, knock_outs(self.heads_off))

    def hiding(self, tokens: Collection[int]) -> Branch:
        """The same sequence, in which no other token can read these tokens of the prompt."""
        shared = min([*tokens, len(self.prompt) - 1])
        hidden = frozenset(token - shared for token in tokens)
        return Branch(self.inputs[shared:], shared, knock_outs(self.heads_off), hidden)

    def writing(self, write: Write) -> Branch:
        """The same sequence from the write's first row on. Its rows are positions in `inputs`."""
        shared = 0 if write.rows is None else min([*write.rows, len(self.prompt) - 1])
        own = replace(write, rows=write.rows and tuple(row - shared for row in write.rows))
        return Branch(self.inputs[shared:], shared, (*knock_outs(self.heads_off), own))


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
    return map(_effects, rerun(engine, base, branches, check))


def rerun(
    engine: Engine,
    base: Base,
    branches: Sequence[Branch],
    check: Check = never_cancel,
    rivals: tuple[int, ...] = (),
    top: int = 0,
    start: tuple[int, Floats] | None = None,
) -> Iterator[Scores]:
    """Score the base's answer in each branch: in order, a batch at a time.

    With `start`, a layer and the base's residual before it, the layers below are skipped.
    """
    engine.hold(base.inputs, base.heads_off, check)
    reference = engine.cache.residual(len(base.prompt) - 1, len(base.inputs))

    def batch_of(group: tuple[Branch, ...]) -> Batch:
        batch = Batch(group, base.answer, reference, top, rivals)
        if start is None:
            return batch
        residual = np.concatenate([start[1][branch.shared :] for branch in group])
        return replace(batch, layers=range(start[0], engine.config.layers), residual=residual)

    batches = map(batch_of, pack(branches, engine.backend.batch_rows))
    for outputs in engine.run_all(base.inputs, base.heads_off, batches, check):
        assert outputs.scores is not None
        yield outputs.scores


def rerun_writes(
    engine: Engine,
    base: Base,
    writes: Sequence[Write],
    check: Check = never_cancel,
    rivals: tuple[int, ...] = (),
    top: int = 0,
    inputs: Floats | None = None,
) -> Iterator[tuple[Sequence[Write], Scores]]:
    """Rerun with each write alone, lower layers first. Its rows are positions in `base.inputs`.

    What lies below its layer or before its first row is not computed again. `inputs` is the
    base's resid_pre, if that has been read already.
    """
    few_rows = _GPU_IDLE_ROWS if engine.backend.is_gpu else 0
    groups: dict[int, list[Write]] = {}
    for layer, own in _by_first_layer(base, writes, few_rows).items():
        groups.setdefault(engine.config.entry_layer(layer), []).extend(own)
    residuals = _residuals(engine, base, check) if inputs is None else iter(inputs)
    for start in enumerate(islice(residuals, max(groups, default=-1) + 1)):
        if waiting := groups.get(start[0]):
            branches = [base.writing(write) for write in waiting]
            for scores in rerun(engine, base, branches, check, rivals, top, start):
                yield waiting[: len(scores.kl)], scores
                del waiting[: len(scores.kl)]


def read_sites(
    engine: Engine,
    base: Base,
    sites: Collection[Site],
    check: Check = never_cancel,
    rivals: tuple[int, ...] = (),
    top: int = 0,
) -> tuple[dict[Site, Floats], Scores]:
    """[layer, position in `base.inputs`, column] for each site, and the answer's scores."""
    branch = Branch(base.inputs, 0, knock_outs(base.heads_off))
    batch = Batch((branch,), base.answer, top=top, rivals=rivals, reads=frozenset(sites))
    outputs = engine.run(batch, check)
    assert outputs.scores is not None
    return outputs.sites, outputs.scores


def read_layers(engine: Engine, base: Base, check: Check = never_cancel) -> Iterator[list[Choice]]:
    """The logit lens: after each layer, what the model would say at every answer token."""
    residuals = _residuals(engine, base, check)
    next(residuals)
    for residual in residuals:
        yield score_residual(engine, residual[-len(base.answer) :], base.answer, check)


def _by_first_layer(base: Base, writes: Sequence[Write], few_rows: int) -> dict[int, list[Write]]:
    """Each layer's writes, which join those of a lower layer while together they have few rows."""
    groups: dict[int, list[Write]] = {}
    first = rows = 0
    for layer, alike in groupby(sorted(writes, key=attrgetter("layer")), attrgetter("layer")):
        own = list(alike)
        more = sum(len(base.inputs) - min(write.rows or (0,)) for write in own)
        if not groups or rows + more > few_rows:
            first, rows = layer, 0
        groups.setdefault(first, []).extend(own)
        rows += more
    return groups


def _residuals(engine: Engine, base: Base, check: Check) -> Iterator[Floats]:
    """The base's residual before each layer, and after the last."""
    branch = Branch(base.inputs, 0, knock_outs(base.heads_off))
    config, residual = engine.config, None
    stops = [at for at in range(config.layers + 1) if config.entry_layer(at) == at]
    for layers in starmap(range, pairwise([0, *stops])):
        # Layers that share keys and values run in one pass.
        reads: frozenset[Site] = frozenset({"resid_pre"} if len(layers) > 1 else ())
        batch = Batch((branch,), reads=reads, layers=layers, residual=residual, keep_residual=True)
        outputs = engine.run(batch, check)
        yield from outputs.sites["resid_pre"][1:] if reads else ()
        residual = outputs.residual
        assert residual is not None
        yield residual


def pack(branches: Sequence[Branch], limit: int) -> Iterator[tuple[Branch, ...]]:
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


def _effects(scores: Scores) -> list[Effect]:
    return list(map(Effect, scores.kl, scores.logprob))
