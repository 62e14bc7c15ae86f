"""Unusual orders of actions: no result passes for another, and nothing typed or measured goes."""

from dataclasses import replace

from PySide6.QtWidgets import QPushButton

from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.storage import saved
from heedmap.text.conversation import Conversation
from heedmap.ui.dialogs.export import ExportDialog


def way_out(app, text):
    return next(b for b in app.window.banners.findChildren(QPushButton) if b.text() == text)


def test_holding_before_a_new_answer_comes_holds_the_one_on_screen(app):
    ids = app.run.base.answer
    app.type("Name a bird.", enter=True)
    app.workspace.hold(True)
    app.settle()
    assert (app.run.request.conversation.text, app.run.base.answer) == ("Name a bird.", ids)


def test_a_written_answer_can_be_brought_back(app):
    app.menu("Run", "Hold")
    app.type("Pears and plums", app.answer)
    app.menu("Examples", "A name")
    app.settle()
    assert app.run.stop != "given"
    app.click(way_out(app, "Bring it back"))
    app.settle()
    assert app.run.answer == app.answer.text() == "Pears and plums"


def test_old_maps_are_veiled_and_live_catches_up(app):
    page = app.tab("Heads")
    app.menu("Run", "Live")
    app.type("Name a bird.")
    app.settle()
    assert page.overlay.isVisible() and app.finding.overlay.isVisible() and app.causes
    app.menu("Run", "Live")
    app.settle()
    assert not page.overlay.isVisible() and app.run.request.conversation.text == "Name a bird."


def test_a_comparison_shows_knocked_out_heads_and_each_system_prompt(app):
    app.workspace.knock_out({(1, 2)})
    app.workspace.compare(
        Conversation.of("Hi there", system="Be kind."),
        Conversation.of("Hi there", system="Be rude."),
    )
    for template in ("raw", "system"):
        app.workspace.set_template(raw=template == "raw", own_system=template == "system")
    app.settle()
    assert "1.2" in app.window.status.knocked.text()
    assert app.comparing.views.tabs.page("Attention").atlas.atlas.off == {(1, 2)}
    editor = app.comparing.sides[1].conversation.messages.sections[0].text
    assert [editor.text()[slice(*span)] for span, _ in editor.marks.outlines] == ["rude"]


def test_an_opened_run_only_borrows_the_model_and_options(app, tiny, tmp_path):
    run = answer(tiny, Request(Conversation.of("Name a bird."), 2))
    saved.save(
        replace(run, model=replace(run.model, name=str(tmp_path / "gone"))), tmp_path / "a.heed"
    )
    app.window.commands.open_path(tmp_path / "a.heed")
    app.settle()
    assert "not on this machine" in app.notices[0] and app.state.settings.values.max_tokens == 6
    app.workspace.use(Conversation.of("Name a fish."))
    app.settle()
    assert not app.errors and len(app.run.predictions) == 6


def test_a_failed_save_is_still_shown_after_typing(app, tmp_path):
    app.state.documents.save(app.run, tmp_path / "missing" / "a.heed")
    app.settle()
    app.ask("Name a bird.")
    assert "does not exist" in app.errors[0]


def test_exported_heads_overwrite_nothing(app, tmp_path):
    (tmp_path / "layer00-head00.png").write_bytes(b"earlier")
    app.menu("File", "Export…")
    dialog = app.dialog(ExportDialog)
    dialog.dpi.setValue(30)
    dialog.export_all(tmp_path)
    app.settle()
    assert (tmp_path / "layer00-head00.png").read_bytes() == b"earlier"
    assert len(list((tmp_path / "heads-2").iterdir())) == 12
