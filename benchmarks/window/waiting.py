"""Where a user waits: for the start, for the causes after an edit, for tokens, and for a cancel."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice

import numpy as np
from PySide6.QtCore import Qt, QTimer

from heedmap.text.conversation import Conversation
from tools.stage import Stage, long_prompt

SUBJECTS = ("gravity", "magnetism", "money", "light", "time", "music")
_ANSWER_TOKENS, _LONG_ANSWER_TOKENS = 32, 128
_LOOKING_MS = 500  # between a result and the next edit
_SHOW = """
import sys, time
from PySide6.QtCore import QTimer
from heedmap.ui.window import Window
def painted(self, event):
    print(time.time(), flush=True)
    QTimer.singleShot(0, self.close)
Window.paintEvent = painted
from heedmap.cli.main import main
main(sys.argv[1:])
"""


def short_prompt(subject: str = SUBJECTS[0]) -> str:
    return f"Please explain the idea of {subject} to a child."


def start(args: Namespace) -> None:
    seconds = []
    for _ in range(args.repetitions):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", _SHOW, "--model", args.model]
            began = time.time()
            printed = subprocess.check_output(command, env=os.environ | {"HEEDMAP_CONFIG": folder})
            seconds.append(float(printed.split()[0]) - began)
    print(f"From the command to the first paint: {np.median(seconds):.2f} s")


def edits(args: Namespace) -> None:
    """From a keystroke, with the pause in typing. One word changes each time."""
    with Stage(name=args.model, backend=args.backend) as stage:
        stage.ask("Hello.", max_tokens=_ANSWER_TOKENS)
        jobs = {"9 words": [short_prompt(subject) for subject in SUBJECTS]}
        for tokens in args.tokens if args.tokens is not None else (500, 2000):
            notes = stage.long_prompt(tokens)
            jobs[f"{tokens:,} tokens, at the end"] = [f"{notes} Say {word}." for word in SUBJECTS]
            jobs[f"{tokens:,} tokens, at the start"] = [f"On {word}. {notes}" for word in SUBJECTS]
        for name, texts in jobs.items():
            # The first reads the whole prompt, and is not counted.
            _, *timed = (_edit(stage, text) for text in islice(cycle(texts), args.repetitions + 1))
            answered, first, whole, _ = np.median(timed, axis=0)
            run = stage.workspace.main.run
            assert run
            print(
                f"{name} ({run.prompt_length:,} in all; {run.model.adapter}): answer "
                f"{answered:.2f} s, first causes {first:.2f} s, whole finding {whole:.2f} "
                f"s; longest stall {1000 * max(each[-1] for each in timed):.0f} ms"
            )


def decoding(args: Namespace) -> None:
    """With the live atlas, in turns with `heedmap run`."""
    options = f"--backend {args.backend} --json --no-steer --max-tokens {_LONG_ANSWER_TOKENS}"
    command = [sys.executable, "-m", "heedmap", "run", short_prompt(), "--model", args.model]
    with Stage(name=args.model, backend=args.backend) as stage:
        stage.ask(short_prompt(), steer=False, max_tokens=_LONG_ANSWER_TOKENS)
        rates = []
        for _ in range(args.repetitions):
            printed = subprocess.check_output(command + options.split(), stderr=subprocess.DEVNULL)
            stage.workspace.run()
            stage.settle()
            assert stage.workspace.main.run
            ours = stage.workspace.main.run.timing.tokens_per_second
            rates.append((ours, json.loads(printed)["timing"]["tokens_per_second"]))
    window, terminal = np.median(np.array(rates, float), axis=0)
    print(f"Tokens/s: window {window:.1f}, terminal {terminal:.1f}, {window / terminal:.0%}")


def cancels(args: Namespace) -> None:
    """From Stop, at a random moment, until the engine is idle."""
    chance, delays = random.Random(0), []
    with Stage(name=args.model, backend=args.backend) as stage:
        stage.ask(short_prompt())
        for index in range(4 * args.repetitions):
            stage.workspace.use(Conversation.of(f"{index}. {long_prompt((60, 480)[index % 2])}"))
            stage.wait(chance.uniform(100, 3000))
            if stage.state.worker.current:
                began = time.perf_counter()
                stage.workspace.stop()
                stage.until(lambda: stage.state.worker.thread.idle, every=1)
                delays.append(1000 * (time.perf_counter() - began))
    print(f"{len(delays)} cancels: median {np.median(delays):.0f} ms, worst {max(delays):.0f} ms")


def _edit(stage: Stage, text: str) -> Sequence[float]:
    """Seconds until the answer, the first causes and the whole finding; and the longest stall."""
    workspace, findings, reached = stage.workspace, stage.state.findings, dict[str, float]()

    def note() -> None:
        reading = findings.current
        steps = {
            "answer": workspace.main.ready,
            "first": reading,
            "whole": reading and reading.finding.why.complete,
        }
        for name in filter(steps.get, steps):
            reached.setdefault(name, time.perf_counter() - began)

    with _heartbeat() as beats:
        began = time.perf_counter()
        workspace.edit(workspace.main, Conversation.of(text))
        workspace.main.changed.connect(note)
        findings.changed.connect(note)
        while "whole" not in reached:
            stage.wait(20)
            stage.go_ahead()
        workspace.main.changed.disconnect(note)
        findings.changed.disconnect(note)
        stage.wait(_LOOKING_MS)
    return *reached.values(), float(np.diff(beats).max())


@contextmanager
def _heartbeat() -> Iterator[list[float]]:
    beats: list[float] = []
    timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: beats.append(time.perf_counter()))
    timer.start()
    yield beats
    timer.stop()
