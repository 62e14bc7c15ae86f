"""`heedmap train`: what it prints and writes, and each way in which it refuses."""

import csv
import errno
import json
import math
import os
import pkgutil
import shutil
from xml.etree import ElementTree

import pytest
from PIL import Image

from heedmap.training import room
from tests.training.small_runs import SMALL, files_of

OPTIONS = [f"--{name}={value}" for name, value in SMALL.items()]


@pytest.fixture
def train(heedmap, text, out):
    return lambda *more: heedmap("train", text, "--out", out, "--backend=numpy", *OPTIONS, *more)


def test_it_leaves_a_model_that_the_other_commands_load(train, heedmap, out):
    report = train("--accumulate=2", "--json").json
    assert (report["format"], report["folder"], report["steps"]) == (1, str(out), 6)
    assert report["tokens"] == 6 * 2 * 3 * 12 and report["tokens_per_second"] > 0
    guessing = math.log(json.loads((out / "config.json").read_text())["vocab_size"])
    assert [report["loss"], report["validation_loss"]] == pytest.approx([guessing] * 2, abs=0.3)
    run = heedmap("run", "the cat", "--model", out, "--backend=numpy", "--max-tokens=3", "--json")
    assert len(run.json["answer"]) == 3


def test_the_curves_never_take_the_place_of_the_data(heedmap, text, out, tmp_path):
    (folder := tmp_path / "texts").mkdir()
    table = text.rename(folder / "table.csv")
    before, options = table.read_bytes(), ("--out", out, "--backend=numpy", *OPTIONS)
    refused = [heedmap("train", given, *options, "--export", table) for given in (table, folder)]
    assert heedmap("train", folder, *options).status == 0
    refused.append(heedmap("train", "--resume", out, "--export", table))
    assert all(each.status == 2 and "is also an input" in each.err for each in refused)
    assert table.read_bytes() == before


def test_a_run_may_take_the_name_of_the_model_that_it_starts_from(heedmap, text, monkeypatch):
    monkeypatch.chdir(text.parent)
    brief = ("--steps=1", "--context=8", "--backend=numpy", "--json")
    elsewhere = heedmap("train", text, "--from=tiny", "--out=other", *brief).json
    namesake = heedmap("train", text, "--from=tiny", "--out=tiny", *brief).json
    assert namesake["loss"] == elsewhere["loss"]


def test_accumulating_equals_one_large_batch(train, out):
    large = train("--batch=4", "--json").json
    shutil.rmtree(out)
    accumulated = train("--batch=2", "--accumulate=2", "--json").json
    assert accumulated["validation_loss"] == pytest.approx(large["validation_loss"], rel=1e-5)


def test_resume_needs_no_other_option_and_changes_none(train, heedmap, out, text):
    first = train("--json").json
    again = heedmap("train", "--resume", out, "--json")
    assert again.json["loss"] == first["loss"] and "already finished" in again.err
    assert heedmap("train", text, "--resume", out, *OPTIONS).status == 0
    refused = heedmap("train", "--resume", out, "--steps=99")
    assert refused.status == 2 and "(--steps) is not what this run began with" in refused.err
    assert "holds no training run" in heedmap("train", "--resume", out.parent).err


def test_the_curves_export_as_a_figure_and_as_data(train, tmp_path):
    exports = [f"--export={tmp_path / name}" for name in ("curves.csv", "curves.png")]
    report = train("--json", *exports).json
    with (tmp_path / "curves.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["step"] for row in rows] == list("123456")
    assert float(rows[-1]["validation_loss"]) == report["validation_loss"]
    assert float(rows[-1]["loss"]) == pytest.approx(report["loss"])
    assert len(Image.open(tmp_path / "curves.png").getcolors(1 << 20)) > 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--steps=0", "(--steps) must be from 1"),
        ("--rate=nan", "(--rate) must be a number above 0"),
        ("--seed=-1", "(--seed) must be from 0"),
        ("--heads=3", "must be a multiple of 12"),
        ("--tokenizer=bpe:12", "chars, bytes or bpe:N"),
        ("--tokenizer=words", "chars, bytes or bpe:N"),
        ("--mix=1,2", "a weight above 0 for each"),
        ("--lesson=induction", "either text to learn from or a lesson (--lesson)"),
        ("--from=nowhere/at/all", "keeps its own shape"),
        ("--context=5000", "too few for a context of 5,000"),
        ("--export=curves.doc", "ends in .png"),
        ("missing.txt", "missing.txt does not exist"),
        ("--layers=96 --width=16384", "GB of memory, and this machine has"),
    ],
)
def test_a_slip_is_named_and_leaves_nothing_behind(train, out, options, message):
    result = train(*options.split())
    assert (result.status, result.out) == (2, "") and message in result.err
    assert not out.exists()


@pytest.mark.parametrize(("content", "message"), [(b" \n", "no text"), (b"\0\1\2\xff", "text")])
def test_a_file_with_no_text_is_refused(train, text, out, content, message):
    text.write_bytes(content)
    result = train()
    assert result.status == 2 and message in result.err and str(text) in result.err
    assert not out.exists()


def test_a_full_disk_is_known_before_the_first_step(train, out, monkeypatch):
    usage = shutil.disk_usage(out.parent)._replace(free=1000)
    monkeypatch.setattr(room.shutil, "disk_usage", lambda path: usage)
    assert "checkpoints need" in train().err and not out.exists()


@pytest.mark.parametrize("name", ["notes.txt", "config.json", "training/notes.txt"])
def test_a_folder_that_holds_something_is_left_alone(train, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    result = train()
    assert result.status == 2 and "already holds something" in result.err
    assert files_of(out) == {name: b"mine"}


def test_an_earlier_run_is_left_alone(train, out):
    train()
    before = files_of(out)
    assert f"resuming it (--resume {out})" in train().err and files_of(out) == before


@pytest.mark.filterwarnings("error")
def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_a_model(train, heedmap, out):
    result = train("--rate=1e5", "--steps=50", "--save-every=1")
    assert result.status == 1 and "is not finite at step" in result.err
    assert "The checkpoint of step" in result.err and "(--rate) of 100000" in result.err
    assert heedmap("run", "the", "--model", out, "--backend=numpy", "--no-steer").status == 0


def test_a_step_too_large_for_memory_is_refused_at_once(train, out):
    status, _, err = train("--batch", 65536, "--context", 8192)
    assert status == 2 and "536,870,912 tokens" in err and not out.exists()


@pytest.mark.parametrize(("step", "way_out"), [(0, "try again"), (3, "resume (--resume")])
@pytest.mark.parametrize("failing", ["shutil.copyfile", "pathlib.Path.mkdir"])
def test_a_disk_that_fills_at_a_snapshot_names_the_way_out(
    train, monkeypatch, step, way_out, failing
):
    real = pkgutil.resolve_name(failing)

    def fill(*given, **named):
        if f"step-{step}" in str(given):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*given, **named)

    monkeypatch.setattr(failing, fill)
    status, _, err = train("--steps", 6, "--snapshots", 2)
    assert status == 1 and f"No space left on device. Make room, and {way_out}" in err


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
def test_an_escape_code_in_a_name_stays_text(heedmap, text, tmp_path):
    named, curves = text.rename(tmp_path / "a\x1b[31m<.txt"), tmp_path / "curves.svg"
    options = "--steps=1", "--layers=1", "--backend=numpy", "--export", curves
    status, out, err = heedmap("train", named, "--out", tmp_path / "b\x1b[2J", *options)
    assert status == 0 and "\x1b" not in out + err and "U+001B" in out
    assert "aU+001B[31m<.txt" in "".join(ElementTree.parse(curves).getroot().itertext())


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_a_run_is_its_owners_alone_and_an_older_one_becomes_so(train, heedmap, out):
    def open_to_others(paths):
        return [path for path in paths if path.stat().st_mode & 0o077]

    assert train("--snapshots", 1).status == 0
    assert not open_to_others([out, *out.rglob("*")])
    for path in (out, *out.rglob("*")):
        path.chmod(0o755)
    assert heedmap("train", "--resume", out, "--backend=numpy").status == 0
    assert not open_to_others([out, *out.glob("training/*")])
