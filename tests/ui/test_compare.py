"""Comparing two wordings."""

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtWidgets import QInputDialog

from heedmap.explain.steering import Steer, rank
from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.storage import saved
from heedmap.text.conversation import Conversation
from heedmap.ui.drops import CardData
from heedmap.ui.panels.wording_card import answer_beside

FIRST, SECOND = "Name the red fruit, please.", "Name the big red fruit, please."


def wordings(app):
    assert app.comparing.verdict.isVisible() and app.workspace.comparison
    return [side.conversation.editor.text() for side in app.comparing.sides]


def attention(app):
    app.comparing.views.open("Attention")
    app.settle()
    return app.comparing.views.tabs.page("Attention")


def shifts(app):
    app.click(app.comparing.verdict.details)
    return {bar.name: bar.value for bar in app.comparing.verdict.changes.bars.bars}


def card_at(cards, index):
    return cards.visualRect(cards.model().index(index)).center()


def text_data(text):
    data = QMimeData()
    data.setText(text)
    return data


def file_data(path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    return data


def on_view(app):
    return app.explore.views.mapTo(app.window, QPoint(300, 300))


@pytest.fixture
def compared(app):
    app.drop(app.window, on_view(app), text_data(SECOND))
    assert wordings(app) == [FIRST, SECOND]
    return app


def test_a_card_dropped_on_a_card_or_by_button_or_by_key(app):
    app.ask(SECOND)
    cards = app.history()
    app.drop(cards, card_at(cards, 1), CardData(Conversation.of(SECOND)))
    assert wordings(app) == [FIRST, SECOND]
    app.menu("Edit", "Compare two")
    assert app.explore.views.isVisible()
    app.menu("Edit", "Compare two")
    app.settle()
    assert wordings(app) == [FIRST, SECOND]
    app.workspace.compare(Conversation.of(SECOND), Conversation.of(SECOND))
    cards.setCurrentIndex(cards.model().index(1))
    app.qtbot.keyClick(cards, Qt.Key.Key_C)
    app.settle()
    assert wordings(app) == [SECOND, FIRST]


def test_a_text_file_or_a_saved_run_can_be_dropped(app, tiny, tmp_path):
    (tmp_path / "b.txt").write_bytes("Name the café.\r\n".encode("utf-16"))
    app.drop(app.window, on_view(app), file_data(tmp_path / "b.txt"))
    assert wordings(app) == [FIRST, "Name the café."]
    saved.save(answer(tiny, Request(Conversation.of("Name a bird."), 3)), tmp_path / "b.heed")
    app.drop(app.window, on_view(app), file_data(tmp_path / "b.heed"))
    assert wordings(app) == [FIRST, "Name a bird."]


def test_an_inserted_word_is_marked_and_leaves_a_gap(compared):
    a, b = compared.comparing.sides
    assert ((9, 12), "side_b") in b.conversation.editor.marks.outlines
    assert not a.conversation.editor.marks.outlines
    assert a.conversation.answer.marks.tints and b.conversation.answer.marks.tints
    assert list(shifts(compared)) == ["A to B", "Noise floor"]

    grid = attention(compared).maps.views[0].grid
    gap = grid.rows.labels.index("big")
    in_a, in_b = grid.block.values, grid.wipe[0].values
    assert np.isnan(in_a[gap]).all() and np.isnan(in_a[:, gap]).all()
    assert not np.isnan(in_b[gap, gap])
    np.testing.assert_allclose(in_a[:gap], in_b[:gap], atol=1e-5)
    assert grid.scale.top == max(np.nanmax(in_a), np.nanmax(in_b))


def test_wipe_side_by_side_and_difference(compared):
    maps = attention(compared).maps
    view = maps.views[0]
    in_a, in_b = view.grid.block.values, view.grid.wipe[0].values
    assert view.grid.wipe[1] == view.grid.columns.labels.index("big") / len(in_a)
    compared.selection.pin(wipe=0.5)
    compared.settle()
    before = view.image.image.copy()
    handle = QPointF(view.plot.center().x(), view.plot.top() + 8)
    compared.drag(view, handle, QPointF(view.plot.left() + view.plot.width() / 10, handle.y()))
    assert view.grid.wipe[1] == pytest.approx(0.1, abs=0.01)
    moved = np.flatnonzero((view.image.image != before).any(axis=0)) / before.shape[1]
    assert 0.09 <= moved.min() < moved.max() <= 0.5

    maps.modes.entries["side"].trigger()
    compared.settle()
    assert maps.views[1].isVisible() and maps.views[0].grid.scale == maps.views[1].grid.scale
    maps.modes.entries["difference"].trigger()
    compared.settle()
    both = ~np.isnan(in_a) & ~np.isnan(in_b)
    np.testing.assert_allclose(view.grid.block.values[both], (in_b - in_a)[both], atol=1e-6)
    compared.point(view, view.grid.cell(view.plot, len(in_a) - 1, 3).center())
    assert f"{100 * in_a[-1, 3]:.1f}% in A" in maps.readout.text().replace("<0.1", "0.0")


def test_answers_can_be_swapped_or_each_its_own(compared):
    def last_label():
        compared.settle()
        return attention(compared).maps.views[0].grid.rows.labels[-1]

    a, b = (pane.run.tokens[-1].text.strip() for pane in compared.workspace.sides)
    assert a != b and last_label() == a
    compared.click(compared.comparing.sides[1].swap)
    assert last_label() == b and wordings(compared) == [SECOND, FIRST]
    attention(compared).maps.answers.entries[True].trigger()
    assert last_label() == f"{b} | {a}"


def test_one_side_reruns_when_it_is_edited(compared, tiny):
    kept = compared.workspace.sides[0].run
    compared.type("Name the blue fruit, please.", compared.comparing.sides[1].conversation.editor)
    compared.settle()
    comparison = compared.workspace.comparison
    assert comparison.a.identity is kept.identity
    assert comparison.b.request.conversation.text == "Name the blue fruit, please."
    steering = rank(Steer(afresh=False).finish(tiny, kept))
    red = next(row for row in steering.rows if row.part.text == "red")
    assert shifts(compared)["Changed words deleted"] == pytest.approx(red.kl, rel=1e-3)


def test_a_token_of_one_answer_lights_both_prompts(compared):
    a, b = compared.comparing.sides
    for side in (a, b):
        side.conversation.show_extras(attention=True)
    compared.settle()
    before = b.conversation.editor.marks.shares
    a.conversation.pin_token(3)
    compared.settle()
    assert b.conversation.editor.marks.shares not in ([], before)
    for side in (a, b):
        for token in range(6):
            side.conversation.pin_token(token)
            compared.settle()
            assert side.conversation.answer.marks.outlines


def test_the_verdict_names_the_change_and_both_answers_are_marked(start):
    app = start("tiny", max_tokens=12)
    app.menu("Examples", "Sad against happy")
    app.settle()
    verdict, sides = app.comparing.verdict, app.comparing.sides
    assert "“sad” to “happy”" in verdict.reasons.text() and not verdict.changes.isVisible()
    for side, own in zip(sides, ("rainy", "sunny"), strict=True):
        answer = side.conversation.answer
        marked = " ".join(answer.text()[tint.start : tint.end] for tint in answer.marks.tints)
        assert own in marked and "Mia" not in marked
    app.type("Write a happy story about Mia.", sides[1].conversation.editor)
    app.settle()
    names = [bar.name for bar in verdict.changes.bars.bars]
    assert verdict.changes.isVisible() and names == ["“sad” → “happy”", "“Tell” → “Write”"]


def test_with_one_wording_the_verdict_says_what_to_do(app):
    verdict = app.mode("compare").verdict
    assert verdict.headline.text() == "The two wordings are the same."
    assert verdict.reasons.text().startswith("Change a word in B")


def test_a_swapped_word_is_in_the_difference_map(app):
    app.drop(app.window, on_view(app), text_data("Name the blue fruit, please."))
    maps = attention(app).maps
    maps.modes.entries["difference"].trigger()
    app.settle()
    grid = maps.views[0].grid
    at = grid.rows.labels.index("red → blue")
    assert np.abs(grid.block.values[at, 1 : at + 1]).max() > 0
    assert np.abs(grid.block.values[at:, at]).min() > 0


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("colours", ["blue", "viridis"])
def test_the_divider_stands_out_from_the_cells(compared, theme, colours):
    compared.state.settings.update(theme=theme, colours=colours)
    compared.selection.pin(wipe=0.3)
    view = attention(compared).maps.views[0]
    picture, plot = view.viewport().grab().toImage(), view.plot
    x, y = round(plot.left() + 0.3 * plot.width()), round(plot.bottom() - 6)
    lightness = [picture.pixelColor(x + step, y).lightnessF() for step in range(-3, 4)]
    assert max(lightness) - min(lightness) > 0.6


def test_cards_show_their_answer_and_their_change_after_a_restart(start):
    app, answers = start(), []
    for system in ("Be kind.", "Be rude."):
        app.workspace.use(Conversation.of(FIRST, system=system))
        app.settle()
        answers.append(" ".join(app.run.answer.split()))
    app.close()
    cards = start().history()
    newer, older = cards.face(0), cards.face(1)
    assert newer.lines[1] == "“kind” → “rude”" and older.lines[1] == "Instructions: Be kind."
    assert older.answer == f"Answer: {answers[0]}…" and newer.answer.endswith(f"{answers[1][-5:]}…")


def test_a_card_is_clicked_to_be_b_and_dropped_to_be_a(compared):
    third = Conversation.of("Name a bird.")
    compared.workspace.cards.add(third)
    compared.settle()
    page, cards = compared.comparing, compared.history()
    compared.click(cards, card_at(cards, 0))
    compared.settle()
    assert wordings(compared) == [FIRST, third.text]
    on_a = page.sides[0].mapTo(compared.window, QPoint(60, 60))
    compared.drop(compared.window, on_a, CardData(Conversation.of(SECOND)))
    assert wordings(compared) == [SECOND, third.text]


@pytest.mark.parametrize(
    ("earlier", "line"),
    [
        (None, "Answer: a b c d e f g"),
        ("a b x", "Answer: a b c d e f g"),
        ("a b c d e f x", "Answer: …e f g"),
        ("a b c d e f g", "Same answer: a b c d e f g"),
    ],
)
def test_a_cards_answer_shows_where_it_parts(earlier, line):
    assert answer_beside("a b c d e f g", earlier) == line


def test_the_head_that_changed_most_is_shown_first(compared):
    changes = attention(compared).atlas.atlas.values
    target = compared.selection.pinned.target
    assert changes[target.layer, target.head] == changes.max()


def test_a_card_can_be_named(app):
    cards = app.tab("History").cards
    cards.setCurrentIndex(cards.model().index(0))
    app.qtbot.keyClick(cards, Qt.Key.Key_F2)
    dialog = app.dialog(QInputDialog)
    dialog.setTextValue("The polite one")
    dialog.accept()
    assert cards.face(0).lines[:2] == ("The polite one", FIRST)


def test_export_offers_only_what_a_comparison_has(compared):
    assert not any("csv" in entry for entry in compared.comparing.exports())
