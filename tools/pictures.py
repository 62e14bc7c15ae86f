"""Regenerate every picture in docs/: screenshots of the real window, and the gallery of exports.

    xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python -m tools.pictures

With `--review FOLDER` it writes every screen there instead, in both themes and at two sizes.
"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

from PySide6.QtWidgets import QDialog

from heedmap.attention.maps import Target
from heedmap.explain.heads import HEADS
from heedmap.explain.lens import LENS
from heedmap.figures.output import write_image
from heedmap.figures.pages import Figure, build_page
from heedmap.figures.paper import Paper
from heedmap.figures.view import View
from heedmap.model.hub import CPU_DEFAULT
from heedmap.ui.examples import examples
from heedmap.ui.explore.views import TABS
from heedmap.ui.explore.words import CAUSES, INSTRUCTIONS
from heedmap.ui.state.stored import ThemeChoice
from heedmap.ui.trying.page import TryPage
from tools.stage import Stage

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"


def documentation(stage: Stage) -> None:
    for name, theme in _screens(stage):
        stage.state.settings.update(theme=theme)
        _screenshot(stage, PICTURES / f"{name}.png")
    _gallery(stage)


def review(stage: Stage, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, _ in _screens(stage):
        for theme, size in itertools.product(("dark", "light"), ((1280, 690), (1440, 870))):
            stage.state.settings.update(theme=theme)
            stage.window.resize(*size)
            _screenshot(stage, folder / f"{name}-{theme}-{size[0]}.png")


def _screens(stage: Stage) -> Iterator[tuple[str, ThemeChoice]]:
    """Sets up each screen in turn, and gives its name and the theme that the docs show it in."""
    window, workspace, explore = stage.window, stage.workspace, stage.window.explore
    stage.state.settings.update(max_tokens=24)
    shop = examples()[0].prompts[0]
    workspace.use(shop)
    stage.settle()
    yield "window", "light"
    explore.views.open_words(INSTRUCTIONS)
    yield "window-instructions", "light"
    explore.views.open_words(CAUSES)
    explore.finding.answer_afresh(None)
    yield "window-words", "dark"
    explore.finding.what_if.dismiss.click()
    window.open_tab(list(TABS).index("Layers"))
    yield "window-layers", "dark"

    stage.state.settings.update(text_size=130)
    window.tour.start()
    window.tour.go_to(1)
    yield "window-tour", "light"
    window.tour.end()
    stage.state.settings.update(text_size=100)

    workspace.set_mode("engine")
    window.current_page.introduce()
    yield "window-engine", "dark"
    workspace.compare(shop, shop.with_system((shop.system or "").replace("three", "five")))
    yield "window-compare", "light"
    workspace.set_mode("try")
    cast(TryPage, window.current_page).card.example.click()
    yield "window-try", "light"


def _gallery(stage: Stage) -> None:
    def write(name: str, figure: Figure) -> None:
        paper = Paper(dpi=110, ground="dark" if name == "difference" else "light")
        write_image(build_page(figure), PICTURES / f"figure-{name}.png", paper)

    workspace, window = stage.workspace, stage.window
    window.open_tab(0)
    stage.settle()
    assert workspace.main.run
    write("why", Figure(workspace.main.run, "why", stage.selection.pinned))
    window.commands.export_image()
    stage.wait(3000)
    dialog = next(dialog for dialog in window.findChildren(QDialog) if dialog.isVisible())
    dialog.grab().save(str(PICTURES / "window-export.png"))
    dialog.reject()

    stage.ask("Please explain the idea of gravity to a child.")
    for measurement in (HEADS, LENS, workspace.steer):
        workspace.ask(workspace.main, measurement)
        stage.settle()
    run = workspace.main.run
    view = View(Target(15, 5), row=run.prompt_length + 6)
    write("heads", Figure(run, "heads", view))
    write("head", Figure(run, "head", view))
    write("effects", Figure(run, "heads", View(atlas="shift")))
    write("steering", Figure(run, "steering", View()))
    write("layers", Figure(run, "layers", view))

    workspace.compare(*examples()[1].prompts)
    stage.settle()
    assert workspace.comparison
    side = View(Target(15, 4), compare="side")
    write("compare", Figure(workspace.comparison, "compare", side))
    write(
        "difference", Figure(workspace.comparison, "compare", replace(side, compare="difference"))
    )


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
