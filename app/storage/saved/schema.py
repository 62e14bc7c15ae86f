"""The document of a .heed file, as docs/file-format.md defines it.

A reader ignores fields that it does not know, so adding one needs no new version. Renaming one,
here or in a class that is stored, needs a new version and a step in `migrate`.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from heedmap.arrays import Floats
from heedmap.engine.recurrence import Recurrence
from heedmap.explain.ablate import Ablations
from heedmap.explain.point import Point
from heedmap.model.config import LayerAttention
from heedmap.runs.model import ModelInfo
from heedmap.runs.prediction_table import PredictionTable
from heedmap.runs.run import Request, Stop
from heedmap.text.tokenizer import Token

NonNegative = Annotated[int, Meta(ge=0)]
_SOME = Meta(min_length=1)


class SavedResult(Struct):
    name: str
    parameters: Any
    result: Any


class SavedRun(Struct, kw_only=True):
    model: ModelInfo
    request: Request
    prompt_tokens: Annotated[tuple[Token, ...], _SOME]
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
    recurrence: Recurrence | None = None  # With it, the five fields above cover the other layers.
    results: Any = ()  # each a SavedResult, read by itself so that a bad one costs no other


class SavedCrossReading(Struct):
    run: NonNegative
    point: Point = Point()
    ablations: Ablations = Ablations()


class SavedDocument(Struct, omit_defaults=True):
    kind: Literal["run", "comparison", "models"]
    runs: Annotated[list[SavedRun], Meta(min_length=1, max_length=4)]
    a: NonNegative | None = None
    b: NonNegative | None = None
    over_a: SavedCrossReading | None = None
    over_b: SavedCrossReading | None = None
