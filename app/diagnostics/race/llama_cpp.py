"""llama.cpp's own benchmark, on a GGUF file of the same model."""

from pathlib import Path

from heedmap.diagnostics.race.child import Child
from heedmap.errors import Check


def time_llama_cpp(gguf: Path, prompt: int, answer: int, check: Check) -> tuple[float, float]:
    """Seconds for the prompt, and tokens a second from an empty context. It warms up by itself."""
    command = ["llama-bench", "-m", str(gguf), "-p", str(prompt), "-n", str(answer)]
    command += ["-r", "1", "-o", "jsonl"]
    with Child("llama-bench", command, check) as child:
        reading, writing = child.receive(), child.receive()
    return reading["avg_ns"] / 1e9, writing["avg_ts"]
