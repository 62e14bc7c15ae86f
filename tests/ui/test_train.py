"""The Train mode, driven through its widgets. Its runs are cut down to a few small steps."""

import csv

import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl

from heedmap.attention.maps import Target
from heedmap.training.recipe import make_recipe
from heedmap.ui.train import sentences, session
from tests.training import small_runs

SHORT = {"layers": 2, "width": 16, "heads": 2, "batch": 2, "steps": 12, "snapshots": 3}


@pytest.fixture
def settings(monkeypatch, tmp_path):
    chosen = dict(SHORT)
    monkeypatch.setenv("HEEDMAP_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(session, "make_recipe", lambda given: make_recipe(given | chosen))
    return chosen


@pytest.fixture
def training(start, settings):
    app = start("tiny", size=(1280, 720))
    return app, app.mode("train")


def press_and_wait(app, page, phase):
    app.click(page.controls.go)
    app.until(lambda: page.session.phase == phase)
    app.settle()


def drop(app, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path)])
    app.drop(app.window, QPoint(400, 300), data)


def test_the_lesson_is_scrubbed_back_and_a_snapshot_opens_in_explore(training):
    app, page = training
    press_and_wait(app, page, "finished")
    progress, frame = page.progress, page.session.frame
    assert [seen.step for seen in frame.observations] == [0, 4, 8, 12]
    loss, induction = progress.curves.figure.charts
    assert loss.curves[0].steps[-1] == induction.curves[0].steps[-1] == 12

    plot = progress.curves.figure.plot(progress.curves.area)
    app.drag(progress.curves, plot.center(), QPointF(plot.left() + plot.width() / 3, 50))
    assert progress.step.text().endswith("STEP 4") and progress.slider.value() == 4
    app.qtbot.keyClick(progress.slider, Qt.Key.Key_Right)
    app.settle()
    seen, tiles = frame.observations[2], page.heads.tiles
    assert tiles.figure.maps is seen.maps
    app.click(tiles, tiles.figure.tile(tiles.area, (0, 1)).center())
    assert page.heads.name.text() == "Layer 0 · head 1"

    app.click(progress.explore)
    app.settle()
    assert app.workspace.mode == "explore" and app.run.model.short_name == "step-8"
    assert app.run.answer == seen.sample[: len(app.run.answer)] != ""
    assert app.selection.pinned.target == Target(0, 1)
    app.workspace.use(app.run.request.conversation.with_text("Hello"))
    app.settle()
    assert app.run.model.name == "tiny" and not app.errors


def test_a_run_that_is_paused_closed_and_reopened_ends_as_one_left_alone(
    training, start, settings, tmp_path
):
    settings["steps"] = 150
    app, page = training
    app.click(page.controls.go)
    app.until(lambda: page.session.frame and page.session.frame.status.step)
    press_and_wait(app, page, "paused")
    folder, step = page.session.folder, page.session.frame.status.step
    assert 0 < step < 150 and page.controls.go.text() == "Resume"
    app.click(page.controls.go)
    app.until(lambda: page.session.frame.status.step > step)
    app.close()

    app = start("tiny")
    page = app.mode("train")
    menu = page.controls.runs.menu()
    menu.aboutToShow.emit()
    next(entry for entry in menu.actions() if entry.text() == "induction-1").trigger()
    app.until(lambda: not page.session.busy)
    assert page.session.frame.status.step > step
    if page.session.phase == "paused":
        press_and_wait(app, page, "finished")
    alone = small_runs.finish(
        small_runs.start(tmp_path / "alone", lesson="induction", backend="cpu", **settings)
    )
    weights = [(run / "model.safetensors").read_bytes() for run in (folder, alone.folder.path)]
    assert weights[0] == weights[1] and not app.errors


@pytest.mark.parametrize("name", ["notes.txt", "talks.jsonl"])
def test_a_dropped_file_is_learnt_and_its_curves_export(training, tmp_path, name):
    app, page = training
    talks = small_runs.conversation_lines(*[("Hi", "Hello")] * 10)
    (tmp_path / name).write_text(small_runs.prose() if name == "notes.txt" else talks, "utf-8")
    drop(app, tmp_path / name)
    assert name in page.controls.headline.text() and not page.exports()
    assert "stripe" not in sentences.what_to_watch(page.session.texts)
    press_and_wait(app, page, "finished")
    previous, _ = page.progress.curves.figure.charts[1].curves
    assert previous.values[-1] == pytest.approx(page.session.observation.previous_token.max())
    assert page.controls.headline.text() == f"Learning from {name}"
    for suffix in ("svg", "csv"):
        page.exports()[f"Curves as {suffix.upper()}…"]()
        app.choose_file(tmp_path / f"curves.{suffix}")
    assert "<svg" in (tmp_path / "curves.svg").read_text(encoding="utf-8")
    with (tmp_path / "curves.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert float(rows[-1]["validation_loss"]) == page.session.frame.status.validation_loss
    assert not app.errors


def test_a_text_that_is_too_short_is_explained_and_leaves_no_run(training, tmp_path):
    app, page = training
    (tmp_path / "short.txt").write_text("Too short.")
    drop(app, tmp_path / "short.txt")
    app.click(page.controls.go)
    app.until(lambda: app.errors)
    assert "short.txt has only 10 tokens" in app.errors[0] and "--" not in app.errors[0]
    assert page.session.phase == "ready" and session.earlier_runs() == []


def test_a_run_from_the_command_line_opens_when_dropped(training, tmp_path):
    app, page = training
    (tmp_path / "text.txt").write_text(small_runs.prose(), encoding="utf-8")
    small_runs.finish(small_runs.start(tmp_path / "run", tmp_path / "text.txt"), until=4)
    drop(app, tmp_path / "run")
    app.until(lambda: page.session.phase == "paused")
    assert page.session.observation.step == 4 and page.session.observation.sample
    press_and_wait(app, page, "finished")
    assert not app.errors
