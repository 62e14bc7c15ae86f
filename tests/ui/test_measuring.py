"""Each measurement's place in the window."""

from dataclasses import replace

import numpy as np
import pytest

from heedmap.attention.maps import Target
from heedmap.engine.sampling import Sampling
from heedmap.explain.heads import HEADS, ROLES
from heedmap.explain.lens import LENS
from heedmap.explain.parts import Parts
from heedmap.kernels.source import read_source
from heedmap.runs.answering import answer
from heedmap.runs.model import Model
from heedmap.runs.run import NEAR_TIE, Request
from heedmap.ui.dialogs.options import OptionsDialog


def test_a_held_answer_stays_while_the_prompt_changes(app):
    ids = app.run.base.answer
    app.conversation.pin_token(2)
    app.menu("Run", "Hold")
    app.ask("Now name two other kinds of fruit.")
    assert (app.run.base.answer, app.run.stop) == (ids, "given")
    assert app.selection.view.answer_token(app.run) == 2
    app.type("Pears and plums", app.answer)
    app.settle()
    assert app.run.answer == "Pears and plums" and app.state.findings.current.finding.why.complete
    app.menu("Run", "Hold")
    app.settle()
    assert app.run.stop == "max_tokens"


def test_long_work_waits_for_a_click(app, monkeypatch):
    monkeypatch.setattr(Model, "estimate_seconds", lambda *_, **__: 65.0)
    app.type("Name a bird.")
    app.settle()
    assert "will take about 65 s" in app.conversation.placeholder.empty_state.text
    app.click(app.conversation.placeholder.button)
    app.settle()
    placeholder = app.finding.placeholder
    assert app.run.done and app.reading is None
    assert "Finding the causes will take about" in placeholder.empty_state.text
    app.click(placeholder.button)
    app.settle()
    assert app.reading.finding.why.complete


def test_heads_are_knocked_out_coloured_sorted_and_filtered(app, tiny):
    page = app.tab("Heads")
    app.selection.pin(target=Target(0, 2))
    before = app.run
    app.click(page.details)
    app.click(page.reading.knock)
    app.settle()
    off = answer(tiny, replace(before.request, heads_off=frozenset({(0, 2)})))
    assert app.run.answer == off.answer and page.atlas.view.atlas.off == {(0, 2)}
    assert app.finding.fresh.text.text() == before.answer.strip() + "…"
    app.click(app.window.status.restore)

    page.atlas.colouring.entries["shift"].trigger()
    app.settle()
    app.click(page.atlas.sort)
    atlas, effects = page.atlas.view.atlas, app.run.result(HEADS).kl
    assert atlas.head_in(0, 0) == np.unravel_index(effects.argmax(), effects.shape)

    page.atlas.colouring.entries["word"].trigger()
    app.click(app.editor, app.editor.boxes((9, 12))[0].center())
    app.settle()
    read = page.atlas.view.atlas.values.mean()
    assert read == pytest.approx(Parts(app.run).find("red").attention)
    assert app.run.result(ROLES) is None  # nothing that is hidden is measured

    page.atlas.colouring.entries["roles"].trigger()
    page.atlas.role.entries["induction"].trigger()
    app.settle()
    assert page.atlas.view.atlas.dimmed.all()  # random weights have no induction head


def test_the_last_layer_of_the_lens_is_the_model(app):
    layers = app.tab("Layers")
    app.click(layers.chips.buttons["Guesses"])
    app.settle()
    page = layers.page("Guesses")
    np.testing.assert_allclose(
        page.overview.grid.block.values[:, -1], np.exp(app.run.logprobs), rtol=2e-3
    )
    app.click(page.overview, page.overview.grid.cell(page.overview.plot, 3, 0).center())
    assert app.run.answer_tokens[3].text.strip() in page.guesses.grid.title
    app.ask("Name a bird.")
    assert app.run.result(LENS) is not None


def test_sampling_options_are_seeded(app, tiny):
    greedy = app.run.answer
    app.menu("Run", "Answer length")
    dialog = app.dialog(OptionsDialog)
    for field, value in {"temperature": 1.5, "top_k": 50, "seed": 7, "max_tokens": 9}.items():
        dialog.numbers[field].setValue(value)
    dialog.accept()
    app.settle()
    sampled = answer(
        tiny, Request(app.run.request.conversation, 9, sampling=Sampling(1.5, 50, seed=7))
    )
    assert app.run.answer == sampled.answer and not sampled.answer.startswith(greedy)
    app.menu("View", "On the text", "Show tokens")
    app.settle()
    tied = [
        at
        for at, g in enumerate(sampled.predictions)
        if -np.diff(g.choice.top_logprobs)[0] < NEAR_TIE
    ]
    assert tied and app.answer.marks.dotted == [
        app.answer.tokens[sampled.prompt_length + at] for at in tied
    ]


def test_the_engine_view_times_steps_and_opens_their_source(app):
    tabs = app.mode("engine").tabs
    page = tabs.page("One token")
    app.until(lambda: page.trace)
    app.settle()
    item = page.steps.topLevelItem(1).child(0)
    app.click(page.steps, page.steps.visualItemRect(item).center())
    assert item.text(1).endswith(".wgsl") and "@compute" in page.source.toPlainText()

    def report(title):
        tabs.bar.setCurrentIndex(app.titles(tabs).index(title))
        app.settle()
        return tabs.page(title)

    app.window.current_page.introduce()
    source = page.source.toPlainText()
    assert source.startswith("// Attend, one step") and "{{" not in source
    reader = report("Kernels")
    item = reader.kernels.topLevelItem(1).child(4)
    reader.kernels.scrollToItem(item)
    app.click(reader.kernels, reader.kernels.visualItemRect(item).center())
    app.settle()
    assert reader.source.toPlainText().startswith(read_source(f"backward/{item.text(0)}")[:60])
    reader.kernels.setCurrentItem(reader.kernels.topLevelItem(0).child(1))
    app.settle()
    assert "const HEADS = 6u;" in reader.source.toPlainText()

    tax = report("Four-bit tax")
    app.click(tax.own)
    app.click(tax.placeholder.button)
    app.settle()
    assert all(word in tax.tables.toPlainText() for word in ("q8", "q4", "Name the red fruit"))
    ladder = report("Matmul ladder")
    app.click(ladder.placeholder.button)
    app.settle()
    assert [row[-1] for row in ladder.report.tables[0].rows] == ["right"] * 3
    assert "@compute" in ladder.source.toPlainText()


@pytest.mark.slow
def test_the_race_streams_and_says_how_to_add_transformers(app, monkeypatch):
    monkeypatch.delenv("HEEDMAP_RACE_PYTHON", raising=False)
    tabs = app.mode("engine").tabs
    tabs.bar.setCurrentIndex(app.titles(tabs).index("Race"))
    app.settle()
    race = tabs.page("Race")
    app.click(race.placeholder.button)
    app.settle()
    assert race.answers["Heedmap"].text()
    assert "tokens/s" in race.tables.toPlainText() and "transformers" in race.tables.toPlainText()


def test_q4_is_announced(app):
    app.menu("Run", "Precision", "q4")
    app.settle()
    assert app.run.model.precision == "q4" and "rounded to q4" in app.window.status.rounded.text()
