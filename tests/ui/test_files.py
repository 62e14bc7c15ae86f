"""Saving, opening and exporting from the window."""

import csv
import json
import shutil

import numpy as np
from PIL import Image
from PySide6.QtCore import QMimeData, QPoint, QUrl
from PySide6.QtGui import QGuiApplication

from heedmap.attention.maps import Target, Viewport
from heedmap.ui.application import StartOptions
from heedmap.ui.dialogs.export import ExportDialog


def save(app, path):
    app.menu("File", "Save run")
    app.choose_file(path)
    assert path.is_file()
    return path


def shown(app):
    bars = [str(bar) for bar in app.causes.values()]
    return app.editor.text(), app.answer.text(), bars


def test_a_saved_run_opens_without_its_model(start, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    first = start(str(folder))
    first.ask("Name the red fruit, please.")
    path, expected = save(first, tmp_path / "a.heed"), shown(first)
    first.ask("Something else.")
    first.close()
    folder.rename(tmp_path / "away")

    app = start(asked=StartOptions(run=path))
    app.settle()
    assert shown(app) == expected and app.tab("Heads").map.view.grid
    layers = app.tab("Layers").page("Margin")
    assert app.state.worker.info is None and not app.errors
    assert "Something else." in [card.text for card in app.workspace.cards.all]

    app.click(layers.placeholder.button)
    app.settle()
    assert str(folder) in app.errors[0] and shown(app) == expected
    weights = (tmp_path / "away").rename(folder) / "config.json"
    weights.write_text(json.dumps(json.loads(weights.read_text()) | {"rope_theta": 777.0}))
    app.click(layers.placeholder.button)
    app.settle()
    assert layers.waterfall and any("may not agree" in notice for notice in app.notices)


def test_recent_files_and_drops_open_a_run_and_a_damaged_one_changes_nothing(app, tmp_path):
    path, expected = save(app, tmp_path / "a.heed"), shown(app)
    app.ask("Something else.")
    app.menu("File", "Open recent", str(path))
    app.settle()
    assert shown(app) == expected

    app.ask("Something else.")
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    app.drop(app.window, QPoint(100, 100), data)
    assert shown(app) == expected

    (tmp_path / "cut.heed").write_bytes(path.read_bytes()[:-100])
    app.menu("File", "Open…")
    app.choose_file(tmp_path / "cut.heed")
    assert "cut.heed" in app.errors[0] and shown(app) == expected


def test_a_saved_comparison_opens_as_one(app, tmp_path):
    app.menu("Examples", "Sad against")
    app.settle()
    path, shift = save(app, tmp_path / "c.heed"), app.workspace.comparison.shift.kl.sum()
    app.menu("Edit", "Compare two")
    app.window.commands.open_path(path)
    app.settle()
    app.click(app.comparing.verdict.details)
    assert app.comparing.verdict.isVisible() and app.comparing.verdict.headline.text()
    assert app.comparing.verdict.changes.bars.bars[0].value == shift


def open_export(app):
    app.menu("File", "Export…")
    dialog = app.dialog(ExportDialog)
    app.until(lambda: dialog.preview_thread.idle)
    return dialog


def test_the_export_is_what_is_on_screen(app, tmp_path):
    app.selection.pin(target=Target(1, 3), window=Viewport(2, 2, 6, 6), row=None)
    dialog = open_export(app)
    dialog.format.setCurrentText("SVG")
    app.click(dialog.save)
    app.choose_file(tmp_path / "map")
    drawn = (tmp_path / "map.svg").read_text()
    assert "Layer 1 · head 3" in drawn and ">fruit<" in drawn and ">Name<" not in drawn


def test_the_preview_follows_the_size_and_the_ground(app, tmp_path):
    dialog = open_export(app)
    assert dialog.preview.image.pixelColor(1, 1).name() == "#ffffff"
    dialog.ground.setCurrentText("Transparent")
    app.click(dialog.fit)
    for box, value in ((dialog.wide, 8), (dialog.tall, 4), (dialog.dpi, 50)):
        box.setValue(value)
    app.until(lambda: dialog.preview_thread.idle)
    preview = dialog.preview.image
    assert preview.pixelColor(1, 1).alpha() == 0 and preview.width() == 2 * preview.height()
    app.click(dialog.save)
    app.choose_file(tmp_path / "map.png")
    assert Image.open(tmp_path / "map.png").size == (400, 200)
    app.menu("File", "Copy image")
    app.settle()
    assert QGuiApplication.clipboard().image().size().toTuple() == (400, 200)
    QGuiApplication.clipboard().clear()


def test_all_heads_go_into_a_folder_and_can_be_cancelled(app, tmp_path):
    for name in ("all", "some"):
        (tmp_path / name).mkdir()
    dialog = open_export(app)
    dialog.dpi.setValue(40)
    app.click(dialog.every)
    app.choose_file(tmp_path / "all")
    assert len(list((tmp_path / "all").glob("layer0[01]-head0[0-5].png"))) == 12

    documents = app.state.documents
    dialog = open_export(app)
    dialog.dpi.setValue(400)
    documents.changed.connect(
        lambda: documents.progress and documents.progress.share and app.window.status.stop.click()
    )
    dialog.export_all(tmp_path / "some")
    app.until(lambda: documents.thread.idle)
    assert 0 < len(list((tmp_path / "some").iterdir())) < 12


def test_data_exports_and_a_failed_write(app, tmp_path):
    for entry, name in (("Attention", "a.npy"), ("Causes", "s.csv"), ("The run", "r.json")):
        app.menu("File", "Export data", entry)
        app.choose_file(tmp_path / name)
    count = len(app.run.tokens)
    assert np.load(tmp_path / "a.npy").shape == (2, 6, count, count)
    assert len(list(csv.reader((tmp_path / "s.csv").open(encoding="utf-8-sig")))) == 6
    assert json.loads((tmp_path / "r.json").read_text())["answer"] == app.run.answer

    open_export(app).export(tmp_path / "missing" / "a.png")
    app.settle()
    assert "does not exist" in app.errors[0]
