"""Training tokens a second, beside eager PyTorch in float32. docs/training.md has the figures.

    pip install -e '.[race]' && python -m benchmarks.training_speed [--backend NAME] [SHAPE ...]

Both sides start from the same weights and take the same steps, in turns, so that whatever else the
machine does slows both. PyTorch runs transformers' model, with fused attention and fused AdamW.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from heedmap.arrays import Ints
from heedmap.engine.backends import BackendChoice, open_trainer
from heedmap.engine.trainer import AdamW, Examples
from heedmap.model.synthetic import RandomTensors

Step = Callable[[Ints], float]
"""Trains on [sequence, position + 1] tokens, and returns the loss."""

_OPTIMISER = AdamW()
_RATE = 1e-4
_TURNS = 7
_TURN_SECONDS = 0.3
_WARM_STEPS = 3
_LOSS_TOLERANCE = 1e-3
_NO_SPECIAL_TOKENS = {"bos_token_id": None, "eos_token_id": None}


@dataclass(frozen=True)
class TrainingJob:
    fields: dict[str, Any]  # of config.json
    batch: int
    context: int


def _gpt2(layers: int, heads: int, width: int, vocabulary: int, positions: int) -> dict[str, Any]:
    """With the exact GELU, as nanoGPT has it."""
    sizes = {"n_layer": layers, "n_head": heads, "n_embd": width, "vocab_size": vocabulary}
    sizes["n_positions"] = positions
    return {"model_type": "gpt2", "activation_function": "gelu", **sizes, **_NO_SPECIAL_TOKENS}


def _llama(layers: int, heads: int, width: int, mlp_width: int, vocabulary: int) -> dict[str, Any]:
    return {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "hidden_size": width,
        "intermediate_size": mlp_width,
        "vocab_size": vocabulary,
        "max_position_embeddings": 1024,
        "tie_word_embeddings": True,
    }


JOBS = {
    "small-gpt2": TrainingJob(_gpt2(4, 4, 128, 65, 64), batch=12, context=64),
    "small-llama": TrainingJob(_llama(4, 4, 128, 344, 65), batch=12, context=64),
    "large-gpt2": TrainingJob(_gpt2(12, 12, 768, 50_257, 512), batch=16, context=512),
    "large-llama": TrainingJob(_llama(12, 12, 768, 2048, 32_000), batch=16, context=512),
}


def pytorch_step(tensors: RandomTensors, device: str) -> Step:
    with tempfile.TemporaryDirectory() as folder:
        tensors.save(Path(folder))
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device)
    model.eval()  # no dropout
    optimiser = torch.optim.AdamW(
        model.parameters(),
        _RATE,
        (_OPTIMISER.beta1, _OPTIMISER.beta2),
        _OPTIMISER.epsilon,
        _OPTIMISER.weight_decay,
        fused=True,
    )

    def step(tokens: Ints) -> float:
        ids = torch.from_numpy(tokens).to(device)
        logits = model(ids[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), _OPTIMISER.clip)
        optimiser.step()
        return float(loss.item())

    return step


def compare(name: str, backend: BackendChoice) -> str:
    """A row of the table."""
    job = JOBS[name]
    tensors = RandomTensors(job.fields, dtype=np.float32)
    trainer = open_trainer(tensors, backend, _OPTIMISER)
    sides: list[Step] = [
        lambda tokens: trainer.step([Examples(tokens[:, :-1], tokens[:, 1:])], _RATE).loss,
        pytorch_step(tensors, "cuda" if trainer.backend == "wgsl" else "cpu"),
    ]
    generator = np.random.default_rng(0)

    def take_turn(steps: int) -> list[float]:
        """Each side's seconds for a step."""
        shape = (steps, job.batch, job.context + 1)
        batches = list(generator.integers(tensors.config.vocabulary, size=shape))
        seconds, (ours, theirs) = zip(*(_time(step, batches) for step in sides), strict=True)
        if abs(ours - theirs) > _LOSS_TOLERANCE * theirs:
            raise SystemExit(f"{name}: the losses differ, {ours} against PyTorch's {theirs}.")
        return list(seconds)

    take_turn(_WARM_STEPS)
    steps = max(1, round(_TURN_SECONDS / max(take_turn(1))))
    turns = [take_turn(steps) for _ in range(_TURNS)]
    ours, theirs = job.batch * job.context / np.median(turns, axis=0)
    ratios = [their_seconds / seconds for seconds, their_seconds in turns]
    ratio = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
    return (
        f"| {name} | {trainer.backend}, {trainer.adapter} | {ours:,.0f} | {theirs:,.0f} | {ratio} |"
    )


def _time(step: Step, batches: Sequence[Ints]) -> tuple[float, float]:
    """The median seconds of a step, and the last loss."""
    seconds = []
    for tokens in batches:
        start = time.perf_counter()
        loss = step(tokens)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), loss


def main() -> None:
    parser = argparse.ArgumentParser(description="Training tokens a second, beside PyTorch.")
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(JOBS))
    parser.add_argument("--backend", choices=get_args(BackendChoice), default="auto")
    arguments = parser.parse_args()
    if unknown := set(arguments.shapes) - set(JOBS):
        parser.error(f"there is no shape {min(unknown)}; choose from {', '.join(JOBS)}")
    size = "large" if torch.cuda.is_available() else "small"
    print("| Shape | Back end | Tokens/s | PyTorch | Ratio |\n|---|---|---|---|---|")
    for name in arguments.shapes or [name for name in JOBS if name.startswith(size)]:
        print(compare(name, arguments.backend), flush=True)


if __name__ == "__main__":
    main()
