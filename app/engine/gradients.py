"""The gradient of a margin at each token and site, from one pass forward and one back."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from heedmap.arrays import Bools, Floats, Ints
from heedmap.engine import backward
from heedmap.engine.engine import Engine
from heedmap.errors import Check, HeedmapError, never_cancel
from heedmap.model.config import Config, Head
from heedmap.ops.gradients import NO_RIVAL, GradientJob, Readings, Targets, require_known

GradientSite = Literal["resid_pre", "z", "mlp_out", "v"]
"""The sites of the forward pass, and the values that attention mixes."""

# Room for activations that would otherwise be computed twice.
_CPU_KEPT_BYTES = 12 << 20  # at least; a larger model gets a sixth of what its weights take
_GPU_KEPT_BYTES = 512 << 20
# Of the widest gradient, when several margins go back together. Any GPU can bind that much.
_MOST_COPY_BYTES = 96 << 20
_LEAST_LENGTH_STEP = 64
_MOST_ROWS = 8192


@dataclass(frozen=True)
class Objective:
    """A margin: the sum of log p − log(1 − p) over these tokens of the answer, by their indexes.

    With a rival's id there is one token, and the margin is its logit minus the rival's.
    """

    tokens: tuple[int, ...]
    rival: int | None = None

    def __post_init__(self) -> None:
        if not self.tokens or len(set(self.tokens)) < len(self.tokens):
            raise ValueError("A margin needs at least one token, and each only once.")
        if self.rival is not None and len(self.tokens) > 1:
            raise ValueError("A margin with a rival has one token.")


@dataclass(frozen=True, eq=False)
class Gradients:
    """The gradients of one margin, from the prompt's first token to that before the last chosen."""

    config: Config
    terms: Floats  # [chosen token]: its share of the margin
    inputs: Floats  # [token, width]: its row of the embedding
    embedding: Floats  # [token, width]: the gradient at that row
    residual: Floats  # [token, width], after the last layer
    layers: tuple[int, ...]  # those that `values` and `gradients` hold
    values: dict[GradientSite, Floats]  # [layer, token, column]
    gradients: dict[GradientSite, Floats]  # likewise; zero at the z of a head that is off

    @property
    def margin(self) -> float:
        return float(self.terms.sum(dtype=np.float64))

    def head_effects(self) -> Floats:
        """[layer, head]: to first order, the margin minus the margin with that head off."""
        by_head = (len(self.layers), len(self.embedding), self.config.heads, -1)
        attn_out, d_attn_out = (
            self.values["z"].reshape(by_head),
            self.gradients["z"].reshape(by_head),
        )
        return np.asarray(np.einsum("lthc,lthc->lh", attn_out, d_attn_out))


def find_gradients(
    engine: Engine,
    prompt_ids: Sequence[int],
    answer_ids: Sequence[int],
    margins: Sequence[Objective],
    *,
    rules: bool,
    heads_off: frozenset[Head] = frozenset(),
    sites: Collection[GradientSite] = (),
    layers: Sequence[int] | None = None,
    check: Check = never_cancel,
) -> list[Gradients]:
    """One for each margin: true derivatives, or with `rules` those of AttnLRP.

    `sites` are read in `layers`, or in all. The engine's cache is neither read nor changed.
    """
    config = engine.config
    read_layers = tuple(range(config.layers) if layers is None else layers)
    operations = [_operation(site) for site in sites]
    reads = frozenset(
        {(None, "residual"), (None, "d_embed")}
        | {(at, d + name) for at in read_layers for name in operations for d in ("", "d_")}
    )
    lengths = [len(prompt_ids) + max(margin.tokens) for margin in margins]
    ids = np.array([*prompt_ids, *answer_ids], np.int64)
    chosen = [token for margin in margins for token in margin.tokens]
    if not len(prompt_ids) or not all(0 <= token < len(answer_ids) for token in chosen):
        raise ValueError("A margin needs a prompt, and tokens that the answer has.")
    inputs = embedding_rows(engine, ids[: max(lengths, default=0)])
    room = _GPU_KEPT_BYTES if engine.backend.is_gpu else _cpu_room(engine)
    program = backward.Pass(backward.forward_and_backward, config, engine.weights)

    found: dict[int, Gradients] = {}
    most_rows = min(engine.backend.batch_rows, _MOST_COPY_BYTES // (8 * config.mlp_width))
    for group in _group([_padded_length(engine, one) for one in lengths], most_rows):
        padded = pad_ids(engine, ids[: max(lengths[at] for at in group)], config.token_limit)
        length = len(padded)
        job = GradientJob(
            ids=padded[None],
            targets=margin_targets([margins[at] for at in group], ids, len(prompt_ids), length),
            copies=len(group),
            rules=rules,
            kept_layers=backward.count_kept_layers(config, length, False, room),
            heads_off=heads_off,
            reads=reads,
        )
        job.require_valid(config)
        readings = _finite(engine.backend.differentiate(program, job, check), "d_embed")
        values = {site: _stack(config, readings, "", site, read_layers) for site in sites}
        gradients = {site: _stack(config, readings, "d_", site, read_layers) for site in sites}
        ends = np.cumsum([len(margins[at].tokens) for at in group])
        for copy, (at, terms) in enumerate(
            zip(group, np.split(readings.values, ends[:-1]), strict=True)
        ):
            own, d_own = slice(lengths[at]), slice(copy * length, copy * length + lengths[at])
            found[at] = Gradients(
                config=config,
                terms=terms,
                inputs=inputs[own],
                embedding=readings.points[None, "d_embed"][d_own] * config.embedding_scale,
                residual=readings.points[None, "residual"][own],
                layers=read_layers,
                values={site: rows[:, own] for site, rows in values.items()},
                gradients={site: rows[:, d_own] for site, rows in gradients.items()},
            )
    return [found[at] for at in range(len(margins))]


def embedding_rows(engine: Engine, ids: Sequence[int] | Ints) -> Floats:
    """[id, width]: rows of the embedding, as the engine holds them."""
    if not len(ids):
        return np.empty((0, engine.config.width), np.float32)
    if len(ids) > _MOST_ROWS:
        return np.concatenate(
            [
                embedding_rows(engine, ids[at : at + _MOST_ROWS])
                for at in range(0, len(ids), _MOST_ROWS)
            ]
        )
    job = GradientJob(
        pad_ids(engine, np.array(ids, np.int64), _MOST_ROWS)[None],
        reads=frozenset({(None, "table_rows")}),
    )
    require_known(engine.config, job.ids)
    program = backward.Pass(backward.look_up, engine.config, engine.weights)
    readings = engine.backend.differentiate(program, job, never_cancel)
    return readings.points[None, "table_rows"][: len(ids)]


def expected_embeddings(
    engine: Engine, residual: Floats, among: Bools | None = None, check: Check = never_cancel
) -> Floats:
    """[row, width]: the embedding's rows, weighted by each token's chance of coming next.

    residual: [row, width] after the last layer. among: [vocabulary], the tokens that may come.
    """
    if among is not None and not among.any():
        raise ValueError("An expectation needs at least one token.")
    if not len(residual):
        return residual.copy()
    rows = np.arange(len(residual))
    job = GradientJob(
        ids=pad_ids(engine, np.zeros_like(rows), _MOST_ROWS)[None],
        targets=Targets.at("expectation", rows, np.zeros_like(rows), among=among),
        reads=frozenset({(None, "expected")}),
        residual=residual,
    )
    program = backward.Pass(backward.expect, engine.config, engine.weights)
    readings = _finite(engine.backend.differentiate(program, job, check), "expected")
    return readings.points[None, "expected"][: len(rows)]


def _padded_length(engine: Engine, length: int) -> int:
    """A GPU records a plan for each length, so there lengths are rounded up."""
    step = max(_LEAST_LENGTH_STEP, 1 << length.bit_length() >> 4)
    return length + -length % step if engine.backend.is_gpu else length


def pad_ids(engine: Engine, ids: Ints, limit: int) -> Ints:
    """Pad the ids to a length whose plan can be reused.

    No earlier token reads the tokens that are added.
    """
    return np.pad(ids, (0, max(0, min(_padded_length(engine, len(ids)), limit) - len(ids))))


def _cpu_room(engine: Engine) -> int:
    return max(_CPU_KEPT_BYTES, engine.backend.resident_bytes // 6)


def _group(lengths: Sequence[int], most_rows: int) -> Iterator[list[int]]:
    """Indexes of the margins that go back together, the shortest first."""
    group: list[int] = []
    for at in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[at] > most_rows:
            yield group
            group = []
        group.append(at)
    if group:
        yield group


def margin_targets(
    margins: Sequence[Objective], ids: Ints, prompt_length: int, length: int
) -> Targets:
    copies, tokens, rivals = np.array(
        [
            (copy, token, NO_RIVAL if margin.rival is None else margin.rival)
            for copy, margin in enumerate(margins)
            for token in margin.tokens
        ]
    ).T
    rows = prompt_length + tokens - 1
    return Targets("margin", rows, ids[rows + 1], rivals, copies * length + rows)


def _operation(site: GradientSite) -> str:
    return "qkv" if site == "v" else site


def _stack(
    config: Config, readings: Readings, prefix: str, site: GradientSite, layers: Sequence[int]
) -> Floats:
    """[layer, row, column]. It empties `readings` as it goes, so that nothing is held twice."""
    columns = slice(-config.key_width if site == "v" else 0, None)
    name = prefix + _operation(site)
    return np.stack([readings.points.pop((layer, name))[:, columns] for layer in layers])


def _finite(readings: Readings, operation: str) -> Readings:
    if not (
        np.isfinite(readings.values).all() and np.isfinite(readings.points[None, operation]).all()
    ):
        raise HeedmapError(
            "The backward pass computed a NaN or an infinity. The model's weights may be damaged: "
            "fetch it again, or run `heedmap doctor` with this model."
        )
    return readings
