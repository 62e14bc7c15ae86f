"""The tax as tables: the precisions side by side, then each prompt's answers."""

from collections.abc import Iterable

from heedmap.diagnostics.tax.results import PrecisionTax, PromptTax, Tax, summarise
from heedmap.text.table import Table
from heedmap.text.wording import label, percent, shorten, visible

_METHOD = (
    "Each precision reads the answer that full wrote. KL is from full's distribution to its own. "
    "Attention moved is the share of a head's attention that lands on other tokens. The steering "
    "ranking is Spearman's correlation with full's word scores."
)
_NUMPY = "NumPy holds rounded weights as float32, so here they save neither memory nor time."


def tax_tables(tax: Tax) -> list[Table]:
    return [_overview(tax), *(_answers(tax, index) for index in range(len(tax.questions)))]


def _overview(tax: Tax) -> Table:
    columns = [_column(tax, one) for one in tax.precisions]
    places = dict.fromkeys(f"{one.backend} on {one.adapter}" for one in tax.precisions)
    on_numpy = any(one.backend == "numpy" for one in tax.precisions[1:])
    return Table(
        f"What rounding changes in {tax.model} ({', '.join(places)})",
        ("", *(one.precision for one in tax.precisions)),
        tuple((name, *(column[name] for column in columns)) for name in columns[0]),
        (_METHOD, _NUMPY) if on_numpy else (_METHOD,),
    )


def _column(tax: Tax, one: PrecisionTax) -> dict[str, str]:
    summary, count = summarise(one.prompts), len(one.prompts)
    cells = {
        "Weights resident": f"{one.resident_bytes / 2**20:,.1f} MiB",
        "Tokens a second": f"{one.tokens_per_second:,.1f}",
        "KL per token (nats)": _kl(summary.mean_kl),
    }
    for kind in ("closed", "open"):
        pairs = zip(tax.questions, one.prompts, strict=True)
        if chosen := [prompt for question, prompt in pairs if question.kind == kind]:
            cells[f"  on {kind} questions"] = _kl(summarise(chosen).mean_kl)
    tops = zip(_top_words(tax.precisions[0]), _top_words(one), strict=True)
    return cells | {
        "Top-1 agreement": percent(summary.top1_agreement),
        "Attention moved": percent(summary.attention_moved),
        "Steering ranking": _correlation(summary.steering_spearman),
        "Same top word": f"{sum(a == b for a, b in tops)} of {count}",
        "Same answer": f"{summary.same_answers} of {count}",
    }


def _answers(tax: Tax, index: int) -> Table:
    question = tax.questions[index]
    kind = "" if question.kind == "given" else f" ({question.kind})"
    return Table(
        f"“{visible(shorten(question.text, 70))}”{kind}",
        ("", "KL", "top-1", "ranking", "top word", "parts at", "answer"),
        tuple((one.precision, *_answer_cells(one.prompts[index])) for one in tax.precisions),
    )


def _answer_cells(prompt: PromptTax) -> tuple[str, ...]:
    at = prompt.parts_at
    return (
        _kl(summarise([prompt]).mean_kl),
        f"{prompt.top1_agreement:.0%}",
        _correlation(prompt.steering_spearman),
        visible(prompt.top_word or "–"),
        "–" if at is None else f"{at}: {label(prompt.answer_tokens[at])}",
        visible(prompt.answer),
    )


def _top_words(one: PrecisionTax) -> Iterable[str | None]:
    return (prompt.top_word for prompt in one.prompts)


def _kl(nats: float) -> str:
    return f"{nats:.4f}" if 0 < nats < 0.01 else f"{nats:.3f}"


def _correlation(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"
