"""Patches as JSON, as sentences, and as tables for the terminal."""

import numpy as np

from heedmap.explain.circuits.effects import extremes
from heedmap.explain.circuits.patching import Patches, PatchGrid
from heedmap.report.plain import Json, as_json
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import head_names, label, quoted, shorten, signed, spaced_label

_LISTED = 8
_NOTABLE = 0.1  # of the margin restored


def patch_json(patches: Patches) -> Json:
    answer, versus = _contenders(patches)
    return {
        "margin_a": patches.margin_a,
        "margin_b": patches.margin_b,
        "answer": answer,
        "versus": versus,
        "hardly_differ": patches.hardly_differ,
        "pairs": [list(pair) for pair in patches.pairs],
        **{name: as_json(grid.margins) for name, grid in patches.grids.items()},
    }


def patch_subject(patches: Patches) -> str:
    answer, versus = _contenders(patches)
    name = "stopping" if patches.stops else quoted(answer)
    return name if versus is None else f"{name} rather than {quoted(versus)}"


def _contenders(patches: Patches) -> tuple[str, str | None]:
    """The texts that the margin is for and against."""
    if patches.words:
        return patches.words
    text = "".join(patches.spellings[token] for token in patches.answer)
    if patches.stops:
        return "", text
    return text, None if patches.rival is None else patches.spellings[patches.rival]


def margins_sentence(patches: Patches) -> str:
    a, b = signed(patches.margin_a), signed(patches.margin_b)
    text = f"The margin of {patch_subject(patches)} is {a} in A, and {b} in B."
    if patches.hardly_differ:
        return f"{text} The two wordings hardly differ in it, so shares restored mean little."
    return text


def pair_label(patches: Patches, pair: int) -> str:
    """A's token, and B's if it is another."""
    spelled = (patches.spellings[token] for token in patches.ids[pair])
    return " → ".join(dict.fromkeys(map(label, patches.texts[pair] if patches.texts else spelled)))


def token_name(patches: Patches, token: int) -> str:
    """For the next token's chances. A mere byte of the answer or its rival is named by its word."""
    word = dict(zip((patches.answer[0], patches.rival), _contenders(patches), strict=True)).get(
        token
    )
    spelling = patches.spellings[token]
    return f"{label(word)} (a byte)" if word and "<0x" in spelling else spaced_label(spelling)


def patch_sentence(patches: Patches, grid: PatchGrid, place: tuple[int, int]) -> str:
    if grid is patches.unpatched:
        return "B, with nothing patched. Click a cell or a head to patch it."
    layer, column = place
    what = f"head {layer}.{column}"
    if grid is not patches.heads:
        what = f"input to layer {layer}" if grid is patches.residual else f"MLP {layer}"
        what += f" at “{shorten(pair_label(patches, column), 30)}”"
    text = f"With A's {what}, B's margin is {signed(grid.margins[place])}"
    if patches.hardly_differ:
        return f"{text}."
    return f"{text}: {restored_text(patches.restored(grid)[place])} of the way to A's."


def next_tokens(patches: Patches, grid: PatchGrid, place: tuple[int, int]) -> dict[int, float]:
    """The chances under one patch, likeliest first. The answer and its rival are always there."""
    logprobs = dict(zip(grid.top_ids[place].tolist(), grid.top_logprobs[place], strict=True))
    logprobs[patches.answer[0]] = grid.logprobs[place][0]
    if patches.rival is not None:
        logprobs[patches.rival] = grid.logprobs[place][1]
    ranked = sorted(logprobs.items(), key=lambda entry: -entry[1])
    return {token: float(np.exp(logprob)) for token, logprob in ranked}


def restored_text(share: float) -> str:
    return f"{round(100 * share)}%".replace("-", "−")


def patch_tables(patches: Patches) -> list[Table]:
    tables = [Table("Patching A's activations into B", text=margins_sentence(patches))]
    residual, heads = patches.restored(patches.residual), patches.restored(patches.heads)
    if patches.hardly_differ:
        return tables
    places = []
    for pair in sorted(np.argsort(-residual.max(axis=0))[:_LISTED].tolist()):
        shares = residual[:, pair]
        if shares.max() >= _NOTABLE:
            strong = np.flatnonzero(shares >= shares.max() / 2)
            layers = "–".join(dict.fromkeys(map(str, strong[[0, -1]])))
            most = BarCell(restored_text(shares.max()), min(shares.max(), 1) / 2, 1)
            places.append((f"{pair_label(patches, pair)} ({patches.pairs[pair][1]})", most, layers))
    columns = ("residual at", "most restored", "over half of that in layers")
    largest = 2 * float(np.abs(heads).max())
    rows = tuple(
        (head_names([head]), BarCell(restored_text(heads[head]), heads[head], largest))
        for head in extremes(heads, _LISTED)
    )
    tables += [Table("", columns, tuple(places)), Table("", ("head", "restored"), rows)]
    if patches.mlps:
        mlps = patches.restored(patches.mlps)
        rows = tuple(
            (
                f"{layer} at {pair_label(patches, pair)} ({patches.pairs[pair][1]})",
                BarCell(restored_text(mlps[layer, pair]), min(abs(mlps[layer, pair]), 1), 2),
            )
            for layer, pair in extremes(mlps, _LISTED // 2)
        )
        tables.append(Table("", ("MLP", "restored"), rows))
    return tables
