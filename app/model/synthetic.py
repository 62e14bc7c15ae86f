"""Models with seeded random weights, for checks and races that need no download."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray
from safetensors.numpy import save_file

from heedmap.arrays import Floats
from heedmap.model.families import FAMILIES, read_config
from heedmap.model.matrix import Matrix
from heedmap.model.weights import load_weights
from heedmap.progress import SILENT, Reporter

_SMALL_LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 72,
    "intermediate_size": 200,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "vocab_size": 331,
    "max_position_embeddings": 512,
    "tie_word_embeddings": True,
}

# The config.json of each. No width of a small one divides a kernel's tile.
SHAPES: dict[str, dict[str, Any]] = {
    "qwen2.5-0.5b": {
        "model_type": "qwen2",
        "num_hidden_layers": 24,
        "hidden_size": 896,
        "intermediate_size": 4864,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
        "vocab_size": 151_936,
        "max_position_embeddings": 32_768,
        "rope_theta": 1e6,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": True,
    },
    "smollm2-135m": {
        "model_type": "llama",
        "num_hidden_layers": 30,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "vocab_size": 49_152,
        "max_position_embeddings": 8192,
        "rope_theta": 1e5,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    },
    "gpt2": {
        "model_type": "gpt2",
        "n_embd": 768,
        "n_layer": 12,
        "n_head": 12,
        "n_positions": 1024,
        "vocab_size": 50_257,
    },
    "small-llama": _SMALL_LLAMA,
    "small-llama3": _SMALL_LLAMA
    | {
        "tie_word_embeddings": False,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_theta": 500.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "small-qwen2": _SMALL_LLAMA
    | {"model_type": "qwen2", "hidden_size": 168, "num_attention_heads": 14, "rope_theta": 1e6},
    "small-qwen3": _SMALL_LLAMA | {"model_type": "qwen3", "head_dim": 40},
    "small-mistral": _SMALL_LLAMA | {"model_type": "mistral", "sliding_window": 19},
    "small-gemma3": _SMALL_LLAMA
    | {
        "model_type": "gemma3_text",
        "num_hidden_layers": 3,
        "head_dim": 20,
        "query_pre_attn_scalar": 28,
        "sliding_window": 11,
        "sliding_window_pattern": 2,
        "rope_theta": 2000.0,
        "rope_local_base_freq": 100.0,
        "rope_scaling": {"rope_type": "linear", "factor": 4.0},
    },
    "small-gemma4": _SMALL_LLAMA
    | {
        "model_type": "gemma4_text",
        "num_hidden_layers": 3,
        "layer_types": ["sliding_attention", "full_attention", "full_attention"],
        "num_kv_shared_layers": 1,
        "head_dim": 12,
        "global_head_dim": 20,
        "sliding_window": 11,
        "hidden_size_per_layer_input": 20,
        "vocab_size_per_layer_input": 331,
        "final_logit_softcapping": 4.0,
    },
    "small-qwen3.5": _SMALL_LLAMA
    | {
        "model_type": "qwen3_5_text",
        "full_attention_interval": 2,
        "head_dim": 40,
        "linear_num_key_heads": 6,
        "linear_key_head_dim": 12,
        "linear_num_value_heads": 12,
        "linear_value_head_dim": 20,
    },
    "small-neox": {
        "model_type": "gpt_neox",
        "num_hidden_layers": 2,
        "hidden_size": 72,
        "intermediate_size": 200,
        "num_attention_heads": 3,
        "vocab_size": 331,
        "max_position_embeddings": 512,
        "rotary_pct": 0.25,
        "rotary_emb_base": 300,
    },
    "small-gpt2": {
        "model_type": "gpt2",
        "n_layer": 2,
        "n_embd": 60,
        "n_head": 3,
        "vocab_size": 331,
        "n_positions": 512,
    },
}


class RandomTensors:
    """Each tensor depends only on the seed and its name, so any reading order gives the same."""

    def __init__(
        self, fields: Mapping[str, Any], seed: int = 0, dtype: DTypeLike = ml_dtypes.bfloat16
    ) -> None:
        self.fields = dict(fields)
        self.config = read_config(fields)
        self._seed = seed
        self._dtype = dtype

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        generator = np.random.default_rng([self._seed, zlib.crc32(name.encode())])
        values = generator.random(shape, dtype=np.float32)
        values -= 0.5
        if len(shape) == 2:
            # This spread keeps activations near 1 and attention far from uniform.
            values *= 5 / np.float32(np.sqrt(self.config.width))
        elif len(shape) == 3:  # a convolution's taps
            values *= 2
        elif name.endswith("dt_bias"):  # Heads forget within a few tokens, or within hundreds.
            values = 6 * values - 3
        elif name.endswith(("layer_scalar", "linear_attn.norm.weight")):
            values += 1
        elif name.endswith(".weight"):
            values += 1 - FAMILIES[self.config.family].names.gain_offset
        return values.astype(self._dtype)

    def to_dict(self, reporter: Reporter = SILENT) -> dict[str, NDArray[Any]]:
        """Every tensor, under the name and in the layout that its family publishes."""
        collector = _Collector(self)
        load_weights(collector, collector, "full", reporter)
        return collector.tensors

    def save(self, folder: Path, reporter: Reporter = SILENT) -> None:
        """Write a checkpoint that transformers can load too."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.fields), encoding="utf-8")
        save_file(self.to_dict(reporter), folder / "model.safetensors", metadata={"format": "pt"})


class _Collector:
    """Notes what the loader reads, so that the list of a model's tensors exists only once."""

    def __init__(self, source: RandomTensors) -> None:
        self.config = source.config
        self.tensors: dict[str, NDArray[Any]] = {}
        self._source = source

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        self.tensors[name] = self._source.read(name, shape)
        return self.tensors[name]

    def keep_linear(self, matrix: Matrix, bias: Floats | None, gated: bool) -> None:
        pass

    def keep_norm(self, gain: Floats, bias: Floats | None) -> None:
        pass
