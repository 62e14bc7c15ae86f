"""However a run is stopped, it ends as if left alone. What it cannot trust, it does not touch."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from heedmap.errors import DeviceError, InputError
from heedmap.training.checkpoints import list_checkpoints
from heedmap.training.run_folder import RunFolder
from tests.training.small_runs import SMALL, files_of, finish, prose, resume, start

VERSION_1 = Path(__file__).parents[1] / "data/training-v1"


@pytest.fixture
def halfway(text, out):
    """With checkpoints at steps 2 and 4 of 6."""
    finish(start(out, text, save_every=2), until=4)
    return out


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-5] ^= 1
    path.write_bytes(data)


def test_a_kill_between_any_two_changes_on_disk_costs_no_bit(text, out, tmp_path, monkeypatch):
    other = tmp_path / "other.txt"
    other.write_text(prose(seed=1), encoding="utf-8")
    settings = {"mix": (2, 1), "accumulate": 2, "save_every": 2, "snapshots": 1}
    moments = []

    def after_a_copy(change):
        def copy_and_change(*arguments, **options):
            moments.append(shutil.copytree(out, tmp_path / f"killed-{len(moments)}"))
            return change(*arguments, **options)

        return copy_and_change

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, after_a_copy(getattr(Path, name)))
        finish(start(out, text, other, **settings))
    assert len(moments) > 30
    for folder in moments:
        if RunFolder(folder).holds_run:
            resume(folder)
        else:
            finish(start(folder, text, other, **settings))
        assert files_of(folder) == files_of(out), folder.name


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send these signals")
def test_a_process_that_is_killed_and_then_interrupted_ends_with_the_same_bits(text, out, tmp_path):
    settings = SMALL | {"steps": 300, "save_every": 40}
    alone = finish(start(tmp_path / "alone", text, **settings))

    def stop_with(number, *arguments):
        before = set(out.glob("training/step-*"))
        command = [
            sys.executable,
            "-m",
            "heedmap",
            "train",
            "--backend=numpy",
            *map(str, arguments),
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while not set(out.glob("training/step-*")) - before and process.poll() is None:
                time.sleep(0.001)
            process.send_signal(number)
            return process.communicate()[1], process.returncode

    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    assert stop_with(signal.SIGKILL, text, "--out", out, *options)[1] == -signal.SIGKILL
    said, status = stop_with(signal.SIGINT, "--resume", out)
    step = list_checkpoints(out / "training")[0].name.split("-")[1]
    assert status == 130
    assert f"Saved at step {step}. Go on with: heedmap train --resume {out}" in said
    assert resume(out).position == alone.position
    assert files_of(out)["model.safetensors"] == files_of(alone.folder.path)["model.safetensors"]


@pytest.mark.parametrize("backend", ["numpy", "wgsl"])
def test_a_checkpoint_moves_between_back_ends(text, out, tmp_path, backend):
    other = "wgsl" if backend == "numpy" else "numpy"
    alone = finish(start(tmp_path / "alone", text, backend=backend))
    finish(start(out, text, backend=backend), until=3)
    resume(shutil.copytree(out, tmp_path / "same"), backend)
    assert (
        files_of(tmp_path / "same")["model.safetensors"]
        == (files_of(tmp_path / "alone")["model.safetensors"])
    )
    moved = resume(out, other)
    np.testing.assert_allclose(moved.losses, alone.losses, rtol=1e-5)
    for name, weight in alone.trainer.weights().items():
        np.testing.assert_allclose(moved.trainer.weights()[name], weight, atol=2e-5)


def test_a_run_of_version_1_goes_on_as_it_did_then(out):
    shutil.copytree(VERSION_1 / "run", out)
    notices = []
    losses = resume(out, notices=notices).losses
    np.testing.assert_allclose(losses, np.loadtxt(VERSION_1 / "losses.txt"), rtol=1e-5)
    assert "is gone. The run goes on with the tokens made from it." in notices[0]


def test_a_damaged_checkpoint_gives_way_to_the_one_before(halfway, text, tmp_path):
    newest = list_checkpoints(halfway / "training")[0]
    flip_a_bit(newest)
    notices = []
    resume(halfway, notices=notices)
    assert "step-4" in notices[0] and "damaged" in notices[0] and "from step 2" in notices[0]
    newest.with_suffix(".damaged").unlink()
    assert files_of(halfway) == files_of(
        finish(start(tmp_path / "b", text, save_every=2)).folder.path
    )


def damage_every_checkpoint(run, text):
    for path in list_checkpoints(run / "training"):
        flip_a_bit(path)


def remove_every_checkpoint(run, text):
    for path in list_checkpoints(run / "training"):
        path.unlink()


def edit_the_recipe(run, text):
    recipe = run / "training/recipe.json"
    recipe.write_text(recipe.read_text().replace('"seed": 0', '"seed": 1'))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (
            lambda run, text: text.write_text(prose(seed=2)),
            "data has changed.*text.txt was changed",
        ),
        (lambda run, text: flip_a_bit(run / "training/0.tokens"), "0.tokens has changed"),
        (lambda run, text: flip_a_bit(run / "tokenizer.json"), "tokenizer.json has changed"),
        (lambda run, text: (run / "training/data.json").write_text("{"), "data.json is damaged"),
        (lambda run, text: (run / "training/recipe.json").write_text("[]"), "json is damaged"),
        (edit_the_recipe, "belongs to another recipe"),
        (damage_every_checkpoint, "is damaged.*no sound one before it"),
        (remove_every_checkpoint, "no checkpoint left"),
    ],
)
def test_a_run_that_cannot_go_on_exactly_is_left_as_it_is(halfway, text, harm, message):
    harm(halfway, text)
    before = files_of(halfway)
    with pytest.raises(InputError, match=message):
        resume(halfway)
    assert files_of(halfway) == before


def test_a_file_added_to_a_folder_of_text_is_a_change(text, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    finish(start(out, text.parent), until=2)
    (text.parent / "more.txt").write_text("more")
    with pytest.raises(InputError, match=r"more\.txt was added"):
        resume(out)


def test_two_cannot_train_in_one_folder(text, out):
    with closing(start(out, text)), pytest.raises(InputError, match="being trained"):
        resume(out)
    assert resume(out).finished


def test_a_lost_device_names_the_checkpoint_that_is_kept(text, out, monkeypatch):
    training = start(out, text, save_every=2)
    steps = training.run()
    assert [next(steps).step for _ in range(3)] == [1, 2, 3]

    def lose(*_):
        raise DeviceError("The GPU was lost.")

    monkeypatch.setattr(training.trainer, "step", lose)
    with closing(training), pytest.raises(DeviceError, match=r"lost\. The checkpoint of step 2 is"):
        next(steps)
    assert resume(out).finished
