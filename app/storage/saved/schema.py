"""The document of a .heed file, as docs/file-format.md defines it.

A reader ignores fields that it does not know, so a field may be added, but never renamed.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from heedmap.arrays import Floats
from heedmap.engine.experiments import Effect
from heedmap.model.config import LayerAttention
from heedmap.runs.comparison import TriedDifference
from heedmap.runs.model import ModelInfo
from heedmap.runs.prediction_table import PredictionTable
from heedmap.runs.results import Control
from heedmap.runs.run import Stop
from heedmap.text.conversation import Message
from heedmap.text.tokenizer import Token

NonNegative = Annotated[int, Meta(ge=0)]
_SOME = Meta(min_length=1)


class SavedRequest(Struct, kw_only=True):
    prompt: str
    system: str | None = None
    messages: Annotated[tuple[Message, ...], _SOME] | None = None  # if there are turns
    raw: bool
    start_token: bool = False
    special_tokens: bool = False
    max_tokens: NonNegative
    answer_text: str | None = None
    answer_ids: tuple[NonNegative, ...] | None = None
    heads_off: list[tuple[NonNegative, NonNegative]]
    temperature: float
    top_k: NonNegative
    top_p: float
    repetition_penalty: float
    no_repeat_ngram: NonNegative
    seed: NonNegative


@dataclass(frozen=True)
class SavedToken(Token):
    source: Literal["prompt", "system"] | None = None  # version 1 has this in place of `message`


class SavedRun(Struct, kw_only=True):
    model: ModelInfo
    request: SavedRequest
    prompt_tokens: Annotated[list[SavedToken], _SOME]
    answer_tokens: Annotated[tuple[Token, ...], _SOME]
    answer: str
    stop: Stop
    first_token_seconds: float
    tokens_per_second: float | None = None
    sinks: tuple[NonNegative, ...]
    predictions: PredictionTable = field(name="guesses")
    queries: Floats
    keys: Floats
    value_norms: Floats
    answer_read: Floats
    attention: tuple[LayerAttention, ...] = ()
    # Each of these is read by itself, in results.py, so that a bad one costs no other.
    steering: Any = None
    heads: Any = None
    roles: Any = None
    lens: Any = None
    what_ifs: Any = ()
    results: Any = ()


class SavedCrossReading(Struct):
    run: NonNegative
    shift: Effect
    noise_floor: float
    deletion: Effect | None = None
    controls: tuple[Control, ...] = ()
    tried: tuple[TriedDifference, ...] = ()


class SavedDocument(Struct, omit_defaults=True):
    kind: Literal["run", "comparison"]
    runs: Annotated[list[SavedRun], Meta(min_length=1, max_length=4)]
    a: NonNegative | None = None
    b: NonNegative | None = None
    over_a: SavedCrossReading | None = None
    over_b: SavedCrossReading | None = None
