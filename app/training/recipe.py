"""All that decides a training run, and the defaults for what the user leaves out."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from heedmap.errors import InputError
from heedmap.model.config import LAYER_LIMIT, TOKEN_LIMIT, Config
from heedmap.progress import SILENT, Reporter
from heedmap.training.base_model import find_base
from heedmap.training.lessons import LESSONS
from heedmap.training.sources import holds_conversations

SMALLEST_BPE, LARGEST_BPE = 260, 2**18
_MOST_STEP_TOKENS = 2**24  # A step's tokens are all in memory at once.
_RANGES = {
    "layers": (1, LAYER_LIMIT),
    "width": (4, 2**15),
    "heads": (1, 2**10),
    "context": (2, TOKEN_LIMIT),
    "token_limit": (0, TOKEN_LIMIT),
    "batch": (1, 2**16),
    "accumulate": (1, 2**12),
    "steps": (1, 10**8),
    "seed": (0, 2**63 - 1),
    "save_every": (1, 10**8),
    "snapshots": (0, 1000),
    "warm_up": (0, 10**8),
    "final_rate": (0, 1),
    "weight_decay": (0, 1),
}
_SHAPE = ("tokenizer", "layers", "width", "heads")


class Recipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are those of a new model on plain text. With a `base`, the shape is unused."""

    format: Literal[1] = 1
    texts: tuple[str, ...] = ()  # absolute paths of files and folders
    mix: tuple[float, ...] = ()  # a weight for each; without any, they count by their size
    encoding: str | None = None
    lesson: str | None = None
    base: str | None = None  # the model that is fine-tuned
    tokenizer: str = "chars"
    layers: int = 4
    width: int = 128
    heads: int = 4
    tied: bool = True
    context: int = 64
    token_limit: int = 0  # of a new model, where it is known to read more than `context`
    batch: int = 12
    accumulate: int = 1
    steps: int = 2000
    rate: float = 2e-3
    warm_up: int = 100
    final_rate: float = 0.1  # as a share of `rate`
    weight_decay: float = 0.1
    seed: int = 0
    save_every: int = 200
    snapshots: int = 0

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if not least <= getattr(self, name) <= most:
                raise InputError(f"{named(name)} must be from {least:,} to {most:,}.")
        if not 0 < self.rate < math.inf:
            raise InputError(f"{named('rate')} must be a number above 0.")
        if self.width % (4 * self.heads):
            raise InputError(
                f"{named('width')} of {self.width} must be a multiple of {4 * self.heads}, so that "
                f"the size of each of its {self.heads} heads is a multiple of 4."
            )
        size = re.fullmatch(r"chars|bytes|bpe:([0-9]{1,7})", self.tokenizer)
        if not size or (size[1] and not SMALLEST_BPE <= int(size[1]) <= LARGEST_BPE):
            raise InputError(
                f"{named('tokenizer')} must be chars, bytes or bpe:N, with N from {SMALLEST_BPE} "
                f"to {LARGEST_BPE:,}."
            )
        if self.lesson is not None and self.lesson not in LESSONS:
            raise InputError(f"There is no lesson “{self.lesson}”, only {' and '.join(LESSONS)}.")
        if bool(self.texts) == (self.lesson is not None):
            raise InputError("Give either text to learn from or a lesson (--lesson).")
        weighed = len(self.mix) == len(self.texts) and all(0 < one < 1e15 for one in self.mix)
        if self.mix and not weighed:
            raise InputError(f"{named('mix')} needs a weight above 0 for each file or folder.")

    @property
    def rows(self) -> int:
        """How many sequences a step reads."""
        return self.batch * self.accumulate

    @property
    def step_tokens(self) -> int:
        return self.rows * self.context

    @property
    def merges_characters(self) -> bool:
        """Whether a token may hold several."""
        return self.base is not None or self.tokenizer not in ("chars", "bytes")


def named(field: str) -> str:
    """A field as the user knows it."""
    flag = "from" if field == "base" else field.replace("_", "-")
    return f"The {field.replace('_', ' ')} (--{flag})"


def make_recipe(given: Mapping[str, Any], reporter: Reporter = SILENT) -> Recipe:
    """Fill in a recipe's defaults.

    `given` holds the fields that the user chose. The others follow from them.
    """
    chosen = {**given, "texts": absolute(given.get("texts", ()))}
    defaults: dict[str, Any] = {}
    if [text for text in chosen["texts"] if holds_conversations(Path(text), given.get("encoding"))]:
        defaults = {"tokenizer": "bpe:1024", "context": 256}
    if lesson := LESSONS.get(chosen.get("lesson", "")):
        defaults = dict(lesson.settings)
    if "base" in chosen:
        if fixed := [name for name in _SHAPE if name in chosen]:
            raise InputError(
                f"{named(fixed[0])} cannot be chosen: a fine-tuned model keeps its own shape and "
                "tokenizer."
            )
        Recipe(**chosen)  # A slip should cost no download.
        base = find_base(chosen["base"], reporter)
        chosen["base"] = base.name
        defaults = _fine_tuning_defaults(base.config, chosen.get("context"))
    elif "width" in chosen:
        # At the same rate, a wider layer's output changes more in a step.
        defaults["rate"] = min(3e-3, 0.256 / max(chosen["width"], 1))
    recipe = Recipe(**defaults | chosen)
    if recipe.step_tokens > _MOST_STEP_TOKENS:
        raise InputError(
            f"A step would read {recipe.step_tokens:,} tokens, and the limit is "
            f"{_MOST_STEP_TOKENS:,}. Lower --batch, --accumulate or --context."
        )
    return msgspec.structs.replace(recipe, warm_up=min(recipe.warm_up, recipe.steps // 10))


def absolute(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(os.path.realpath, paths))


def _fine_tuning_defaults(config: Config, context: int | None) -> dict[str, Any]:
    if context and context > config.token_limit:
        raise InputError(
            f"{named('context')} is {context:,}, and this model reads {config.token_limit:,} "
            "tokens at most."
        )
    return {
        "context": min(256, config.token_limit),
        "batch": 4,
        "steps": 200,
        "save_every": 50,
        "rate": min(1e-3, 0.05 / config.width),
        "weight_decay": 0.0,
    }
