"""The CPU's speed and memory, through the commands: `python -m benchmarks.cpu --help`.

The sides of each ratio take turns within one run. It needs Linux, and a cached model.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from heedmap.engine.batching import Continuation, generate_many
from heedmap.model.matrix import Precision
from heedmap.progress import Reporter
from heedmap.runs.fresh import stream_answers
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation

HERE = Path(__file__).parents[1]
PROMPT = "Write a long story about a brave fox that lives near the river."
TOKENS = 64
PRECISIONS = ("full", "q8", "q4")

SEQUENCES = ANSWER_TOKENS = 48
WORDING = "You write for a children's nature magazine. Answer in one friendly paragraph."
INPUTS = [
    question.format(animal)
    for question in (
        "Where do {} live?",
        "What do {} eat?",
        "Why do {} sleep?",
        "How do {} talk?",
        "How long do {} live?",
        "Are {} clever?",
    )
    for animal in ("owls", "foxes", "whales", "bees", "frogs", "bats", "camels", "otters")
]
INSTRUCTIONS = (
    "You are the help desk of Larkspur Library. Begin each reply with a greeting. Books may be "
    "borrowed for three weeks. A late book costs ten cents a day. Members renew books by phoning "
    "555-0142. The library is closed on Mondays. Use no more than three sentences. Never discuss "
    "bookshops. End each reply by wishing the reader happy reading."
)
QUESTION = "My book is due tomorrow and I have not finished it. What can I do?"
# One cache for all sequences is faster without flash attention, and one for each with it.
_LLAMA_CPP_SETTINGS = ((["-c", "4096", "-kvu"], "off"), (["-c", "12288"], "on"))

Figures = dict[str, float]


def main() -> None:
    every = decoding, inputs, finding, llama_cpp, llama_cpp_batch, cancel, busy, memory, start
    measures = {one.__name__: one for one in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--precision", choices=PRECISIONS, default="full")
    parser.add_argument("--against", type=Path, default=HERE, help="another version's checkout")
    parser.add_argument("--q8", type=Path, help="the model as Q8_0, for llama.cpp on the PATH")
    parser.add_argument("--q4", type=Path, help="likewise, as Q4_0")
    parser.add_argument("--repetitions", type=int, default=5)
    args = parser.parse_args()
    if any(name.startswith("llama_cpp") for name in args.measures) and not (args.q8 or args.q4):
        parser.error("llama.cpp needs --q8 or --q4")

    for checkout in {HERE, args.against}:  # Each may have to compile its kernels.
        _heedmap(args, "run", "Hi", "--no-steer", "--model", "tiny", checkout=checkout)
    for name in args.measures:
        _print_medians(partial(measures[name], args), args.repetitions)


def decoding(args: argparse.Namespace) -> Figures:
    ours, theirs = _decode(args), _decode(args, checkout=args.against)
    return {"tokens/s": ours, "against, tokens/s": theirs, "times as fast": ours / theirs}


def inputs(args: argparse.Namespace) -> Figures:
    """One wording on 48 inputs."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "inputs.txt")
        file.write_text("\n".join(INPUTS), encoding="utf-8")
        return _whole_command(args, "try", WORDING, "--inputs", str(file))


def finding(args: argparse.Namespace) -> Figures:
    """`why`, with a fresh answer for each of nine instructions."""
    return _whole_command(args, "why", QUESTION, "--system", INSTRUCTIONS)


def llama_cpp(args: argparse.Namespace) -> Figures:
    """llama.cpp counts with flash attention or without, whichever is faster."""
    figures = {}
    for precision in ("q8", "q4"):
        if file := getattr(args, precision):
            options = ["-p", "0", "-n", str(TOKENS), "-fa", "0,1", "-r", "1", "-t", _threads()]
            results = _output(["llama-bench", "-m", str(file.resolve()), *options, "-o", "json"])
            theirs = max(result["avg_ts"] for result in json.loads(results))
            ours = _decode(args, "--precision", precision)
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


def llama_cpp_batch(args: argparse.Namespace) -> Figures:
    """Decoding alone, of 48 answers to a shared prompt. llama.cpp gets its best settings."""
    figures = {}
    for precision in ("q8", "q4"):
        if file := getattr(args, precision):
            command = ["llama-batched-bench", "-m", str(file.resolve()), "-t", _threads(), "-pps"]
            command += ["-npp", str(TOKENS), "-ntg", str(ANSWER_TOKENS), "-npl", str(SEQUENCES)]
            command += ["--output-format", "jsonl"]
            theirs = max(
                json.loads(_output([*command, *cache, "-fa", flash]).strip())["speed_tg"]
                for cache, flash in _LLAMA_CPP_SETTINGS
            )
            ours = _decode_side_by_side(args, precision)
            figures[f"48 at {precision}, tokens/s"] = ours
            figures[f"48 on llama.cpp at {precision}, tokens/s"] = theirs
            figures[f"48 at {precision} ÷ llama.cpp"] = ours / theirs
    return figures


def cancel(args: argparse.Namespace) -> Figures:
    """The longest wait between two looks for a cancel, while 48 inputs are answered."""
    model, looks = load_model(ModelOptions(args.model, "cpu", args.precision)), []
    requests = (Request(Conversation.of(text, system=WORDING), 8) for text in INPUTS)
    reporter = Reporter(check=lambda: looks.append(time.perf_counter()))
    deque(stream_answers(model, requests, reporter), maxlen=0)
    return {"longest wait for a cancel, ms": 1000 * max(b - a for a, b in pairwise(looks))}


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
        command = _command(args, "run", PROMPT, "--precision", precision, "--backend", "auto")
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


def _whole_command(args: argparse.Namespace, *words: str) -> Figures:
    def seconds(checkout: Path) -> float:
        started = time.perf_counter()
        _heedmap(args, *words, "--max-tokens", str(ANSWER_TOKENS), "--json", checkout=checkout)
        return time.perf_counter() - started

    ours, theirs = seconds(HERE), seconds(args.against)
    return {f"{words[0]}, s": ours, "against, s": theirs, "times as fast": theirs / ours}


def _decode(args: argparse.Namespace, *options: str, checkout: Path = HERE) -> float:
    options += ("--no-steer", "--json", "--max-tokens", str(TOKENS))
    report = _heedmap(args, "run", PROMPT, *options, checkout=checkout)
    return float(json.loads(report)["timing"]["tokens_per_second"])


def _decode_side_by_side(args: argparse.Namespace, precision: Precision) -> float:
    engine = load_model(ModelOptions(args.model, "cpu", precision)).engine
    prompts = ([*range(1000, 999 + TOKENS), 2000 + at] for at in range(SEQUENCES))
    sequences = [Continuation(prompt, 1 + ANSWER_TOKENS) for prompt in prompts]
    arrivals = [time.perf_counter() for _ in generate_many(engine, sequences)]
    return SEQUENCES * ANSWER_TOKENS / (arrivals[-1] - arrivals[SEQUENCES - 1])


def _command(args: argparse.Namespace, *words: str, checkout: Path = HERE) -> list[str]:
    """Version 0.1 has the package `app`, which Python takes from the folder that it starts in."""
    package = "heedmap" if (checkout / ".ci" / "src").exists() else "app"
    usual = ["--model", args.model, "--backend", "cpu", "--precision", args.precision]
    return [sys.executable, "-m", package, words[0], *usual, *words[1:]]


def _heedmap(args: argparse.Namespace, *words: str, checkout: Path = HERE) -> str:
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve() / ".ci" / "src")}
    return _output(_command(args, *words, checkout=checkout), cwd=checkout, env=environment)


def _output(command: list[str], **where: Any) -> str:
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **where)
    if result.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr}")
    return str(result.stdout)


def _threads() -> str:
    return str(len(os.sched_getaffinity(0)))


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
