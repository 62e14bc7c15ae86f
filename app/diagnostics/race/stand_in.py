"""A model folder made on the spot: random weights, and a tokenizer that knows the race's words."""

import json
import string
from pathlib import Path

import tokenizers

from heedmap.diagnostics.race.jobs import every_wording
from heedmap.errors import HeedmapError, InputError
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.progress import Reporter

# With it a job has 64 tokens, 25 of them before the first word, much as in a published model.
_SYSTEM = "You have random weights, so your answers mean nothing, but they take as long."
_TEMPLATE = (
    f"<|start|>system\n{_SYSTEM}<|end|>\n"
    "<|start|>user\n{{ messages[-1].content }}<|end|>\n<|start|>assistant{{ '\\n' }}"
)


def write_stand_in(shape: str, folder: Path, reporter: Reporter) -> None:
    if shape not in SHAPES:
        raise InputError(f"There is no synthetic shape “{shape}”. Choose from {', '.join(SHAPES)}.")
    tensors = RandomTensors(SHAPES[shape])
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=tensors.config.vocabulary,
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=list(string.ascii_letters),
        show_progress=False,
    )
    texts = [*every_wording(), _SYSTEM, "system\nuser\nassistant\n"]
    tokenizer.train_from_iterator(texts, trainer)
    settings = json.dumps({"chat_template": _TEMPLATE})
    try:
        tensors.save(folder, reporter)
        (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
        (folder / "tokenizer_config.json").write_text(settings, encoding="utf-8")
    except OSError as error:
        raise HeedmapError(f"Cannot write the random weights to {folder}: {error}.") from error
