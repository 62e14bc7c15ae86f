"""Pointing, pinning and the switches, on the tiny model."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QApplication, QTextEdit

from heedmap.attention.maps import Target
from heedmap.figures.axis import Axis
from heedmap.text.wording import percent
from heedmap.ui.explore.views import TABS
from heedmap.ui.widgets.canvas import Canvas


def attention(run, layer, head, row):
    """Straight from the definition."""
    held = run.activations
    keys = held.keys[: row + 1, layer, head // (held.heads // held.keys.shape[2])]
    scores = keys.astype(float) @ held.queries[row, layer, head] / np.sqrt(keys.shape[1])
    return np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()


def centre(text, span):
    return text.boxes(span)[0].center()


def token_named(run, text):
    return next(
        at for at, token in enumerate(run.tokens) if token.text == text and token.role == "prompt"
    )


def test_pointing_at_an_answer_token_lights_what_it_read(app):
    run, page = app.run, app.tab("Heads")
    app.click(page.details)
    app.selection.pin(target=Target(1, 4))
    app.point(app.answer, centre(app.answer, app.answer.tokens[run.prompt_length + 2]))

    row = run.prompt_length + 1
    expected = attention(run, 1, 4, row)
    shares = {app.editor.text()[x.start : x.end]: x.text for x in app.editor.marks.shares if x.text}
    typed = {t.text.strip(): expected[at] for at, t in enumerate(run.tokens) if t.role == "prompt"}
    assert shares.items() <= {(text, percent(w)) for text, w in typed.items()}
    assert max(typed, key=typed.get) in shares
    assert {share[:2] for share in app.answer.marks.shares} <= {
        app.answer.tokens[run.prompt_length + at] for at in (0, 1)
    }
    assert "attention of layer 1 · head 4, to write" in app.conversation.legend.text()
    grid = page.map.view.grid
    assert grid.rows.labels[grid.rows.marked[0]] == run.tokens[row].text.strip()
    best = max(
        expected[at]
        for at, t in enumerate(run.tokens[: row + 1])
        if t.role != "template" and at not in run.sinks
    )
    assert page.reading.list.bars.bars[0].cells == (percent(best),)
    app.point(app.answer, QPoint(500, 60))
    assert not app.editor.marks.shares


def test_a_word_links_the_prompt_the_bars_and_the_map(app):
    page = app.tab("Heads")
    app.click(app.editor, centre(app.editor, (9, 12)))
    app.settle()
    rows = app.finding.causes.list
    assert rows.bars.bars[rows.bars.selected].name == "red"
    assert app.finding.fresh.title.text().startswith("Without “red”")
    columns = page.map.view.grid.columns
    assert [columns.labels[at] for at in columns.marked] == ["red"]

    at = next(at for at, bar in enumerate(rows.bars.bars) if bar.name == "please")
    app.point(rows, rows.visualRect(rows.model().index(at)).center())
    assert app.editor.marks.outlines == [((20, 26), "text")]


def test_a_cell_shows_its_exact_share(app):
    page = app.tab("Heads")
    app.selection.pin(target=Target(0, 3))
    app.settle()
    view, labels = page.map.view, page.map.view.grid.rows.labels
    app.point(view, view.grid.cell(view.plot, labels.index("please"), labels.index("red")).center())
    share = attention(app.run, 0, 3, token_named(app.run, " please"))[token_named(app.run, " red")]
    assert (
        page.sentence.text() == f"At “please”, it gives {percent(share)} of its attention to “red”."
    )


def test_a_piece_of_a_word_is_named_with_the_rest_of_it(app):
    run, page = app.ask("Closed on Mondays."), app.tab("Heads")
    app.selection.pin(row=token_named(run, "ays"), column=token_named(run, " Mond"))
    app.settle()
    assert page.sentence.text().startswith("At “(Mond)ays”")
    assert page.sentence.text().endswith("to “Mond(ays)”.")


def test_thinned_labels_are_long_words_with_a_sign_for_each_gap():
    axis = Axis("", ["The", "shop", "is", "closed", "on", "Sunday", "and", "at", "night"])
    assert sorted(axis.thinned(0, 9, 1)) == list(range(9)) and not axis.gaps(range(9))
    kept = sorted(axis.thinned(0, 9, 1.1))
    assert [axis.labels[at] for at in kept] == ["shop", "closed", "Sunday", "night"]
    assert axis.gaps(kept) == [2, 4, 6.5]


def test_the_large_map_shows_a_layer_or_all_heads(app):
    page, run = app.tab("Heads"), app.run
    app.selection.pin(fold=False, hide_sinks=False)
    atlas, row = page.atlas.view, len(run.tokens) - 1
    layer_number = QPointF(atlas.atlas.tile(atlas.atlas.plot(atlas.area), (1, 0)).center().x(), 6)
    app.click(atlas, layer_number)
    app.settle()
    mean = np.mean([attention(run, 1, head, row) for head in range(6)], axis=0)
    np.testing.assert_allclose(page.map.view.grid.block.values[row], mean, atol=1e-5)
    app.click(page.details)
    app.click(page.mean)
    app.settle()
    mean = np.mean([attention(run, *head, row) for head in np.ndindex(2, 6)], axis=0)
    np.testing.assert_allclose(page.map.view.grid.block.values[row], mean, atol=1e-5)


def test_folding_never_rescales_a_share(app):
    page = app.tab("Heads")
    folded = page.map.view.grid
    app.menu("View", "Maps", "Fold")
    app.settle()
    whole = page.map.view.grid
    assert len(whole.rows) == len(app.run.tokens) > len(folded.rows)
    assert "<|im_start|>" in whole.rows.labels and "<|im_start|>" not in folded.rows.labels
    cells = [g.block.values[-1, g.columns.labels.index("fruit")] for g in (folded, whole)]
    assert cells[0] == pytest.approx(cells[1], abs=1e-6)

    app.menu("View", "Maps", "Value-weighted")
    app.settle()
    row, (layer, head) = len(app.run.tokens) - 1, app.selection.view.target
    weighted = (
        attention(app.run, layer, head, row) * app.run.activations.value_norms[:, layer, head // 3]
    )
    fruit = token_named(app.run, " fruit")
    assert page.map.view.grid.block.values[row, fruit] == pytest.approx(
        weighted[fruit] / weighted.sum(), abs=1e-5
    )


def test_the_wheel_zooms_a_drag_pans_and_a_double_click_resets(app):
    view = app.tab("Heads").map.view
    size, at = len(view.grid.rows), view.plot.center()
    app.point(view, at)
    wheel = QWheelEvent(
        at,
        view.mapToGlobal(at),
        QPoint(),
        QPoint(0, 360),
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(view.viewport(), wheel)
    app.settle()
    zoomed = view.grid.shown
    assert 0 < zoomed.left < zoomed.right < size
    app.drag(view, at, at + QPointF(40, 0))
    assert view.grid.shown.left < zoomed.left
    app.qtbot.mouseDClick(view.viewport(), Qt.MouseButton.LeftButton, pos=at.toPoint())
    app.settle()
    assert view.grid.window is None
    app.menu("View", "Maps", "Zoom in")
    assert view.grid.shown.right - view.grid.shown.left == pytest.approx(size / 1.5)


def test_arrow_keys_move_over_heads_and_tokens(app):
    atlas = app.tab("Heads").atlas.view
    app.selection.pin(target=Target(0, 0))
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Down, Qt.Key.Key_Down):
        app.settle()
        app.qtbot.keyClick(atlas, key)
    assert app.selection.view.target == Target(1, 2)
    app.selection.release()
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Left):
        app.qtbot.keyClick(app.answer, key)
    assert app.selection.view.answer_token(app.run) == 1
    app.settle()
    app.menu("Run", "Stop")
    assert app.selection.view.row is None


def test_an_edit_reruns_only_while_live(app):
    app.type("Name a bird.")
    assert not app.editor.marks.tints
    app.settle()
    assert app.run.request.conversation.text == "Name a bird."
    app.menu("Run", "Live")
    app.menu("Run", "Measuring", "Find the causes")
    app.type("Name a fish.")
    app.settle()
    assert app.run.request.conversation.text == "Name a bird."
    assert "out of date" in app.conversation.legend.text() and not app.editor.marks.tints
    app.click(app.explore.card.run)
    app.settle()
    assert app.run.request.conversation.text == "Name a fish." and app.reading is None
    app.click(app.finding.placeholder.button)
    app.settle()
    assert app.reading.finding.checked == 3


def test_cards_are_kept_for_wordings_and_not_for_keystrokes(app):
    app.type("Name a")
    app.settle()
    assert [card.text for card in app.workspace.cards.all] == ["Name the red fruit, please."]
    app.workspace.keep_cards(paused=True)
    app.ask("Name a bird.")
    cards = app.history()
    assert [card.text for card in cards.prompts] == ["Name a bird.", "Name the red fruit, please."]
    cards.setCurrentIndex(cards.model().index(1))
    app.qtbot.keyClick(cards, Qt.Key.Key_Return)
    app.settle()
    assert app.editor.text() == app.run.request.conversation.text == "Name the red fruit, please."


def test_the_template_opens_and_lights_up(app):
    app.menu("View", "On the text", "Show the chat template")
    text = app.conversation.template.text
    assert text.isVisible() and "<|im_start|>" in text.text() and "[your message]" in text.text()
    app.menu("View", "On the text", "Keep attention")
    assert text.marks.shares


def test_themes_switch_and_follow_the_system(app, monkeypatch):
    def ground():
        app.settle()
        return app.window.grab().toImage().pixelColor(3, 300).lightness()

    app.menu("View", "Theme", "Light")
    assert ground() > 200
    app.menu("View", "Theme", "System")
    hints = QApplication.styleHints()
    for scheme, light in ((Qt.ColorScheme.Light, True), (Qt.ColorScheme.Dark, False)):
        monkeypatch.setattr(hints, "colorScheme", lambda scheme=scheme: scheme)
        hints.colorSchemeChanged.emit(scheme)
        assert (ground() > 128) == light


def test_every_control_has_a_name(start):
    app = start(size=(1280, 720))
    app.workspace.set_template(raw=False, own_system=True)
    app.ask("Name the red fruit, please. " * 8)
    app.menu("View", "On the text", "Show the chat template")
    for title in TABS:
        app.tab(title)
    app.menu("Edit", "Compare two")
    app.settle()
    assert app.window.size().toTuple() == (1280, 720)
    kinds = (QAbstractButton, QAbstractItemView, QTextEdit, Canvas)
    controls = [c for kind in kinds for c in app.window.findChildren(kind)]
    ours = [c for c in controls if type(c).__name__ not in ("QToolButton", "QHeaderView")]
    assert len(ours) > 40 and [c for c in ours if not c.accessibleName()] == []
