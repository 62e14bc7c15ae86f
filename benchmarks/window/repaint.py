"""How long the window takes to follow the pointer."""

import time
from argparse import Namespace
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QAbstractScrollArea, QApplication

from heedmap.attention.maps import Target
from heedmap.explain.why import WhyQuestion
from heedmap.ui.panels.heads import HeadsPage
from tools.stage import Stage

_REPEATS = 120


class Paints(QObject):
    def __init__(self, widget: QAbstractScrollArea) -> None:
        super().__init__()
        self.count = 0
        widget.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint:
            self.count += 1
        return False


def repaint(args: Namespace) -> None:
    """From an event until every panel has been painted."""
    with Stage(name=args.model, backend=args.backend) as stage:
        stage.ask("Hello.", steer=False)
        stage.ask(stage.long_prompt(470))
        stage.workspace.ask(stage.workspace.main, WhyQuestion())  # for ribbons
        stage.settle()
        run, page = stage.workspace.main.run, stage.window.explore.views.tabs.page("Heads")
        assert run and isinstance(page, HeadsPage)
        view, atlas, answer = (
            page.map.view,
            page.atlas.view,
            stage.window.explore.conversation.answer,
        )
        layers, heads = run.activations.layers, run.activations.heads
        print(f"{len(run.tokens)} tokens, {layers * heads} heads; median and 95th percentile:")
        paints = Paints(view)

        def measure(name: str, action: Callable[[int], object]) -> None:
            times = []
            for index in range(_REPEATS):
                stage.wait(20)
                shown, began = view.grid, time.perf_counter()
                action(index)
                while view.grid is shown or not stage.state.pictures.idle:
                    QApplication.processEvents()
                    time.sleep(0.0002)
                    if view.grid is shown:
                        paints.count = 0
                while not paints.count:
                    QApplication.processEvents()
                QApplication.processEvents()
                times.append(1000 * (time.perf_counter() - began))
            print(f"  {name}: {np.median(times):.0f} ms, {np.percentile(times, 95):.0f} ms")

        def over_token(index: int) -> None:
            span = answer.tokens[run.prompt_length + index % 7]
            stage.point(answer, answer.boxes(span)[0].center())

        def over_cell(index: int) -> None:
            assert view.grid
            stage.point(view, view.grid.cell(view.plot, 200 + 2 * index, index).center())

        def over_head(index: int) -> None:
            assert atlas.atlas
            head = divmod(2 * index + 1, heads)
            stage.point(atlas, atlas.atlas.tile(atlas.atlas.plot(atlas.area), head).center())

        answer.verticalScrollBar().setValue(0)
        stage.selection.pin(target=Target(0, 0))
        measure("hover over an answer token", over_token)
        measure("hover over a cell", over_cell)
        measure("change to a head not seen before", over_head)
        cached = [{"target": Target(), "fold": True}, {"target": Target(3), "fold": False}]
        for choice in cached:
            stage.selection.pin(**choice)
            stage.settle()
        measure("change to a cached view", lambda at: stage.selection.pin(**cached[at % 2]))
        stage.selection.pin(**cached[0])
        stage.settle()
        measure("hover with the mean of all heads", over_cell)
