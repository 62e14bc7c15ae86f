"""Signed effects, attention that mattered, the inspector, layers and patching, by clicks."""

import json

import numpy as np
import pytest
from PySide6.QtCore import QPointF

from heedmap.attention.cell import Cell
from heedmap.attention.maps import Target
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.effects import WeighHeads
from heedmap.explain.circuits.inspection import InspectCell, promotion_at
from heedmap.explain.circuits.patching import patches_of
from heedmap.report.patching import margins_sentence
from heedmap.runs.model import ModelOptions
from heedmap.text.conversation import Conversation
from heedmap.ui.dialogs.model_picker import ModelPicker
from tests.cli.test_two_models import deaf_copy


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
    """The inspector takes its wish back only when it is next drawn, which may be too late."""
    app.workspace.want("inspector", InspectCell(Cell(1, 2, 5, 4)))
    app.settle()
    assert promotion_at(app.run, Cell(1, 2, 5, 4))
    app.ask("cat")
    assert not app.errors


def test_a_head_lists_its_prompts_and_a_click_opens_one(app, tmp_path):
    pairs = [("a red cat", "a blue cat"), ("my old dog", "my new dog"), ("one two", "six two")]
    rows = ({"a": a, "b": b, "answer": " sat", "versus": " ran"} for a, b in pairs)
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    page = app.tab("Many prompts")
    page.open_table(tmp_path / "a.jsonl")
    app.settle()
    atlas = page.atlas.atlas
    app.click(page.atlas, atlas.tile(atlas.plot(page.atlas.area), (1, 2)).center())
    listed = page.prompts.bars.bars
    assert page.sentence.text().startswith("Head 1.2") and len(listed) == 3
    assert np.mean([bar.value for bar in listed]) == pytest.approx(atlas.values[1, 2], abs=1e-6)
    app.click(page.prompts, QPointF(20, 8))
    app.settle()
    assert app.run.request.conversation.text == listed[0].name
    shares = app.run.result(SplitMargin((0,), " ran"))
    assert shares.heads[1, 2] == pytest.approx(listed[0].value, abs=1e-5)

    page.measure.entries["patch"].trigger()
    app.settle()
    app.click(page.prompts, QPointF(20, 8))
    app.settle()
    patches, (study, _) = patches_of(app.workspace.comparison), page.shown
    at = [a for a, _ in pairs].index(app.workspace.comparison.a.request.conversation.text)
    np.testing.assert_allclose(patches.heads.margins, study.values["heads"][at], atol=1e-4)
    assert not app.errors


def test_compare_takes_a_model_on_each_side(start, tmp_path, tiny_folder):
    app = start(max_tokens=5)
    app.workspace.pick_model(ModelOptions("tiny", "cpu"))
    app.workspace.compare(*map(Conversation.of, ("What colour is a banana?", "Hello")))
    app.settle()
    page, (a, b) = app.comparing, app.workspace.sides
    app.click(page.sides[1].model)
    picker = page.sides[1].findChild(ModelPicker)
    picker.name.setText(str(deaf_copy(tmp_path / "tuned")))
    app.click(picker.load)
    app.settle()
    assert (a.run.answer, b.run.answer) == ("It is yellow.", "It is blue.")
    assert "B writes “blue”" in page.verdict.headline.text()
    assert page.views.tabs.page("Attention").atlas.atlas.values.any()

    app.workspace.edit(b, Conversation.of("What colour is snow?"))
    app.workspace.run()
    app.settle()
    assert a.conversation == b.conversation and "same answer" in page.verdict.headline.text()
    app.workspace.compare_against(str(tiny_folder))
    app.settle()
    assert "no difference map" in page.views.tabs.page("Attention").placeholder.empty_state.text
    app.click(page.sides[1].one_model)
    app.settle()
    assert b.run.model.name == "tiny" and not app.errors
