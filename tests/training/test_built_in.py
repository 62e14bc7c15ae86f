"""The built-in model, and the generator whose conversations have known causes."""

import json

import pytest
import regex

from benchmarks.true_causes import WHOLE_ANSWER, attempts
from heedmap.files import resource
from heedmap.runs.model import ModelOptions, load_model
from heedmap.training.lessons import LESSONS
from heedmap.training.lessons.stories import dialogues
from tests.training.small_runs import finish, start

TINY = ("--model=tiny", "--backend=cpu", "--json")


def test_it_is_small_and_has_the_shape_of_its_recipe():
    folder, settings = resource("models/tiny"), LESSONS["stories"].settings
    assert sum(path.stat().st_size for path in folder.iterdir()) < 3_000_000
    config = json.loads((folder / "config.json").read_text())
    names = "num_hidden_layers", "hidden_size", "num_attention_heads", "max_position_embeddings"
    shape = [settings[name] for name in ("layers", "width", "heads", "context")]
    assert [config[name] for name in names] == shape
    assert f"bpe:{config['vocab_size']}" == settings["tokenizer"]


def test_its_recipe_runs(out):
    training = finish(start(out, lesson="stories", steps=3, batch=2, layers=1, width=16))
    assert training.position.drawn == (11, 1)  # conversations, and stories on their own


def test_a_known_cause_is_said_before_the_answer_word_that_it_causes():
    causes = [(one.messages, cause) for one in dialogues(3, 500) for cause in one.causes]
    assert len({cause.kind for _, cause in causes}) == 7
    for messages, cause in causes:
        said = " ".join(message.content for message in messages[:-1])
        assert regex.search(rf"(?i)\b{cause.prompt_word}\b", said)
        assert regex.search(rf"\b{cause.answer_word}\b", messages[-1].content)


def test_the_mood_and_the_name_steer_and_please_does_not(heedmap):
    report = heedmap("why", "Please tell a sad story about Mia.", *TINY).json
    assert report["answer"].startswith("One rainy day, Mia took her ")
    verdicts = {word["text"]: word["verdict"] for word in report["why"]["words"]}
    assert {word for word, verdict in verdicts.items() if verdict != "unclear"} >= {"sad", "Mia"}
    assert verdicts["Please"] == "unclear"
    why = heedmap("why", "Please tell a sad story about Mia.", "--for-tokens=1", *TINY).json["why"]
    strong = [(w["text"], w["instead"]) for w in why["words"] if w["verdict"] == "strong"]
    assert strong == [("sad", "sunny")]
    plain = heedmap("run", "Tell a story about Mia.", "--no-steer", *TINY).json
    assert "rainy" not in plain["answer"]


def test_why_puts_the_true_cause_first():
    """A sample of benchmarks/true_causes.py."""
    model = load_model(ModelOptions("tiny", "cpu"))
    right = [one.is_right for one in attempts(model, 1, 40) if one.kind != WHOLE_ANSWER]
    assert len(right) > 40 and sum(right) >= 0.95 * len(right)


@pytest.mark.parametrize(
    "command",
    [
        ("compare", "Tell a sad story.", "Tell a happy story.", "--max-tokens=3"),
        ("tax", "What colour is a banana?"),
    ],
)
def test_other_commands_take_it_with_no_network(heedmap, command, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    assert heedmap(*command, *TINY).json


def test_a_folder_of_that_name_comes_first(heedmap, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert finish(start(tmp_path / "tuned", text, base="tiny", steps=1, context=8)).finished
    finish(start(tmp_path / "tiny", text))
    report = heedmap("run", "the cat", "--no-steer", *TINY).json
    assert report["model"] == str(tmp_path / "tiny")
