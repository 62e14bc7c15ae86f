"""Batches come without replacement, mixed by weight, and never from the held-out part."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedmap.training.corpus import StoredSource, open_corpus
from heedmap.training.recipe import Recipe
from heedmap.training.sampler import BatchSampler, shuffled
from heedmap.training.schedule import learning_rate


def counting_text(folder, first, length, context):
    """Each token is its own position, plus `first`."""
    stem = folder / str(first)
    np.arange(first, first + length, dtype="<i4").tofile(stem.with_suffix(".tokens"))
    return open_corpus(stem, StoredSource("text", "text", 1, "<i4"), context)


@given(st.integers(1, 300), st.integers(0, 2**64 - 1))
def test_a_shuffle_holds_each_place_once(count, key):
    assert sorted(shuffled(at, count, key) for at in range(count)) == list(range(count))


@pytest.mark.parametrize(("length", "context"), [(1000, 8), (997, 13), (15, 12), (40, 2)])
def test_an_epoch_predicts_no_token_twice_and_none_that_is_held_out(tmp_path, length, context):
    corpus = counting_text(tmp_path, 0, length, context)
    sampler, place = BatchSampler([corpus], [1], 5, context), (0,)
    held = np.concatenate(sampler.held_out(1000))
    assert held.max() == length - 1 and held.min() == length - max(length // 10, 2)
    for _ in range(4):
        rows, place = sampler.draw(place, corpus.count)
        assert all((np.diff(row) == 1).all() and len(row) == context + 1 for row in rows)
        targets = np.concatenate([row[1:] for row in rows])
        assert len(set(targets)) == len(targets) > held.min() - 2 * context - 1
        assert targets.max() < held.min()


def test_each_epoch_and_each_seed_has_its_own_order(tmp_path):
    corpus = counting_text(tmp_path, 0, 1000, 8)

    def order(seed, epoch):
        rows, _ = BatchSampler([corpus], [1], seed, 8).draw((epoch * corpus.count,), corpus.count)
        return tuple(np.argsort([row[0] for row in rows]))

    assert len({order(0, 0), order(0, 1), order(1, 0), tuple(range(corpus.count))}) == 4
    assert order(0, 1) == order(0, 1)


def test_sources_are_mixed_by_weight_in_every_few_batches(tmp_path):
    corpora = [counting_text(tmp_path, 0, 200, 8), counting_text(tmp_path, 10_000, 5000, 8)]
    sampler, place = BatchSampler(corpora, [3, 1], 0, 8), (0, 0)
    for _ in range(20):
        rows, place = sampler.draw(place, 8)
        assert Counter(row[0] // 10_000 for row in rows) == {0: 6, 1: 2}


def test_every_tenth_example_is_held_out(tmp_path):
    np.repeat(np.arange(25, dtype="<i2"), 2).tofile(tmp_path / "0.tokens")
    np.arange(2, 51, 2, dtype="<i8").tofile(tmp_path / "0.ends")
    corpus = open_corpus(tmp_path / "0", StoredSource("talks", "examples", 1, "<i2"), 8)
    sampler = BatchSampler([corpus], [1], 0, 8)
    assert [row.tolist() for row in sampler.held_out(99)] == [[9, 9], [19, 19]]
    assert sorted(row[0] for row in sampler.draw((0,), 23)[0]) == sorted({*range(25)} - {9, 19})


def test_neither_padding_nor_a_prompt_counts():
    (batch,) = BatchSampler([], [], 0, 4).batches([np.array([~5, ~6, 7, 8]), np.array([3, 4])], 2)
    assert batch.ids[1, :3].tolist() == [5, 6, 7]
    assert batch.targets[batch.counted].tolist() == [4, 7, 8]


def test_the_rate_warms_up_and_then_falls_along_a_cosine():
    recipe = Recipe(lesson="induction", steps=1100, warm_up=100, rate=1.0, final_rate=0.1)
    rates = [learning_rate(recipe, step) for step in (1, 50, 100, 350, 600, 1100)]
    assert rates == pytest.approx([0.01, 0.5, 1, 0.868198, 0.55, 0.1])
