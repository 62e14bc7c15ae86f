"""`import heedmap`, on the built-in model."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import numpy as np
import pytest
from numpy.testing import assert_allclose

import heedmap
from heedmap.cli.main import main
from heedmap.engine import memory
from heedmap.explain.ablate import ablations
from heedmap.files import resource
from heedmap.model.checkpoint import Checkpoint
from tests.circuits import cases
from tests.engine.small_models import MODELS, save_with_tokenizer

BANANA, SKY = "What colour is a banana?", "What colour is the sky?"
WATCHED = """
import logging, os, signal, sys, warnings, numpy, huggingface_hub.constants as hub
os.environ["NUMBA_NUM_THREADS"] = "1"
def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    settings = {name: value for name, value in vars(hub).items() if name.isupper()}
    return dict(os.environ), handlers, settings, numpy.geterr(), logging.root.handlers[:]
before = state()
import heedmap
assert not {"heedmap.api", "tokenizers", "wgpu", "numba"} & sys.modules.keys()
heedmap.load("tiny", backend="cpu").run("What colour is snow?").why()._repr_html_()
assert state() == before and "PySide6" not in sys.modules
"""


@pytest.fixture(scope="module")
def model():
    return heedmap.load("tiny", backend="cpu", quiet=True)


def roughly(value):
    """With any timing, and with numbers as close as two orders of batching give them."""
    if isinstance(value, dict):
        return {name: ANY if name == "timing" else roughly(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(roughly, value))
    return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value


def test_importing_and_using_it_leaves_the_process_as_it_was():
    subprocess.run([sys.executable, "-c", WATCHED], check=True)


@pytest.mark.parametrize(
    ("command", "call"),
    [
        (["run", BANANA, "--top-k", "2"], lambda m: m.run(BANANA, top_k=2)),
        (["why", BANANA, "--heads"], lambda m: m.run(BANANA).why(heads=True)),
        (["compare", BANANA, SKY, "--patch"], lambda m: m.compare(BANANA, SKY, patch=True)),
        (
            ["try", "Is {input} red?", "--inputs", "a.txt"],
            lambda m: m.try_inputs("Is {input} red?", "a.txt"),
        ),
    ],
)
def test_to_dict_is_the_commands_json(model, capsys, tmp_path, monkeypatch, command, call):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("snow\ngrass\n")
    assert main([*command, "--model", "tiny", "--backend", "cpu", "--json"]) == 0
    found = json.loads(json.dumps(call(model).to_dict()))
    assert found == roughly(json.loads(capsys.readouterr().out))


def test_attention_and_activations_equal_transformers(tmp_path):
    small = heedmap.load(save_with_tokenizer(tmp_path, MODELS["qwen3"]), backend="cpu", quiet=True)
    run = small.run(cases.CLEAN, raw=True, answer=cases.ANSWER)
    layer, head, query, _ = cases.CELL
    expected = np.load(cases.REFERENCE)["qwen3.weights"]
    whole = run.attention()
    for weights in (
        whole[layer, head],
        run.attention(layer, head),
        run.attention(head=head)[layer],
    ):
        assert_allclose(weights[query], np.pad(expected, (0, 2)), atol=2e-5)
    assert_allclose(run.attention(np.int64(-1)), whole[-1], atol=1e-6)

    stored = np.load(cases.STUDY_REFERENCE)
    for site in ("resid_pre", "z", "mlp_out"):
        found = run.activations(site)
        assert found.shape[1] == len(run.tokens)
        assert_allclose(found[:, :-1], stored[f"qwen3.{site}"], atol=2e-4)


def test_a_saved_run_opens_with_its_finding_and_says_what_needs_the_model(model, tmp_path):
    run = model.run([{"role": "user", "content": BANANA}])
    headline = run.why("YELLOW", versus="blue").headline
    run.save(tmp_path / "a.heed")
    opened = heedmap.open(str(tmp_path / "a.heed"))
    assert (
        opened.to_dict() == run.to_dict()
        and opened.why("yellow", versus="blue").headline == headline
    )
    with pytest.raises(heedmap.HeedmapError, match="Open it with its model"):
        opened.why("It")
    assert heedmap.open(tmp_path / "a.heed", model).why("It").words


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_stops_the_work_and_leaves_the_model_and_the_reruns(model, monkeypatch, presses):
    expected, run = model.run(SKY).why().to_dict(), model.run(SKY)
    engine, passes = model.loaded.engine, []

    def submit(batch, check, submit=engine.submit):
        passes.append(batch)
        for _ in range(presses * (len(passes) == 5)):
            signal.raise_signal(signal.SIGINT)
        return submit(batch, check)

    monkeypatch.setattr(engine, "submit", submit)
    with pytest.raises(KeyboardInterrupt):
        run.why()
    assert len(passes) == 5 and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert run.record.newest("why") is None and ablations(run.record).items
    assert run.why().to_dict() == roughly(expected)


def test_threads_take_turns(model):
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda prompt: model.run(prompt).answer, [BANANA, SKY] * 3))
    assert answers == ["It is yellow.", "It is blue."] * 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: heedmap.load("tiny", backend="cuda"), "backend"),
        (lambda m: heedmap.load(3), "name"),
        (lambda m: heedmap.open("absent.heed"), "absent.heed"),
        (lambda m: heedmap.open(None), "text or a path"),
        (lambda m: m.run(" "), "blank"),
        (lambda m: m.run(None), "messages"),
        (lambda m: m.run(["a", "b"]), "essage"),
        (lambda m: m.run("a", max_tokens="9"), "max_tokens"),
        (lambda m: m.run("a", max_tokens=0), "1 or more"),
        (lambda m: m.run("a", max_new_tokens=9), "no option `max_new_tokens`"),
        (lambda m: m.run("a", knock_out=[(9, 9)]), "no head 9.9"),
        (lambda m: m.run(SKY).attention(4), "layers 0 to 3"),
        (lambda m: m.run(SKY).attention(0, 1.5), "head"),
        (lambda m: m.run(SKY).activations("q"), "site"),
        (lambda m: m.run(SKY).why("green"), "not in the answer"),
        (lambda m: m.run(SKY).why(""), "not in the answer"),
        (lambda m: m.run(SKY).why(versus=""), "rival is empty"),
        (lambda m: m.run(SKY).why(tokens=[99]), "numbered 0 to"),
        (lambda m: m.run(SKY).export("a.png"), "heedmap export"),
        (lambda m: m.run(SKY).export("absent/a.html"), "absent"),
        (lambda m: m.compare(SKY), "second wording"),
        (lambda m: m.compare(SKY, against="tiny"), "heedmap.load"),
        (lambda m: m.heads([]), "no prompts"),
        (lambda m: m.heads([SKY, 4]), "Row 2"),
        (lambda m: m.heads([SKY], ablation="noise"), "ablation"),
        (lambda m: m.heads([SKY]).mean("heads"), "direct"),
        (lambda m: m.patch([SKY]), "Row 1: .* pair"),
        (lambda m: m.try_inputs("{input}", 3), "inputs"),
    ],
)
def test_bad_input_is_named(model, call, cause):
    with pytest.raises(heedmap.HeedmapError, match=cause):
        call(model)


def test_a_model_that_does_not_fit_beside_another_is_refused(model, monkeypatch):
    alone = memory.memory_needed(Checkpoint(resource("models/tiny")), "full")
    monkeypatch.setattr(memory, "installed_memory", lambda: alone + 1)
    with pytest.raises(heedmap.HeedmapError, match="beside"):
        heedmap.load("tiny", backend="cpu")
