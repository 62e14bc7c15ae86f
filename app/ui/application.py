"""Starting and ending the window."""

import gc
import os
import signal
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import TracebackType

from pyqtgraph.util.garbage_collector import GarbageCollector
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from heedmap import recovery
from heedmap.files import remove_partial_files
from heedmap.model import hub
from heedmap.signals import ending_signals
from heedmap.text.conversation import Conversation
from heedmap.ui.examples import FIRST_TIP, first_prompt
from heedmap.ui.state.jobs import as_message
from heedmap.ui.state.settings import settings_path
from heedmap.ui.window import Window
from heedmap.ui.window_state import WindowState

_CRASHED = "Heedmap ended suddenly while it was using the GPU."


@dataclass(frozen=True)
class StartOptions:
    """What the command line asked for. It holds for this start, and is not stored."""

    run: Path | None = None
    prompt: str | None = None
    raw: bool = False
    system: str | None = None
    model: dict[str, str] = field(default_factory=dict)
    start_token: bool = False
    special_tokens: bool = False

    def framing(self, wording: Conversation) -> Conversation:
        messages = wording.with_system(self.system).messages
        return Conversation(
            messages, self.raw, self.start_token, self.special_tokens, wording.thinking
        )


def launch(asked: StartOptions) -> int:
    application = QApplication.instance() or QApplication(["heedmap"])
    QApplication.setApplicationName("Heedmap")
    QApplication.setDesktopFileName("heedmap")
    collector = share_the_interpreter()
    if recovery.lost_adapter():  # The draft is newer than what the command line asked for.
        asked = StartOptions(model=asked.model | (recovery.left("model") or {}))
    state = WindowState(settings_path(), **asked.model)
    window = Window(state)

    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        sys.__excepthook__(kind, error, trace)
        state.messages.error(str(as_message(error)))

    sys.excepthook = report
    for number in ending_signals():
        signal.signal(number, lambda number, _: application.exit(128 + number))
    window.show()
    gc.freeze()  # or every full collection would walk all that was imported, and stall the window
    QTimer.singleShot(0, lambda: begin(window, asked))
    # Made while it is empty: with two long texts in it, that would stall the window.
    QTimer.singleShot(1500, window, lambda: window.page("compare"))
    status = application.exec()
    collector.timer.stop()
    if not window.shut_down():
        remove_partial_files()
        os._exit(status)  # a thread is stuck in a download or a driver; all that matters is saved
    return status


def share_the_interpreter() -> GarbageCollector:
    """Set Python up for a window beside busy threads. Keep the result for as long as it is open."""
    sys.setswitchinterval(0.001)
    # Python's own collector could free a Qt object on a worker thread. This one's timer also
    # lets Python notice Ctrl-C.
    return GarbageCollector(interval=0.25)


def begin(window: Window, asked: StartOptions) -> None:
    """Open what was asked for or, with nothing asked, what was open last time."""
    state = window.state
    workspace, stored = state.workspace, state.settings.values
    lost, on_cpu = recovery.lost_adapter(), state.worker.options.backend in ("cpu", "numpy")
    if lost or (state.settings.crashed_on_gpu and not on_cpu):
        _avoid_the_gpu(state, recovery.loss_message(lost) if lost else _CRASHED)
    workspace.models.stood_in.connect(lambda: _suit_the_built_in_model(state))
    if asked.run:
        named = bool({"name", "precision"} & asked.model.keys())
        state.documents.open(asked.run, lambda subject: workspace.open(subject, keep_model=named))
        return
    if asked.prompt is not None:
        workspace.start_afresh()
        workspace.use(asked.framing(Conversation.of(asked.prompt)))
    elif opening := _opening_for_trained(asked, stored.draft):
        workspace.start_afresh()
        workspace.use(opening)
    elif stored.draft is None and not (asked.raw or asked.system):
        workspace.use(first_prompt(state.worker.model_name))
        window.tour.offer(FIRST_TIP)
    elif asked.raw or asked.system is not None:
        workspace.use(asked.framing(stored.draft or first_prompt(state.worker.model_name)))
    elif len(stored.compared) == 2:
        workspace.compare(*stored.compared)
    else:
        workspace.catch_up()
        if stored.mode not in ("explore", "compare"):
            workspace.set_mode(stored.mode)
    state.worker.load()


def _opening_for_trained(asked: StartOptions, draft: Conversation | None) -> Conversation | None:
    name = asked.model.get("name")
    if name is None or not os.path.isdir(name):  # noqa: PTH112 (Path's raises for an overlong name)
        return None
    from heedmap.training.probe import opening_for

    return opening_for(Path(name), draft)


def _suit_the_built_in_model(state: WindowState) -> None:
    """The first example is beyond it, so that gives way. The user's own prompt never does."""
    if state.workspace.main.conversation == first_prompt(None):
        state.workspace.use(first_prompt(hub.BUILT_IN))


def _avoid_the_gpu(state: WindowState, cause: str) -> None:
    """The same draft on the same driver could crash at every start, so this one is on the CPU."""
    options = state.worker.options
    state.worker.choose(replace(options, backend="cpu"))
    state.messages.notice(
        f"{cause} Your draft is restored, and the model runs on the CPU for now.",
        ("Use the GPU again", lambda: state.workspace.pick_model(options)),
    )
