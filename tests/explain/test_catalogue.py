"""One file and one line add a measurement, and a run keeps every result that it is given."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from heedmap.arrays import Bools, Floats, Ints
from heedmap.cli.main import main
from heedmap.explain.catalogue import CATALOGUE, Listing
from heedmap.explain.steering import Steer
from heedmap.progress import SILENT, Reporter
from heedmap.storage.saved import load, save
from heedmap.storage.saved.container import read_container, write_container
from heedmap.storage.saved.tensors import from_document, to_document
from tests.explain import toy
from tests.explain.samples import ask, assert_same


@pytest.fixture
def listed():
    CATALOGUE.append(Listing("tests.explain.toy:MeasureSurprise", {"surprise": "in bits"}))
    yield
    CATALOGUE.pop()


@pytest.fixture(scope="module")
def run(tiny):
    return Steer().finish(tiny, ask(tiny, "Name a bird.", 2))


def test_a_toy_measurement_reaches_the_commands_the_json_and_saved_runs(
    listed, tiny_folder, tmp_path, capsys
):
    usual = ["--model", str(tiny_folder), "--backend", "numpy", "--max-tokens", "2", "--no-steer"]
    assert main(["run", "Hi", *usual, "--surprise", "--json", "--save", f"{tmp_path}/r.heed"]) == 0
    report = json.loads(capsys.readouterr().out)
    wanted = [-token["logprob"] / np.log(2) for token in report["tokens"][-2:]]
    assert report["surprise"]["bits"] == pytest.approx(wanted, rel=1e-4)
    opened = load(tmp_path / "r.heed").result(toy.MeasureSurprise())
    assert opened.bits.tolist() == report["surprise"]["bits"]
    assert main(["compare", "Hi", "Ho", *usual, "--surprise", "--json"]) == 0
    assert "surprise" in json.loads(capsys.readouterr().out)["b"]


def test_the_manual_shows_the_same_toy():
    manual = (Path(__file__).parents[2] / "docs/contributing.md").read_text(encoding="utf-8")
    assert Path(toy.__file__).read_text(encoding="utf-8").split("\n\n\n", 1)[1] in manual


def test_every_method_and_unit_is_kept_and_saved(tiny, run, tmp_path):
    for steer in (Steer(method="hide"), Steer("token"), Steer("word")):
        run = steer.finish(tiny, run)
    save(run.showing(Steer(method="hide")), tmp_path / "r.heed")
    opened = load(tmp_path / "r.heed")
    assert len(opened.results) == 4 and opened.hides_words
    assert_same(opened, run)
    with safe_open(tmp_path / "r.heed", "np") as file:
        assert file.metadata()["heedmap.format"] == "1"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda entry: entry | {"name": "novelty"}, "“novelty”: this version"),
        (lambda entry: entry | {"result": {"bits": "nowhere"}}, "must name a tensor"),
        (lambda entry: entry | {"parameters": {"scale": "x"}}, "scale"),
        (lambda entry: 7, "without a result"),
    ],
)
def test_a_result_that_cannot_be_read_costs_no_other(listed, tiny, run, tmp_path, change, cause):
    path, notices = tmp_path / "r.heed", []
    save(toy.MeasureSurprise().finish(tiny, toy.MeasureSurprise(2).finish(tiny, run)), path)
    document, tensors = read_container(path, SILENT)
    results = document["runs"][0]["results"]
    results[0] = change(results[0])
    write_container(path, document, tensors, SILENT)
    opened = load(path, Reporter(notice=notices.append))
    assert set(opened.results) == {Steer(), toy.MeasureSurprise()}
    assert len(notices) == 1 and cause in notices[0]


@pytest.mark.parametrize("change", [{"window": 3}, {"scale": 0.5}])
def test_attention_that_an_older_reader_would_draw_wrongly_needs_version_2(run, tmp_path, change):
    first, second = run.activations.attention
    activations = replace(run.activations, attention=(first, replace(second, **change)))
    save(replace(run, activations=activations), tmp_path / "r.heed")
    with safe_open(tmp_path / "r.heed", "np") as file:
        assert file.metadata()["heedmap.format"] == "2"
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
