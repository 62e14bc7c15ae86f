"""The status bar: what runs where, what is under way, and how fast it was."""

from heedmap.runs.run import Run
from heedmap.text.wording import head_names, shorten, speed
from heedmap.ui.panels.empty_states import progress_text
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.controls import Line, button, label, row, set_tip
from heedmap.ui.widgets.placeholder import progress_bar, show_share
from heedmap.ui.window_state import WindowState

_BACKENDS = {"wgsl": "WGSL", "cpu": "Compiled", "numpy": "NumPy"}


class StatusPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Status")
        self.engine, self.rounded = label(kind="hint"), label(kind="warning")
        self.work, self.speed = Line(right=True), label(kind="hint")
        self._bar = progress_bar("Progress of the work under way", 110)
        self.stop = button("Stop", self.stop_work, "quiet", "Stop the work under way")
        self.knocked, self._page_status = label(kind="warning"), ""
        self.restore = button(
            "Turn on again", lambda: state.workspace.knock_out(()), "link", "Turn every head on"
        )
        left = self.engine, self.rounded, self.knocked, self.restore
        layout = row(*left, (self.work, 1), self._bar, self.stop, self.speed, spacing=10)
        layout.setContentsMargins(6, 0, 6, 0)
        self.setLayout(layout)
        workspace, worker = state.workspace, state.worker
        self.follow(worker.changed, worker.progressed, state.documents.changed, workspace.changed)
        self.follow(
            state.look.changed, *(pane.changed for pane in (workspace.main, *workspace.sides))
        )

    def show_page_status(self, text: str) -> None:
        """What the page has to say while the model is idle."""
        self._page_status = text
        self.refresh_soon()

    def stop_work(self) -> None:
        if self.state.documents.progress:
            self.state.documents.cancel()
        else:
            self.state.workspace.stop()

    def refresh(self) -> None:
        worker, pane = self.state.worker, self.state.workspace.active[0]
        run = None if pane.stale else pane.run
        detailed = self.state.workspace.mode == "engine"
        if info := run.model if run else worker.info:
            origin = "Saved run, made with " if pane.opened else ""
            precision = "" if info.rounded_to else f" · {info.precision_note}"
            backend = _BACKENDS.get(info.backend, info.backend)
            where = f"{backend} · {info.adapter}" if detailed else info.adapter
            self.engine.setText(f"{origin}{where}{precision}")
            set_tip(self.engine, f"{backend} · {_figures(run)}" if run else backend)
        else:
            self.engine.setText("No model is loaded")
        rounded = info and info.rounded_to and f"{info.precision_note}, so not as it was published"
        self.rounded.setText(rounded or "")
        off = self.state.workspace.heads_off
        self.knocked.setText(shorten(f"knocked out: {head_names(off)}", 50) if off else "")
        self.restore.setVisible(bool(off))
        self.setFixedHeight(self.state.look.pixels(26))
        progress = self.state.documents.progress or (worker.progress if worker.current else None)
        self.work.say(progress_text(progress) if progress else self._page_status)
        show_share(self._bar, progress.share if progress else None)
        self.stop.setVisible(progress is not None)
        self.speed.setText(_figures(run) if run and detailed else "")


def _figures(run: Run) -> str:
    return speed(run.timing.first_token_seconds, run.timing.tokens_per_second)
