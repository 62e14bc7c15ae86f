"""Regenerate gguf_reference.json. With llama.cpp's programs on the PATH, from the root:

python -m tests.model.make_gguf_reference
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as Type

from heedmap.model.hub import CPU_DEFAULT, locate
from tests.engine.small_models import save_with_tokenizer
from tests.model.gguf_files import (
    MARKED,
    PROMPT,
    SMALL,
    TEXTS,
    VOCABULARIES,
    write_gguf,
    write_vocabulary,
)

CHAT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n<|im_start|>user\nExplain gravity simply.<|im_end|>\n<|im_start|>assistant\n"
)
EXACT = ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32", "--threads", "1"]


def output(*command, text=""):
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return done.stdout.decode(errors="replace")


def ids(path, text):
    options = ["--ids", "--stdin", "--no-escape", "--log-disable"]
    return json.loads(output("llama-tokenize", "-m", path, *options, text=text))


def last_logits(scratch, name):
    save_with_tokenizer(scratch / name, SMALL[name])
    path = write_gguf(scratch / name, scratch / f"{name}.gguf")
    saving = ["--save-logits", "--logits-output-dir", scratch]
    output("llama-debug", "-m", path, "-p", PROMPT, *saving, *EXACT)
    logits = np.fromfile(scratch / f"llamacpp-{name}.bin", np.float32)
    return [round(logit, 4) for logit in logits[::8].tolist()]


def smol(scratch, kind):
    path = write_gguf(locate(CPU_DEFAULT).folder, scratch / "smol.gguf", kind, "smollm")
    greedy = ["--temp", "0", "-n", "16", "-c", "256", "-no-cnv", "--no-display-prompt"]
    answer = output("llama-completion", "-m", path, "-p", CHAT, *greedy, *EXACT)
    return {"prompt_ids": ids(path, CHAT), "answer": answer.rstrip("\n")}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        vocabularies = {
            name: write_vocabulary(scratch / f"v-{name}", name) for name in VOCABULARIES
        }
        reference = {
            "logits": {name: last_logits(scratch, name) for name in SMALL},
            "ids": {name: [ids(at, text) for text in TEXTS] for name, at in vocabularies.items()},
            "marked": {name: ids(vocabularies[name], MARKED) for name in ("phi3", "gemma4")},
            "smol": {kind.name: smol(scratch, kind) for kind in (Type.F16, Type.Q8_0)},
        }
    Path(__file__).with_name("gguf_reference.json").write_text(json.dumps(reference) + "\n")
