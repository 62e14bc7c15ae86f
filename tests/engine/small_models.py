"""Seeded random-weight checkpoints of every family. No width divides a kernel's tile."""

import json
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from heedmap.model.synthetic import SHAPES, RandomTensors
from tests.model.sample_tokenizers import byte_level, install

LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 72,
    "intermediate_size": 200,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "vocab_size": 331,
    "max_position_embeddings": 128,
    "tie_word_embeddings": True,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
QWEN2 = LLAMA | {"model_type": "qwen2", "hidden_size": 168, "num_attention_heads": 14}
QWEN3 = LLAMA | {"model_type": "qwen3", "head_dim": 40}
GPT2 = {
    "model_type": "gpt2",
    "n_layer": 2,
    "n_embd": 60,
    "n_head": 3,
    "vocab_size": 331,
    "n_positions": 128,
}
MISTRAL, GEMMA3, NEOX = (
    SHAPES[f"small-{name}"] | {"max_position_embeddings": 128}
    for name in ("mistral", "gemma3", "neox")
)

IDS = [(7 + 31 * at * at) % 331 for at in range(70)]
REFERENCE_ROWS = [0, 33, 67, 68, 69]  # of IDS, for which transformers' values are stored
HIDDEN = [0, 5, 30, 31, 32, 67]


@dataclass(frozen=True)
class SmallModel:
    fields: dict
    dtype: type = ml_dtypes.bfloat16
    shards: int = 1
    dropped_prefix: str = ""  # as in GPT-2's published file

    def tensors(self):
        named = RandomTensors(self.fields, dtype=self.dtype).to_dict()
        return {name.removeprefix(self.dropped_prefix): values for name, values in named.items()}

    def save(self, folder, tensors=None):
        tensors = tensors or self.tensors()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.fields))
        if self.shards == 1:
            save_file(tensors, folder / "model.safetensors", {"format": "pt"})
            return folder
        files = {name: f"model-{at % self.shards}.safetensors" for at, name in enumerate(tensors)}
        for file in set(files.values()):
            shard = {name: tensors[name] for name in tensors if files[name] == file}
            save_file(shard, folder / file, {"format": "pt"})
        index = {"metadata": {}, "weight_map": files}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        return folder


MODELS = {
    "llama": SmallModel(LLAMA | {"rms_norm_eps": 0.01}),
    "llama3": SmallModel(
        LLAMA
        | {"tie_word_embeddings": False, "attention_bias": True, "mlp_bias": True}
        | {"rope_theta": 500.0, "rope_scaling": LLAMA3_ROPE},
        np.float16,
        shards=3,
    ),
    "qwen2": SmallModel(QWEN2 | {"rope_theta": 1e6, "sliding_window": 8}),
    # Its rope is spelt as transformers 5 writes it.
    "qwen3": SmallModel(
        QWEN3 | {"rope_parameters": {"rope_type": "default", "rope_theta": 300.0}}, np.float32
    ),
    "gpt2": SmallModel(GPT2, np.float32, dropped_prefix="transformer."),
    "gpt2-exact-gelu": SmallModel(GPT2 | {"activation_function": "gelu"}),
    "mistral": SmallModel(MISTRAL),
    "gemma3": SmallModel(GEMMA3),
    "neox": SmallModel(NEOX, np.float16),
    "neox-sequential": SmallModel(
        NEOX
        | {"use_parallel_residual": False, "attention_bias": False, "hidden_act": "gelu_fast"}
        | {"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.5}}
    ),
}


def save_with_tokenizer(folder, small=MODELS["llama"], tensors=None):
    """A whole model that needs no download. Its tokenizer reads bytes, and has no template."""
    install(small.save(folder, tensors), byte_level())
    return str(folder)
