"""A training run in the terminal: its progress, Ctrl-C, and what is said at its end."""

import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from heedmap.errors import Cancelled
from heedmap.progress import Reporter
from heedmap.signals import ending_signals
from heedmap.text.wording import visible
from heedmap.training.loop import Training
from heedmap.training.wording import describe_model, describe_scores, describe_status

_LOG_SECONDS = 5.0  # between lines, where there is no terminal to redraw


@contextmanager
def stop_on_signals(reporter: Reporter) -> Iterator[Reporter]:
    """Give a reporter that Ctrl-C cancels.

    The first signal asks for a stop at a safe place. A second one acts as it always does.
    """
    before = {number: signal.getsignal(number) for number in ending_signals()}
    asked = False

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask(*_: object) -> None:
        nonlocal asked
        asked = True
        restore()

    def check() -> None:
        if asked:
            reporter.notice("Stopping. Ctrl-C again quits at once, and keeps the last checkpoint.")
            raise Cancelled

    for number in before:
        signal.signal(number, ask)
    try:
        yield replace(reporter, check=check)
    finally:
        restore()


def follow(training: Training, reporter: Reporter) -> None:
    """Run it to its end, with the loss, the speed and the time left on standard error."""
    if training.finished:
        reporter.notice("This run has already finished.")
        return
    step = training.position.step
    reporter.notice(describe_model(training) + (f" Resuming at step {step:,}." if step else ""))
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = BarColumn(12), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", total=training.recipe.steps, completed=step)
    logged = time.monotonic()
    with bar:
        for status in training.run(reporter):
            line = describe_status(status)
            bar.update(task, completed=status.step, description=line)
            if console.is_terminal:
                if any(at == status.step for at, _ in training.position.validation_losses[-1:]):
                    console.print(f"step {status.step:,} · {describe_scores(status)}")
            elif time.monotonic() - logged >= _LOG_SECONDS:
                logged = time.monotonic()
                print(line, file=sys.stderr)


def summary(training: Training) -> str:
    status = training.status
    speed = f" at {status.tokens_per_second:,.0f} a second" if status.tokens_per_second else ""
    return (
        f"Trained to step {status.step:,} on {status.tokens:,} tokens{speed}.\n"
        f"{describe_scores(status).capitalize()}\n"
        f"Look inside it: heedmap --model {visible(shlex.quote(str(training.folder.path)))}"
    )
