"""How quickly the window responds, and what memory it needs. docs/window.md has the figures.

    xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python -m benchmarks.window [PART ...]

The parts are start, repaint, live and memory. Each runs in a process of its own.
"""

import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QAbstractScrollArea, QApplication

from app.attention.maps import Target
from app.model.hub import CPU_DEFAULT, locate
from app.model.synthetic import SHAPES, RandomTensors
from app.text.conversation import Conversation
from app.ui.panels.heads import HeadsPage
from tools.stage import Stage, long_prompt

PROMPT = "Please explain the idea of gravity to a child."
_REPEATS = 120
_SHOW = """
import sys, time
from PySide6.QtCore import QTimer
from app.ui.window import Window
def painted(self, event):
    print(time.time(), flush=True)
    QTimer.singleShot(0, self.close)
Window.paintEvent = painted
from app.cli.main import main
main([])
"""


class Paints(QObject):
    def __init__(self, widget: QAbstractScrollArea) -> None:
        super().__init__()
        self.count = 0
        widget.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        self.count += event.type() == QEvent.Type.Paint
        return False


def start() -> None:
    seconds = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as folder:
            command = [
                sys.executable,
                "-c",
                f"import os; os.environ['HEEDMAP_CONFIG'] = {folder!r}{_SHOW}",
            ]
            began = time.time()
            seconds.append(float(subprocess.check_output(command).split()[0]) - began)
    print(f"From the command to the first paint: {np.median(seconds):.2f} s (median of 5)")


def repaint(model: str) -> None:
    """From an event until every panel has been painted."""
    with Stage(name=model, backend="numpy") as stage:
        stage.ask(long_prompt(470), steer=False)
        run, page = stage.workspace.main.run, stage.window.page("explore").views.tabs.page("Heads")
        assert run and isinstance(page, HeadsPage)
        view, atlas, answer = (
            page.map.view,
            page.atlas.view,
            stage.window.explore.conversation,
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
                    paints.count = paints.count * (view.grid is not shown)
                while not paints.count:
                    QApplication.processEvents()
                QApplication.processEvents()
                times.append(1000 * (time.perf_counter() - began))
            print(f"  {name}: {np.median(times):.0f} ms, {np.percentile(times, 95):.0f} ms")

        def over_token(index: int) -> None:
            span = answer.spans[run.prompt_length + index % 7]
            stage.point(answer.text, answer.text.boxes(span)[0].center())

        def over_cell(index: int) -> None:
            assert view.grid
            stage.point(view, view.grid.cell(view.plot, 200 + 2 * index, index).center())

        def over_head(index: int) -> None:
            assert atlas.atlas
            head = divmod(2 * index + 1, heads)
            stage.point(atlas, atlas.atlas.tile(atlas.atlas.plot(atlas.area), head).center())

        answer.text.verticalScrollBar().setValue(0)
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


def live() -> None:
    command = [
        sys.executable,
        "-m",
        "app",
        "run",
        PROMPT,
        "--json",
        "--no-steer",
        "--max-tokens",
        "128",
    ]
    with Stage() as stage:
        stage.ask(PROMPT, steer=False, max_tokens=128)
        rates = []
        for _ in range(5):
            printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
            stage.workspace.run()
            stage.settle()
            assert stage.workspace.main.run
            ours = stage.workspace.main.run.timing.tokens_per_second
            rates.append((ours, json.loads(printed)["timing"]["tokens_per_second"]))
        window, terminal = np.median(np.array(rates, float), axis=0)
        print(f"Tokens/s: window {window:.1f}, terminal {terminal:.1f}, {window / terminal:.0%}")

        for name, text in (
            ("a short prompt", f"{PROMPT} Be kind."),
            ("480 tokens", long_prompt(480)),
        ):
            with _heartbeat() as beats:
                stage.ask(
                    text, steer=True, max_tokens=48, unit="sentence" if len(text) > 99 else None
                )
            print(f"Longest stall, with {name}: {1000 * np.diff(beats).max():.0f} ms")

        chance, delays = random.Random(0), []
        for index in range(24):
            stage.workspace.edit(
                stage.workspace.main,
                Conversation.of(f"{index}. {long_prompt((60, 480)[index % 2])}"),
            )
            stage.workspace.run()
            stage.wait(chance.uniform(100, 3000))
            if stage.state.worker.current:
                began = time.perf_counter()
                stage.workspace.stop()
                stage.until(lambda: stage.state.worker.thread.idle, every=1)
                delays.append(1000 * (time.perf_counter() - began))
        print(
            f"{len(delays)} cancels: median {np.median(delays):.0f} ms, worst {max(delays):.0f} ms"
        )


def memory(model: str, tokens: str) -> None:
    """The peak while answering, filling the atlas, opening heads, and answering after an edit."""
    with Stage(name=model, backend="numpy") as stage:
        stage.state.worker.load()
        stage.settle()
        resident = _status_bytes("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # restarts Linux's count of the peak
        text = long_prompt(int(tokens))
        stage.ask(text, steer=False, max_tokens=16)
        for layer, head in itertools.product(range(0, 24, 4), (None, 0, 4, 8)):
            stage.selection.pin(target=Target(layer, head))
            stage.settle()
        stage.ask(f"{text} Be brief.")
        above = _status_bytes("VmHWM") - resident
        run = stage.workspace.main.run
        assert run
        print(f"{run.model.short_name}, {len(run.tokens):,} tokens: {above / 1e6:,.0f} MB more")


def _status_bytes(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(name)).split()[1])


@contextmanager
def _heartbeat() -> Iterator[list[float]]:
    beats: list[float] = []
    timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: beats.append(time.perf_counter()))
    timer.start()
    yield beats
    timer.stop()


def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        wide = Path(scratch) / "qwen2.5-0.5b-shape"
        if {"repaint", "memory"} & set(parts):
            RandomTensors(SHAPES["qwen2.5-0.5b"]).save(wide)
            for name in ("tokenizer.json", "tokenizer_config.json"):
                shutil.copyfile(locate(CPU_DEFAULT).folder / name, wide / name)
        lengths = itertools.product((CPU_DEFAULT, str(wide)), ("1024", "2048", "4096"))
        arguments: dict[str, list[tuple[str, ...]]] = {
            "repaint": [(str(wide),)],
            "memory": list(lengths),
        }
        for part in parts:
            for values in arguments.get(part, [()]):
                subprocess.run(
                    [sys.executable, "-m", "benchmarks.window", "--alone", part, *values],
                    check=True,
                )


if __name__ == "__main__":
    PARTS: dict[str, Callable[..., None]] = {
        "start": start,
        "repaint": repaint,
        "live": live,
        "memory": memory,
    }
    if sys.argv[1:2] == ["--alone"]:
        PARTS[sys.argv[2]](*sys.argv[3:])
    else:
        main(sys.argv[1:] or list(PARTS))
