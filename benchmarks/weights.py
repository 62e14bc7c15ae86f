"""Rounded weights and large models: `python -m benchmarks.weights --help`.

The sides of each ratio take turns within one run. It needs Linux.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from benchmarks.random_words import write_tokenizer
from heedmap.cpu import weights as cpu_weights
from heedmap.diagnostics.race import ours
from heedmap.diagnostics.race.jobs import every_wording, make_jobs
from heedmap.errors import never_cancel
from heedmap.explain.why import WhyQuestion
from heedmap.model.hub import CPU_DEFAULT
from heedmap.model.matrix import PRECISIONS
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation

HERE = Path(__file__).parents[1]
_QWEN3 = {
    "model_type": "qwen3",
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151_936,
    "max_position_embeddings": 40_960,
    "rope_theta": 1e6,
}
QWEN3_4B = _QWEN3 | {"hidden_size": 2560, "intermediate_size": 9728, "tie_word_embeddings": True}
QWEN3_8B = _QWEN3 | {"hidden_size": 4096, "intermediate_size": 12288, "tie_word_embeddings": False}
QUESTIONS = (
    "Which ocean lies between Africa and Australia?",
    "Name a fruit that is yellow and sour.",
    "Tom has a red bike and Ann has a green one. What colour is Ann's bike?",
    "Is this review positive or negative? The soup was cold and the waiter was rude.",
    "Translate into French: the cat sleeps.",
    "Give one tip for sleeping better.",
)

Figures = Iterator[tuple[str, float]]


def main() -> None:
    measures = {one.__name__: one for one in (reruns, verdicts, first_why)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--model", default=CPU_DEFAULT, help="for reruns and verdicts")
    parser.add_argument("--against", type=Path, help="another version's checkout, for first_why")
    parser.add_argument("--folder", type=Path, help="where first_why keeps its 16 GB of weights")
    parser.add_argument("--words", type=int, default=32, help="in first_why's prompt")
    parser.add_argument("--repetitions", type=int, default=5)
    args = parser.parse_args()
    for name in args.measures:
        samples = defaultdict(list)
        for label, value in measures[name](args):
            samples[label].append(value)
        for label, values in samples.items():
            spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
            print(f"{label}: {statistics.median(values):.3g}{spread}", flush=True)


def reruns(args: argparse.Namespace) -> Figures:
    """On the CPU: the race's prompt without each of its words, with 32 answer tokens held."""
    models = {one: load_model(ModelOptions(args.model, "cpu", one)) for one in PRECISIONS}
    for job in make_jobs(models["full"].tokenizer, args.repetitions):
        job, seconds = replace(job, removals=job.removals[::2]), {}
        held = ours.answer(models["full"], job.prompt, never_cancel).run.base.answer
        for precision, model in models.items():
            run = answer(model, Request(job.prompt, answer=held))
            seconds[precision] = ours.steer(model, run, job, never_cancel)[0]
            yield f"reruns at {precision}, s", seconds[precision]
        for precision in PRECISIONS[1:]:
            yield f"{precision}, times as fast as full", seconds["full"] / seconds[precision]


def verdicts(args: argparse.Namespace) -> Figures:
    """What integer products change in a finding at q8, beside what q8's weights change."""
    models = {"q8 in integers": load_model(ModelOptions(args.model, "cpu", "q8"))}
    vars(cpu_weights)["INTEGER_PRODUCTS"] = False
    models["q8 in floats"] = load_model(ModelOptions(args.model, "cpu", "q8"))
    models["full"] = load_model(ModelOptions(args.model, "cpu"))
    gaps, changed = defaultdict(list), defaultdict(list)
    for text in QUESTIONS:
        request = Request(Conversation.of(text), 12)
        own = answer(models["full"], request)
        point = WhyQuestion().finding(WhyQuestion(check=0).finish(models["full"], own))
        assert point
        question, findings = WhyQuestion(point.why.subject.tokens), []
        for model in models.values():
            run = answer(model, replace(request, answer=own.base.answer))
            findings.append(question.finding(question.finish(model, run)))
        for name, found in zip(list(models)[1:], findings[1:], strict=True):
            assert found and findings[0]
            for one, other in zip(findings[0].words, found.words, strict=True):
                if one.effect is not None and other.effect is not None:
                    gaps[name].append(abs(one.effect - other.effect) / found.judge.noise_floor)
                    changed[name].append(one.verdict != other.verdict)
    for name in gaps:
        yield f"against {name}, words compared", len(gaps[name])
        yield f"against {name}, verdicts changed", sum(changed[name])
        yield f"against {name}, median change of an effect ÷ noise", statistics.median(gaps[name])
        yield f"against {name}, largest change of an effect ÷ noise", max(gaps[name])


def first_why(args: argparse.Namespace) -> Figures:
    """The whole command on a GPU at Qwen3-8B's shape, with its files in the system's cache.

    Heedmap's own cache is empty each time, so it also checks the GPU and takes the files' digest.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        if not (folder / "config.json").exists():
            with ProcessPoolExecutor(1) as apart:  # A command's peak would count this one's.
                apart.submit(_write_checkpoint, QWEN3_8B, folder).result()
        for _ in range(args.repetitions):
            for precision in ("full", "q4"):
                words = ["why", _text(args.words), "--model", str(folder), "--backend", "wgsl"]
                words += ["--precision", precision, "--json"]
                seconds, peak = _time_command(HERE, words)
                yield from ((f"{precision}, s", seconds), (f"{precision}, peak GB", peak))
                if args.against:
                    theirs, peak = _time_command(args.against, words)
                    yield f"{precision} against, s", theirs
                    yield f"{precision} against, peak GB", peak
                    yield f"{precision}, times as fast", theirs / seconds


def _text(words: int) -> str:
    return " ".join(islice(cycle(" ".join(every_wording()).split()), words))


def _time_command(checkout: Path, words: list[str]) -> tuple[float, float]:
    """Its seconds, and its peak of resident gigabytes. Version 0.1 has the package `app`."""
    source = checkout.resolve() / ".ci" / "src"
    paths = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "heedmap" if source.exists() else "app", *words]
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"PYTHONPATH": paths, "HEEDMAP_CACHE_DIR": cache}
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, cwd=checkout, env=variables
        ) as why:
            _, status, usage = os.wait4(why.pid, 0)
    if status:
        raise SystemExit(f"`why` failed in {checkout}.")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def _write_checkpoint(fields: dict[str, Any], folder: Path) -> None:
    """In five shards, as published. Its matrices share their random numbers, to save minutes."""
    small = SHAPES["small-qwen3"] | {"tie_word_embeddings": False, "head_dim": 16}
    small["num_hidden_layers"] = fields["num_hidden_layers"]
    sizes = {72: fields["hidden_size"], 200: fields["intermediate_size"], 331: fields["vocab_size"]}
    for heads, name in ((1, ""), (2, "num_key_value_heads"), (6, "num_attention_heads")):
        sizes[16 * heads] = fields["head_dim"] * fields.get(name, 1)
    tensors, random = RandomTensors(small).to_dict(), RandomTensors(fields)
    shapes = {name: tuple(sizes[size] for size in one.shape) for name, one in tensors.items()}
    numbers = np.resize(random.read("", (4099, 4111)), max(map(math.prod, shapes.values())) + 9999)
    shards = {name: f"model-{at % 5}.safetensors" for at, name in enumerate(shapes)}
    values = {
        name: random.read(name, shape)
        if len(shape) == 1
        else numbers[at:][: math.prod(shape)].reshape(shape)
        for at, (name, shape) in enumerate(shapes.items())
    }
    folder.mkdir(parents=True, exist_ok=True)
    for file in set(shards.values()):
        save_file({name: values[name] for name in values if shards[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": shards}), "utf-8"
    )
    write_tokenizer(folder, fields["vocab_size"], every_wording())
    (folder / "config.json").write_text(json.dumps(fields), "utf-8")


if __name__ == "__main__":
    main()
