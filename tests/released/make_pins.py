"""Writes tests/data/released with the released commit, e34fd7e. The pins are never rewritten.

python -m tests.released.make_pins CHECKOUT_OF_THAT_COMMIT
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.released.cases import COMMANDS, PINS, arguments

# The same model as the tiny_folder fixture.
_RELEASED = """
import json, sys
from pathlib import Path
from app.analysis.alignment import common_subsequence
from app.cli.main import main
from app.model.hub import locate
from app.model.synthetic import SHAPES, RandomTensors

commands, sequences = json.load(sys.stdin)
shape = SHAPES["small-llama"] | {"vocab_size": 49_152, "max_position_embeddings": 2048}
RandomTensors(shape).save(Path("tiny"))
source = locate("HuggingFaceTB/SmolLM2-135M-Instruct").folder
for name in ("tokenizer.json", "tokenizer_config.json"):
    Path("tiny", name).write_bytes((source / name).read_bytes())
assert not any(map(main, commands))
print(json.dumps([[a, b, common_subsequence(a, b)] for a, b in sequences], separators=",:"))
"""


def main(checkout):
    PINS.mkdir(exist_ok=True)
    commands = [arguments(name, "tiny", PINS) for name in COMMANDS]
    commands[-1] += ["--save", str(PINS / "everything-v1.heed")]
    draw = random.Random(0)
    sequences = [[draw.choices(range(4), k=draw.randrange(12)) for _ in "ab"] for _ in range(200)]
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output(
            [sys.executable, "-c", _RELEASED],
            input=json.dumps([commands, sequences]).encode(),
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(Path(checkout).resolve())},
        )
    (PINS / "alignments.json").write_bytes(printed.splitlines()[-1] + b"\n")


if __name__ == "__main__":
    main(sys.argv[1])
