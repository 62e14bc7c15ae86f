"""What a race is asked to do, and what it found."""

import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from heedmap.runs.model import ModelOptions

OURS = "Heedmap"
PEER = "transformers"

MeasuredIn = Literal["ms", "tokens/s", "TFLOP/s", "GB/s"]

# Steering and attention must match as closely as the stored reference values do.
_LOGPROB_TOLERANCE = 0.002
_ATTENTION_TOLERANCE = 0.001


@dataclass(frozen=True)
class RaceOptions:
    model: ModelOptions = field(default_factory=ModelOptions)  # always raced at full precision
    synthetic: str | None = None  # a shape to fill with random weights, in place of the model
    repetitions: int = 5
    rounded: bool = True  # time q8 and q4 too
    edits: bool = True  # time a whole rerun after an edit too, and many answers at once
    lengths: tuple[int, ...] = ()  # of prompts to time and weigh, each in a fresh process
    compiled: bool = False  # race torch.compile too, which takes minutes to warm up
    gguf: Path | None = None  # the same model for llama.cpp, to race that too
    python: str | None = None  # the one with transformers; else HEEDMAP_RACE_PYTHON, or this one


@dataclass(frozen=True)
class Samples:
    """One measure, with a sample from each repetition."""

    unit: MeasuredIn
    samples: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def times_faster_than(self, other: "Samples") -> float:
        return other.median / self.median if self.unit == "ms" else self.median / other.median


Figures = dict[str, Samples]
"""By the measure's name."""


@dataclass(frozen=True)
class Contest:
    key: str
    label: str
    ours: str  # the names of the two figures
    theirs: str


CONTESTS = (
    Contest("decode", "Decoding, attention kept", "decode", "decode"),
    Contest("first_token", "First token, with attention", "first_token", "first_token"),
    Contest("steering_each", "Steering, against one pass a word", "steering", "steering_each"),
    Contest("steering_batched", "Steering, against one float32 batch", "steering", "steering_f32"),
    Contest("batch", "64 answers at once, against one batch", "batch", "batch"),
    Contest("matmul", "Matmul 2048×896 by 896×9728, float32", "matmul", "matmul"),
)
FASTEST_PEERS = (
    Contest("compiled", "Decoding: compiled, static cache", "decode", "decode_compiled"),
    Contest("steering_bf16", "Steering: one bfloat16 batch", "steering", "steering_bf16"),
    Contest("llama_cpp_decode", "Decoding: llama.cpp", "decode", "llama_cpp_decode"),
    Contest("llama_cpp_prompt", "First token: llama.cpp", "first_token", "llama_cpp_prompt"),
)


@dataclass(frozen=True)
class Agreement:
    """The largest differences from transformers in float32, over every repetition."""

    tokens: int
    same_tokens: int  # ours that are its likeliest too, after the same earlier ones
    logprob: float
    attention: float  # over every head's weights for every answer token
    kl: float  # as a share of the allowed 0.002 + 1%

    @property
    def holds(self) -> bool:
        close = self.logprob <= _LOGPROB_TOLERANCE and self.attention <= _ATTENTION_TOLERANCE
        return close and self.kl <= 1


@dataclass(frozen=True)
class Workload:
    """The size of the job, and the least work that Heedmap's side of it takes."""

    prompt_tokens: int
    removals: int
    answer_tokens: int
    weight_bytes: int
    prompt_flops: int
    steering_flops: int


@dataclass(frozen=True)
class Length:
    """One long prompt in a fresh process. Peaks are of its memory, where the system tells."""

    tokens: int
    first_token_seconds: float
    tokens_per_second: float
    removal_seconds: float  # for one word in the middle
    weight_bytes: int
    device_bytes: int  # the cache and scratch memory on a GPU
    kept_bytes: int  # the queries, keys and value norms of the run
    loading_peak_bytes: int | None
    peak_bytes: int | None


@dataclass(frozen=True)
class RaceResult:
    model: str
    backend: str
    adapter: str
    peer: str | None  # its versions, device and number format; None if it is not installed
    workload: Workload
    ours: Figures
    theirs: Figures
    agreement: Agreement | None
    rounded: dict[str, Figures]  # by precision
    resident_bytes: dict[str, int]  # by precision
    lengths: tuple[Length, ...]
    notes: tuple[str, ...]

    def ratio(self, contest: Contest) -> float | None:
        ours, theirs = self.ours.get(contest.ours), self.theirs.get(contest.theirs)
        return ours.times_faster_than(theirs) if ours and theirs else None


def race_report(result: RaceResult) -> dict[str, Any]:
    """The race as the JSON that the command prints."""

    def with_medians(figures: Figures) -> dict[str, Any]:
        return {name: {"median": one.median, **asdict(one)} for name, one in figures.items()}

    ratios = {contest.key: result.ratio(contest) for contest in CONTESTS + FASTEST_PEERS}
    agreement = result.agreement
    return {
        "format": 1,
        **asdict(result),
        "ours": with_medians(result.ours),
        "theirs": with_medians(result.theirs),
        "rounded": {name: with_medians(figures) for name, figures in result.rounded.items()},
        "agreement": agreement and {**asdict(agreement), "holds": agreement.holds},
        "ratios": {key: ratio for key, ratio in ratios.items() if ratio is not None},
    }
