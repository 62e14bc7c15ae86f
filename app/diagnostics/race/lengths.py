"""Figures that only a fresh process can give: the time to start, and peaks of memory."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from heedmap.diagnostics.race.child import Child
from heedmap.diagnostics.race.jobs import ANSWER_TOKENS
from heedmap.diagnostics.race.result import Length
from heedmap.engine.engine import Engine
from heedmap.engine.experiments import Base, score_prompts
from heedmap.engine.generation import generate
from heedmap.errors import Check
from heedmap.runs.model import ModelOptions, load_model


def time_start(folder: Path, backend: str, check: Check) -> float:
    """Seconds from the command to its first token."""
    command = [*_fresh("heedmap.cli.main", "main"), "run", "Say hello.", "--max-tokens", "1"]
    command += ["--no-steer", "--model", str(folder), "--backend", backend]
    started = time.perf_counter()
    with Child("heedmap run", command, check) as child:
        child.read_line()
        return time.perf_counter() - started


def measure_length(folder: Path, backend: str, tokens: int, check: Check) -> Length:
    with Child(f"The run of {tokens:,} tokens", _fresh(__name__, "serve"), check) as child:
        child.send({"folder": str(folder), "backend": backend, "tokens": tokens})
        return Length(**child.receive())


def serve() -> None:
    """The child's half of `measure_length`."""
    request = json.loads(input())
    engine = load_model(ModelOptions(request["folder"], request["backend"])).engine
    loading_peak = _peak_bytes()
    # On a GPU the first round compiles kernels and grows buffers, and the second binds those.
    for seed in range(3 if engine.backend.is_gpu else 1):
        length = _measure(engine, request["tokens"], seed, loading_peak)
    print(json.dumps(asdict(length)))


def _fresh(module: str, function: str) -> list[str]:
    """With -P, no file in the current folder can stand in for a module."""
    return [sys.executable, "-P", "-c", f"from {module} import {function}; {function}()"]


def _measure(engine: Engine, tokens: int, seed: int, loading_peak: int | None) -> Length:
    ids = np.random.default_rng(seed).integers(engine.config.vocabulary, size=tokens)
    prompt = tuple(ids.tolist())
    engine.forget()
    answer, arrivals = [], []
    started = time.perf_counter()
    for step in generate(engine, prompt, ANSWER_TOKENS):
        arrivals.append(time.perf_counter())
        answer.append(step.choice.id)
    answered = time.perf_counter()
    shorter = prompt[: tokens // 2] + prompt[tokens // 2 + 1 :]
    list(score_prompts(engine, Base(prompt, tuple(answer)), [shorter]))
    kept = engine.cache.activations()
    return Length(
        tokens=tokens,
        first_token_seconds=arrivals[0] - started,
        tokens_per_second=(len(arrivals) - 1) / (arrivals[-1] - arrivals[0]),
        removal_seconds=time.perf_counter() - answered,
        weight_bytes=engine.backend.resident_bytes,
        device_bytes=getattr(engine.backend, "working_bytes", 0),
        kept_bytes=kept.queries.nbytes + kept.keys.nbytes + kept.value_norms.nbytes,
        loading_peak_bytes=loading_peak,
        peak_bytes=_peak_bytes(),
    )


def _peak_bytes() -> int | None:
    """Linux's own count: the portable `getrusage` would include the parent's peak."""
    status = Path("/proc/self/status")
    lines = status.read_text(encoding="utf-8").splitlines() if status.exists() else []
    return next((int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM")), None)
