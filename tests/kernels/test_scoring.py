"""score_chunks and score_merge: log-softmax, KL and the likeliest tokens, on the device."""

import numpy as np
import pytest

from heedmap.kernels import scoring
from heedmap.kernels.scratch import Rows
from heedmap.ops.batch import Batch, Branch
from tests.kernels.one_operation import Bench, config_of
from tests.kernels.twins import assert_close, random_rows

WIDTH = 36


def score(device, head, batch):
    bench = Bench(device, config_of(width=WIDTH, vocabulary=len(head)), batch)
    rows = random_rows(batch.rows, WIDTH)
    residual = bench.rows(rows)
    if batch.reference is not None:
        below = np.pad(batch.reference, ((bench.shape.rows, 0), (0, 0)))
        below[: len(rows)] = rows
        residual = Rows.within(device.upload(below), bench.shape.rows, WIDTH), rows
    results, _ = bench.run("score", residual, bench.norm(WIDTH), bench.linear(head))
    return scoring.unpack_scores(results, batch), bench.numpy.outputs().scores, bench


def step():
    return Batch((Branch((0,)),), (0,), store=True, top=5)


@pytest.mark.parametrize("vocabulary", [7, 1023, 1025, 3333])
@pytest.mark.parametrize("size", [0.2, 4])
def test_branches_against_a_reference(device, vocabulary, size, monkeypatch):
    monkeypatch.setattr(scoring, "_WINDOW_BYTES", 64 * 2048 * 4)
    branches = (Branch((0,) * 3), Branch((0,) * 9))
    batch = Batch(
        branches,
        (0, vocabulary - 1, 5),
        random_rows(3, WIDTH),
        top=3,
        rivals=(vocabulary - 1, 2, 5),
    )
    got, expected, bench = score(device, size * random_rows(vocabulary, WIDTH), batch)
    assert expected.kl.max() > 0.01
    np.testing.assert_array_equal(got.top_ids, expected.top_ids)
    for name in ("logprob", "kl", "log_odds", "rival_logprob", "top_logprobs"):
        assert_close(getattr(got, name), getattr(expected, name))
    assert bench.files.count("score_chunks.wgsl") == 1 + (vocabulary > 2048)


@pytest.mark.parametrize("lead", [0, 30, 200])
def test_log_odds_stay_exact_where_the_chance_rounds_to_one(device, lead):
    row, gain = random_rows(1, WIDTH)[0].astype(float), 1 + random_rows(WIDTH) / 4
    normed = row / np.sqrt(np.mean(row**2) + 1e-6) * gain
    head = random_rows(1025, WIDTH) / 10
    head[1024] = lead * normed / (normed @ normed)  # alone in its chunk
    logits = head @ normed
    for scores in score(device, head, Batch((Branch((0,)),), (1024,), rivals=(3,)))[:2]:
        assert_close(scores.log_odds[0, 0], logits[1024] - np.logaddexp.reduce(logits[:1024]))
        assert_close((scores.logprob - scores.rival_logprob)[0, 0], logits[1024] - logits[3])


def test_ties_go_to_the_lowest_token_and_the_choice_stays_on_the_device(device):
    head = random_rows(2600, WIDTH) / 100
    head[[2599, 1030, 1031, 5]] = random_rows(1, WIDTH)  # the very row that is scored
    got, expected, bench = score(device, head, step())
    assert got.top_ids[0, 0, :4].tolist() == [5, 1030, 1031, 2599]
    assert_close(got.top_logprobs, expected.top_logprobs)
    assert device.read(bench.state.choices).view(np.int32)[0] == 5


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_one_bad_logit_marks_the_row(device, fault):
    head = random_rows(2600, WIDTH)
    head[2599, 3] = fault
    got, expected, _ = score(device, head, step())
    assert np.isnan(got.logprob).all() and np.isnan(expected.logprob).all()
