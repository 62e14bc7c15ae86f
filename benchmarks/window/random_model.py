"""A model of Qwen2.5-0.5B's shape that needs no download: seeded weights, and made-up words."""

import json
from itertools import product
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.window.waiting import SUBJECTS, short_prompt
from heedmap.model.synthetic import SHAPES, RandomTensors
from tools.stage import long_prompt

_SYSTEM = "You have random weights, so your answers mean nothing, but they take as long."
_TEMPLATE = (
    f"<|start|>system\n{_SYSTEM}<|end|>\n"
    "<|start|>user\n{{ messages[-1].content }}<|end|>\n<|start|>assistant{{ '\\n' }}"
)
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def write_random_model(folder: Path) -> None:
    """Every token spells a word, so that an answer has words to draw and to ask about."""
    tensors = RandomTensors(SHAPES["qwen2.5-0.5b"])
    tensors.save(folder)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [long_prompt(2000), *map(short_prompt, SUBJECTS), _SYSTEM, "system\nuser\nassistant"]
    tokenizer.train_from_iterator(texts, trainer)
    saved = json.loads(tokenizer.to_str())
    vocabulary = saved["model"]["vocab"]
    for syllables in product(_SYLLABLES, repeat=3):
        if len(vocabulary) < tensors.config.vocabulary:
            vocabulary.setdefault("Ġ" + "".join(syllables), len(vocabulary))
    (folder / "tokenizer.json").write_text(json.dumps(saved), "utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": _TEMPLATE}), "utf-8")
