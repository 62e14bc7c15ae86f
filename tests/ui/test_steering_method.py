"""Changing between deleting and hiding words, in the window."""

import pytest

from app.measurements.deep import SteerDeep
from app.measurements.steering import Steer
from app.runs.model import Model
from app.text.conversation import Conversation
from tests.measurements.samples import ask, steer


def test_hiding_keeps_the_answer_and_the_chosen_tokens(app, tiny):
    panel, before = app.window.ranking, app.run
    app.selection.pin(chosen=(1,))
    panel.method.entries["hide"].trigger()
    app.settle()
    assert app.run.identity is before.identity and app.selection.view.chosen == (1,)
    wanted = steer(tiny, before, method="hide").steering.words
    assert [w.kl for w in app.run.steering.words] == pytest.approx([w.kl for w in wanted], abs=1e-5)
    assert panel.ranking.list.bars.headings[1] == "shift when hidden (nats)"
    app.ask("Name a bird.")
    assert app.run.hides_words and panel.method.text() == "Hiding ▾"


@pytest.mark.parametrize("methods", [("hide", "delete"), ("hide", "delete", "hide")])
def test_the_last_of_several_quick_changes_of_method_stands(app, methods):
    for method in methods:
        app.session.set_method(method)
    app.settle()
    assert (app.run.steering.method, app.run.steering.complete) == (methods[-1], True)


def test_an_opened_run_shows_its_own_method_until_another_is_asked_for(app, tiny):
    app.session.open(steer(tiny, ask(tiny, "Name a fish.", 2), method="hide"), keep_model=True)
    app.settle()
    assert app.run.hides_words and app.window.ranking.method.text() == "Hiding ▾"
    app.menu("Run", "Hide words")
    app.settle()
    assert not app.run.hides_words and app.window.ranking.method.text() == "Deleting ▾"


def test_both_sides_of_a_comparison_follow_the_method(app):
    app.session.compare(Conversation.of("Name a bird."), Conversation.of("Name a fish."))
    app.menu("Run", "Hide words")
    app.settle()
    assert app.session.comparison.a.hides_words and app.session.comparison.b.hides_words


def test_a_long_change_of_method_says_that_it_waits(app, monkeypatch):
    monkeypatch.setattr(Model, "estimate_seconds", lambda self, branches: 60.0)
    app.session.set_method("hide")
    app.settle()
    placeholder = app.window.ranking.ranking.placeholder
    assert app.run.steering is None and "will take about" in placeholder.absence.text
    app.click(placeholder.button)
    app.settle()
    assert app.run.hides_words and placeholder.absence is None


def test_a_change_back_brings_every_result_back(app):
    app.session.measure(app.session.main, SteerDeep(Steer()))
    app.settle()
    deleted = app.run.steering
    app.session.set_method("hide")
    app.settle()
    hidden = app.run.steering
    for method, wanted in (("delete", deleted), ("hide", hidden)):
        app.session.set_method(method)
        app.settle()
        assert app.run.steering is wanted
    assert deleted.deep and not hidden.deep


def test_an_opened_runs_method_stands_in_until_another_wording_is_chosen(app, tiny):
    opened = steer(tiny, ask(tiny, "Name a fish.", 2), method="hide")
    app.session.open(opened, keep_model=True)
    app.session.compare(opened.request.conversation, Conversation.of("Name a bird."))
    app.settle()
    assert app.session.comparison.a.hides_words and app.session.comparison.b.hides_words
    app.session.use(Conversation.of("Name a tree."))
    app.settle()
    assert app.run.steering.method == "delete" == app.session.method


def test_an_opened_run_keeps_its_unit(app, tiny):
    app.session.open(steer(tiny, ask(tiny, "Go on. Stop.", 2), "sentence"), keep_model=True)
    app.session.set_method("hide")
    app.settle()
    assert (app.run.steering.method, app.run.steering.unit) == ("hide", "sentence")
