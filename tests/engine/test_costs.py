"""Estimates, on a machine whose clock is made up."""

from types import SimpleNamespace

import pytest

from heedmap.engine import costs as costs_module
from heedmap.engine.costs import CostModel
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.ops.batch import Batch, Branch
from heedmap.reference.backend import NumpyBackend

CONFIG = RandomTensors(SHAPES["smollm2-135m"]).config
BRANCH = Branch((1,) * 100)
BATCH = Batch((BRANCH,) * 5, targets=(1,) * 10)


@pytest.fixture
def costs():
    return CostModel(CONFIG, NumpyBackend(CONFIG), None)


@pytest.mark.parametrize("seconds", [0.01, 30])
def test_one_pass_sets_the_pace(costs, seconds):
    costs.note(BATCH, seconds)
    assert costs.seconds([BRANCH] * 50, scored=10) == pytest.approx(10 * seconds, rel=0.1)


def test_a_pause_is_ignored_and_a_lasting_load_is_not(costs):
    for seconds in (1, 1, 1, 1, 20):
        costs.note(BATCH, seconds)
    assert costs.seconds(BATCH.branches, scored=10) == pytest.approx(1, rel=0.1)
    for seconds in (3, 3):
        costs.note(BATCH, seconds)
    assert costs.seconds(BATCH.branches, scored=10) == pytest.approx(3, rel=0.1)


def test_a_pass_through_a_third_of_the_layers_is_a_third_of_the_work(costs):
    costs.note(Batch(BATCH.branches, layers=range(20, 30)), 1)
    assert costs.seconds(BATCH.branches) == pytest.approx(3, rel=0.1)


def test_decoding_has_a_pace_of_its_own(costs):
    costs.note(BATCH, 1)
    before = costs.seconds([BRANCH])
    costs.note(Batch((Branch((1,), 50),), store=True), 0.25)
    assert (costs.decoding_seconds(8), costs.seconds([BRANCH])) == (2, before)


class MadeUpGpu:
    """Its first pass takes 3 s more, to compile."""

    name, is_gpu, batch_rows = "wgsl", True, 4096

    def __init__(self, multiplications_a_second):
        self.rate, self.now = multiplications_a_second, 0.0

    def submit(self, program, batch, check):
        layer = 576 * (960 + 576 + 3 * 1536)
        self.now += (0 if self.now else 3) + batch.rows * len(batch.layers) * layer / self.rate
        return lambda: None


@pytest.mark.parametrize("rate", [1e11, 2e13])
def test_the_first_estimate_fits_a_weak_gpu_and_a_strong_one(monkeypatch, rate):
    gpu = MadeUpGpu(rate)
    monkeypatch.setattr(costs_module, "time", SimpleNamespace(perf_counter=lambda: gpu.now))
    costs = CostModel(CONFIG, gpu, None)
    costs.note(Batch((Branch((1,) * 2000),), store=True), 50)  # reading the prompt
    true = 200 * 100 * 106e6 / rate
    assert true / 1.5 < costs.seconds([BRANCH] * 200) < true * 1.5
