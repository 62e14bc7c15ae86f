"""Changing between deleting and hiding words, in the window."""

import pytest

from heedmap.runs.model import Model
from tests.explain.samples import ask, steer


def test_hiding_keeps_the_answer_and_the_chosen_tokens(app, tiny):
    panel, before = app.words("Steering"), app.run
    app.selection.pin(chosen=(1,))
    panel.method.entries["hide"].trigger()
    app.settle()
    assert app.run.identity is before.identity and app.selection.view.chosen == (1,)
    wanted = steer(tiny, before, method="hide").steering.words
    assert [w.kl for w in app.run.steering.words] == pytest.approx([w.kl for w in wanted], abs=1e-5)
    assert panel.ranking.list.bars.headings[1] == "shift when hidden (nats)"
    app.ask("Name a bird.")
    assert app.run.hides_words and panel.method.text() == "Hiding ▾"


def test_an_opened_run_shows_its_own_method_until_another_is_asked_for(app, tiny):
    app.workspace.open(steer(tiny, ask(tiny, "Name a fish.", 2), method="hide"), keep_model=True)
    app.settle()
    assert app.run.hides_words and app.words("Steering").method.text() == "Hiding ▾"
    app.menu("Run", "Measuring", "Steering hides")
    app.settle()
    assert not app.run.hides_words and app.words("Steering").method.text() == "Deleting ▾"


def test_a_long_change_of_method_says_that_it_waits(app, monkeypatch):
    app.words("Steering")
    monkeypatch.setattr(Model, "estimate_seconds", lambda *_, **__: 60.0)
    app.workspace.set_method("hide")
    app.settle()
    placeholder = app.words("Steering").ranking.placeholder
    assert app.run.steering is None and "will take about" in placeholder.empty_state.text
    app.click(placeholder.button)
    app.settle()
    assert app.run.hides_words and placeholder.empty_state is None
