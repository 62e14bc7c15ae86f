"""Heads and MLPs over many prompts: direct attribution and ablation, or patching over pairs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.attribution import direct_shares
from heedmap.engine.engine import Engine
from heedmap.engine.experiments import Base, read_sites, rerun_writes
from heedmap.engine.gradients import Objective
from heedmap.errors import Check, InputError, located
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.margin import Margin, find_margin
from heedmap.explain.circuits.patching import SMALLEST_GAP, Patch
from heedmap.explain.circuits.question import narrowed, rather_than, subject
from heedmap.explain.comparison import Comparison, compare
from heedmap.explain.point import with_point
from heedmap.explain.why import WhyQuestion, find_subject, spacing_notice
from heedmap.ops.sites import Site, Write
from heedmap.progress import SILENT, Reporter
from heedmap.runs.answering import answer
from heedmap.runs.model import Model, ModelInfo
from heedmap.runs.prompts import Prompt
from heedmap.runs.run import Run

Ablation = Literal["zero", "mean"]
_Item = TypeVar("_Item")
_BLOCKS: tuple[Site, ...] = ("z", "mlp_out")


@dataclass(frozen=True, eq=False)
class Study:
    """What was measured on the prompts so far, by the names that the JSON uses.

    Each array is [prompt], [prompt, layer] for the MLPs, or [prompt, layer, head].
    """

    model: ModelInfo
    prompts: Sequence[Prompt]  # all that were given
    subjects: Sequence[str]  # what each one's margin is of, in words
    measured: Mapping[str, Floats]
    ablation: Ablation | None = None  # None for patching

    @property
    def count(self) -> int:
        return len(next(iter(self.measured.values())))

    @property
    def gap(self) -> float:
        """Between the mean margins of A and of B."""
        return float(np.mean(self.measured["margin_a"] - self.measured["margin_b"]))

    @property
    def hardly_differ(self) -> bool:
        return self.ablation is None and abs(self.gap) < SMALLEST_GAP

    @cached_property
    def values(self) -> dict[str, Floats]:
        """With the share that each patch restores, or where there is no gap, the margin's change.

        It is a share of the mean gap, so that one pair that hardly differs cannot swamp the rest.
        """
        found = dict(self.measured)
        if self.ablation is None:
            gap = np.float32(1 if self.hardly_differ else self.gap)
            found["restored"] = (found["heads"] - found["margin_b"][:, None, None]) / gap
            found["mlp_restored"] = (found["mlps"] - found["margin_b"][:, None]) / gap
        return found

    def mean(self, name: str) -> Floats:
        return np.asarray(self.values[name].mean(axis=0))

    def sd(self, name: str) -> Floats:
        """The sample's standard deviation; 0 for one prompt."""
        return np.asarray(self.values[name].std(axis=0, ddof=int(self.count > 1)))

    def ranked(self, name: str, *place: int) -> list[tuple[int, float]]:
        """Each prompt's index and value at one head or MLP, from the strongest to the weakest.

        Strong is in the direction of the mean, so that it fits a negative head too.
        """
        values = np.moveaxis(self.values[name], 0, -1)[place]
        order = np.argsort(-np.copysign(1, values.mean()) * values, kind="stable")
        return [(int(at), float(values[at])) for at in order]


def study_heads(
    model: Model, prompts: Sequence[Prompt], ablation: Ablation, reporter: Reporter = SILENT
) -> Iterator[Study]:
    """The study again after each prompt. Each is asked about as `why` would ask.

    A mean ablation writes a block's mean output, over every position of every prompt.
    """
    engine, check, quiet = model.engine, reporter.check, replace(reporter, progress=SILENT.progress)
    questions, subjects = [], []
    sums: dict[Site, Floats | int] = dict.fromkeys(_BLOCKS, 0)
    for prompt in _counting(prompts, "Reading the prompts", reporter):
        with located(prompt.where):
            run = with_point(model, answer(model, prompt.request, quiet), quiet)
            asked = find_subject(run, prompt.tokens, prompt.versus)
            margin = find_margin(model.tokenizer, run, asked.tokens, asked.versus)
        if notice := spacing_notice(run, asked.tokens, asked.versus):
            reporter.notice(f"{prompt.where}: {notice}")
        questions.append(narrowed(margin.base(run), margin))
        subjects.append(subject(run, asked.tokens, asked.versus))
        if ablation == "mean":
            sites = read_sites(engine, questions[-1][0], _BLOCKS, check)[0]
            sums = {site: sums[site] + sites[site].sum(axis=1, keepdims=True) for site in sums}
    positions = np.float32(sum(len(base.inputs) for base, _ in questions))
    means = {site: total / positions for site, total in sums.items()} if ablation == "mean" else {}

    def measure(base: Base, margin: Margin) -> dict[str, Floats | float]:
        values = {site: np.repeat(mean, len(base.inputs), axis=1) for site, mean in means.items()}
        unchanged, heads, mlps = _overwrite_each(engine, base, margin, values, None, check)
        found: dict[str, Floats | float] = {"margin": unchanged}
        found |= {"effect": unchanged - heads, "mlp_effect": unchanged - mlps}
        if engine.config.is_differentiable:
            shares = direct_shares(engine, base, Objective(margin.tokens, margin.rival), check)
            found["direct"] = margin.sign * shares.heads
            found["mlp_direct"] = margin.sign * shares.feed_forward
        return found

    rows = (measure(*each) for each in _counting(questions, "Ablating each head", reporter))
    for measured in _stacked(rows, len(prompts)):
        yield Study(model.info, prompts, subjects, measured, ablation)


def study_patches(
    model: Model, pairs: Sequence[Prompt], reporter: Reporter = SILENT
) -> Iterator[Study]:
    """The study again after each pair. Each head and MLP is patched at all paired positions."""
    engine, check, quiet = model.engine, reporter.check, replace(reporter, progress=SILENT.progress)
    questions, subjects = [], []
    for pair in _counting(pairs, "Reading the pairs", reporter):
        with located(pair.where):
            if pair.other is None:
                raise InputError("Patching needs a pair of prompts, as `a` and `b`.")
            a, b = (answer(model, request, quiet) for request in (pair.request, pair.other))
            patch = Patch.between(model.tokenizer, a, b, pair.tokens, pair.versus)
            patch.require_room(model, b)
        if notice := spacing_notice(a, pair.tokens, pair.versus):
            reporter.notice(f"{pair.where}: {notice}")
        # Before the first difference A's activations are B's, so those need no patch.
        differing = patch.pairs(b)[patch.same_until(b) :] or patch.pairs(b)[-1:]
        in_a, in_b = zip(*differing, strict=True)
        questions.append((*patch.sequences(b), in_a, in_b))
        subjects.append(rather_than(*patch.words) if patch.words else "stopping")

    def measure(
        a: Base, b: Base, margin: Margin, in_a: tuple[int, ...], in_b: tuple[int, ...]
    ) -> dict[str, Floats | float]:
        clean, of_a = read_sites(engine, a, _BLOCKS, check, margin.rivals(a))
        values = {site: clean[site][:, list(in_a)] for site in _BLOCKS}
        of_b, heads, mlps = _overwrite_each(engine, b, margin, values, in_b, check)
        return {"margin_a": margin.read(of_a)[0], "margin_b": of_b, "heads": heads, "mlps": mlps}

    rows = (measure(*each) for each in _counting(questions, "Patching each head", reporter))
    for measured in _stacked(rows, len(pairs)):
        yield Study(model.info, pairs, subjects, measured)


def open_prompt(model: Model, study: Study, index: int, reporter: Reporter) -> Run | Comparison:
    """One of a study's prompts by itself, asked about in the same way."""
    prompt = study.prompts[index]
    run = answer(model, prompt.request, reporter)
    if study.ablation or prompt.other is None:
        question = WhyQuestion(prompt.tokens, prompt.versus)
        why = (run := question.finish(model, run, reporter)).result(question)
        assert why
        if "direct" not in study.measured:
            return run
        return SplitMargin(why.subject.tokens, why.subject.versus).finish(model, run, reporter)
    other = answer(model, prompt.other, reporter)
    patch = Patch.between(model.tokenizer, run, other, prompt.tokens, prompt.versus)
    return compare(model, run, patch.finish(model, other, reporter), reporter)


def _overwrite_each(
    engine: Engine,
    base: Base,
    margin: Margin,
    values: Mapping[Site, Floats],
    rows: tuple[int, ...] | None,
    check: Check,
) -> tuple[float, Floats, Floats]:
    """The margin as it is, and with each head's output and each MLP's overwritten in turn.

    `values` are [layer, row, column] by site, for these rows or for all. With none, zeros.
    """
    config, rivals = engine.config, margin.rivals(base)
    writes = []
    for layer in range(config.layers):
        z, mlp = (values[site][layer] if values else None for site in _BLOCKS)
        count = config.heads_in(layer)
        outputs = [None] * count if z is None else np.split(z, count, axis=1)
        writes += [Write("z", layer, own, rows, head) for head, own in enumerate(outputs)]
        writes.append(Write("mlp_out", layer, mlp, rows))
    sites, unchanged = read_sites(engine, base, ["resid_pre"], check, rivals)
    margins = np.full((config.layers, config.most_heads + 1), margin.read(unchanged)[0])
    for done, scores in rerun_writes(engine, base, writes, check, rivals, 0, sites["resid_pre"]):
        for write, value in zip(done, margin.read(scores), strict=True):
            margins[write.layer, -1 if write.head is None else write.head] = value
    return float(margin.read(unchanged)[0]), margins[:, :-1], margins[:, -1]


def _counting(items: Sequence[_Item], label: str, reporter: Reporter) -> Iterator[_Item]:
    for done, item in enumerate(items):
        reporter.progress(label, done, len(items))
        yield item
    reporter.progress(label, len(items), len(items))


def _stacked(rows: Iterator[dict[str, Floats | float]], total: int) -> Iterator[dict[str, Floats]]:
    """After each row, all rows so far. Those never change, so nothing is copied."""
    arrays: dict[str, Floats] = {}
    for done, row in enumerate(rows):
        for name, value in row.items():
            if not done:
                arrays[name] = np.empty((total, *np.shape(value)), np.float32)
            arrays[name][done] = value
        yield {name: array[: done + 1] for name, array in arrays.items()}
