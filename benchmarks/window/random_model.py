"""A model of Qwen2.5-0.5B's shape that needs no download: seeded weights, and made-up words."""

from pathlib import Path

from benchmarks.random_words import write_tokenizer
from benchmarks.window.waiting import SUBJECTS, short_prompt
from heedmap.model.synthetic import SHAPES, RandomTensors
from tools.stage import long_prompt


def write_random_model(folder: Path) -> None:
    tensors = RandomTensors(SHAPES["qwen2.5-0.5b"])
    tensors.save(folder)
    texts = [long_prompt(2000), *map(short_prompt, SUBJECTS)]
    write_tokenizer(folder, tensors.config.vocabulary, texts)
