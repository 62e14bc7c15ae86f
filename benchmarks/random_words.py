"""A tokenizer for a model with random weights."""

import json
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

_SYSTEM = "You have random weights, so your answers mean nothing, but they take as long."
_TEMPLATE = (
    f"<|start|>system\n{_SYSTEM}<|end|>\n"
    "<|start|>user\n{{ messages[-1].content }}<|end|>\n<|start|>assistant{{ '\\n' }}"
)
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def write_tokenizer(folder: Path, size: int, texts: Iterable[str]) -> None:
    """Every token spells a word, of these texts or made up, so that an answer has words."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*texts, _SYSTEM, "system\nuser\nassistant"], trainer)
    saved = json.loads(tokenizer.to_str())
    vocabulary = saved["model"]["vocab"]
    for syllables in product(_SYLLABLES, repeat=3):
        if len(vocabulary) < size:
            vocabulary.setdefault("Ġ" + "".join(syllables), len(vocabulary))
    (folder / "tokenizer.json").write_text(json.dumps(saved), "utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": _TEMPLATE}), "utf-8")
