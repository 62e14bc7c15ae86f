"""The gradient of a margin at each token and site, from one pass forward and one back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.engine import backward
from heedmap.engine.engine import Engine
from heedmap.errors import Check, HeedmapError, never_cancel
from heedmap.model.config import Config, Head
from heedmap.ops.gradients import NO_RIVAL, GradientJob, Readings, Targets

GradientSite = Literal["resid_pre", "z", "mlp_out", "v"]
"""The sites of the forward pass, and the values that attention mixes."""

# Room for activations that would otherwise be computed twice.
_CPU_KEPT_BYTES = 12 << 20  # at least; a larger model gets a sixth of what its weights take
_GPU_KEPT_BYTES = 512 << 20
_LEAST_LENGTH_STEP = 64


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
    embedding: Floats  # [token, width]: the gradient at its row of the embedding
    values: dict[GradientSite, Floats]  # [layer, token, column]
    gradients: dict[GradientSite, Floats]  # likewise; zero at the z of a head that is off

    @property
    def margin(self) -> float:
        return float(self.terms.sum(dtype=np.float64))

    def head_effects(self) -> Floats:
        """[layer, head]: to first order, the margin minus the margin with that head off."""
        by_head = (self.config.layers, len(self.embedding), self.config.heads, -1)
        attn_out, d_attn_out = (
            self.values["z"].reshape(by_head),
            self.gradients["z"].reshape(by_head),
        )
        return np.asarray(np.einsum("lthc,lthc->lh", attn_out, d_attn_out))


def find_gradients(
    engine: Engine,
    prompt_ids: Sequence[int],
    answer_ids: Sequence[int],
    objective: Objective,
    *,
    heads_off: frozenset[Head] = frozenset(),
    sites: Collection[GradientSite] = (),
    check: Check = never_cancel,
) -> Gradients:
    """`sites` are read in every layer. The engine's cache is neither read nor changed."""
    config, backend = engine.config, engine.backend
    config.require_differentiable("Estimating effects from gradients")
    if not len(prompt_ids) or not all(0 <= token < len(answer_ids) for token in objective.tokens):
        raise ValueError("A margin needs a prompt, and tokens that the answer has.")
    ids = np.array([*prompt_ids, *answer_ids], np.int64)
    length = len(prompt_ids) + max(objective.tokens)
    padded = pad_ids(engine, ids[:length])
    room = _GPU_KEPT_BYTES if backend.is_gpu else max(_CPU_KEPT_BYTES, backend.resident_bytes // 6)
    names = [prefix + _operation(site) for site in sites for prefix in ("", "d_")]
    job = GradientJob(
        ids=padded[None],
        targets=margin_targets(objective, ids, len(prompt_ids)),
        kept_layers=backward.count_kept_layers(config, len(padded), False, room),
        heads_off=heads_off,
        reads=frozenset({(None, "d_embed"), *product(range(config.layers), names)}),
    )
    job.require_valid(config)
    program = backward.Pass(backward.forward_and_backward, config, engine.weights)
    readings = backend.differentiate(program, job, check)
    embedding = readings.points[None, "d_embed"][:length] * config.embedding_scale
    if not (np.isfinite(readings.values).all() and np.isfinite(embedding).all()):
        raise HeedmapError(
            "The backward pass computed a NaN or an infinity. The model's weights may be damaged: "
            "fetch it again, or run `heedmap doctor` with this model."
        )
    values, gradients = (
        {site: _stack(config, readings, prefix, site)[:, :length] for site in sites}
        for prefix in ("", "d_")
    )
    return Gradients(config, readings.values, embedding, values, gradients)


def pad_ids(engine: Engine, ids: Ints) -> Ints:
    """A GPU records a plan for each length, so there lengths are rounded up.

    No earlier token reads the tokens that are added.
    """
    step = max(_LEAST_LENGTH_STEP, 1 << len(ids).bit_length() >> 4) if engine.backend.is_gpu else 1
    return np.pad(ids, (0, max(0, min(-len(ids) % step, engine.config.token_limit - len(ids)))))


def margin_targets(objective: Objective, ids: Ints, prompt_length: int) -> Targets:
    rows = prompt_length + np.array(objective.tokens) - 1
    rival = NO_RIVAL if objective.rival is None else objective.rival
    return Targets("margin", rows, ids[rows + 1], np.full(len(rows), rival))


def _operation(site: GradientSite) -> str:
    return "qkv" if site == "v" else site


def _stack(config: Config, readings: Readings, prefix: str, site: GradientSite) -> Floats:
    """[layer, row, column]. It empties `readings` as it goes, so that nothing is held twice."""
    columns = slice(-config.key_width if site == "v" else 0, None)
    name = prefix + _operation(site)
    return np.stack([readings.points.pop((at, name))[:, columns] for at in range(config.layers)])
