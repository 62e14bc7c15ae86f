from types import SimpleNamespace

import pytest

from heedmap.runs.fresh import Answer


@pytest.fixture
def scripted(monkeypatch):
    """A model that answers as a function of the conversation does, and keeps what it was asked."""

    def make(answer):
        def stream_answers(model, requests, reporter, **_):
            for index, request in enumerate(requests):
                model.asked.append(request.conversation)
                found = answer(request.conversation)
                yield index, Answer(found, stop="end") if isinstance(found, str) else found

        def words(_, prompt):
            return " ".join(message.content for message in prompt.messages).split()

        monkeypatch.setattr("heedmap.trial.steps.stream_answers", stream_answers)
        monkeypatch.setattr("heedmap.trial.steps.prompt_ids", words)
        tokenizer = SimpleNamespace(has_template=True)
        return SimpleNamespace(asked=[], tokenizer=tokenizer, files=SimpleNamespace(ollama=None))

    return make
