"""Many requests at once get the answers that each would get alone."""

import json

import pytest

from heedmap.cli.main import main
from heedmap.engine.costs import CostModel
from heedmap.engine.sampling import Sampling
from heedmap.progress import Reporter
from heedmap.runs import fresh
from heedmap.runs.answering import answer
from heedmap.runs.fresh import stream_answers
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation

QUESTIONS = ("What colour is a banana?", "Who are you?", "Tell me a story.", "What is a dog?")
STORY = Conversation.of("Tell me a story.")


@pytest.fixture
def model(model_named):
    return model_named("tiny", "cpu")


def test_each_is_answered_as_alone_and_a_bad_one_fails_alone(model):
    requests = [Request(Conversation.of(text, system="Be brief."), 12) for text in QUESTIONS]
    requests += [
        Request(STORY, 9, sampling=Sampling(1.2, seed=4)),
        Request(STORY, 9, heads_off=frozenset({(0, 0), (1, 1)})),
    ]
    found = dict(stream_answers(model, [Request(Conversation.of(" ")), *requests]))
    assert (found[0].stop, "blank" in found[0].error) == ("error", True)
    for index, request in enumerate(requests, 1):
        run, own = answer(model, request), found[index]
        assert (own.text, own.tokens, own.stop) == (run.answer, run.answer_tokens, run.stop)


def test_progress_grows_before_any_answer_ends(model, monkeypatch):
    monkeypatch.setattr(fresh, "_PROGRESS_SECONDS", 0)
    shares, sampling = [], (Sampling(1.0, seed=seed) for seed in range(8))
    reporter = Reporter(progress=lambda label, done, total: shares.append(done / total))
    requests = (Request(STORY, 10, sampling=one) for one in sampling)
    answers = stream_answers(model, requests, reporter, label="Answering")
    assert next(answers)[1].stop == "max_tokens" and 0.8 < shares[-1] < 1
    assert len(list(answers)) == 7 and (shares[0], shares[-1]) == (0, 1)


def test_a_held_opening_is_continued(model):
    whole = answer(model, Request(STORY, 8)).base.answer
    ((_, own),) = stream_answers(model, [Request(STORY, 5, whole[:3])])
    assert (own.ids, own.stop) == (whole, "max_tokens")


def test_an_answer_grows_until_the_caller_has_enough(model):
    whole = answer(model, Request(STORY, 8)).base.answer
    options = {"enough": lambda index, so_far: len(so_far.tokens) == 3, "growing": True}
    found = stream_answers(model, [Request(STORY, 8)], draft=whole, **options)
    expected = [(whole[:1], None), (whole[:2], None), (whole[:3], "enough")]
    assert [(one.ids, one.stop) for _, one in found] == expected


@pytest.mark.parametrize("opening", [1, 3])
def test_the_models_limit_ends_an_answer(model, opening):
    limit, stop = model.engine.config.token_limit, model.tokenizer.encode_answer(" a")
    held = stop * (limit - answer(model, Request(STORY, 1)).prompt_length - 3 + opening)
    model.tokenizer.end_ids, end_ids = frozenset(), model.tokenizer.end_ids
    try:
        ((_, own),) = stream_answers(model, [Request(STORY, 9, held)])
    finally:
        model.tokenizer.end_ids = end_ids
    assert (len(own.ids) - len(held), own.stop) == (3 - opening, "limit")


def test_a_file_of_prompts_is_drafted_side_by_side(tmp_path, monkeypatch, capsys):
    file = tmp_path / "prompts.jsonl"
    file.write_text("\n".join(json.dumps({"prompt": text}) for text in ("Hi", " ", *QUESTIONS)))
    steps, note = [], CostModel.note
    monkeypatch.setattr(
        CostModel,
        "note",
        lambda costs, batch, s: steps.append(batch.is_step) or note(costs, batch, s),
    )

    def run(seconds_to_decode):
        monkeypatch.setattr(CostModel, "decoding_seconds", lambda *_: seconds_to_decode)
        steps.clear()
        options = ["--model", "tiny", "--backend", "cpu", "--no-steer", "--json"]
        assert main(["run", "--prompts", str(file), *options]) == 2
        lines = map(json.loads, capsys.readouterr().out.splitlines())
        return [line.get("answer") for line in lines], sum(steps)

    (alone, steps_alone), (drafted, steps_drafted) = run(0), run(1000)
    assert drafted == alone and steps_drafted < steps_alone / 3
