"""Times the real window. Each part runs in a process of its own.

xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python -m benchmarks.window [PART ...]
QT_QPA_PLATFORM=offscreen .venv/bin/python -m benchmarks.window edits decoding --model random
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.window import memory, monkey, repaint, waiting
from benchmarks.window.random_model import write_random_model
from heedmap.model.hub import BUILT_IN, CPU_DEFAULT

RANDOM = "random"
# Each with the model that it takes unless it is given one.
PARTS = {
    "start": (waiting.start, CPU_DEFAULT),
    "repaint": (repaint.repaint, RANDOM),
    "edits": (waiting.edits, CPU_DEFAULT),
    "decoding": (waiting.decoding, CPU_DEFAULT),
    "cancels": (waiting.cancels, CPU_DEFAULT),
    "memory": (memory.peak, CPU_DEFAULT),
    "200-edits": (memory.many_edits, BUILT_IN),
    "monkey": (monkey.long_run, BUILT_IN),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.window", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    add("--model", help=f"{RANDOM} is seeded random weights of Qwen2.5-0.5B's shape")
    add("--backend", default="auto")
    add("--tokens", type=int, nargs="*", help="lengths of the long prompts, for edits and memory")
    add("--repetitions", type=int, default=5)
    add("--steps", type=int, default=3000, help="of the monkey")
    add("--seed", type=int, default=0, help="of the monkey")
    add("--alone", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    if args.alone:
        part, args.model = args.alone
        PARTS[part][0](args)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "qwen2.5-0.5b-shape"
        for part in args.parts or PARTS:
            model = args.model or PARTS[part][1]
            if model == RANDOM and not folder.exists():
                write_random_model(folder)
            alone = "--alone", part, str(folder) if model == RANDOM else model
            if status := subprocess.call(
                [sys.executable, "-m", __package__, *sys.argv[1:], *alone]
            ):
                sys.exit(status)


if __name__ == "__main__":
    main()
