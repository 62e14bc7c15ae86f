"""The CPU's speed and memory, through the commands: `python -m benchmarks.cpu --help`.

The sides of each ratio take turns within one run. It needs Linux, and a cached model.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).parents[1]
PROMPT = "Write a long story about a brave fox that lives near the river."
TOKENS = 64
PRECISIONS = ("full", "q8", "q4")

Figures = dict[str, float]


def main() -> None:
    measures = {one.__name__: one for one in (decoding, llama_cpp, busy, edits, memory, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--against", type=Path, default=HERE, help="a checkout to run on NumPy")
    parser.add_argument("--q8", type=Path, help="the model as Q8_0, for llama-bench on the PATH")
    parser.add_argument("--q4", type=Path, help="likewise, as Q4_0")
    parser.add_argument("--repetitions", type=int, default=5)
    args = parser.parse_args()
    if "llama_cpp" in args.measures and not (args.q8 or args.q4):
        parser.error("llama_cpp needs --q8 or --q4")

    _output(_command(args, "run", "Hi", "--no-steer", "--max-tokens", "1"))  # It may compile.
    for name in args.measures:
        _print_medians(partial(measures[name], args), args.repetitions)


def decoding(args: argparse.Namespace) -> Figures:
    ours, theirs = _decode(args), _decode(args, backend="numpy", checkout=args.against)
    return {"full, tokens/s": ours, "NumPy, tokens/s": theirs, "full ÷ NumPy": ours / theirs}


def llama_cpp(args: argparse.Namespace) -> Figures:
    """llama.cpp counts with flash attention or without, whichever is faster."""
    figures = {}
    for precision in ("q8", "q4"):
        if file := getattr(args, precision):
            threads = str(len(os.sched_getaffinity(0)))
            options = ["-p", "0", "-n", str(TOKENS), "-fa", "0,1", "-r", "1", "-t", threads]
            results = _output(["llama-bench", "-m", str(file.resolve()), *options, "-o", "json"])
            theirs = max(result["avg_ts"] for result in json.loads(results))
            ours = _decode(args, precision)
            figures[f"{precision}, tokens/s"] = ours
            figures[f"llama.cpp at {precision}, tokens/s"] = theirs
            figures[f"{precision} ÷ llama.cpp"] = ours / theirs
    return figures


def busy(args: argparse.Namespace) -> Figures:
    idle = _decode(args)
    with _one_core_busy():
        crowded = _decode(args)
    return {
        "idle, tokens/s": idle,
        "one core busy, tokens/s": crowded,
        "busy ÷ idle": crowded / idle,
    }


def edits(args: argparse.Namespace) -> Figures:
    def race(backend: str, checkout: Path) -> Figures:
        command = _command(args, "race", "--repetitions", "1", "--json", backend=backend)
        figures = json.loads(_output(command, checkout))["ours"]
        return {name: figure["median"] for name, figure in figures.items()}

    ours, steering = race("cpu", HERE), race("numpy", args.against)["edit"]
    return {
        "edit to the first ranking, ms": ours["edit_ranking"],
        "edit to ten words checked, ms": ours["edit_checked"],
        "edit to finished steering, ms": ours["edit"],
        "edit to finished steering on NumPy, ms": steering,
        "NumPy's steering ÷ the first ranking": steering / ours["edit_ranking"],
        "NumPy's steering ÷ ten words checked": steering / ours["edit_checked"],
    }


def memory(args: argparse.Namespace) -> Figures:
    """The peak of resident memory, less that of a Python that does nothing."""
    empty = _peak_megabytes([sys.executable, "-c", ""])
    jobs = {"answer": ("run", "--no-steer"), "steering": ("run",), "why": ("why",)}
    return {
        f"{job} at {precision}, MB": _peak_megabytes(
            _command(args, *words, PROMPT, "--max-tokens", "32", "--precision", precision)
        )
        - empty
        for job, words in jobs.items()
        for precision in PRECISIONS
    }


def start(args: argparse.Namespace) -> Figures:
    """With the back end left to `auto`, which first looks for a GPU."""
    figures = {}
    for precision in PRECISIONS:
        command = _command(args, "run", PROMPT, "--precision", precision, backend="auto")
        started = time.perf_counter()
        with _started(command) as process:
            assert process.stdout
            if not process.stdout.read(1):
                raise SystemExit(f"{' '.join(command)} printed nothing.")
            figures[f"command to first token at {precision}, s"] = time.perf_counter() - started
            process.terminate()
    return figures


def _print_medians(measure: Callable[[], Figures], repetitions: int) -> None:
    samples = defaultdict(list)
    for _ in range(repetitions):
        for name, value in measure().items():
            samples[name].append(value)
    for name, values in samples.items():
        print(f"{name}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})")


def _decode(
    args: argparse.Namespace, precision: str = "full", backend: str = "cpu", checkout: Path = HERE
) -> float:
    options = ("--no-steer", "--json", "--max-tokens", str(TOKENS), "--precision", precision)
    report = _output(_command(args, "run", PROMPT, *options, backend=backend), checkout)
    return float(json.loads(report)["timing"]["tokens_per_second"])


def _command(args: argparse.Namespace, *words: str, backend: str = "cpu") -> list[str]:
    """Python takes `app` from the folder that it is started in."""
    return [sys.executable, "-m", "heedmap", *words, "--model", args.model, "--backend", backend]


def _output(command: list[str], checkout: Path = HERE) -> str:
    result = subprocess.run(command, cwd=checkout, capture_output=True, encoding="utf-8")
    if result.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def _started(command: list[str], **streams: Any) -> subprocess.Popen[bytes]:
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL} | streams
    return subprocess.Popen(command, cwd=HERE, **streams)


def _peak_megabytes(command: list[str]) -> float:
    with _started(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    return usage.ru_maxrss * 1024 / 1e6


@contextmanager
def _one_core_busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    main()
