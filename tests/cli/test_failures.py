"""Exit codes and messages."""

import os
import signal
import subprocess
import sys

import pytest

from heedmap import __version__
from heedmap.cli.main import COMMANDS
from heedmap.engine import backends
from heedmap.errors import DeviceError
from heedmap.reference.backend import NumpyBackend

HEEDMAP = (sys.executable, "-m", "heedmap")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run", "either a PROMPT or --prompt-file"),
        ("run Hi --prompt-file x", "either a PROMPT or --prompt-file"),
        ("run --prompt-file gone.txt", "Cannot read gone.txt"),
        ("run Hi --max-tokens 0", "--max-tokens must be 1 or more"),
        ("run Hi --max-tokens many", "invalid int value: 'many'. See `heedmap run --help`"),
        ("run Hi there", "unrecognized arguments: there"),
        ("run Hi --temperature nan", "(--temperature) must be 0 or more"),
        ("run Hi --top-p 0", "(--top-p) must be above 0"),
        ("run Hi --knock-out 9", "takes layer.head"),
        ("run Hi --deep", "Use `heedmap why`"),
        ("run Hi --phrase Hi --no-steer", "cannot go with --no-steer"),
        ("run Hi --without hi", "does not contain “hi”"),
        ("compare Hi", "either PROMPT_A and PROMPT_B"),
        ("compare Hi --prompt-file x", "either PROMPT_A and PROMPT_B"),
        ("compare --prompt-file - --prompt-file -", "only one wording"),
    ],
)
def test_a_slip_exits_2_before_any_model_is_sought(heedmap, monkeypatch, arguments, cause):
    monkeypatch.delattr("heedmap.runs.model.locate_model")
    status, out, err = heedmap(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--knock-out", "2.0"), "no head 2.0: this model has layers 0 to 1"),
        (("--answer", ""), "answer to explain is empty"),
        (("--for-tokens", "1-3"), "answer tokens from 0 to 2"),
        (("--model", "./no/such/folder"), "There is no folder"),
    ],
)
def test_a_slip_that_only_the_model_shows_exits_2(on_tiny, arguments, cause):
    status, out, err = on_tiny("run", "Hi", "--json", *arguments)
    assert (status, out) == (2, "") and cause in err


@pytest.mark.parametrize(
    ("fault", "message"), [(MemoryError(), "Out of memory"), (KeyError("x"), "HEEDMAP_DEBUG=1")]
)
def test_any_other_failure_exits_1_with_no_traceback(on_tiny, monkeypatch, fault, message):
    def submit(*_):
        raise fault

    monkeypatch.delenv("HEEDMAP_DEBUG", raising=False)
    monkeypatch.setattr(NumpyBackend, "submit", submit)
    status, _, err = on_tiny("run", "Hi")
    assert (status, err.count("\n")) == (1, 1) and message in err


@pytest.fixture
def lose_the_gpu(monkeypatch):
    """Makes the test's adapter count as hardware, and fail at its nth submit."""
    from heedmap.kernels.backend import WgslBackend

    def after(submits):
        submit, left = WgslBackend.submit, iter(range(submits))

        def failing(*arguments):
            if next(left, None) is None:
                raise DeviceError("The GPU was lost.")
            return submit(*arguments)

        monkeypatch.setattr(backends, "_has_gpu", lambda: True)
        monkeypatch.setattr("heedmap.engine.first_use.require_sound", lambda *_: None)
        monkeypatch.setattr(WgslBackend, "submit", failing)

    return after


@pytest.mark.parametrize("wordings", [("run", "red blue"), ("compare", "red blue", "red cat")])
def test_a_gpu_that_fails_in_mid_command_gives_way_to_numpy(on_tiny, lose_the_gpu, wordings):
    wanted = on_tiny(*wordings, "--raw")
    lose_the_gpu(3)
    status, out, err = on_tiny(*wordings, "--raw", "--backend", "auto")
    assert status == 0 and "The GPU was lost.\nStarting again on the CPU." in err
    assert f"\n{out}".endswith(f"\n{wanted.out}") and "· cpu ·" in err


def test_json_stays_alone_when_the_gpu_fails(on_tiny, lose_the_gpu):
    lose_the_gpu(3)
    assert on_tiny("run", "Hi", "--raw", "--backend", "auto", "--json").json["backend"] == "cpu"


def test_a_back_end_that_was_named_is_not_replaced(on_tiny, lose_the_gpu):
    lose_the_gpu(0)
    assert on_tiny("run", "Hi", "--backend", "wgsl") == (1, "", "heedmap: The GPU was lost.\n")


def test_with_no_gpu_it_runs_on_numpy_and_says_so(on_tiny, monkeypatch):
    monkeypatch.setattr("heedmap.kernels.adapters.list_adapters", list)
    result = on_tiny("run", "Hi", "--backend", "auto", "--json")
    assert result.json["backend"] == "cpu" and "No GPU was found" in result.err


@pytest.fixture
def busy(tiny_folder):
    """A command that has begun its answer, and has minutes of work before it."""
    options = ("--model", tiny_folder, "--backend", "numpy", "--max-tokens", "2000", "--heads")
    with subprocess.Popen(
        (*HEEDMAP, "run", "Hi", *options),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.read(1)
        yield process
        process.kill()


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_exits_cleanly(busy):
    busy.send_signal(signal.SIGINT)
    assert (busy.communicate()[1], busy.returncode) == (b"heedmap: Interrupted.\n", 130)


@pytest.mark.skipif(os.name != "posix", reason="closes a pipe")
def test_a_reader_that_leaves_ends_the_command_quietly(busy):
    busy.stdout.close()
    assert (busy.stderr.read(), busy.wait()) == (b"", 1)


def test_a_terminal_without_unicode_gets_plain_bars(tiny_folder):
    command = (
        *HEEDMAP,
        "run",
        "A 🦙",
        "--model",
        tiny_folder,
        "--backend",
        "numpy",
        "--answer",
        "é",
    )
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert out.startswith(b"\\xe9") and b"#" * 20 in out


@pytest.mark.parametrize(
    "arguments", ["--version", "--help", *(f"{name} --help" for name in COMMANDS)]
)
def test_help_and_version_import_nothing_heavy(arguments):
    command = (sys.executable, "-X", "importtime", *HEEDMAP[1:], *arguments.split())
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.startswith(f"heedmap {__version__}" if "version" in arguments else "usage:")
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()
    }
    assert "argparse" in imported
    assert not imported & {"PySide6", "pyqtgraph", "wgpu", "numpy", "torch", "tokenizers"}
