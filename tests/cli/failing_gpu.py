"""`heedmap` on a machine whose adapter passes for a GPU, and aborts as wgpu does if it is lost.

LOST_IN is a function of Heedmap's, and a count: the next submit after that many calls fails.
"""

import json
import os
import pkgutil
import sys
from dataclasses import replace
from itertools import count

from heedmap import recovery
from heedmap.cli.main import main


def plant_the_fault():
    from heedmap.engine import first_use
    from heedmap.kernels import adapters, native

    gpu = replace(adapters.list_adapters()[0], kind="integrated", name="Flaky")
    adapters.list_adapters = lambda: (gpu,)
    first_use.require_sound = lambda *_: None
    path, most = os.environ["LOST_IN"].split()
    owner, _, name = path.rpartition(".")
    real, calls = pkgutil.resolve_name(path), count(1)

    def abort(*_):
        os.write(2, b"thread '<unnamed>' panicked: Parent device is lost\n")
        os.abort()

    def counted(*arguments, **options):
        if next(calls) >= int(most):
            native.submit = abort
        return real(*arguments, **options)

    setattr(pkgutil.resolve_name(owner), name, counted)


def drive_the_window():
    """The first process gets new text typed into it. The second prints what it shows, and ends."""
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication, QLabel

    from heedmap.ui.window import Window

    def look():
        (window,) = (one for one in QApplication.topLevelWidgets() if isinstance(one, Window))
        workspace = window.state.workspace
        if recovery.lost_adapter():
            if (run := workspace.main.run) and run.done:
                labels = [label.text() for label in window.findChildren(QLabel)]
                print(json.dumps([run.request.conversation.text, run.model.backend, labels]))
                QApplication.exit(0)
        elif window.state.worker.info:
            workspace.use(workspace.main.conversation.with_text("Typed since"))
            os.abort()  # at once, before the settings are saved

    application = QApplication([])
    QTimer(application, interval=50, timeout=look).start()
    return application


if "HEEDMAP_SUPERVISOR" in os.environ:
    plant_the_fault()
    kept = drive_the_window() if "--prompt" in sys.argv else None
sys.exit(main())
