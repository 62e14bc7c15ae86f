"""Gemma 4 and Qwen3.5 through the commands, each with its published chat template."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from heedmap.attention.maps import Target, answer_reading, attention_rows
from heedmap.attention.thumbnails import ThumbnailBuilder
from heedmap.errors import never_cancel
from heedmap.figures import of_attention, of_heads
from heedmap.figures.view import View
from heedmap.model.checkpoint import Checkpoint
from heedmap.storage import saved
from tests.cli.conftest import heedmap  # noqa: F401
from tests.families.models import HERE, MODELS

PROMPT = "The cat is black."


@pytest.fixture(scope="module")
def chat_folder(tmp_path_factory):
    def save(name):
        folder = MODELS[name].save(tmp_path_factory.mktemp(name))
        shutil.copy(HERE / f"templates/{name}.jinja", folder / "chat_template.jinja")
        return folder

    return {name: save(name) for name in ("gemma4", "qwen3.5")}


@pytest.fixture
def on(heedmap, chat_folder):  # noqa: F811
    def call(name, command, *arguments):
        usual = "--model", chat_folder[name], "--backend", "cpu", "--max-tokens", 2
        return heedmap(command, *arguments, *usual)

    return call


@pytest.fixture(scope="module")
def stored():
    """What `run --raw` of PROMPT saved for Qwen3.5. The file is never rewritten."""
    return saved.load(HERE / "qwen3.5-v3.heed")


@pytest.mark.parametrize("name", ["gemma4", "qwen3.5"])
def test_a_finding_and_its_heads_come_from_reruns_and_are_saved(on, name, tmp_path):
    report = on(name, "why", PROMPT, "--heads", "--json", "--save", tmp_path / "run.heed").json
    run = saved.load(tmp_path / "run.heed")
    counts = [sum(one is not None for one in layer) for layer in report["why"]["heads"]["effect"]]
    assert counts == ([4, 2, 4, 2] if name == "qwen3.5" else [4] * 5)
    assert run.newest("why") and run.answer == report["answer"]


@pytest.mark.parametrize("name", ["gemma4", "qwen3.5"])
def test_comparing_patching_and_trying(on, name, tmp_path):
    assert on(name, "compare", PROMPT, "The dog is black.", "--patch", "--json").json["patch"]
    (tmp_path / "inputs.txt").write_text("cat\ndog\n")
    tried = on(name, "try", "The {input} is black.", "--inputs", tmp_path / "inputs.txt")
    assert tried.status == 0, tried.err


@pytest.mark.parametrize(
    ("name", "arguments", "named"),
    [
        (
            "gemma4",
            ["why", "--by-direct"],
            "backward pass, which Heedmap does not have for Gemma 4",
        ),
        ("qwen3.5", ["why", "--by-gradient"], "does not have for Qwen3.5"),
        ("qwen3.5", ["run", "--cell", "0.1:5:2"], "Gated DeltaNet layer has no scores"),
        ("qwen3.5", ["run", "--knock-out", "1.3"], "layer 1 comes with heads 0 to 1"),
    ],
)
def test_what_a_family_cannot_do_is_refused_by_name(on, name, arguments, named):
    result = on(name, arguments[0], PROMPT, *arguments[1:])
    assert result.status == 2 and named in result.err


def test_training_is_refused_before_anything_is_written(heedmap, chat_folder, tmp_path):  # noqa: F811
    (tmp_path / "text.txt").write_text("word " * 1000)
    result = heedmap(
        "train", tmp_path / "text.txt", "--from", chat_folder["gemma4"], "--out", tmp_path / "out"
    )
    assert result.status == 2 and "Training needs a backward pass" in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["qwen3-vl", "phi3"])
def test_a_fine_tune_is_a_plain_language_model(heedmap, folder_of, name, tmp_path):  # noqa: F811
    (tmp_path / "text.txt").write_text("some words " * 100)
    brief = (
        "--steps",
        1,
        "--context",
        8,
        "--batch",
        1,
        "--backend",
        "cpu",
        "--out",
        tmp_path / "out",
    )
    result = heedmap("train", tmp_path / "text.txt", "--from", folder_of(name), *brief)
    assert result.status == 0, result.err
    fields = json.loads((tmp_path / "out/config.json").read_text())
    assert not {"text_config", "auto_map"} & set(fields)
    assert Checkpoint(tmp_path / "out").config == Checkpoint(folder_of(name)).config


def test_a_stored_run_has_the_maps_of_a_fresh_one(on, stored, tmp_path):
    assert (
        on("qwen3.5", "run", PROMPT, "--raw", "--no-steer", "--export", tmp_path / "a.npy")[0] == 0
    )
    fresh, rows = np.load(tmp_path / "a.npy"), np.arange(len(stored.tokens))
    for layer, heads in enumerate([4, 2, 4, 2]):
        assert_allclose(stored.activations.weights(layer, rows), fresh[layer, :heads], atol=1e-5)
        assert not fresh[layer, heads:].any()
    assert_allclose(fresh[1::2, :2].sum(axis=-1), 1, atol=1e-5)


def test_signed_maps_are_labelled_and_stay_out_of_means(stored):
    activations, rows = stored.activations, np.arange(len(stored.tokens))
    mean = attention_rows(activations, Target(), rows, False, never_cancel)
    assert_allclose(mean.sum(axis=1), 1, atol=1e-5)
    assert Target().title(activations) == "Mean of all softmax heads"
    assert Target(2, 3).title(activations) == "Layer 2 · head 3 · Gated DeltaNet, signed"
    assert of_attention.map_scale(stored, View(target=Target(2, 3)), 1).diverges
    assert not of_attention.map_scale(stored, View(target=Target(3, 1)), 1).diverges
    writing = rows[stored.prompt_length - 1 : -1]
    for layer in (2, 3):
        wanted = activations.weights(layer, rows, 1)[0, writing].mean(axis=0)
        assert_allclose(answer_reading(stored, Target(layer, 1)), wanted, atol=1e-6)


def test_the_atlas_keeps_each_sign_and_leaves_missing_heads_out(stored):
    builder = ThumbnailBuilder(stored, fold=False, by_value=False, set_aside=())
    list(builder.extend(stored))
    thumbnails = builder.snapshot()
    weights = stored.activations.weights(2, np.arange(len(stored.tokens)))
    steps, negative = np.divmod(thumbnails.levels[2].astype(int) - 1, 2)
    drawn = np.tril(steps * (1 - 2 * negative)) * thumbnails.peaks[2, :, None, None] / 126
    assert_allclose(drawn, weights, atol=np.abs(weights).max() / 250)
    assert_array_equal(thumbnails.levels.any(axis=(2, 3)).sum(axis=1), [4, 2, 4, 2])
    atlas = of_heads.atlas(stored, View(), thumbnails)
    assert atlas.has((2, 3)) and not atlas.has((3, 3))


@pytest.mark.parametrize("name", ["gemma4", "qwen3.5"])
def test_the_mean_over_a_table_of_one_is_that_prompts_own(on, name, tmp_path):
    (table := tmp_path / "a.jsonl").write_text('{"prompt": "a b"}')
    options = "--heads", "--raw", "--answer", "c", "--for-tokens", "0", "--check", "0", "--json"
    alone = np.array(on(name, "why", "a b", *options).json["why"]["heads"]["effect"], float)
    page = "--export", tmp_path / "a.html"
    mean = on(name, "why", "--prompts", table, "--mean", *options, *page).json
    assert "direct" not in mean
    assert_allclose(mean["effect"]["mean"], np.nan_to_num(alone), atol=2e-4)
