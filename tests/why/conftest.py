import json
from pathlib import Path

import pytest

from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message
from tests.explain.samples import ask
from tests.why.findings import find


@pytest.fixture(scope="session")
def peer():
    """What make_reference.py computed with transformers."""
    return json.loads(Path(__file__).with_name("reference.json").read_bytes())


@pytest.fixture(scope="session")
def shop(smol, peer):
    """“A repair takes three days.”, with every word rerun."""
    run = ask(smol, peer["shop"]["prompt"], 8, system=peer["shop"]["system"])
    assert run.answer == peer["shop"]["answer"]
    return find(smol, run)


@pytest.fixture(scope="session")
def store(gpt2, peer):
    """Mary rather than John, with every word rerun."""
    prompt = Conversation((Message("user", peer["store"]["prompt"]),), raw=True, start_token=True)
    run = answer(gpt2, Request(prompt, answer=" Mary"))
    return find(gpt2, run, versus=" John")


@pytest.fixture(scope="session")
def built_in(model_named):
    return model_named("tiny", "cpu")
