"""Signed effects, attention that mattered, the inspector, layers and patching, by clicks."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF

from heedmap.attention.cell import Cell
from heedmap.attention.maps import Target
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.effects import WeighHeads
from heedmap.explain.circuits.inspection import promotion_at
from heedmap.explain.circuits.patching import patches_of
from heedmap.report.patching import margins_sentence
from heedmap.text.conversation import Conversation


@pytest.fixture
def app(start):
    driver = start(max_tokens=2)
    driver.workspace.use(Conversation.of("red cat and blue dog", raw=True))
    driver.settle()
    return driver


def test_the_heads_and_layers_follow_the_chosen_word(app):
    page = app.tab("Heads")
    assert not page.mattered.isVisible()
    app.state.findings.choose((1,), " x")
    app.selection.pin(target=Target(1, 2))
    page.atlas.colouring.entries["effect"].trigger()
    app.settle()
    atlas, effects = page.atlas.view.atlas, app.run.result(WeighHeads((1,), " x"))
    assert atlas.scale.diverges and not atlas.estimated.any()
    np.testing.assert_array_equal(atlas.values, effects.effect)
    assert app.window.commands.figure().name == "heads"

    page.atlas.colouring.entries["direct"].trigger()
    app.click(page.mattered)
    app.settle()
    shares = app.run.result(SplitMargin((1,), " x"))
    np.testing.assert_array_equal(page.atlas.view.atlas.values, shares.heads)
    cells = page.map.view.grid.block.values
    assert np.nansum(cells) == pytest.approx(effects.estimate[1, 2], abs=1e-5)

    layers = app.tab("Layers").page("Margin")
    assert layers.waterfall.totals[-1] == pytest.approx(shares.margin, abs=1e-4)
    app.click(layers.view, layers.waterfall.plot(layers.view.area).topLeft() + QPointF(5, 5))
    assert app.selection.pinned.target == (0, np.abs(shares.heads[0]).argmax())


def test_the_inspector_follows_the_clicked_cell(app):
    page = app.tab("Heads")
    app.selection.pin(target=Target(1, 2))
    app.click(page.why)
    app.settle()
    view = page.map.view
    app.click(view, view.grid.cell(view.plot, 3, 1).center())
    app.settle()
    assert page.inspector.cell == Cell(1, 2, 3, 1) and promotion_at(app.run, Cell(1, 2, 3, 1))
    assert app.window.commands.figure().name == "cell"
    app.click(page.why)
    assert page.atlas.isVisible() and not page.inspector.isVisible()


def test_patching_follows_the_wordings_and_a_click_shows_its_chances(app):
    app.workspace.compare(*(Conversation.of(t, raw=True) for t in ("a red cat", "a blue cat")))
    app.settle()
    app.comparing.views.open("Patching")
    app.settle()
    page, patches = app.comparing.views.tabs.page("Patching"), patches_of(app.workspace.comparison)
    assert patches.complete and "nothing patched" in page.sentence.text()
    view = page.residual
    app.click(view, view.grid.cell(view.plot, 1, 0).center())
    # With the one changed token patched at the first layer, B is A.
    own = np.exp(app.workspace.comparison.a.logprobs[0])
    table = page.chances.figure
    assert table.columns[0].values[table.marked] == pytest.approx(own, rel=1e-3)

    app.workspace.swap_sides()
    app.settle()
    assert page.residual.grid.rows.labels[1] == "blue → red" and not app.errors


def test_patching_takes_a_typed_rival_and_shows_the_mlps(app):
    app.workspace.compare(*(Conversation.of(t, raw=True) for t in ("a red cat", "a blue cat")))
    app.settle()
    app.comparing.views.open("Patching")
    app.settle()
    page = app.comparing.views.tabs.page("Patching")
    usual = page.margins.text()
    app.qtbot.keyClicks(page.rival, "zebra\r")
    app.settle()
    assert "rather than “zebra”" in page.margins.text()
    app.click(page.maps.chips.buttons["MLPs"])
    app.click(page.mlps, page.mlps.grid.cell(page.mlps.plot, 2, 1).center())
    assert "MLP 1 at “cat”" in page.sentence.text()
    assert app.window.commands.figure().name == "patch:mlps"

    page.rival.clear()
    app.qtbot.keyClicks(page.rival, "\r")
    app.settle()
    assert page.margins.text() == usual == margins_sentence(patches_of(app.workspace.comparison))


def test_a_shorter_prompt_leaves_no_error_about_the_inspected_cell(app):
    page = app.tab("Heads")
    app.selection.pin(target=Target(1, 2), row=5, column=4)
    app.click(page.why)
    app.settle()
    app.ask("cat")
    assert not app.errors and page.inspector.cell.query < 3
