"""The empty, busy and failed states, worded alike in every panel."""

from collections.abc import Hashable
from typing import Any

from heedmap.runs.measurement import Measurement
from heedmap.text.wording import duration
from heedmap.ui.state.pane import Pane
from heedmap.ui.state.plan import MeasurementKey
from heedmap.ui.state.worker import LOAD, Progress
from heedmap.ui.widgets.placeholder import EmptyState
from heedmap.ui.window_state import WindowState


def progress_text(progress: Progress) -> str:
    share = "…" if progress.share is None else f", {progress.share:.0%}"
    left = f", about {duration(progress.seconds_left)} left" if progress.seconds_left else ""
    return progress.label + share + left


def of_task(state: WindowState, key: Hashable, again: EmptyState) -> EmptyState:
    """Where a task stands. `again` is shown when it is not under way at all."""
    worker, status = state.worker, state.worker.status(key)
    if status.state == "waiting":
        text = f"{status.label} will take about {duration(status.seconds)}."
        return EmptyState(text, ("Go ahead", lambda: state.workspace.scheduler.go_ahead(key)))
    if status.state == "working":
        cancel = ("Cancel", state.workspace.stop)
        return EmptyState(progress_text(worker.progress), cancel, True, worker.progress.share)
    if status.state == "failed" and again.way_out:
        return EmptyState(status.error, ("Try again", again.way_out[1]), failed=True)
    return again


def of_answer(state: WindowState, pane: Pane) -> EmptyState:
    """Why a pane has no run."""
    worker = state.worker
    if worker.status(LOAD).state == "failed":
        choose = ("Choose a model…", worker.model_wanted.emit)
        return EmptyState("The model could not be loaded.", choose, failed=True)
    if not pane.conversation.text.strip():
        return EmptyState("The prompt is empty or blank. Type one, or pick from the Examples menu.")
    if state.workspace.is_plain(pane) and pane.conversation.has_turns:
        join = "Join them into one text", lambda: state.workspace.join_turns(pane)
        return EmptyState("The model continues one plain text here, so it cannot take turns.", join)
    unloaded = "No model is loaded. Run loads it, and downloads it first if it is not here."
    idle = EmptyState("No answer yet." if worker.info else unloaded, ("Run", state.workspace.run))
    return of_task(state, pane.key, idle)


def of_measurement(
    state: WindowState, pane: Pane, measurement: Measurement[Any], promise: str
) -> EmptyState:
    def measure() -> None:
        state.workspace.ask(pane, measurement)

    if not pane.ready:
        return EmptyState(promise)
    return of_task(
        state, MeasurementKey(pane.key, measurement), EmptyState(promise, ("Measure", measure))
    )
