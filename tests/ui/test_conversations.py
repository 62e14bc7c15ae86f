"""Tools, reasoning and unread text in the window, and models that training made."""

import json
import shutil

import pytest
from PySide6.QtCore import QMimeData, QPoint, QUrl

from heedmap.ui.application import StartOptions
from tests.text.chat_cases import FOLDER, TEMPLATES
from tests.training import small_runs
from tests.training.tool_user import PLANTED, TOOLS


@pytest.fixture
def app(start, tool_user):
    return start(str(tool_user), max_tokens=60)


def drop(app, path, value=None):
    if value is not None:
        path.write_text(json.dumps(value))
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path)])
    app.drop(app.window, QPoint(60, 20), data)


def headings(app):
    return [one.heading.text() for one in app.conversation.messages.sections if one.isVisible()]


def test_a_dropped_request_shows_its_tools_as_turns(app, tmp_path):
    drop(app, tmp_path / "request.json", PLANTED)
    turns = ["TOOL · ferry", "YOU", "MODEL CALLS · ferry", "RESULT · ferry"]
    assert headings(app) == ["TOOL · weather", *turns]
    assert app.run.answer == "Arr! It is green." and "Talk like a pirate." in app.reading.claim
    weather = app.conversation.messages.sections[0]
    assert weather.shown.text().split() == ["⋯", "weather", "⋯", "Rain.", "⋯"]
    app.click(weather.remove)
    app.settle()
    assert headings(app) == turns and not app.errors
    app.type("{", app.message(0), enter=True)
    app.settle()
    assert "definition is not valid JSON" in app.workspace.status(app.workspace.main).error


def test_a_reply_to_a_call_is_the_tools_result(app, tmp_path):
    app.ask("Is the boat late?")
    drop(app, tmp_path / "tools.json", TOOLS)
    assert app.reading.finding.tool == "ferry"
    app.workspace.reply("All is red.")
    app.settle()
    assert headings(app)[-1] == "RESULT · ferry" and app.run.answer == "It is red."


def test_reasoning_is_folded_until_it_is_asked_for(app):
    app.ask("What colour is a frog?")
    assert app.answer.text() == "It is green. ∎"
    (point,) = (stretch for stretch, colour in app.answer.marks.outlines if colour == "text")
    assert app.answer.text()[slice(*point)] == "green"
    app.click(app.conversation.reasoning)
    app.settle()
    assert "A frog is green." in app.answer.text()
    app.workspace.reply("Hi")
    assert app.workspace.main.conversation.messages[1].content == "It is green."


def test_thinking_is_switched_and_dropped_text_is_struck_out(start, tiny_folder, tmp_path):
    model = shutil.copytree(tiny_folder, tmp_path / "model")
    (model / "chat_template.jinja").write_text(TEMPLATES["json"])
    app = start(str(model))
    drop(app, FOLDER / "think-history.json")
    (struck,) = app.message(1).marks.struck
    assert app.message(1).text()[slice(*struck)] == "<think>\nA big one will do.\n</think>"
    off = app.run.prompt_length
    app.menu("Run", "Thinking")
    app.settle()
    assert app.run.request.conversation.thinking and app.run.prompt_length < off


def test_a_dropped_answer_is_held_and_other_json_is_text(app, tmp_path):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "No."}]
    drop(app, tmp_path / "a.json", turns)
    assert (app.run.stop, app.run.answer) == ("given", "No.")
    drop(app, tmp_path / "b.json", {"colour": "red"})
    assert app.editor.text() == '{"colour": "red"}'
    drop(app, tmp_path / "c.json", [{"role": "user", "content": [{"type": "image_url"}]}])
    assert "reads only text" in app.errors[0]


def test_a_model_of_characters_opens_on_text_that_it_can_read(start, tmp_path):
    (tmp_path / "text.txt").write_text(small_runs.prose(), encoding="utf-8")
    small_runs.finish(small_runs.start(tmp_path / "run", tmp_path / "text.txt"))
    name = str(tmp_path / "run")
    app = start(name, StartOptions(model={"name": name}), draft={"text": "My own prompt"})
    app.settle()
    assert app.run.done and app.editor.text() in small_runs.prose() and not app.errors
    assert "My own prompt" in [card.wording.text for card in app.state.settings.values.history]
