"""A training folder that Heedmap 0.1 wrote opens whole, as a run and as a model."""

import csv
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from heedmap.cli.main import main
from heedmap.runs.model import ModelOptions, load_model
from tests.engine.passes import all_logits

STORED = Path(__file__).parents[1] / "data/0.1"
# transformers' logits after "the cat"
LOGITS = [0.73283, 0.33355, 0.90434, 0.18388, -0.00495, 0.63707, 0.22325]
LOGITS += [-0.15286, 0.50042, 0.04632, -0.31612, 0.47648, -0.35875, 0.30778]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "training", tmp_path / "run")


def curves(path):
    rows = csv.DictReader(path.read_text().splitlines())
    return [{name: float(value) for name, value in row.items() if value} for row in rows]


def test_resuming_finds_every_step_and_changes_no_weight(folder, tmp_path):
    out = tmp_path / "curves.csv"
    assert not main(["train", "--resume", str(folder), "--backend=numpy", "--export", str(out)])
    assert curves(out) == [pytest.approx(row) for row in curves(STORED / "training.csv")]
    assert_allclose(logits_after_the_cat(folder), LOGITS, atol=1e-4)


def test_its_model_gives_the_logits_of_transformers(folder):
    assert_allclose(logits_after_the_cat(folder), LOGITS, atol=1e-4)


def logits_after_the_cat(folder):
    model = load_model(ModelOptions(str(folder), "numpy"))
    return all_logits(model.engine, model.tokenizer.encode("the cat"))[-1]
