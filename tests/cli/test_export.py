"""`--save`, `--export` and `heedmap export`."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from heedmap.cli.main import main


@pytest.fixture
def heedmap(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(command, *arguments):
        model = ["--model", str(tiny_folder), "--backend", "numpy", "--max-tokens", "4"]
        status = main([command, *arguments, *(model if command in ("run", "compare") else ())])
        return status, capsys.readouterr().err

    return call


def test_a_saved_run_draws_the_same_figure_with_no_display(heedmap, tmp_path):
    figure = ["--view", "head:1.2", "--token", "1", "--dpi", "60"]
    assert (
        heedmap(
            "run",
            "Name a bird.",
            "--save",
            "r.heed",
            "--export",
            "a.png",
            "--export",
            "a.npy",
            *figure,
        )[0]
        == 0
    )
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    subprocess.run(
        [sys.executable, "-m", "heedmap", "export", "r.heed", "b.png", *figure],
        env=environment,
        check=True,
    )
    first, second = (np.array(Image.open(tmp_path / name)) for name in ("a.png", "b.png"))
    np.testing.assert_array_equal(first, second)
    assert heedmap("export", "r.heed", "b.npy")[0] == 0
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))


def test_each_view_of_a_comparison(heedmap, tmp_path):
    assert (
        heedmap("compare", "Name a bird.", "Name a fish.", "--save", "c.heed", "--layers")[0] == 0
    )
    for arguments, shows in (
        ([], "Two wordings compared"),
        (["--view", "compare:1.2", "--maps", "difference"], "Layer 1 · head 2 · B − A"),
        (["--view", "heads", "--side", "b"], "Name a fish."),
        (["--view", "head:1", "--unfold"], "&lt;|im_start|&gt;"),
        (["--view", "steering", "--for-tokens", "0-1"], "the marked answer tokens"),
        (["--view", "layers"], "layer by layer"),
    ):
        assert heedmap("export", "c.heed", "a.svg", *arguments)[0] == 0
        assert shows in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--export", "a.gif"], ".png, .svg, .pdf"),
        (["--export", "missing/a.png"], "does not exist"),
        (["--save", "missing/a.heed"], "does not exist"),
        (["--export", "a.png", "--view", "head:one"], "no view"),
        (["--export", "a.png", "--view", "compare"], "two wordings"),
        (["--export", "a.png", "--view", "head:2.0"], "layers 0 to 1"),
        (["--export", "a.png", "--dpi", "5"], "DPI"),
        (["--export", "a.png", "--width", "nan"], "inches"),
        (["--export", "a.png", "--token", "4"], "0 to 3"),
        (["--export", "a.csv", "--no-steer"], "--no-steer"),
    ],
)
def test_a_slip_is_named_and_writes_nothing(heedmap, tmp_path, arguments, cause):
    status, said = heedmap("run", "Hi", *arguments)
    assert status == 2 and cause in said and not list(tmp_path.iterdir())


def test_a_view_that_was_not_measured_says_how_to_get_it(heedmap):
    heedmap("run", "Hi", "--no-steer", "--save", "r.heed")
    for view, way_out in (("layers", "--layers"), ("steering", "--no-steer")):
        status, said = heedmap("export", "r.heed", "a.png", "--view", view)
        assert status == 2 and way_out in said


def test_the_window_command_explains_a_slip_and_a_missing_display(heedmap, monkeypatch):
    assert "heedmap run" in heedmap("rnu")[1]
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_SESSION_TYPE", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    status, said = heedmap("--prompt", "Hi")
    assert status == 1 and "no display" in said and "heedmap run" in said


def test_why_draws_the_conversation_with_ribbons_from_the_cause(heedmap, tmp_path):
    asked = "Please tell a sad story about Mia.", "--model", "tiny", "--max-tokens", "4"
    outputs = "--for-tokens", "1", "--no-instructions", "--save", "a.heed", "--export", "a.png"
    assert main(["why", *asked, "--backend", "numpy", *outputs]) == 0
    assert main(["export", "a.heed", "b.png", "--view", "why"]) == 0
    assert main(["export", "a.heed", "a.svg"]) == 0
    first, again = (np.asarray(Image.open(tmp_path / name)) for name in ("a.png", "b.png"))
    np.testing.assert_array_equal(first, again)
    drawn = (tmp_path / "a.svg").read_text()
    assert "Why “rainy”?" in drawn and "by “sad”" in drawn
    assert re.search(r'stroke="#f07f13"[^>]*>\s*<path [^>]*d="M[\d.,]+ C', drawn)
