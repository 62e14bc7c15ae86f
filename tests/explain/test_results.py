"""A run keeps every result that it is given."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest

from heedmap.arrays import Bools, Floats, Ints
from heedmap.explain.lens import LENS
from heedmap.explain.steering import Steer, steering_of
from heedmap.progress import SILENT, Reporter
from heedmap.storage.saved import load, save
from heedmap.storage.saved.container import read_container, write_container
from heedmap.storage.saved.tensors import from_document, to_document
from tests.explain.samples import ask, assert_same


@pytest.fixture(scope="module")
def run(tiny):
    return Steer().finish(tiny, ask(tiny, "Name a bird.", 2))


def test_every_method_and_unit_is_kept_and_saved(tiny, run, tmp_path):
    for steer in (Steer(method="hide"), Steer("token"), Steer("word")):
        run = steer.finish(tiny, run)
    save(run.showing(Steer(method="hide")), tmp_path / "r.heed")
    opened = load(tmp_path / "r.heed")
    assert sum(key.name == "steering" for key in opened.results) == 4
    assert steering_of(opened).method == "hide"
    assert_same(opened, run)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda entry: entry | {"name": "novelty"}, "“novelty”: this version"),
        (
            lambda entry: entry | {"result": entry["result"] | {"logprobs": "nowhere"}},
            "must name a tensor",
        ),
        (lambda entry: entry | {"parameters": "x"}, "Expected `object`"),
        (lambda entry: 7, "without a result"),
    ],
)
def test_a_result_that_cannot_be_read_costs_no_other(tiny, run, tmp_path, change, cause):
    path, notices = tmp_path / "r.heed", []
    save(LENS.finish(tiny, run), path)
    document, tensors, _ = read_container(path, SILENT)
    results = document["runs"][0]["results"]
    results[-1] = change(results[-1])
    write_container(path, document, tensors, SILENT)
    opened = load(path, Reporter(notice=notices.append))
    assert set(opened.results) == set(run.results)
    assert len(notices) == 1 and cause in notices[0]


@pytest.mark.parametrize("change", [{"window": 3}, {"scale": 0.5}])
def test_a_layers_window_and_scale_are_kept(run, tmp_path, change):
    first, second = run.activations.attention
    activations = replace(run.activations, attention=(first, replace(second, **change)))
    save(replace(run, activations=activations), tmp_path / "r.heed")
    assert load(tmp_path / "r.heed").activations.attention == activations.attention


def test_any_kind_of_array_comes_back():
    @dataclass
    class Arrays:
        empty: Floats
        gaps: Floats
        by_index: dict[int, Ints]
        flags: Bools

    floats = np.zeros((0, 2), np.float32), np.array([np.nan, 1], np.float32)
    arrays = Arrays(*floats, {3: np.arange(2)}, np.array([True, False]))
    document, tensors = to_document(arrays)
    assert_same(from_document(json.loads(json.dumps(document)), Arrays, tensors), arrays)
