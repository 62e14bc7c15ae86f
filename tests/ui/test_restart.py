"""What survives a restart, a crash and a damaged settings file."""

import json
import os

import pytest
from PySide6.QtWidgets import QSplitter

from heedmap.ui.application import StartOptions
from heedmap.ui.examples import FIRST_TIP, examples
from heedmap.ui.state.stored import read_stored


def test_the_first_start_runs_an_example(start):
    app = start(draft=None)
    app.settle()
    assert app.run.request.conversation == examples()[0].prompts[0]
    assert app.state.findings.current.finding.why.complete
    assert FIRST_TIP in app.notices


def test_draft_wordings_switches_and_layout_come_back(start):
    first = start()
    first.ask("Name a bird.")
    first.menu("Run", "Live")
    first.menu("View", "Maps", "Fold")
    first.type("Half a thou")
    columns = first.window.findChild(QSplitter, "explore columns")
    columns.moveSplitter(620, 1)
    sizes = columns.sizes()
    first.tab("Layers")
    first.close()

    app = start()
    app.settle()
    assert app.editor.text() == "Half a thou" and not app.state.settings.values.live
    assert "Name a bird." in [card.text for card in app.workspace.cards.all]
    assert not app.selection.view.fold and app.explore.views.tabs.page("Layers").isVisible()
    assert app.window.findChild(QSplitter, "explore columns").sizes() == sizes


def test_a_page_made_late_keeps_its_splitter_until_the_layout_is_reset(start):
    def engine_splitter(app):
        app.ask("Name a bird.")
        app.mode("engine")
        app.settle()
        return app.window.findChild(QSplitter, "trace")

    first = start()
    splitter = engine_splitter(first)
    untouched = splitter.sizes()
    splitter.moveSplitter(untouched[0] - 90, 1)
    moved = splitter.sizes()
    assert moved != untouched
    first.tab("Heads")
    first.close()

    start().close()  # a start that never opens the page must not forget it
    app = start()
    assert engine_splitter(app).sizes() == moved
    app.tab("Heads")
    app.close()

    app = start()
    app.menu("View", "Reset the layout")
    assert engine_splitter(app).sizes() == untouched


def test_an_open_comparison_comes_back(start):
    first = start()
    first.menu("Examples", "Sad against")
    first.close()
    app = start()
    app.settle()
    assert app.workspace.comparison.b.request.conversation.text == "Tell a happy story about Mia."


def test_a_prompt_on_the_command_line_keeps_the_old_draft_as_a_card(start):
    app = start(asked=StartOptions(prompt="Name a fish."), draft={"text": "My draft"})
    app.settle()
    assert [card.text for card in app.workspace.cards.all] == [
        "Name a fish.",
        "My draft",
    ]


def test_after_a_crash_on_the_gpu_the_draft_runs_on_the_cpu(start):
    app = start(backend="wgsl", draft={"text": "My draft"}, gpu_in_use=True)
    app.settle()
    assert (app.run.request.conversation.text, app.run.model.backend) == ("My draft", "cpu")
    assert "ended suddenly" in app.notices[0]


def test_a_damaged_file_is_kept_and_its_good_parts_are_used(start):
    app = start(draft={"text": "My draft"}, theme=7, sampling={"top_p": 5})
    app.settle()
    assert app.editor.text() == "My draft" and "damaged" in app.notices[0]
    (copy,) = start.settings.parent.glob("settings-*.json")
    assert json.loads(copy.read_text())["theme"] == 7


def test_two_windows_lose_no_wording(start):
    first, second = start(), start()
    first.ask("From the first.")
    second.ask("From the second.")
    for app in (second, first):
        app.close()
    kept = {card.wording.text for card in read_stored(start.settings)[0].history}
    assert kept == {"From the first.", "From the second."}


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_prompts_are_stored_for_their_owner_alone(start):
    app = start(theme=7)
    app.ask("A secret.")
    app.close()
    modes = {path.stat().st_mode & 0o777 for path in start.settings.parent.glob("settings*.json")}
    assert modes == {0o600}
