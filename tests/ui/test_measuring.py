"""Each measurement's place in the window."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QTextCursor

from heedmap.attention.maps import Target
from heedmap.engine.sampling import Sampling
from heedmap.explain.heads import HEADS
from heedmap.explain.lens import LENS
from heedmap.kernels.source import read_source
from heedmap.runs.answering import answer
from heedmap.runs.model import Model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Span
from heedmap.ui.dialogs.options import OptionsDialog


def names(app):
    return [bar.name for bar in app.words("Steering").ranking.list.bars.bars]


def test_choosing_answer_tokens_ranks_for_those_alone(app):
    page = app.words("Word by token")
    app.state.findings.choose(())
    app.settle()
    view, words = page.view, app.run.steering.words
    np.testing.assert_array_equal(view.grid.block.values, [word.effect.kl for word in words])
    app.point(view, view.grid.cell(view.plot, 2, 3).center())
    assert page.readout.text().startswith("Without “red”, the chance of")
    for token in (1, 4):
        app.click(
            view, QPointF(view.grid.cell(view.plot, 0, token).center().x(), view.plot.bottom() + 9)
        )
    expected = sorted(words, key=lambda word: -word.effect.kl[[1, 4]].sum())
    assert names(app) == [word.text for word in expected]
    app.click(app.words("Steering").chosen)
    assert app.selection.view.chosen == ()

    first, last = (
        app.answer.boxes(app.answer.tokens[app.run.prompt_length + k])[0] for k in (1, 2)
    )
    app.drag(app.answer, first.center(), last.center())
    assert app.selection.view.chosen == (1, 2)


def test_groups_phrases_and_the_regression_join_the_ranking(app):
    app.ask("A red fox and a red hen.")
    assert "red ×2" in names(app)
    cursor = app.editor.textCursor()
    cursor.setPosition(1)
    cursor.setPosition(9, QTextCursor.MoveMode.KeepAnchor)
    app.editor.setTextCursor(cursor)
    app.settle()
    app.menu("Run", "Measuring", "Remove the selected")
    app.settle()
    assert "“red fox”" in names(app)
    assert app.words("Steering").sentence.text().startswith("Without “red fox”")
    page = app.words("Word by token")
    app.click(page.deep)
    app.settle()
    assert "R²" in page.fit.text()
    assert sum(bool(bar.deep) for bar in app.words("Steering").ranking.list.bars.bars) == 7


def test_answers_without_a_word_and_with_another(app, tiny):
    ranking, what_if = app.finding, app.finding.what_if
    app.selection.pin(removal=(Span(0, 9, 12),))
    app.click(ranking.without)
    app.settle()
    assert (
        what_if.text.text()
        == answer(tiny, Request(Conversation.of("Name the fruit, please."), 6)).answer
    )
    assert what_if.title.text().startswith("Without “red”, the model answers")
    assert what_if.text.marks.tints
    app.qtbot.keyClicks(ranking.other, "blue")
    app.qtbot.keyClick(ranking.other, Qt.Key.Key_Return)
    app.settle()
    assert (
        what_if.text.text()
        == answer(tiny, Request(Conversation.of("Name the blue fruit, please."), 6)).answer
    )
    assert app.editor.text() == "Name the red fruit, please."


def test_a_held_answer_stays_while_the_prompt_changes(app):
    ids = app.run.base.answer
    app.conversation.pin_token(2)
    app.menu("Run", "Hold")
    app.ask("Now name two other kinds of fruit.")
    assert (app.run.base.answer, app.run.stop) == (ids, "given")
    assert app.selection.view.answer_token(app.run) == 2
    app.type("Pears and plums", app.answer)
    app.settle()
    assert app.run.answer == "Pears and plums" and app.state.findings.fullest.why.complete
    app.menu("Run", "Hold")
    app.settle()
    assert app.run.stop == "max_tokens"


def test_a_system_prompt_is_tinted_too(app):
    app.words("Steering")
    app.click(app.conversation.messages.sections[0].add)
    editor = app.message(0)
    app.type("Be brief.", editor)
    app.settle()
    assert editor.isVisible() and {tint[:2] for tint in editor.marks.tints} == {(0, 2), (3, 8)}


def test_long_work_waits_for_a_click(app, monkeypatch):
    monkeypatch.setattr(Model, "estimate_seconds", lambda *_, **__: 60.0)
    app.type("Name a bird.")
    app.settle()
    assert "will take about 60 s" in app.conversation.placeholder.empty_state.text
    app.click(app.conversation.placeholder.button)
    app.settle()
    placeholder = app.words("Steering").ranking.placeholder
    assert app.run.done and app.run.steering is None
    assert "Measuring steering will take about" in placeholder.empty_state.text
    app.click(placeholder.button)
    app.settle()
    assert app.run.steering.complete


def test_a_long_prompt_goes_by_sentence_and_says_what_was_left(start):
    app = start(max_tokens=2)
    app.ask(" ".join(f"Line {n} tells of a {n + 20} foot wall near town." for n in range(11)))
    ranking = app.words("Steering")
    bars = ranking.ranking.list.bars.bars
    assert bars[-1].text == "not measured alone"
    app.selection.pin(removal=ranking.ranking.ranking.rows[-1].removal.spans)
    app.settle()
    assert "not measured alone" in ranking.sentence.text()
    app.click(ranking.alone)
    app.settle()
    assert ranking.sentence.text().startswith("Without")


def test_heads_are_knocked_out_coloured_sorted_and_filtered(app, tiny):
    page = app.tab("Heads")
    app.selection.pin(target=Target(0, 2))
    before = app.run
    app.click(page.details)
    app.click(page.reading.knock)
    app.settle()
    off = answer(tiny, replace(before.request, heads_off=frozenset({(0, 2)})))
    assert app.run.answer == off.answer and page.atlas.view.atlas.off == {(0, 2)}
    assert app.finding.what_if.text.text() == before.answer
    app.click(app.window.status.restore)

    app.click(page.atlas.colouring.buttons["effect"])
    page.atlas.effect.entries["shift"].trigger()
    app.settle()
    app.click(page.atlas.sort)
    atlas, effects = page.atlas.view.atlas, app.run.result(HEADS).kl
    assert atlas.head_in(0, 0) == np.unravel_index(effects.argmax(), effects.shape)

    app.click(page.atlas.colouring.buttons["word"])
    app.click(app.editor, app.editor.boxes((9, 12))[0].center())
    app.settle()
    read = page.atlas.view.atlas.values.mean()
    app.words("Steering")
    assert read == pytest.approx(app.run.steering.words[2].attention)
    app.tab("Heads")

    app.click(page.atlas.colouring.buttons["roles"])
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
    app.menu("View", "Show tokens")
    app.settle()
    tied = [
        at for at, g in enumerate(sampled.predictions) if -np.diff(g.choice.top_logprobs)[0] < 0.15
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
