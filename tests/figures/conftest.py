import pytest

from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation


@pytest.fixture(autouse=True)
def application(qapp):
    """Painting text needs one."""


@pytest.fixture(scope="session")
def known(smol, reference):
    """The first reference case's run, and the row of it that transformers computed."""
    case = reference[0]
    run = answer(smol, Request(Conversation.of(case["prompt"]), answer=tuple(case["answer_ids"])))
    return run, case["attention_rows"][1]
