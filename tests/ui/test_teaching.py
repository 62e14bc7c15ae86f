"""The tour, the replay and presenting, on the built-in model."""

import math

import pytest
from PySide6.QtWidgets import QPushButton

from heedmap.text.wording import chance


@pytest.fixture
def app(start):
    driver = start("tiny", max_tokens=10)
    driver.ask("Please tell a sad story about Mia.")
    return driver


def test_the_tour_speaks_of_the_live_run(app):
    app.state.findings.choose((1,))
    app.settle()
    app.menu("Help", "Take the tour")
    tour, told = app.window.tour, []
    assert len(app.editor.marks.tints) == sum(token.role == "prompt" for token in app.run.tokens)
    while tour.isVisible():
        app.settle()
        assert app.window.rect().contains(tour.geometry())
        told.append((tour.text.text(), app.workspace.mode))
        app.click(tour.next)
    texts, modes = zip(*told, strict=True)
    assert modes == (*["explore"] * 4, "engine") and "in 16 ways at once" in texts[1]
    assert f"“rainy” had {chance(math.exp(app.run.logprobs[1]))}" in texts[2]
    assert "Without “sad”" in texts[3] and app.finding.fresh.text.text().startswith("One sunny")
    assert app.workspace.mode == "explore" and not app.editor.marks.shares


def test_the_first_start_offers_the_tour_which_can_be_skipped(start):
    app = start("tiny", draft=None)
    app.settle()
    app.click(next(b for b in app.window.banners.findChildren(QPushButton) if "tour" in b.text()))
    assert app.window.tour.isVisible() and not app.window.banners.isVisible()
    app.click(app.window.tour.skip)
    assert not app.window.tour.isVisible() and app.state.settings.values.toured


def test_a_replay_hides_the_words_not_yet_written(app):
    card, page = app.explore.card, app.tab("Heads")
    app.click(card.play)
    app.click(card.play)
    card.slider.setValue(1)
    app.settle()
    (hidden,) = app.answer.extraSelections()
    assert hidden.format.foreground().color().alpha() == 0
    assert hidden.cursor.selectedText() == app.run.answer.removeprefix("One rainy")
    assert page.map.view.grid.rows.labels[-1] == "One"
    assert app.explore.moment.isVisible() and app.explore.moment.title.text() == "It writes “rainy”"

    card.slider.setValue(card.slider.maximum() - 1)
    app.click(card.play)
    app.until(app.finding.isVisible)
    app.settle()
    assert not app.answer.extraSelections() and "day" in page.map.view.grid.rows.labels


def test_presenting_fills_the_screen_and_enlarges_the_text(app):
    def text_height():
        app.settle()
        return app.finding.title.fontMetrics().height()

    usual = text_height()
    app.menu("View", "Present")
    assert app.window.isFullScreen() and text_height() > 1.1 * usual
    app.menu("View", "Present")
    assert not app.window.isFullScreen() and text_height() == usual
    app.menu("View", "Text size", "175%")
    assert text_height() == pytest.approx(1.75 * usual, abs=2)
    app.menu("View", "Text size", "100%")
