"""Room for what matters: the answer, the sources of a long text, and the maps."""

import json
import shutil

import pytest
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtWidgets import QAbstractButton, QAbstractScrollArea

from heedmap.figures.bars import ROW_HEIGHT
from heedmap.text.conversation import Conversation

RULES = " ".join(f"Rule {n} is to keep every answer short, clear and kind." for n in range(10))
NOTES = " ".join(f"Town {n} sells salt, wool and honey to the next town." for n in range(40))


def on_window(app, widget):
    return QRect(widget.mapTo(app.window, QPoint()), widget.size())


def show(app, conversation):
    app.workspace.use(conversation)
    app.settle()


@pytest.mark.parametrize(
    ("size", "text"), [((1440, 900), 100), ((1280, 690), 100), ((1280, 690), 150)]
)
def test_the_answer_has_six_lines_beside_a_long_system_prompt(start, size, text):
    app = start(size=size, text_size=text, steer=False, held_answer="A line.\n" * 12)
    show(app, Conversation.of("Who am I?", system=RULES))
    sixth = app.answer.boxes((5 * 8, 5 * 8 + 1))[0]
    assert len(RULES.split()) > 100 and sixth.bottom() <= app.answer.viewport().height()
    assert not app.conversation.document.last.scrolls


def test_a_long_document_folds_to_its_sources_and_typing_unfolds_it(start):
    app = start(max_tokens=2)
    app.ask(f"{NOTES} What does Town 7 sell?")
    section, whole = app.conversation.messages.sections[0], app.editor.text()
    assert section.excerpt.isVisible() and not app.editor.isVisible()
    assert len(section.excerpt.text()) < 400 and section.excerpt.text().endswith("Town 7 sell?")

    rows = [row.cause for row in app.reading.rows]
    hidden = next(each for each in rows if each.text not in section.excerpt.text())
    app.cause(hidden.text)
    (box,) = section.excerpt.boxes((hidden.span.start, hidden.span.start + 4))
    word = section.excerpt.cursorForPosition(box.center().toPoint()).position()
    assert section.excerpt.text()[word - 2 :].startswith(hidden.text)
    assert not app.conversation.document.last.scrolls

    app.click(section.excerpt, box.center())
    app.qtbot.keyClicks(section.excerpt, "X")
    at = app.editor.text().index("X")
    assert app.editor.isVisible() and 0 < at - hidden.span.start < 4
    assert app.editor.text().replace("X", "") == whole

    app.qtbot.keyClick(app.editor, Qt.Key.Key_Backspace)
    app.qtbot.keyClick(app.editor, Qt.Key.Key_Return)
    app.settle()
    app.click(section.unfold)
    app.qtbot.keyClick(section.excerpt, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    assert app.editor.isVisible() and app.editor.selection() == (0, len(whole))


def test_every_mode_is_whole_on_a_projector(start):
    app = start(size=(1280, 690), text_size=150)
    app.ask("Name the red fruit, please. Be quick.")
    rows = app.finding.causes.list
    assert rows.isVisible() and rows.viewport().height() >= 3 * 1.5 * ROW_HEIGHT

    def check():
        app.settle()
        kinds = QAbstractButton, QAbstractScrollArea
        parts = [each for kind in kinds for each in app.window.findChildren(kind)]
        for part in (each for each in parts if each.isVisible() and each.accessibleName()):
            assert app.window.rect().contains(on_window(app, part)), part.accessibleName()
            if isinstance(part, QAbstractButton):
                assert part.width() >= part.sizeHint().width() - 2, part.accessibleName()

    check()
    assert app.tab("Heads").map.view.plot.height() > 90
    for title in ("Layers", "History", "Heads"):
        app.tab(title)
        check()
    app.workspace.compare(app.run.request.conversation, Conversation.of("Name the blue fruit."))
    check()
    assert app.comparing.views.tabs.page("Attention").maps.views[0].plot.height() > 90
    for mode in ("try", "train", "engine"):
        app.mode(mode)
        check()
    assert app.window.size().toTuple() == (1280, 690)


def test_a_map_fills_its_pane_or_the_window_and_no_notice_covers_it(app):
    page = app.tab("Heads")
    view, usual = page.map.view, page.map.view.size()
    assert view.plot.width() * view.plot.height() > 0.65 * usual.width() * usual.height()
    app.menu("View", "Maps", "Enlarge")
    app.settle()
    assert view.plot.width() > 1200 and not (page.atlas.isVisible() or app.editor.isVisible())
    app.menu("Run", "Stop")
    app.settle()
    assert view.size() == usual
    app.click(page.atlas.enlarge)
    app.mode("compare")
    app.mode("explore")
    assert view.size() == usual and app.editor.isVisible()

    app.state.messages.error("Something went wrong. " * 20)
    app.menu("Help", "Take the tour")
    app.settle()
    for strip in (app.window.banners, app.window.tour):
        assert strip.isVisible() and not on_window(app, strip).intersects(on_window(app, page))


def test_a_ribbon_fades_behind_the_text_that_it_crosses(start):
    app = start("tiny", theme="light", max_tokens=8)
    question = "What colour is a banana? " + "_" * 40
    show(app, Conversation.of(question, system="Talk like a pirate."))
    app.state.findings.choose((0,))
    app.settle()
    document = app.conversation.document
    assert any(ends.text is app.message(0) for ends in document.ribbon_ends)
    picture, line = document.grab().toImage(), app.editor.boxes((0, len(question)))[0]
    top = app.editor.viewport().mapTo(document, line.topLeft().toPoint()).y()

    def most_orange(y):
        pixels = (picture.pixelColor(x, y) for x in range(picture.width()))
        return max(pixel.red() - pixel.blue() for pixel in pixels)

    assert most_orange(top + 3) < most_orange(top - 4) / 3


def test_a_model_with_no_chat_template_shows_no_controls_for_one(start, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "base")
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    del settings["chat_template"]
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    app = start(str(folder), draft={"text": "The cat sat", "system": "Be brief."})
    app.settle()
    sections = app.conversation.messages.sections
    assert [each.heading.text() for each in sections if each.isVisible()] == ["TEXT"]
    assert not (app.explore.card.reply.isVisible() or sections[1].add.isVisible())
    options = app.window.menus["Run"]
    options.aboutToShow.emit()
    assert not any("Chat" in entry.text() for entry in options.actions() if entry.isVisible())

    app.workspace.reply("And then?")
    app.settle()
    turns = app.workspace.main.conversation
    app.click(app.conversation.placeholder.button)
    app.settle()
    assert app.run.request.conversation.text.startswith("The cat sat\n\n")
    app.menu("File", "New")
    assert app.workspace.main.conversation == Conversation.of("", system="Be brief.")
    assert turns in app.workspace.cards.all
