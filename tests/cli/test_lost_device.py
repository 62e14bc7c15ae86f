"""When the driver ends the process, there is a plain message, and the work goes on, on the CPU."""

import json
import os
import subprocess
import sys

import pytest

from tests.engine.small_models import save_with_tokenizer

LOST = "The GPU (Flaky) was lost"


@pytest.fixture
def failing(tmp_path):
    model = save_with_tokenizer(tmp_path / "model")
    (tmp_path / "scratch").mkdir()

    def run(lost_in, *arguments, given=""):
        command = [sys.executable, "-m", "tests.cli.failing_gpu", *map(str, arguments)]
        command += [] if arguments[0] == "train" else ["--model", model]
        own = {"LOST_IN": lost_in, "TMPDIR": str(tmp_path / "scratch")}
        environment = os.environ | own | {"HEEDMAP_CONFIG": str(tmp_path)}
        done = subprocess.run(
            command, input=given, capture_output=True, text=True, env=environment, timeout=200
        )
        assert "panicked" not in done.stderr and "Traceback" not in done.stderr
        assert not list((tmp_path / "scratch").glob("heedmap-*"))
        return done

    return run


def test_prompts_from_a_pipe_are_each_answered_once(failing):
    lines = ['{"prompt": "One"}', "{}", '{"prompt": "Two"}', '{"prompt": "Three"}']
    options = "--prompts", "-", "--max-tokens", 1, "--no-steer", "--json"
    done = failing("heedmap.cli.run.answer_aloud 2", "run", *options, given="\n".join(lines))
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    answered = [(one.get("prompt"), one.get("backend")) for one in printed]
    assert answered == [("One", "wgsl"), (None, None), ("Two", "cpu"), ("Three", "cpu")]
    assert done.returncode == 2 and done.stderr.count(LOST) == 1


def test_a_back_end_that_was_named_is_not_replaced(failing):
    done = failing("heedmap.cli.fallback.load_model 1", "run", "Hi", "--backend", "wgsl")
    assert (done.returncode, done.stdout) == (1, "")
    assert LOST in done.stderr and "--backend cpu" in done.stderr


def test_training_goes_on(failing, tmp_path):
    options = "--lesson", "induction", "--steps", 2, "--batch", 1, "--json"
    done = failing(
        "heedmap.training.loop.open_trainer 1", "train", "--out", tmp_path / "run", *options
    )
    report = json.loads(done.stdout)
    assert (report["steps"], report["backend"]) == (2, "cpu") and LOST in done.stderr


def test_the_window_opens_again_with_what_was_typed(failing):
    done = failing("heedmap.cli.fallback.load_model 1", "--prompt", "Given", "--raw")
    text, backend, labels = json.loads(done.stdout)
    assert text == "Typed since" and backend == "cpu" and done.returncode == 0
    assert any(LOST in label for label in labels)
