"""Runs `heedmap train` as a user would, and prints how well it learnt, as Markdown."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

NANOGPT_BUDGET = {"layers": 4, "heads": 4, "width": 128, "context": 64, "batch": 12, "steps": 2000}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.learning", description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument(
        "--shakespeare",
        type=Path,
        metavar="FILE",
        help="learn char-rnn's tinyshakespeare with nanoGPT's CPU budget, and not the lesson",
    )
    args = parser.parse_args()
    if args.shakespeare:
        budget = [f"--{name}={value}" for name, value in NANOGPT_BUDGET.items()]
        runs = {"Shakespeare": [str(args.shakespeare), "--tokenizer=chars", *budget]}
    else:
        lesson = "--lesson=induction"
        runs = {"The lesson": [lesson], "With one layer": [lesson, "--layers=1"]}
    print("| Run | Seed | Validation loss | Induction score | Seconds | On |")
    print("|---|---|---|---|---|---|")
    for name, options in runs.items():
        for seed in args.seeds:
            report, seconds = train(*options, f"--seed={seed}", f"--backend={args.backend}")
            score = "" if report["induction_score"] is None else f"{report['induction_score']:.2f}"
            loss, place = report["validation_loss"], f"{report['adapter']} ({report['backend']})"
            print(f"| {name} | {seed} | {loss:.3f} | {score} | {seconds:.1f} | {place} |")


def train(*options: str) -> tuple[dict[str, Any], float]:
    """The command's JSON, and the seconds from its start to its exit."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "heedmap", "train", *options, "--out", folder, "--json"]
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout), time.perf_counter() - started


if __name__ == "__main__":
    main()
