"""The empty, busy and failed states, worded alike in every panel."""

from typing import Any

from app.runs.measurement import Measurement
from app.text.wording import duration
from app.ui.state.shared import Shared
from app.ui.state.slot import Slot
from app.ui.state.worker import LOAD, Progress
from app.ui.widgets.placeholder import Absence


def progress_text(progress: Progress) -> str:
    share = "…" if progress.share is None else f", {progress.share:.0%}"
    left = f", about {duration(progress.seconds_left)} left" if progress.seconds_left else ""
    return progress.label + share + left


def of_task(shared: Shared, name: str, again: Absence) -> Absence:
    """Where a task stands. `again` is shown when it is not under way at all."""
    worker = shared.worker
    if name in worker.waiting:
        task, seconds = worker.waiting[name]
        text = f"{task.label} will take about {duration(seconds)}."
        return Absence(text, ("Go ahead", lambda: worker.confirm(name)))
    if worker.is_busy_with(name):
        cancel = ("Cancel", shared.session.stop)
        return Absence(progress_text(worker.progress), cancel, True, worker.progress.share)
    if name in worker.failures and again.way_out:
        return Absence(worker.failures[name], ("Try again", again.way_out[1]), failed=True)
    return again


def of_answer(shared: Shared, slot: Slot) -> Absence:
    """Why a slot has no run."""
    worker = shared.worker
    if LOAD in worker.failures:
        choose = ("Choose a model…", worker.model_wanted.emit)
        return Absence("The model could not be loaded.", choose, failed=True)
    if not slot.prompt.text.strip():
        return Absence("The prompt is empty or blank. Type one, or pick from the Examples menu.")
    unloaded = "No model is loaded. Run loads it, and downloads it first if it is not here."
    idle = Absence("No answer yet." if worker.info else unloaded, ("Run", shared.session.run))
    return of_task(shared, slot.task("answer"), idle)


def of_measurement(
    shared: Shared, slot: Slot, measurement: Measurement[Any], promise: str
) -> Absence:
    def measure() -> None:
        shared.session.measure(slot, measurement)

    if not slot.ready:
        return Absence(promise)
    return of_task(shared, slot.task(measurement.name), Absence(promise, ("Measure", measure)))
