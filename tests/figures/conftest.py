import pytest

from app.runs.answering import answer
from app.runs.run import Request
from app.text.conversation import Conversation


@pytest.fixture(autouse=True)
def application(qapp):
    """Made first, since a window test that runs later needs more than painting does."""


@pytest.fixture(scope="session")
def known(smol, reference):
    """The first reference case's run, and the row of it that transformers computed."""
    case = reference[0]
    run = answer(smol, Request(Conversation.of(case["prompt"]), answer=tuple(case["answer_ids"])))
    return run, case["attention_rows"][1]
