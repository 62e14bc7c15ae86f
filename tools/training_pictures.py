"""Regenerate the picture of docs/training.md, by running the lesson in the real window.

xvfb-run .venv/bin/python -m tools.training_pictures
"""

import os
import tempfile
from pathlib import Path

from heedmap.model.hub import BUILT_IN
from heedmap.ui.train.page import TrainPage
from tools.stage import Stage

PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "window-train.png"


def train_and_shoot(stage: Stage) -> None:
    stage.workspace.set_mode("train")
    page = stage.window.current_page
    assert isinstance(page, TrainPage)
    page.controls.go.click()
    stage.until(lambda: not page.session.busy, every=200)
    for message in stage.state.messages.shown:
        stage.state.messages.dismiss(message)
    page.controls.go.clearFocus()
    stage.wait(200)
    stage.window.grab().save(str(PICTURE))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data, Stage((1280, 720), name=BUILT_IN) as opened:
        os.environ["HEEDMAP_DATA_DIR"] = data
        opened.state.worker.load()
        opened.state.settings.update(theme="light")
        train_and_shoot(opened)
