"""Regenerate the pictures of docs/training.md, by training in the real window.

xvfb-run .venv/bin/python -m tools.training_pictures tinyshakespeare.txt
"""

import argparse
import os
import tempfile
from pathlib import Path

from heedmap.figures.of_training import curves_page
from heedmap.figures.output import write_image
from heedmap.figures.paper import Paper
from heedmap.model.hub import BUILT_IN
from heedmap.ui.train.page import TrainPage
from tools.stage import Stage

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"


def train_and_shoot(stage: Stage, texts: list[Path], name: str) -> TrainPage:
    stage.workspace.set_mode("train")
    page = stage.window.current_page
    assert isinstance(page, TrainPage)
    page.session.choose(texts)
    page.controls.go.click()
    stage.until(lambda: not page.session.busy, every=200)
    for message in stage.state.messages.shown:
        stage.state.messages.dismiss(message)
    page.controls.go.clearFocus()
    stage.wait(200)
    stage.window.grab().save(str(PICTURES / f"{name}.png"))
    return page


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Regenerate the pictures of docs/training.md.")
    parser.add_argument("text", type=Path, nargs="?", help="for the picture of a run on text")
    text = parser.parse_args().text
    with tempfile.TemporaryDirectory() as data, Stage((1280, 720), name=BUILT_IN) as opened:
        os.environ["HEEDMAP_DATA_DIR"] = data
        opened.state.worker.load()
        opened.state.settings.update(theme="light")
        frame = train_and_shoot(opened, [], "window-train").session.frame
        assert frame
        write_image(curves_page(frame.history), PICTURES / "figure-training.png", Paper(dpi=110))
        if text:
            opened.state.settings.update(theme="dark")
            train_and_shoot(opened, [text], "window-train-text")
