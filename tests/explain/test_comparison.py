from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.explain.comparison import compare, shifts
from heedmap.explain.steering import rank
from heedmap.report.comparison import verdict_json, verdict_text
from heedmap.runs.alignment import common_subsequence, merge
from heedmap.storage import saved
from tests.explain.samples import ask, logprobs_after, steer

SEQUENCES = st.lists(st.integers(0, 3), max_size=40)


def longest_common_length(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), int)
    for i, j in np.ndindex(len(a), len(b)):
        matched = table[i, j] + (a[i] == b[j])
        table[i + 1, j + 1] = max(matched, table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(a=SEQUENCES, b=SEQUENCES)
def test_alignment_is_a_longest_common_subsequence(a, b):
    pairs = common_subsequence(a, b)
    assert len(pairs) == longest_common_length(a, b)
    assert all(a[i] == b[j] for i, j in pairs)
    assert all(i < k and j < m for (i, j), (k, m) in pairwise(pairs))
    slots = merge(pairs, len(a), len(b))
    assert [i for i, _ in slots if i is not None] == list(range(len(a)))
    assert [j for _, j in slots if j is not None] == list(range(len(b)))
    assert set(pairs) <= set(slots)
    lone = ["a" if j is None else "b" if i is None else "=" for i, j in slots]
    assert "ab" not in "".join(lone) and "ba" not in "".join(lone)


def test_the_shift_beside_deleting_and_the_floor(smol, gravity, expected):
    comparison = compare(smol, gravity, ask(smol, "Explain gravity rigorously.", 16))
    effects = expected["gravity"]["effects"]
    swapped, deleted = (effects[f"Explain gravity{end}."] for end in (" rigorously", ""))
    crossing = comparison.over_a
    np.testing.assert_allclose(comparison.shift.kl, swapped["kl_per_token"], rtol=0.01, atol=0.002)
    np.testing.assert_allclose(
        crossing.run.logprobs, swapped["logprob_per_token"], rtol=0, atol=0.002
    )
    assert shifts(comparison) == {
        "A to B": pytest.approx(sum(swapped["kl_per_token"]), abs=0.002),
        "Changed words deleted": pytest.approx(sum(deleted["kl_per_token"]), abs=0.002),
        "Noise floor": rank(gravity).judge.noise_floor,
    }
    assert comparison.changed == (((0, 16, 22),), ((0, 16, 26),))


def test_swapping_sides_reads_a_over_the_answer_of_b(tiny):
    a, b = ask(tiny, "red blue", raw=True), ask(tiny, "red green blue", raw=True)
    comparison = compare(tiny, a, b)
    assert comparison.alignment == [(0, 0), (1, 2)] and comparison.deletion is None
    swapped = comparison.swapped()
    assert swapped.alignment == [(0, 0), (2, 1)] and swapped.changed == (((0, 4, 9),), ())
    alone = logprobs_after(tiny, "red blue", b)
    for effect in (swapped.shift, swapped.deletion):
        np.testing.assert_allclose(effect.logprobs, alone, rtol=0, atol=1e-4)


def test_the_floor_is_the_same_without_steering(tiny):
    a, b = ask(tiny, "Name a bird."), ask(tiny, "Name a fish.")
    floor = rank(steer(tiny, a)).judge.noise_floor
    assert floor > 0.4  # so it comes from the controls, and not from the answer's length
    assert compare(tiny, a, b).noise_floor == pytest.approx(floor, abs=1e-4)


def test_a_wording_does_not_shift_from_itself(tiny):
    comparison = compare(tiny, ask(tiny, "Hi"), ask(tiny, "Hi"))
    assert comparison.parts_at is None and comparison.changed == ((), ())
    assert comparison.shift.kl.sum() == pytest.approx(0, abs=1e-4)


def test_of_several_changes_the_one_that_did_it_is_named(smol, tmp_path):
    a = ask(smol, "Well, the capital of France is", 1, raw=True)
    comparison = compare(smol, a, ask(smol, "So, the capital of Italy is", 1, raw=True))
    said = verdict_text(comparison)
    assert said.startswith("A says “Paris”, and B says “Rome”. Of the 2 changes, changing “France”")
    alone = logprobs_after(smol, "Well, the capital of Italy is", a)
    assert comparison.changes[0].outcome.after == pytest.approx(np.exp(alone[0]), rel=1e-3)
    assert "“Italy” to “France”" in verdict_text(comparison.swapped())
    saved.save(comparison, tmp_path / "both.heed")
    assert verdict_json(saved.load(tmp_path / "both.heed")) == verdict_json(comparison)
