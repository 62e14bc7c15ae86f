"""Activation patching: wording B is rerun with one of wording A's activations in its place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.engine.engine import common_prefix
from heedmap.engine.experiments import Base, read_sites, rerun_writes
from heedmap.engine.generation import TOP_CHOICES
from heedmap.errors import InputError
from heedmap.explain.answer_words import answer_words, text_of
from heedmap.explain.circuits.margin import Margin, find_margin
from heedmap.explain.circuits.question import narrowed
from heedmap.explain.comparison import Pair
from heedmap.explain.why import as_rival
from heedmap.model.config import Config
from heedmap.ops.batch import Branch, Scores
from heedmap.ops.sites import Site, Write
from heedmap.progress import Reporter
from heedmap.runs.alignment import pair_positions, parting
from heedmap.runs.measurement import Measurement, require, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.tokenizer import Tokenizer

SMALLEST_GAP = 0.5  # between the two margins; shares of a smaller one mean little
_GRIDS: dict[Site, str] = {"resid_pre": "residual", "z": "heads", "mlp_out": "mlps"}
_BY_POSITION: tuple[Site, ...] = ("resid_pre", "mlp_out")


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
    # Files of version 0.1 lack the rest.
    mlps: PatchGrid | None = None  # [layer, pair]: with that MLP's output replaced at that pair
    words: tuple[str, str | None] | None = None  # those that `answer` and `rival` are part of
    texts: tuple[tuple[str, str], ...] = ()  # at each pair; a byte shows its whole character

    @property
    def grids(self) -> dict[str, PatchGrid]:
        mlps = {"mlps": self.mlps} if self.mlps else {}
        return {"residual": self.residual, "heads": self.heads, **mlps}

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
        return not any(np.isnan(grid.margins).any() for grid in self.grids.values())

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
    words: tuple[str, str | None] | None = field(default=None, compare=False)  # for and against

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
        if margin.sequel is not None:
            return cls(margin.base(a), margin)
        own = _whole_words(a, (min(chosen, default=0), *margin.tokens))
        return cls(a.base, margin, (own, None if margin.rival is None else versus))

    @classmethod
    def usual(cls, a: Run, b: Run) -> Self:
        """Where the answers part, against B's token. If they do not, on all of A's answer."""
        at = parting(a.answer_tokens, b.answer_tokens)
        if at is None or at >= min(len(a.predictions), len(b.predictions)):
            return cls(a.base, Margin(tuple(range(len(a.predictions)))), (a.answer, None))
        words = _whole_words(a, [at]), _whole_words(b, [at])
        return cls(a.base, Margin((at,), b.base.answer[at]), words)

    @classmethod
    def against(cls, tokenizer: Tokenizer, a: Run, b: Run, word: str, point: Sequence[int]) -> Self:
        """With a typed word in place of A's word where the answers part, or else of its point."""
        at = parting(a.answer_tokens, b.answer_tokens)
        if at is None or at >= len(a.predictions):
            at = min(point, default=0)
        first = next((each.tokens[0] for each in answer_words(a) if at in each.tokens), at)
        return cls.between(tokenizer, a, b, (first,), as_rival(a, first, word))

    def require_room(self, model: Model, run: Run) -> None:
        if len(self.sequences(run)[1].inputs) >= model.engine.config.token_limit:
            raise InputError("Wording B leaves no room for A's answer. Shorten it.")

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Patches]:
        engine, config, check = model.engine, model.engine.config, reporter.check
        a, b, margin = self.sequences(run)
        self.require_room(model, run)
        rivals, pairs, same = margin.rivals(a), self.pairs(run), self.same_until(run)
        clean, of_a = read_sites(engine, a, list(_GRIDS), check, rivals, TOP_CHOICES)
        corrupted, of_b = read_sites(engine, b, ["resid_pre"], check, rivals, TOP_CHOICES)
        texts_a, texts_b = (_texts(model.tokenizer, each.inputs) for each in (a, b))
        found = Patches(
            pairs=tuple(pairs),
            ids=tuple((a.inputs[in_a], b.inputs[in_b]) for in_a, in_b in pairs),
            answer=tuple(a.answer[token] for token in margin.tokens),
            rival=margin.rival,
            unpatched=PatchGrid.empty(1, 2),
            residual=PatchGrid.empty(config.layers, len(pairs)),
            heads=PatchGrid.empty(config.layers, config.most_heads),
            spellings={},
            stops=margin.sequel is not None,
            mlps=PatchGrid.empty(config.layers, len(pairs)),
            words=self.words,
            texts=tuple((texts_a[in_a], texts_b[in_b]) for in_a, in_b in pairs),
        )
        found.unpatched.fill((0, [0]), margin, of_a)
        found.unpatched.fill((0, [1]), margin, of_b)
        # Up to the first difference A's activations are B's, so patching them changes nothing.
        for grid in found.grids.values():
            unchanged = config.most_heads * (same == len(pairs)) if grid is found.heads else same
            grid.fill(np.s_[:, :unchanged], margin, of_b)
        for layer in range(config.layers):  # Nor does a head that the layer lacks.
            found.heads.fill(np.s_[layer, config.heads_in(layer) :], margin, of_b)
        yield (found := _spelled(found, model.tokenizer))

        columns = _writes(clean, pairs, same, config)
        # A patch costs as much as the layers from its own upward.
        done, total = 0, sum(config.layers - write.layer for write in columns)
        inputs = corrupted["resid_pre"]
        reruns = rerun_writes(engine, b, list(columns), check, rivals, TOP_CHOICES, inputs)
        for writes, scores in reruns:
            grids: dict[str, Any] = {name: grid.copy() for name, grid in found.grids.items()}
            found = replace(found, **grids)
            places = np.array([(write.layer, columns[write]) for write in writes])
            for site, name in _GRIDS.items():
                own = np.array([write.site == site for write in writes])
                grids[name].fill(tuple(places[own].T), margin, scores, own)
            done += int((config.layers - places[:, 0]).sum())
            reporter.progress(self.label, done, total)
            yield (found := _spelled(found, model.tokenizer))

    def estimate(self, model: Model, run: Run) -> float:
        inputs, config = self.sequences(run)[1].inputs, model.engine.config
        starts = [at for _, at in self.pairs(run)[self.same_until(run) :]]
        branches = [Branch(inputs[at:], at) for at in 2 * starts + starts[:1] * config.most_heads]
        return (config.layers + 1) / 2 * model.estimate_seconds(branches)

    def is_done(self, run: Run) -> bool:
        patches = run.result(self)
        return patches is not None and patches.complete

    def validate(self, run: Run, result: Patches) -> None:
        layers, heads = run.activations.layers, run.activations.heads
        require(0 < len(result.pairs) == len(result.ids), "it lacks the tokens of a pair")
        require_arrays((1, 2), margins=result.unpatched.margins)
        require(len(result.texts) in (0, len(result.pairs)), "it lacks the texts of a pair")
        shapes = (1, 2), (layers, len(result.pairs)), (layers, heads), (layers, len(result.pairs))
        for shape, grid in zip(shapes, _grids(result), strict=False):
            require_arrays(shape, True, margins=grid.margins)
            require_arrays((*shape, 2), logprobs=grid.logprobs)
            require_arrays((*shape, TOP_CHOICES), ids=grid.top_ids, chances=grid.top_logprobs)
        spelled = result.answer and _tokens(result) <= result.spellings.keys()
        require(bool(spelled), "a token has no spelling")

    def sequences(self, run: Run) -> tuple[Base, Base, Margin]:
        """Both wordings, each followed by A's answer as far as the margin reaches."""
        a, margin = narrowed(self.clean, self.margin)
        return a, narrowed(replace(run.base, answer=self.clean.answer), self.margin)[0], margin

    def pairs(self, run: Run) -> list[tuple[int, int]]:
        a, b = self.clean.prompt, run.base.prompt
        answer = [(len(a) + at, len(b) + at) for at in range(max(self.margin.tokens))]
        return pair_positions(a, b) + answer

    def same_until(self, run: Run) -> int:
        """How many of the first pairs have the same activations in both wordings."""
        a, b, _ = self.sequences(run)
        if a.heads_off != b.heads_off:
            return 0
        shared = common_prefix(a.inputs, b.inputs)
        return sum(at_a == at_b < shared for at_a, at_b in self.pairs(run))


def newest_patch(comparison: Pair) -> Patch | None:
    """The newest patch from this A into this B. B's run may have met other wordings as A."""
    a = comparison.a.base
    for key in reversed(list(comparison.b.results)):
        if isinstance(key, Patch) and key.clean.prompt == a.prompt:
            return key
    return None


def patches_of(comparison: Pair) -> Patches | None:
    patch = newest_patch(comparison)
    return comparison.b.result(patch) if patch else None


def _writes(
    clean: dict[Site, Floats], pairs: list[tuple[int, int]], first: int, config: Config
) -> dict[Write, int]:
    """Every patch from the `first` pair on, with its column in its map."""
    if first == len(pairs):
        return {}
    in_a, in_b = (tuple(side) for side in zip(*pairs[first:], strict=True))
    columns = {}
    for layer, z in enumerate(clean["z"]):
        for site in _BY_POSITION:
            for column, (at_a, at_b) in enumerate(pairs[first:], first):
                columns[Write(site, layer, clean[site][layer, at_a : at_a + 1], (at_b,))] = column
        for head, output in enumerate(np.split(z[list(in_a)], config.heads_in(layer), axis=1)):
            columns[Write("z", layer, output, in_b, head)] = head
    return columns


def _whole_words(run: Run, tokens: Sequence[int]) -> str:
    """The text from the first of these tokens to the last, with the rest of their words."""
    touched = (word.tokens for word in answer_words(run) if not set(word.tokens).isdisjoint(tokens))
    return text_of(run, [*tokens, *chain(*touched)]) or run.answer_tokens[max(tokens)].text


def _texts(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    tokens = tokenizer.decode_answer(ids, final=True)[1]
    return [each.text if each.partial else tokenizer.token_text(each.id) for each in tokens]


def _grids(patches: Patches) -> tuple[PatchGrid, ...]:
    return patches.unpatched, *patches.grids.values()


def _tokens(patches: Patches) -> set[int]:
    guessed = (np.unique(grid.top_ids).tolist() for grid in _grids(patches))
    rival = () if patches.rival is None else (patches.rival,)
    return set(patches.answer).union(rival, *patches.ids, *guessed)


def _spelled(patches: Patches, tokenizer: Tokenizer) -> Patches:
    new = _tokens(patches) - patches.spellings.keys()
    spellings = patches.spellings | {token: tokenizer.token_text(token) for token in new}
    return replace(patches, spellings=spellings)
