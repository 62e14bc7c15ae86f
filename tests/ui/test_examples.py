"""Each example's caption is held to what its model really does."""

import numpy as np
import pytest
from PySide6.QtWidgets import QPushButton

from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.comparison import compare
from heedmap.explain.heads import ROLES, badges, top_heads
from heedmap.explain.why import WhyQuestion
from heedmap.model import hub
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from heedmap.ui.examples import examples
from tests.circuits import cases


def why(model, run, *tokens):
    question = WhyQuestion(tokens, instructions=False)
    return question.finding(question.finish(model, run))


def swapped(model, run, old, new):
    first = run.request.conversation.messages[0].content
    edited = run.request.conversation.with_content(0, first.replace(old, new))
    return answer(model, Request(edited, 12)).answer


def instruction(model, run):
    finding = why(model, run)
    assert finding.text == " three" and finding.source.sentence is finding.sentences[3]
    assert "five" in swapped(model, run, "three", "five")


def memory(model, run):
    finding = why(model, run)
    assert (finding.text, finding.source.kind, finding.lead.text) == (" Nairobi", "memory", "Kenya")


def style(model, run):
    finding = why(model, run)
    assert not finding.has_point and finding.lead.text == "to a child"
    assert "fundamental force" in finding.lead.answer_without


def twice(model, run):
    tigers = [word for word in why(model, run).words if word.text == "tiger"]
    assert [each.mentions for each in tigers] == [2, 2]
    assert all(each.score > 2 * each.effect for each in tigers)


def induction(model, run):
    assert run.answer.startswith(" pencil")
    roles = ROLES.finish(model, run).result(ROLES)
    heads = [head for head in np.ndindex(30, 9) if "induction" in badges(roles, head)]
    row = np.array([run.prompt_length - 1])
    reads = [run.activations.weights(layer, row, head)[0, 0, 1:] for layer, head in heads]
    assert heads and run.tokens[np.sum(reads, axis=0).argmax() + 1].text == " pencil"


def turned(one, into):
    def check(model, a, b):
        assert one in a.answer and into in b.answer and one not in b.answer
        assert len(compare(model, a, b).differences) == 1

    return check


def circuit(model, run):
    assert run.answer == " Mary"
    question = SplitMargin((0,), " John")
    direct = question.finish(model, run).result(question).heads
    assert top_heads(direct, 2) == [(9, 9), (9, 6)] and top_heads(-direct, 2) == [(10, 7), (11, 10)]


def patched(model, a, b):
    """tests/circuits holds Heedmap's patching of these two prompts to the same reference."""
    texts = [run.request.conversation.text for run in (a, b)]
    assert texts == [cases.IOI_CLEAN, cases.IOI_CORRUPTED] and a.tokens[10].text == " John"
    reference = np.load(cases.REFERENCE)
    assert reference["ioi.residual"].argmax(axis=1).tolist() == [10] * 9 + [14] * 3
    assert {(8, 6), (8, 10)} < set(top_heads(reference["ioi.heads"], 3))


def name(model, run):
    finding = why(model, run)
    assert finding.text == " Gerald" and finding.source.sentence.span.message == 0
    assert "Mia" in swapped(model, run, "Gerald", "Mia")


def rain(model, run):
    assert run.answer_tokens[1].text == " rainy" and "sunny" in swapped(model, run, "sad ", "")
    assert "sad" in why(model, run, 1).lead.text


CHECKS = {
    "Which instruction was used?": instruction,
    "A fact from memory": memory,
    "What sets the style?": style,
    "A fact that is stated twice": twice,
    "An induction pattern": induction,
    "Two questions compared": turned("brown", "black"),
    "A known circuit": circuit,
    "The same circuit, by patching": patched,
    "A name from an earlier turn": name,
    "Why is it raining?": rain,
    "Sad against happy": turned("rainy", "sunny"),
}


@pytest.mark.parametrize("example", examples(), ids=lambda example: example.title)
def test_a_caption_is_true(example, model_named):
    model = model_named(example.model, "cpu")
    runs = (answer(model, Request(each, example.max_tokens or 48)) for each in example.prompts)
    CHECKS[example.title](model, *runs)


def test_offline_the_built_in_examples_come_first_and_others_offer_their_download(
    start, monkeypatch
):
    monkeypatch.setattr(hub, "is_cached", lambda name: name == hub.BUILT_IN)
    app = start("tiny", draft=None)
    app.settle()
    before, menu = app.run, app.window.menus["Examples"]
    assert before.answer.startswith("You are Gerald")
    menu.aboutToShow.emit()
    headings = [entry.text() for entry in menu.actions() if not entry.isEnabled()]
    assert headings[0] == "With tiny" and all("a download of" in each for each in headings[1:])

    def unavailable(*_):
        raise hub.ModelUnavailable("There is no network.")

    monkeypatch.setattr("heedmap.ui.examples.locate_model", unavailable)
    app.menu("Examples", "A known circuit")
    buttons = app.window.banners.findChildren(QPushButton)
    app.click(next(each for each in buttons if each.text() == "Download 550 MB"))
    app.settle()
    assert app.errors == ["There is no network."] and app.state.worker.info.name == "tiny"
    assert app.workspace.main.ready.identity is before.identity


def test_an_examples_start_token_goes_with_its_model(app, tiny_folder):
    plain = Conversation(Conversation.of("One day").messages, raw=True, start_token=True)
    app.workspace.visit_model("tiny", plain)
    app.settle()
    app.workspace.pick_model(ModelOptions(str(tiny_folder), "cpu"))
    assert app.workspace.main.conversation == Conversation.of("One day")
