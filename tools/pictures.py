"""Regenerate every picture in docs/: screenshots of the real window, and the gallery of exports.

    xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python -m tools.pictures

With `--review FOLDER` it writes every view there instead, in both themes, at two sizes, with a
short and a long prompt.
"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QDialog

from app.attention.maps import Target
from app.figures.output import write_image
from app.figures.pages import Figure, build_page
from app.figures.paper import Paper
from app.figures.view import View
from app.measurements.heads import HEADS
from app.model.hub import CPU_DEFAULT
from app.text.conversation import Conversation
from app.ui.examples import examples
from app.ui.explore.views import TABS
from tools.stage import Stage, long_prompt

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"


def documentation(stage: Stage) -> None:
    def shoot(name: str) -> None:
        _screenshot(stage, PICTURES / f"{name}.png")

    explained, compared = examples()[:2]
    for prompt in compared.prompts:
        stage.workspace.cards.add(prompt)
    stage.ask(explained.prompts[0].text, max_tokens=24, theme="dark")
    stage.window.explore.conversation.pin_token(7)
    stage.selection.pin(target=Target(15, 5))
    shoot("window")
    stage.window.open_tab(TABS.index("Steering"))
    stage.window.page("explore").ranking.without.click()
    stage.state.settings.update(theme="light")
    shoot("window-steering")
    stage.state.settings.update(theme="dark")
    for tab in ("Layers", "Engine"):
        stage.window.open_tab(TABS.index(tab))
        shoot(f"window-{tab.lower()}")
    stage.window.open_tab(0)
    stage.workspace.ask(stage.workspace.main, HEADS)
    stage.settle()
    run, view = stage.workspace.main.run, stage.selection.pinned
    assert run
    stage.window.commands.export_image()
    stage.wait(3000)
    dialog = next(dialog for dialog in stage.window.findChildren(QDialog) if dialog.isVisible())
    dialog.grab().save(str(PICTURES / "window-export.png"))
    dialog.reject()

    stage.workspace.compare(*compared.prompts)
    stage.settle()
    stage.selection.pin(target=Target(15, 4))
    shoot("window-compare")
    comparison = stage.workspace.comparison
    assert comparison
    side = View(Target(15, 4), compare="side")
    gallery = {
        "heads": Figure(run, "heads", view),
        "head": Figure(run, "head", view),
        "effects": Figure(run, "heads", View(atlas="shift")),
        "steering": Figure(run, "steering", View()),
        "layers": Figure(run, "layers", view),
        "compare": Figure(comparison, "compare", side),
        "difference": Figure(comparison, "compare", replace(side, compare="difference")),
    }
    for name, figure in gallery.items():
        paper = Paper(dpi=110, ground="dark" if name == "difference" else "light")
        write_image(build_page(figure), PICTURES / f"figure-{name}.png", paper)


def review(stage: Stage, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for length, text in (("short", examples()[0].prompts[0].text), ("long", long_prompt(500))):
        for name in _every_view(stage, text, by_sentence=length == "long"):
            for theme, size in itertools.product(("dark", "light"), ((1280, 720), (1920, 1080))):
                stage.state.settings.update(theme=theme)
                stage.window.resize(*size)
                _screenshot(stage, folder / f"{length}-{name}-{theme}-{size[0]}.png")


def _every_view(stage: Stage, text: str, by_sentence: bool) -> Iterator[str]:
    stage.ask(text, unit="sentence" if by_sentence else None)
    stage.window.explore.conversation.pin_token(4)
    for index, tab in enumerate(TABS):
        stage.window.open_tab(index)
        yield tab.lower()
    stage.window.open_tab(0)
    words = text.split()
    stage.workspace.compare(
        Conversation.of(text), Conversation.of(" ".join([*words[:-1], "very", "old", words[-1]]))
    )
    for mode in ("wipe", "side", "difference"):
        stage.selection.pin(compare=mode)
        yield mode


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
