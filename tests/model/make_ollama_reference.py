"""Regenerate ollama_reference.json. With `ollama serve` running, from the root:

python -m tests.model.make_ollama_reference
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.engine.small_models import save_with_tokenizer
from tests.model.gguf_files import SMALL, write_gguf
from tests.model.ollama_files import CHATS, MESSAGES, RENDERERS, SYSTEM, TEMPLATES

NAME = "heedmap-reference"
ADDRESS = f"http://{os.environ.get('OLLAMA_HOST', '127.0.0.1:11434')}/api/chat"


def prompts(weights, wording, with_defaults, think=False):
    lines = [f"FROM {weights}", wording]
    if with_defaults:
        lines += [f"SYSTEM {SYSTEM}", *(f"MESSAGE {m['role']} {m['content']}" for m in MESSAGES)]
    (modelfile := weights.with_name("Modelfile")).write_text("\n".join(lines), encoding="utf-8")
    subprocess.run(["ollama", "create", NAME, "-f", modelfile], check=True, capture_output=True)
    asked = {"model": NAME, "think": think, "truncate": False, "_debug_render_only": True}
    replies = {
        name: httpx.post(ADDRESS, json=asked | {"messages": chat}, timeout=60).json()
        for name, chat in CHATS.items()
    }
    return {name: reply["_debug_info"]["rendered_template"] for name, reply in replies.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        save_with_tokenizer(folder := Path(scratch, "model"), SMALL["llama"])
        weights = write_gguf(folder, Path(scratch, "model.gguf"))
        reference = {
            name: {
                kind: prompts(weights, f'TEMPLATE """{template}"""', kind == "defaults")
                for kind in ("plain", "defaults")
            }
            for name, template in TEMPLATES.items()
        }
        for name in RENDERERS:
            wording = (
                f"RENDERER {name}\nPARSER {name.removesuffix('-small').removesuffix('-large')}"
            )
            thinks = name != "qwen3-vl-instruct"
            reference[name] = {
                "plain": prompts(weights, wording, False, thinks),
                "defaults": prompts(weights, wording, True, name.endswith("thinking")),
            }
    subprocess.run(["ollama", "rm", NAME], check=True, capture_output=True)
    Path(__file__).with_name("ollama_reference.json").write_text(json.dumps(reference) + "\n")
