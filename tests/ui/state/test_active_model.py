"""Changing the model, and doing without one that cannot be had."""

import shutil
import threading
from dataclasses import replace

import pytest

from heedmap.model import hub
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.text.conversation import Conversation
from heedmap.trial.inputs import Input
from heedmap.ui.state.trials import Trials
from tests.engine.small_models import save_with_tokenizer
from tests.model import ollama_files
from tests.model.gguf_files import SMALL, write_gguf

ABSENT = "someone/not-here"


@pytest.fixture
def offline(monkeypatch, tmp_path, tiny_folder):
    """No cached model, and downloads that fail unless a test puts its own here."""

    def download(name, reporter, vet):
        raise hub.ModelUnavailable(f"{name} cannot be downloaded: there is no network.")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("heedmap.model.download.download", download)


@pytest.mark.parametrize("name", [ABSENT, "no such folder"])
def test_a_model_that_cannot_be_had_leaves_the_working_one(desk, offline, name):
    desk.workspace.knock_out([(0, 1)])
    before, engine, options = desk.settle(), desk.worker.model.engine, desk.worker.options
    desk.workspace.pick_model(replace(options, name=name))
    assert desk.settle() is before and desk.main.ready
    assert desk.worker.model.engine is engine and desk.worker.options == options
    (said,) = desk.said
    assert name in said and said.endswith("tiny stays in use.")
    assert desk.settings.values.model.name != name and desk.use("Name a bird.").done


def test_a_damaged_model_gives_way_to_the_one_before(desk, tiny_folder, tmp_path):
    damaged = shutil.copytree(tiny_folder, tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"not weights")
    desk.workspace.pick_model(ModelOptions(str(damaged), "numpy"))
    desk.settle()
    assert desk.use("Name a bird.").model.name == str(tiny_folder)


@pytest.fixture
def purser(tmp_path, monkeypatch):
    save_with_tokenizer(tmp_path / "base", SMALL["llama"])
    weights = write_gguf(tmp_path / "base", tmp_path / "base.gguf").read_bytes()
    layers = {"system": b"Sail.", "messages": ollama_files.MESSAGES}
    layers["template"] = ollama_files.TEMPLATES["one-turn"].encode()
    content = ollama_files.manifest(tmp_path, model=weights, **layers)
    ollama_files.add_model(tmp_path, "purser", content)
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    return ModelOptions("purser", "numpy")


def test_a_table_is_answered_with_the_defaults_of_the_model_in_use(desk, purser):
    def prompt_with(options):
        desk.workspace.pick_model(options)
        desk.settle()
        trials.run()
        desk.until(lambda: not trials.running)
        return [message.content for message in trials.trial.prompt("Say {input}", 0).messages]

    own = desk.worker.options
    trials = Trials(desk.loop, desk.settings, desk.workspace, desk.worker, desk.messages)
    trials.set_wording(0, "Say {input}")
    trials.add_inputs([Input((("input", "hi"),))])
    assert prompt_with(purser) == ["Sail.", "Ahoy", "Welcome.", "Say hi"]
    explored = trials.trial.prompt("Say {input}", 0)
    assert trials.trial.framed(explored.messages) == explored
    assert prompt_with(own) == ["Say hi"]
    trials.close()


def test_an_ollama_models_defaults_come_and_go_with_it(open_desk, purser):
    def texts_with(options):
        desk.workspace.pick_model(options)
        return [message.content for message in desk.settle().request.conversation.messages]

    desk = open_desk()
    own = desk.worker.options
    desk.use("Hi")
    assert texts_with(purser) == ["Sail.", "Ahoy", "Welcome.", "Hi"]
    assert texts_with(own) == ["Hi"]
    texts_with(purser)
    desk.workspace.use(desk.main.conversation.with_content(1, "Hey").with_system(None))
    desk.settings.saver.close()
    desk = open_desk("purser")
    assert texts_with(purser) == ["Hey", "Welcome.", "Hi"]


def test_replaced_files_are_noticed(open_desk, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "mine")
    desk = open_desk(str(folder))
    old = desk.use("Name a bird.")
    shape = SHAPES["small-llama"] | {"vocab_size": 49_152, "max_position_embeddings": 2048}
    RandomTensors(shape, seed=7).save(tmp_path / "new")
    (tmp_path / "new" / "model.safetensors").replace(folder / "model.safetensors")
    desk.workspace.catch_up()
    assert desk.main.stale and desk.said == [
        "The files of mine have changed, so it is loaded again."
    ]
    expected = answer(load_model(ModelOptions(str(folder), "numpy")), old.request)
    assert desk.settle().answer == expected.answer != old.answer


def test_with_no_network_and_no_model_the_built_in_one_answers(open_desk, offline):
    desk = open_desk(None)
    assert desk.use("Hello.").model.name == "tiny"
    (said,) = desk.said
    assert "no network" in said and "built-in" in said
    assert desk.settings.values.model.name is None


def test_a_named_model_is_never_replaced_unasked(open_desk, offline):
    desk = open_desk(ABSENT)
    assert desk.use("Hello.") is None
    assert desk.take("Use the built-in model").model.name == "tiny"


def test_the_built_in_model_is_offered_during_a_first_download(
    open_desk, offline, monkeypatch, tiny_folder
):
    arrived = threading.Event()

    def download(name, reporter, vet):
        while not arrived.wait(0.005):
            reporter.check()
        return tiny_folder

    monkeypatch.setattr("heedmap.model.download.download", download)
    desk = open_desk(None)
    desk.workspace.use(Conversation.of("Hello."))
    desk.until(lambda: desk.said)
    assert desk.take("Try tiny").model.name == "tiny" and not desk.said
    arrived.set()
    desk.until(lambda: desk.said == ["SmolLM2-135M-Instruct is ready."])
    assert desk.take("Use it").model.name == hub.CPU_DEFAULT
