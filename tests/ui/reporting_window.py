"""Runs `heedmap` as a user would, and keeps a file up to date with what is where on screen."""

import json
import sys
from pathlib import Path

from PySide6.QtCore import QPoint, QTimer
from PySide6.QtWidgets import QApplication

from heedmap.cli.main import main
from heedmap.ui.window import Window


def report():
    for window in (w for w in QApplication.topLevelWidgets() if isinstance(w, Window)):
        cards, view = (
            window.page("compare").views.tabs.page("History").cards,
            window.page("compare").views.tabs.page("Attention").maps.views[0],
        )
        bar = window.page("compare").views.tabs.bar
        corners = (view.plot.topLeft().toPoint(), view.plot.bottomRight().toPoint())
        state = {
            "idle": window.state.idle,
            "tabs": [bar.mapToGlobal(bar.tabRect(at).center()).toTuple() for at in (0, 2)],
            "editor": window.explore.conversation.editor.mapToGlobal(QPoint(300, 12)).toTuple(),
            "cards": {
                card.text: cards.mapToGlobal(
                    cards.visualRect(cards.model().index(at)).center()
                ).toTuple()
                for at, card in enumerate(window.state.workspace.cards.all)
            },
            "listed": cards.isVisible(),
            "compared": [
                s.conversation.text for s in window.state.workspace.sides if view.isVisible()
            ],
            "plot": [view.mapToGlobal(corner).toTuple() for corner in corners],
            "wipe": view.grid and view.grid.wipe[1],
        }
        scratch = Path(sys.argv[1]).with_suffix(".new")
        scratch.write_text(json.dumps(state))
        scratch.replace(sys.argv[1])


application = QApplication([])
timer = QTimer(interval=50)
timer.timeout.connect(report)
timer.start()
sys.exit(main(sys.argv[2:]))
