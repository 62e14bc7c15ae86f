"""Each newer family at a published shape, with seeded random weights, against transformers.

    python -m benchmarks.families [NAME ...]

It needs the `race` extra and a CUDA GPU with 32 GB. Agreement is with transformers in float32, and
decoding is timed against its `generate` in bfloat16.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from heedmap.engine.backends import load_engine
from heedmap.engine.engine import Engine
from heedmap.engine.generation import generate
from heedmap.errors import never_cancel
from heedmap.model.checkpoint import Checkpoint
from heedmap.ops.batch import Batch, Branch

LENGTH, STEPS, DELETED = 700, 8, (3, 350, 680)
DECODED = 48


def _shape(layers: int, width: int, mlp: int, heads: int, kv_heads: int, **rest: Any) -> Any:
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": mlp}
    return sizes | {"num_attention_heads": heads, "num_key_value_heads": kv_heads, **rest}


_VISION = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_hidden_layers": 1}
_VISION |= {"num_heads": 1, "num_attention_heads": 1}
_TIED = {"tie_word_embeddings": True}
_QWEN35 = {"head_dim": 256, "rope_theta": 1e7, **_TIED}
_LONGROPE = {"type": "longrope", "short_factor": [1.0] * 48, "long_factor": [8.0] * 48}
_GEMMA4_LAYERS = (["sliding_attention"] * 4 + ["full_attention"]) * 7
SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "gemma-2-2b": ("Gemma2ForCausalLM", _shape(26, 2304, 9216, 8, 4)),
    "gemma-3-4b": (
        "Gemma3ForConditionalGeneration",
        {
            "text_config": _shape(34, 2560, 10240, 8, 4, sliding_window=1024),
            "vision_config": _VISION,
        },
    ),
    "qwen3-vl-2b": (
        "Qwen3VLForConditionalGeneration",
        {"text_config": _shape(28, 2048, 6144, 16, 8), "vision_config": _VISION, **_TIED},
    ),
    "smollm3-3b": ("SmolLM3ForCausalLM", _shape(36, 2048, 11008, 16, 4, rope_theta=5e6)),
    "phi-4-mini": (
        "Phi3ForCausalLM",
        _shape(32, 3072, 8192, 24, 8, vocab_size=200_064, partial_rotary_factor=0.75, **_TIED)
        | {"max_position_embeddings": 131_072, "rope_scaling": _LONGROPE},
    ),
    "gemma-4-e2b": (
        "Gemma4ForCausalLM",
        _shape(35, 1536, 6144, 8, 1, num_kv_shared_layers=20, use_double_wide_mlp=True)
        | {"layer_types": _GEMMA4_LAYERS, "final_logit_softcapping": 30.0},
    ),
    "qwen3.5-0.8b": (
        "Qwen3_5ForCausalLM",
        _shape(24, 1024, 3584, 8, 2, linear_num_value_heads=16, **_QWEN35),
    ),
    "qwen3.5-4b": ("Qwen3_5ForCausalLM", _shape(32, 2560, 9216, 16, 4, **_QWEN35)),
}


def build(
    name: str, folder: Path, device: str = "cuda", backend: Any = "wgsl"
) -> tuple[Any, Engine]:
    """The same model in transformers, and in Heedmap from the files that transformers saved."""
    kind = getattr(transformers, SHAPES[name][0])
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    with torch.device(device):
        model = kind(kind.config_class(**SHAPES[name][1])).eval()
    # transformers' own start leaves maps and distributions nearly flat, which hides faults.
    for key, tensor in model.named_parameters():
        if tensor.ndim == 2:
            tensor.normal_(0, 1.5 / tensor.shape[1] ** 0.5)
        elif key.endswith("norm.weight"):
            tensor += (torch.rand_like(tensor) - 0.5) / 2
            if name.startswith("gemma-4") and key.endswith("k_norm.weight"):
                tensor /= 12  # Its scores have no other scale.
        elif key.endswith("dt_bias"):
            tensor.uniform_(-8, -2)
        tensor.data = tensor.data.bfloat16()
    model.save_pretrained(folder)
    return model, load_engine(Checkpoint(folder), backend)


def agreement(model: Any, engine: Engine) -> str:
    """The largest gaps over a prompt, the decoding steps after it, and three deletions."""
    ids = np.random.default_rng(0).integers(10, engine.config.vocabulary // 2, size=LENGTH).tolist()
    model.float().set_attn_implementation("eager")

    def theirs(ids: list[int], **options: Any) -> tuple[Any, Any]:
        result = model(torch.tensor([ids], device=model.device), use_cache=False, **options)
        return result.logits[0, -STEPS:].log_softmax(-1).cpu().numpy(), result.attentions

    logprobs, maps = theirs(ids, output_attentions=True)
    read = np.stack([one[0, :, -1].cpu().numpy() for one in maps if one is not None])
    engine.rewind([], LENGTH, frozenset())
    passes = [
        engine.extend(ids[:stop], never_cancel, targets=(0,), keep_logits=True)
        for stop in range(LENGTH - STEPS + 1, LENGTH + 1)
    ]
    logits = np.array([one.logits[0, 0] for one in passes if one.logits is not None])
    logprob_gap = np.abs(torch.tensor(logits).log_softmax(-1).numpy() - logprobs).max()
    rows = passes[-1].attention, engine.cache.activations().row(LENGTH - 1)
    attention_gap = max(np.abs(row - read).max() for row in rows)

    branches = tuple(Branch(tuple(ids[at + 1 :]), at) for at in DELETED)
    batch = Batch(branches, (0,) * STEPS, engine.cache.residual(LENGTH - STEPS, LENGTH))
    scores = engine.run(batch, never_cancel).scores
    assert scores
    without = np.array([theirs(ids[:at] + ids[at + 1 :])[0] for at in DELETED])
    kl = (np.exp(logprobs) * (logprobs - without)).sum(axis=-1)
    share = (np.abs(scores.kl - kl) / (0.002 + 0.01 * kl)).max()
    return (
        f"log-probabilities within {logprob_gap:.1e}, attention {attention_gap:.1e}, and KL after "
        f"deleting (up to {kl.max():.2f}) within {share:.1%} of the allowed 0.002 + 1%"
    )


def decoding(model: Any, engine: Engine) -> str:
    """Greedy, after 64 tokens. Heedmap also hands back every head's attention at each step."""
    prompt = list(range(10, 74))
    model.bfloat16().set_attn_implementation("sdpa" if model._supports_sdpa else "eager")

    # cuDNN's attention builds a plan for each new length, which would slow every step severalfold.
    torch.backends.cuda.enable_cudnn_sdp(False)

    def theirs(count: int) -> None:
        given = torch.tensor([prompt], device=model.device)
        model.generate(given, min_new_tokens=count, max_new_tokens=count, do_sample=False).cpu()

    def ours(count: int) -> None:
        engine.forget()
        for _ in generate(engine, prompt, count):
            pass

    fast, slow = _tokens_per_second(ours), _tokens_per_second(theirs)
    return f"{fast:.0f} tokens/s against {slow:.0f}: {fast / slow:.1f}×"


def _tokens_per_second(write: Callable[[int], None]) -> float:
    """The time for one token is taken off, since that is the prompt's."""
    seconds = []
    for count in (DECODED + 1, 1, DECODED + 1):  # The first warms up.
        started = time.perf_counter()
        write(count)
        seconds.append(time.perf_counter() - started)
    return DECODED / (seconds[2] - seconds[1])


def main() -> None:
    for name in sys.argv[1:] or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            both = build(name, Path(folder))
            print(f"{name}: {agreement(*both)}; {decoding(*both)}", flush=True)


if __name__ == "__main__":
    main()
