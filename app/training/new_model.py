"""A Llama that has learnt nothing yet: its files and its first weights."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heedmap.errors import Check
from heedmap.model.config import Config
from heedmap.training.recipe import Recipe
from heedmap.training.sources import Source
from heedmap.training.vocabulary import END, make_tokenizer, tokenizer_settings


def small_files(recipe: Recipe, sources: Sequence[Source], check: Check) -> dict[str, str]:
    """The text of each file of a model folder but its weights."""
    tokenizer = make_tokenizer(recipe.tokenizer, sources, check)
    token_limit = max(recipe.context, recipe.token_limit)
    fields = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "float32",
        "num_hidden_layers": recipe.layers,
        "hidden_size": recipe.width,
        # With 8/3, a gated block has as many weights as a plain one of 4 times the width.
        "intermediate_size": max(1, round(recipe.width * 8 / 3 / 32)) * 32,
        "num_attention_heads": recipe.heads,
        "num_key_value_heads": recipe.heads,
        "vocab_size": tokenizer.get_vocab_size(),
        "max_position_embeddings": token_limit,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10_000.0,
        "tie_word_embeddings": recipe.tied,
        "bos_token_id": None,
        "eos_token_id": tokenizer.token_to_id(END),
    }
    settings = tokenizer_settings(tokenizer, token_limit)
    return {
        "config.json": json.dumps(fields, indent=2),
        "tokenizer.json": tokenizer.to_str(),
        "tokenizer_config.json": json.dumps(settings, indent=2),
    }


class FirstWeights:
    """A new model's random weights.

    Gains of 1, and matrices from N(0, 0.4² / width). Each depends on its name and the seed.
    """

    def __init__(self, config: Config, seed: int) -> None:
        self.config = config
        self._seed = seed

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if len(shape) == 1:
            return np.ones(shape, np.float32)
        generator = np.random.default_rng([self._seed, zlib.crc32(name.encode())])
        spread = np.float32(0.4 / np.sqrt(self.config.width))
        return generator.standard_normal(shape, np.float32) * spread
