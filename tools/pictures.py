"""Regenerate the screenshots of docs/window.md and the README, from the real window.

    xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python -m tools.pictures

With `--review FOLDER` it writes every screen there instead, in both themes and at three sizes.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from heedmap.model.hub import CPU_DEFAULT
from heedmap.ui.examples import examples
from heedmap.ui.state.stored import ThemeChoice
from tools.stage import Stage

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
_SIZES = ((1440, 870, 100), (1280, 690, 100), (1280, 690, 150))  # with the text's, in percent


def documentation(stage: Stage) -> None:
    for name, theme in _screens(stage):
        stage.state.settings.update(theme=theme)
        _screenshot(stage, PICTURES / f"{name}.png")


def review(stage: Stage, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, _ in _screens(stage):
        for theme, (width, height, text) in itertools.product(("dark", "light"), _SIZES):
            stage.state.settings.update(theme=theme, text_size=text)
            stage.window.resize(width, height)
            _screenshot(stage, folder / f"{name}-{theme}-{width}-{text}.png")


def _screens(stage: Stage) -> Iterator[tuple[str, ThemeChoice]]:
    """Sets up each screen in turn, and gives its name and the theme that the docs show it in."""
    shop = examples()[0].prompts[0]
    stage.workspace.use(shop)
    yield "window", "light"
    stage.workspace.compare(shop, shop.with_system((shop.system or "").replace("three", "five")))
    yield "window-compare", "light"


def _screenshot(stage: Stage, path: Path) -> None:
    stage.settle()
    for message in stage.state.messages.shown:
        stage.state.messages.dismiss(message)
    stage.settle()
    stage.window.grab().save(str(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Regenerate the pictures in docs/.")
    parser.add_argument("--review", type=Path, metavar="FOLDER")
    destination = parser.parse_args().review
    with Stage(name=CPU_DEFAULT) as opened:
        if destination:
            review(opened, destination)
        else:
            documentation(opened)
