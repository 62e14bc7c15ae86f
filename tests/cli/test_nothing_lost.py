"""Outputs are written whatever becomes of the terminal, and never over an input."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and /dev/full")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.delattr("heedmap.runs.model.locate_model")


@posix
@pytest.mark.parametrize(
    ("command", "streams"),
    [("run Hi", "2>&1 | true"), ("why Hi --json", "| true"), ("compare Hi Ho", "> /dev/full")],
)
def test_files_are_written_whatever_happens_to_the_streams(
    heedmap, tiny_folder, request, command, streams
):
    options = f"--model {tiny_folder} --backend numpy --max-tokens 2 --save k.heed --export k.json"
    subprocess.run(
        f"{sys.executable} -m heedmap {command} {options} {streams}",
        shell=True,
        env=os.environ | {"PYTHONPATH": str(request.config.rootpath)},
        check=False,
    )
    assert heedmap("export", "k.heed", "again.json").status == 0
    assert Path("k.json").read_bytes() == Path("again.json").read_bytes()


@posix
@pytest.mark.parametrize(
    "arguments",
    [
        "run --prompt-file mine.json --save mine.json",
        "why --prompt-file ./mine.json --export soft.json",
        "run --messages hard.json --export mine.json",
        "compare --prompt-file other --prompt-file mine.json --save mine.json",
        "export mine.json mine.json",
    ],
)
def test_an_input_is_never_an_output(heedmap, no_model, tmp_path, arguments):
    mine = tmp_path / "mine.json"
    mine.write_text("my words")
    (tmp_path / "soft.json").symlink_to(mine)
    (tmp_path / "hard.json").hardlink_to(mine)
    status, _, err = heedmap(*arguments.split())
    assert status == 2 and "is also an input" in err
    assert mine.read_text() == "my words"


@pytest.mark.parametrize("given", [".", "model.safetensors"])
@pytest.mark.parametrize("own", ["config.json", "chat_template.jinja", "merges.txt"])
def test_a_models_own_files_are_inputs_too(heedmap, no_model, given, own):
    for name in ("model.safetensors", own):
        Path(name).touch()
    status, _, err = heedmap("run", "Hi", "--model", given, "--save", own)
    assert status == 2 and "is also an input" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--save", "x.json", "--export", "./x.json"), "would be written twice"),
        (("--save", "n" * 300), "too long"),
        (("--export", "n" * 300 + "/x.png"), "too long"),
        (("--by-effect", "--export", "x.png"), "needs --heads"),
        (("--by-direct", "--export", "x.png"), "heedmap why"),
        (("--phrase", "\x1b[2J\x07"), "does not contain “U+001B[2JU+0007”"),
    ],
)
def test_a_slip_is_refused_before_the_run_in_plain_text(heedmap, no_model, arguments, cause):
    status, _, err = heedmap("run", "Hi", *arguments)
    assert status == 2 and cause in err
    assert err.rstrip("\n").isprintable() and len(err) < 200


@pytest.mark.parametrize("slip", [("--token", "7"), ("--view", "head:9.0")])
def test_a_figures_slip_is_refused_before_the_measuring(on_tiny, monkeypatch, slip):
    monkeypatch.delattr("heedmap.cli.measuring.measure_asked")
    assert on_tiny("run", "Hi", "--export", "x.png", *slip).status == 2


def test_an_option_given_twice_gets_a_notice(heedmap, tiny_folder):
    once = ("run", "Hi", "--model", tiny_folder, "--no-steer", "--json", "--max-tokens", 1)
    assert "more than once" not in heedmap(*once, "--backend", "numpy").err
    twice = heedmap(*once, "--backend", "numpy", "--max-tokens", 2)
    assert "--max-tokens is given more than once. The last one counts: 2" in twice.err
    assert sum(token["role"] == "answer" for token in twice.json["tokens"]) == 2
