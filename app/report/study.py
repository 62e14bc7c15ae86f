"""Heads over many prompts, as JSON, tables and rows of a spreadsheet."""

from collections.abc import Iterator

import numpy as np

from heedmap.explain.circuits.effects import extremes
from heedmap.explain.circuits.study import Study
from heedmap.report.documents import FORMAT
from heedmap.report.patching import restored_text
from heedmap.report.plain import Json
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import counted, signed

_HEADS, _MLPS = 10, 4


def measures(study: Study) -> dict[str, str]:
    """Those that are shown for each head, with their titles. "mlp_" before one names the MLPs'."""
    if study.ablation:
        direct = {"direct": "direct share"} if "direct" in study.measured else {}
        return direct | {"effect": f"effect of {study.ablation} ablation"}
    return {"restored": "change of the margin" if study.hardly_differ else "margin restored"}


def value_text(study: Study, value: float) -> str:
    return signed(value) if study.ablation or study.hardly_differ else restored_text(value)


def spread_text(study: Study, name: str, *place: int) -> str:
    mean, sd = (value_text(study, of(name)[place]) for of in (study.mean, study.sd))
    return f"{mean} ± {sd.lstrip('+')}"


def summary(study: Study) -> str:
    def margin(name: str) -> str:
        return f"{signed(float(study.mean(name)))} ± {study.sd(name):.2f}"

    count = counted(study.count, "prompt" if study.ablation else "pair")
    if study.count < len(study.prompts):
        count += f" of {len(study.prompts):,}"
    if study.ablation:
        return f"Over {count}, the margin is {margin('margin')}."
    text = f"Over {count}, the margin is {margin('margin_a')} in A, and {margin('margin_b')} in B."
    return f"{text} They hardly differ, so no share is given." if study.hardly_differ else text


def study_json(study: Study) -> Json:
    prompts = [
        {"prompt": prompt.request.conversation.text, "subject": about}
        | {name: float(values[at]) for name, values in study.values.items() if values.ndim == 1}
        for at, prompt, about in zip(
            range(study.count), study.prompts, study.subjects, strict=False
        )
    ]
    return {
        "format": FORMAT,
        "model": study.model.name,
        "count": study.count,
        **(
            {"ablation": study.ablation}
            if study.ablation
            else {"hardly_differ": study.hardly_differ}
        ),
        **{n: {"mean": study.mean(n).tolist(), "sd": study.sd(n).tolist()} for n in study.values},
        "prompts": prompts,
    }


def study_tables(study: Study) -> Iterator[Table]:
    yield Table("", text=summary(study), notes=("± is the standard deviation.",))
    for name, title in measures(study).items():
        mlps = np.argsort(-np.abs(study.mean(f"mlp_{name}")), kind="stable")[:_MLPS].tolist()
        for kind, own, places in (
            ("Head", name, list[tuple[int, ...]](extremes(study.mean(name), _HEADS))),
            ("MLP", f"mlp_{name}", [(layer,) for layer in mlps]),
        ):
            rows = tuple(_row(study, own, place) for place in places)
            columns = (kind if kind == "MLP" else "head", "mean", "strongest", "weakest")
            yield Table(f"{kind}s, by {title}", columns, rows)


def study_rows(study: Study) -> Iterator[tuple[object, ...]]:
    """A row for each prompt and head. An MLP's row has "mlp" for its head."""
    names = list(measures(study))
    yield "number", "prompt", "layer", "head", *names
    for at, prompt in enumerate(study.prompts[: study.count]):
        for layer, heads in enumerate(study.values[names[0]][at]):
            own = at + 1, prompt.request.conversation.text, layer
            for head in range(len(heads)):
                yield *own, head, *(float(study.values[n][at, layer, head]) for n in names)
            yield *own, "mlp", *(float(study.values[f"mlp_{n}"][at, layer]) for n in names)


def _row(study: Study, name: str, place: tuple[int, ...]) -> tuple[str, ...]:
    means, ranked = study.mean(name), study.ranked(name, *place)
    return (
        ".".join(map(str, place)),
        BarCell(spread_text(study, name, *place), means[place] / 2, float(np.abs(means).max())),
        *(f"{value_text(study, value)} in no. {at + 1}" for at, value in (ranked[0], ranked[-1])),
    )
