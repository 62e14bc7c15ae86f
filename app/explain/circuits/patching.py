"""Activation patching: wording B is rerun with one of wording A's activations in its place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.engine.engine import common_prefix
from heedmap.engine.experiments import Base, read_sites, rerun_writes
from heedmap.engine.generation import TOP_CHOICES
from heedmap.errors import InputError
from heedmap.explain.circuits.margin import Margin, find_margin
from heedmap.explain.circuits.question import narrowed
from heedmap.explain.comparison import Comparison
from heedmap.ops.batch import Branch, Scores
from heedmap.ops.sites import Site, Write
from heedmap.progress import Reporter
from heedmap.runs.alignment import pair_positions, parting
from heedmap.runs.measurement import Measurement, require, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.tokenizer import Tokenizer

SMALLEST_GAP = 0.5  # between the two margins; shares of a smaller one mean little


@dataclass(frozen=True, eq=False)
class PatchGrid:
    """A grid of reruns. Chances are those at the margin's first token."""

    margins: Floats  # [row, column]; NaN until it is rerun
    logprobs: Floats  # [row, column, 2]: of A's token, and of the rival if there is one
    top_ids: Ints  # [row, column, guess]
    top_logprobs: Floats

    @classmethod
    def empty(cls, rows: int, columns: int) -> Self:
        guesses = (rows, columns, TOP_CHOICES)
        return cls(
            np.full((rows, columns), np.nan, np.float32),
            np.zeros((rows, columns, 2), np.float32),
            np.zeros(guesses, np.int64),
            np.zeros(guesses, np.float32),
        )

    def fill(self, places: Any, margin: Margin, scores: Scores, branches: Any = ...) -> None:
        """`places` indexes the rows and columns, with one place for each of these branches."""
        logprobs = np.stack([scores.logprob[:, 0], scores.rival_logprob[:, 0]], axis=1)
        tops = scores.top_ids[:, 0], scores.top_logprobs[:, 0]
        found: list[np.ndarray] = [margin.read(scores), logprobs, *tops]
        for array, values in zip(vars(self).values(), found, strict=True):
            array[places] = values[branches]

    def is_known(self, place: tuple[int, int]) -> bool:
        inside = all(at < size for at, size in zip(place, self.margins.shape, strict=True))
        return inside and not np.isnan(self.margins[place])

    def copy(self) -> "PatchGrid":
        return PatchGrid(*(array.copy() for array in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Patches:
    pairs: tuple[tuple[int, int], ...]  # a position in A, and one in B
    ids: tuple[tuple[int, int], ...]  # the tokens at each pair
    answer: tuple[int, ...]  # the tokens that the margin is of
    rival: int | None
    unpatched: PatchGrid  # [1, wording]
    residual: PatchGrid  # [layer, pair]: with that layer's input replaced at that pair
    heads: PatchGrid  # [layer, head]: with that head's output replaced at all pairs
    spellings: dict[int, str]  # of every token above
    stops: bool = False  # `answer` is the rival's next token, and the margin that of not writing it

    @property
    def margin_a(self) -> float:
        return float(self.unpatched.margins[0, 0])

    @property
    def margin_b(self) -> float:
        return float(self.unpatched.margins[0, 1])

    @property
    def hardly_differ(self) -> bool:
        return abs(self.margin_a - self.margin_b) < SMALLEST_GAP

    @property
    def complete(self) -> bool:
        return not (np.isnan(self.residual.margins).any() or np.isnan(self.heads.margins).any())

    def restored(self, outcomes: PatchGrid) -> Floats:
        """0 where a patch leaves B's margin, and 1 where it brings back A's."""
        gap = self.margin_a - self.margin_b
        return (outcomes.margins - self.margin_b) * np.float32(1 / gap if abs(gap) > 1e-4 else 0)


@dataclass(frozen=True)
class Patch(Measurement[Patches]):
    """Reruns B with each of A's activations in its place.

    Measured on B's run, and kept there. Its parameters say all that is needed of A.
    """

    clean: Base  # A's prompt and answer
    margin: Margin

    name = "patch"
    label = "Patching"
    result_type = Patches

    @classmethod
    def between(
        cls,
        tokenizer: Tokenizer,
        a: Run,
        b: Run,
        chosen: Sequence[int] = (),
        versus: str | None = None,
    ) -> Self:
        """A rival sets the margin as it does for `why`, and so do tokens of equal answers."""
        usual = cls.usual(a, b)
        if versus is None and (usual.margin.rival is not None or not chosen):
            return usual
        margin = find_margin(tokenizer, a, chosen, versus)
        return cls(margin.base(a), margin)

    @classmethod
    def usual(cls, a: Run, b: Run) -> Self:
        """Where the answers part, against B's token. If they do not, on all of A's answer."""
        at = parting(a.answer_tokens, b.answer_tokens)
        if at is None or at >= min(len(a.predictions), len(b.predictions)):
            return cls(a.base, Margin(tuple(range(len(a.predictions)))))
        return cls(a.base, Margin((at,), b.base.answer[at]))

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Patches]:
        engine, config, check = model.engine, model.engine.config, reporter.check
        a, b, margin = self._sequences(run)
        if len(b.inputs) >= config.token_limit:
            raise InputError("Wording B leaves no room for A's answer. Shorten it.")
        rivals, pairs, same = margin.rivals(a), self._pairs(run), self._same_until(run)
        clean, of_a = read_sites(engine, a, ["resid_pre", "z"], check, rivals, TOP_CHOICES)
        corrupted, of_b = read_sites(engine, b, ["resid_pre"], check, rivals, TOP_CHOICES)
        found = Patches(
            pairs=tuple(pairs),
            ids=tuple((a.inputs[in_a], b.inputs[in_b]) for in_a, in_b in pairs),
            answer=tuple(a.answer[token] for token in margin.tokens),
            rival=margin.rival,
            unpatched=PatchGrid.empty(1, 2),
            residual=PatchGrid.empty(config.layers, len(pairs)),
            heads=PatchGrid.empty(config.layers, config.heads),
            spellings={},
            stops=margin.sequel is not None,
        )
        found.unpatched.fill((0, [0]), margin, of_a)
        found.unpatched.fill((0, [1]), margin, of_b)
        # Up to the first difference A's activations are B's, so patching them changes nothing.
        found.residual.fill(np.s_[:, :same], margin, of_b)
        if same == len(pairs):
            found.heads.fill(np.s_[:, :], margin, of_b)
        yield (found := _spelled(found, model.tokenizer))

        columns = _writes(clean, pairs, same, config.heads)
        # A patch costs as much as the layers from its own upward.
        done, total = 0, sum(config.layers - write.layer for write in columns)
        inputs = corrupted["resid_pre"]
        reruns = rerun_writes(engine, b, list(columns), check, rivals, TOP_CHOICES, inputs)
        for writes, scores in reruns:
            found = replace(found, residual=found.residual.copy(), heads=found.heads.copy())
            places = np.array([(write.layer, columns[write]) for write in writes])
            for site, grid in (("resid_pre", found.residual), ("z", found.heads)):
                own = np.array([write.site == site for write in writes])
                grid.fill(tuple(places[own].T), margin, scores, own)
            done += int((config.layers - places[:, 0]).sum())
            reporter.progress(self.label, done, total)
            yield (found := _spelled(found, model.tokenizer))

    def estimate(self, model: Model, run: Run) -> float:
        inputs, config = self._sequences(run)[1].inputs, model.engine.config
        starts = [at for _, at in self._pairs(run)[self._same_until(run) :]]
        branches = [Branch(inputs[at:], at) for at in starts + starts[:1] * config.heads]
        return (config.layers + 1) / 2 * model.estimate_seconds(branches)

    def is_done(self, run: Run) -> bool:
        patches = run.result(self)
        return patches is not None and patches.complete

    def validate(self, run: Run, result: Patches) -> None:
        layers, heads = run.activations.layers, run.activations.heads
        require(0 < len(result.pairs) == len(result.ids), "it lacks the tokens of a pair")
        require_arrays((1, 2), margins=result.unpatched.margins)
        shapes = (1, 2), (layers, len(result.pairs)), (layers, heads)
        for shape, grid in zip(shapes, _grids(result), strict=True):
            require_arrays(shape, True, margins=grid.margins)
            require_arrays((*shape, 2), logprobs=grid.logprobs)
            require_arrays((*shape, TOP_CHOICES), ids=grid.top_ids, chances=grid.top_logprobs)
        spelled = result.answer and _tokens(result) <= result.spellings.keys()
        require(bool(spelled), "a token has no spelling")

    def _sequences(self, run: Run) -> tuple[Base, Base, Margin]:
        """Both wordings, each followed by A's answer as far as the margin reaches."""
        a, margin = narrowed(self.clean, self.margin)
        return a, narrowed(replace(run.base, answer=self.clean.answer), self.margin)[0], margin

    def _pairs(self, run: Run) -> list[tuple[int, int]]:
        a, b = self.clean.prompt, run.base.prompt
        answer = [(len(a) + at, len(b) + at) for at in range(max(self.margin.tokens))]
        return pair_positions(a, b) + answer

    def _same_until(self, run: Run) -> int:
        """How many of the first pairs have the same activations in both wordings."""
        a, b, _ = self._sequences(run)
        if a.heads_off != b.heads_off:
            return 0
        shared = common_prefix(a.inputs, b.inputs)
        return sum(at_a == at_b < shared for at_a, at_b in self._pairs(run))


def newest_patch(comparison: Comparison) -> Patch | None:
    """The newest patch from this A into this B. B's run may have met other wordings as A."""
    a = comparison.a.base
    for key in reversed(list(comparison.b.results)):
        if isinstance(key, Patch) and key.clean.prompt == a.prompt:
            return key
    return None


def patches_of(comparison: Comparison) -> Patches | None:
    patch = newest_patch(comparison)
    return comparison.b.result(patch) if patch else None


def _writes(
    clean: dict[Site, Floats], pairs: list[tuple[int, int]], first: int, heads: int
) -> dict[Write, int]:
    """Every patch from the `first` pair on, with its column in its map."""
    if first == len(pairs):
        return {}
    in_a, in_b = (tuple(side) for side in zip(*pairs[first:], strict=True))
    columns = {}
    for layer, (residual, z) in enumerate(zip(clean["resid_pre"], clean["z"], strict=True)):
        for column, (at_a, at_b) in enumerate(pairs[first:], first):
            columns[Write("resid_pre", layer, residual[at_a : at_a + 1], (at_b,))] = column
        for head, output in enumerate(np.split(z[list(in_a)], heads, axis=1)):
            columns[Write("z", layer, output, in_b, head)] = head
    return columns


def _grids(patches: Patches) -> tuple[PatchGrid, PatchGrid, PatchGrid]:
    return patches.unpatched, patches.residual, patches.heads


def _tokens(patches: Patches) -> set[int]:
    guessed = (np.unique(grid.top_ids).tolist() for grid in _grids(patches))
    rival = () if patches.rival is None else (patches.rival,)
    return set(patches.answer).union(rival, *patches.ids, *guessed)


def _spelled(patches: Patches, tokenizer: Tokenizer) -> Patches:
    new = _tokens(patches) - patches.spellings.keys()
    spellings = patches.spellings | {token: tokenizer.token_text(token) for token in new}
    return replace(patches, spellings=spellings)
