"""What the tax measures. The field names are those of `heedmap tax --json`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Literal

from heedmap.model.matrix import Precision

QuestionKind = Literal["closed", "open", "given"]


@dataclass(frozen=True)
class TaxQuestion:
    text: str
    kind: QuestionKind


@dataclass(frozen=True)
class PromptTax:
    """One prompt at one precision. The measurements are taken over full's answer."""

    answer: str  # this precision's own
    answer_tokens: tuple[str, ...]
    parts_at: int | None  # the first token of it that is not full's
    kl_per_token: tuple[float, ...]  # KL(full ‖ this), in nats
    top1_agreement: float
    attention_moved: float
    steering_spearman: float | None  # None with fewer than two words
    top_word: str | None


@dataclass(frozen=True)
class PrecisionTax:
    precision: Precision
    backend: str
    adapter: str
    resident_bytes: int
    tokens_per_second: float
    prompts: tuple[PromptTax, ...]  # one for each question


@dataclass(frozen=True)
class Tax:
    model: str
    questions: tuple[TaxQuestion, ...]
    precisions: tuple[PrecisionTax, ...]  # full, q8, q4


@dataclass(frozen=True)
class Summary:
    """One precision's results over several prompts.

    KL and top-1 agreement are means over tokens, the others over prompts.
    """

    mean_kl: float
    top1_agreement: float
    attention_moved: float
    steering_spearman: float | None
    same_answers: int


def summarise(prompts: Sequence[PromptTax]) -> Summary:
    lengths = [len(prompt.kl_per_token) for prompt in prompts]
    ranked = [p.steering_spearman for p in prompts if p.steering_spearman is not None]
    return Summary(
        mean_kl=fmean(kl for prompt in prompts for kl in prompt.kl_per_token),
        top1_agreement=fmean([prompt.top1_agreement for prompt in prompts], lengths),
        attention_moved=fmean(prompt.attention_moved for prompt in prompts),
        steering_spearman=fmean(ranked) if ranked else None,
        same_answers=sum(prompt.parts_at is None for prompt in prompts),
    )


def tax_report(tax: Tax) -> dict[str, Any]:
    precisions = [asdict(one) | asdict(summarise(one.prompts)) for one in tax.precisions]
    return {"format": 1, **asdict(tax), "precisions": precisions}
