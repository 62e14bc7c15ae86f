"""`compare --against`: the built-in model beside a copy that has swapped two colours."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from heedmap.engine import memory
from heedmap.files import resource
from heedmap.model.checkpoint import Checkpoint

BANANA = "What colour is a banana?"


def deaf_copy(folder):
    """It reads "banana" as "sky"."""
    shutil.copytree(resource("models/tiny"), folder)
    weights = load_file(folder / "model.safetensors")
    banana, sky = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(" banana sky").ids
    weights["model.embed_tokens.weight"][banana] = weights["model.embed_tokens.weight"][sky]
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture
def compare(heedmap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deaf_copy(tmp_path / "tuned")
    return lambda *arguments: heedmap("compare", "--model", "tiny", "--backend", "cpu", *arguments)


def test_it_finds_where_the_answers_part_and_each_models_own_numbers(compare, heedmap):
    found = compare(BANANA, "--against", "tuned", "--json", "--save", "a.heed").json
    assert (found["a"]["answer"], found["b"]["answer"]) == ("It is yellow.", "It is blue.")
    assert found["parts_at"] == 2
    assert found["verdict"]["text"].startswith(
        "After “It is”, A writes “yellow”, and B writes “blue”."
    )
    cause = next(each for each in found["causes"] if each["text"] == "banana")
    maps = []
    for side, model in (("a", "tiny"), ("b", "tuned")):
        options = "--model", model, "--backend", "cpu", "--answer", "It is", "--no-steer"
        assert heedmap("run", BANANA, *options, "--export", "a.npy").status == 0
        maps.append(np.load("a.npy"))
        alone = heedmap("why", BANANA, *options[:4], "--json").json["why"]["words"][-1]
        assert cause[side]["score"] == pytest.approx(alone["score"], abs=1e-3)
    moved = np.abs(maps[1] - maps[0]).sum(axis=3).mean(axis=2) / 2
    np.testing.assert_allclose(found["head_changes"], moved, atol=1e-4)

    for name in ("a.json", "a.svg", "a.csv", "a.html"):
        assert heedmap("export", "a.heed", name).status == 0
    assert json.loads(Path("a.json").read_bytes()) == found


def test_models_of_other_shapes_are_compared_without_a_map(compare, tiny_folder):
    options = BANANA, "--against", tiny_folder, "--max-tokens", "3"
    result = compare(*options, "--export", "a.html", "--export", "a.png")
    assert "no difference map" in result.out and "banana" in result.out
    assert result.status == 2 and "no difference map" in result.err
    assert Path("a.html").read_text(encoding="utf-8").count('class="atlas"') == 2


def test_memory_is_checked_before_either_answers(compare, monkeypatch):
    alone = memory.memory_needed(Checkpoint(resource("models/tiny")), "full")
    monkeypatch.setattr(memory, "installed_memory", lambda: alone + 1)
    result = compare(BANANA, "--against", "tuned")
    assert (result.status, result.out) == (1, "") and "beside" in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["other"], "one prompt"),
        (["--patch"], "two wordings"),
        (["--export", "tuned/config.json"], "also an input"),
    ],
)
def test_a_slip_is_named(compare, arguments, cause):
    result = compare(BANANA, "--against", "tuned", *arguments)
    assert result.status == 2 and cause in result.err
