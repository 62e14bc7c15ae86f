"""The maps of two wordings on shared axes, and their difference."""

from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np

from heedmap.arrays import Bools, Floats, Ints
from heedmap.attention.maps import GAP, AttentionPlane, Target, shown_tokens
from heedmap.errors import Check, never_cancel
from heedmap.explain.comparison import Pair
from heedmap.runs.alignment import parting
from heedmap.runs.run import Run

_SAMPLED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Aligned:
    """Two runs, and for each place on the axes the token of each, or GAP."""

    runs: tuple[Run, Run]
    tokens: tuple[Ints, Ints]
    comparable: Bools  # both have a token here, and their answers have not parted

    @cached_property
    def swapped(self) -> Bools:
        """Where B's prompt has another token in the place of A's."""
        a, b = (
            np.array([token.id for token in run.tokens])[places]
            for run, places in zip(self.runs, self.tokens, strict=True)
        )
        differ: Bools = self.comparable & (a != b)
        return differ

    def set_aside(self, side: int) -> tuple[int, ...]:
        """A token that is a sink in either wording is set aside in both."""
        a, b = (np.isin(t, run.sinks) for run, t in zip(self.runs, self.tokens, strict=True))
        return tuple(int(token) for token in self.tokens[side][a | b] if token != GAP)

    def plane(self, side: int, target: Target, by_value: bool, hide_sinks: bool) -> AttentionPlane:
        set_aside = self.set_aside(side) if hide_sinks else ()
        activations = self.runs[side].activations
        return AttentionPlane(activations, target, by_value, self.tokens[side], set_aside)


def align(comparison: Pair, fold: bool = False, own_answers: bool = False) -> Aligned:
    crossed = None if own_answers else comparison.crossed
    a, b = comparison.a, crossed or comparison.b
    slots = list(comparison.places)
    parts_at = None if crossed else parting(a.answer_tokens, b.answer_tokens)
    same_until = len(slots) + (len(a.predictions) if parts_at is None else parts_at)
    slots += zip_longest(
        range(a.prompt_length, len(a.tokens)), range(b.prompt_length, len(b.tokens))
    )
    in_a, in_b = np.array([[GAP if at is None else at for at in slot] for slot in slots]).T
    comparable = (in_a != GAP) & (in_b != GAP) & (np.arange(len(slots)) < same_until)
    kept = np.isin(in_a, shown_tokens(a, fold)) | np.isin(in_b, shown_tokens(b, fold))
    return Aligned((a, b), (in_a[kept], in_b[kept]), comparable[kept])


@dataclass(frozen=True, eq=False)
class DifferencePlane:
    """B − A. A token that one side lacks gets no attention there; a row it lacks is empty."""

    a: AttentionPlane
    b: AttentionPlane
    comparable: Bools

    @property
    def size(self) -> int:
        return self.a.size

    @property
    def rows_at_once(self) -> int:
        return self.a.rows_at_once

    def strip(self, rows: slice, check: Check) -> Floats:
        a, b = self.a.strip(rows, check), self.b.strip(rows, check)
        difference: Floats = np.nan_to_num(b) - np.nan_to_num(a)
        difference[(np.isnan(a) & np.isnan(b)) | ~self.comparable[rows, None]] = np.nan
        return difference


def head_changes(
    comparison: Pair, own_answers: bool, by_value: bool, check: Check = never_cancel
) -> Floats:
    """[layer, head]: the share of attention that moved, in the rows from the first change on."""
    aligned = align(comparison, own_answers=own_answers)
    first = aligned.runs[0].activations
    changes = np.zeros((first.layers, first.heads), np.float32)
    changed = aligned.swapped | ~aligned.comparable
    places = np.flatnonzero(aligned.comparable & np.logical_or.accumulate(changed))
    if not len(places):
        # The prompts match token for token; other settings may still have moved something.
        places = np.flatnonzero(aligned.comparable)
    if not len(places):
        return changes
    places = places[:: -(-len(places) // _SAMPLED_ROWS)]
    for layer in range(first.layers):
        check()
        moved = np.zeros((first.heads_in(layer), len(places), len(aligned.comparable)), np.float32)
        for sign, run, tokens in zip((-1, 1), aligned.runs, aligned.tokens, strict=True):
            weights = run.activations.shares(layer, tokens[places], by_value)
            moved[:, :, np.flatnonzero(tokens != GAP)[: weights.shape[2]]] += sign * weights
        changes[layer, : len(moved)] = np.abs(moved).sum(axis=2).mean(axis=1) / 2
    return changes
