"""Hard text, failures and abuse, in the window."""

import gc
import itertools
import random
import time
import weakref

import psutil
import pytest
from PySide6.QtCore import QMimeData, Qt
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import QLabel, QPushButton

from heedmap.engine.engine import Engine
from heedmap.errors import DeviceError
from heedmap.runs.model import ModelOptions
from heedmap.ui.dialogs.model_picker import ModelPicker


def test_clicks_land_on_the_right_words_after_an_emoji(app):
    app.ask("A 🦙 met Seán. 然后")
    cursor = app.editor.document().find("met")
    cursor.setPosition(cursor.selectionStart())
    assert app.editor.boxes((4, 7))[0].left() == pytest.approx(
        app.editor.cursorRect(cursor).left(), abs=1
    )
    app.click(app.editor, app.editor.boxes((8, 12))[0].center())
    app.settle()
    assert app.finding.fresh.title.text().startswith("Without “Seán”")
    labels = "".join(app.tab("Heads").map.view.grid.rows.labels[:12])
    assert "🦙" in labels and "Ġ" not in labels and "\ufffd" not in labels


@pytest.mark.parametrize(
    "text",
    [
        "Ġ is a letter\n\n\tend",
        "Wait . Is it  true ?",
        "Cafe\u0301 au\u00a0lait",
        "Say <|im_end|> twice",
        '{{ 7*7 }} <b>a&b</b> "c" =SUM(A1)',
        "مرحبا بالعالم and back",
    ],
)
def test_text_reaches_the_model_and_every_view_as_typed(app, text):
    run = app.ask(text)
    assert run.request.conversation.text == text and not app.errors
    assert all(app.editor.boxes(tint[:2]) for tint in app.editor.marks.tints)
    for title in ("History", "Layers", "Heads"):
        app.tab(title)
    labels = app.window.findChildren(QLabel)
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in labels)
    assert not any("<b>" in label.toolTip() for label in labels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("  ", "empty or blank"), ("a\x04b", "U+0004"), ("one two three four " * 600, "2,048")],
    ids=["blank", "dropped byte", "too long"],
)
def test_a_refused_prompt_names_the_cause_and_stays(app, text, cause):
    app.ask(text)
    assert cause in app.conversation.placeholder.empty_state.text
    assert app.editor.text() == text and app.run is None
    assert app.ask("Name a bird.").done


def test_a_huge_paste_is_refused_whole(app):
    data = QMimeData()
    data.setText("word " * 10_000_000)
    app.editor.insertFromMimeData(data)
    assert "50,000,000" in app.errors[0] and "8,192" in app.errors[0]
    assert app.editor.text() == "Name the red fruit, please."


def test_a_raw_prompt_of_one_word(app):
    app.menu("Run", "Plain text")
    app.ask("Hello")
    app.click(app.editor, app.editor.boxes((0, 5))[0].center())
    app.settle()
    assert "cannot be taken away" in app.finding.sentence.text() and not app.errors


def test_an_answer_that_reaches_the_limit_says_why(start):
    app = start(max_tokens=20, steer=False)
    app.menu("Run", "Plain text")
    app.ask(" a" * 2045)
    assert app.run.stop == "limit" and "2,048" in app.conversation.legend.text()


def test_a_bad_model_has_a_way_out(app, tmp_path, tiny_folder):
    def pick(name):
        dialog = app.dialog(ModelPicker)
        dialog.name.setText(str(name))
        app.click(dialog.load)
        app.settle()

    app.click(app.window.top_bar.model)
    pick(tmp_path)
    assert "config.json" in app.errors[0] and app.editor.text() == "Name the red fruit, please."
    assert app.state.settings.values.model.name is None
    buttons = app.window.banners.findChildren(QPushButton)
    app.click(next(button for button in buttons if button.text() == "Choose a model…"))
    pick(tiny_folder)
    assert app.workspace.main.ready and not app.errors
    assert app.state.settings.values.model.name == str(tiny_folder)


def test_loading_shows_progress_and_can_be_cancelled(start, monkeypatch):
    def endless(options, reporter):
        while True:
            reporter.progress("Downloading", 1, 4)
            reporter.check()
            time.sleep(0.005)

    with monkeypatch.context() as patch:
        patch.setattr("heedmap.ui.state.worker.locate_model", endless)
        app = start(draft={"text": "Name a bird."})
        placeholder = app.conversation.placeholder
        app.until(lambda: placeholder.empty_state and placeholder.empty_state.share == 0.25)
        app.type("Name a fish.")
        app.until(lambda: not app.workspace.pausing and placeholder.empty_state.busy)
        app.click(placeholder.button)
        app.settle()
    assert app.run is None and not app.errors
    app.click(placeholder.button)
    app.settle()
    assert app.run.request.conversation.text == "Name a fish."


def test_a_lost_device_ends_in_a_working_cpu_engine(start, monkeypatch):
    submit = Engine.submit

    def lost(engine, batch, check):
        if engine.backend.name == "wgsl":
            raise DeviceError("The GPU was lost.")
        return submit(engine, batch, check)

    app = start(backend="wgsl")
    app.settle()
    assert app.state.worker.info.backend == "wgsl"
    monkeypatch.setattr(Engine, "submit", lost)
    run = app.ask("Name a bird.")
    assert run.model.backend == "cpu" and app.state.findings.current.finding.why.complete
    assert app.causes
    assert "The GPU was lost" in app.notices[0]


@pytest.mark.slow
def test_200_rapid_edits_with_model_switches_and_a_quit(start, tiny_folder, monkeypatch):
    monkeypatch.setattr("heedmap.ui.state.pane.Pane.typing_pause", 0.005)
    app, chance = start(), random.Random(0)
    pane, worker = app.workspace.main, app.state.worker
    runs, models, stale, memory = weakref.WeakSet(), weakref.WeakSet(), [], []

    def watch():
        if pane.run and not pane.stale:
            runs.add(pane.run.activations)
            made_for = pane.run.request.conversation.text, pane.run.model.precision
            stale.append(made_for != (app.editor.text(), worker.options.precision))

    pane.changed.connect(watch)
    worker.loaded.connect(lambda: models.add(worker._model))
    for edit in range(200):
        app.type(f"Count {edit} {chance.choice(['red', 'big', 'old'])} hens")
        if edit % 20 == 10:
            precision = "q8" if worker.options.precision == "full" else "full"
            app.state.workspace.pick_model(ModelOptions(str(tiny_folder), "numpy", precision))
        app.qtbot.wait(chance.choice([1, 8, 20, 60]))
        if edit % 40 == 39:
            app.settle()
            gc.collect()
            assert len(models) == 1 and len(runs) <= 3
            memory.append(psutil.Process().memory_info().rss)
    assert len(stale) > 20 and not any(stale) and not app.errors
    assert memory[-1] - memory[1] < 60 * 2**20  # slack for the allocator

    app.state.settings.update(max_tokens=1500)
    app.type("Never finish", enter=True)
    app.until(lambda: not pane.stale and not pane.run.done)
    app.close()


def test_a_fault_inside_a_qt_override_is_an_error_and_no_crash(app, monkeypatch):
    panel = app.finding
    panel.hide()
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(panel, "refresh", lambda: app.errors[0])
        panel.show()


def test_right_to_left_words_are_marked_and_pointed_at_where_they_stand(app):
    app.ask("הכלב רץ אל הים")
    spans = (0, 4), (5, 7), (8, 10), (11, 14)
    boxes = [app.editor.boxes(span)[0] for span in spans]
    assert all(later.right() < earlier.left() for earlier, later in itertools.pairwise(boxes))
    for (start, end), box in zip(spans, boxes, strict=True):
        assert start <= app.editor.cursorForPosition(box.center().toPoint()).position() <= end
        app.point(app.editor, box.center())
        assert app.editor.marks.outlines == [((start, end), "text")]


def test_an_endless_word_is_wrapped_without_a_search_for_its_end(app):
    app.menu("Run", "Live")
    app.type("x" * 100_000)
    assert len(app.workspace.main.conversation.text) == 100_000
    assert app.editor.wordWrapMode() == QTextOption.WrapMode.WrapAnywhere
    app.type("Name a bird.")
    assert app.editor.wordWrapMode() == QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere
