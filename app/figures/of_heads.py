"""The atlas of a run: each head's map, or one number for each head."""

from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Bools, Floats
from heedmap.attention.maps import answer_shares
from heedmap.attention.thumbnails import Thumbnails
from heedmap.engine.activations import Activations
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.effects import WeighHeads
from heedmap.explain.circuits.question import subject
from heedmap.explain.heads import BADGE_SCORES, HEADS, ROLES, badges
from heedmap.figures.atlas import THUMBNAIL_SCALE, Atlas
from heedmap.figures.of_attention import marked_columns, ranked
from heedmap.figures.scale import Scale, nats_scale, signed_scale
from heedmap.figures.view import View
from heedmap.model.config import every_head
from heedmap.runs.run import Run
from heedmap.text.wording import quoted, signed

BADGE_KEY = "badges: P previous-token, D duplicate-token, I induction, S sink"
SIGNED_KEY = "± marks Gated DeltaNet layers, whose weights are signed: red ones subtract a value"


@dataclass(frozen=True, eq=False)
class HeadValues:
    title: str
    values: Floats  # [layer, head]
    scale: Scale
    method: str = ""  # for a caption
    estimated: Bools | None = None


def atlas(run: Run, view: View, thumbnails: Thumbnails | None) -> Atlas:
    """The atlas of a run's heads. Maps stand in until there is something to colour the heads by."""
    layers, heads = run.activations.layers, run.activations.heads
    shown, roles = head_values(run, view), run.result(ROLES)
    found = {(a, b): badges(roles, (a, b)) for a, b in np.ndindex(layers, heads)} if roles else {}
    diverges = shown is not None and shown.scale.diverges
    return Atlas(
        layers,
        heads,
        shown.scale if shown else THUMBNAIL_SCALE,
        None if shown else thumbnails,
        shown.values if shown else None,
        order=ranked(np.abs(shown.values)) if view.sort and shown else None,
        selected=view.target,
        off=run.request.heads_off,
        badges={head: names for head, names in found.items() if names and not diverges},
        dimmed=roles.by_name()[view.role] < BADGE_SCORES[view.role]
        if roles and view.role
        else None,
        estimated=shown.estimated if shown else None,
        numbered=diverges,
        layout=uneven(run),
    )


def uneven(run: Run) -> Activations | None:
    """For `Atlas.layout`."""
    return run.activations if run.activations.signed_layers else None


def head_values(run: Run, view: View) -> HeadValues | None:
    """The numbers that colour the atlas. None for the maps, and for what is not measured yet."""
    colourings = {"effect": _effects, "direct": _direct, "shift": _shifts, "word": _reads}
    return colourings[view.atlas](run, view) if view.atlas in colourings else None


def head_sentence(run: Run, view: View) -> str:
    """All that is known of the chosen head's part in the margin, and of its role."""
    layer, head = view.target
    effects = run.result(view.question(run, WeighHeads))
    shares = run.result(view.question(run, SplitMargin))
    facts = []
    if layer is not None and head is not None:
        if effects and not np.isnan(effects.best_known[layer, head]):
            kind = "estimated effect" if np.isnan(effects.effect[layer, head]) else "effect"
            facts.append(f"{kind} {signed(effects.best_known[layer, head])}")
        if shares:
            facts.append(f"direct share {signed(shares.heads[layer, head])}")
        if roles := run.result(ROLES):
            scores = {role: of[layer, head] for role, of in roles.by_name().items()}
            shown = [view.role] if view.role else badges(roles, (layer, head))
            for role in shown or [max(scores, key=lambda role: scores[role])]:
                facts.append(f"{role} score {scores[role]:.2f}")
    text = f"Head {layer}.{head}: {', '.join(facts)}." if facts else ""
    if (
        effects
        and view.atlas == "effect"
        and effects.checked < (count := len(every_head(run.activations)))
    ):
        rest = "; small tiles are estimates" if effects.has_estimate else ""
        text += f" {effects.checked} of {count} rerun{rest}."
    return text.strip()


def _effects(run: Run, view: View) -> HeadValues | None:
    question = view.question(run, WeighHeads)
    if (effects := run.result(question)) is None:
        return None
    values, estimated = effects.best_known, np.isnan(effects.effect) & effects.has_estimate
    method = "effect: the margin, minus the margin with that head knocked out"
    return HeadValues(
        f"Each head's effect on {subject(run, question.tokens, question.versus)}",
        values,
        signed_scale("effect", float(np.abs(np.nan_to_num(values)).max())),
        f"{method} · small tiles are the gradient's estimate" if estimated.any() else method,
        estimated,
    )


def _direct(run: Run, view: View) -> HeadValues | None:
    question = view.question(run, SplitMargin)
    if (shares := run.result(question)) is None:
        return None
    return HeadValues(
        f"Each head's direct share of {subject(run, question.tokens, question.versus)}",
        shares.heads,
        signed_scale("direct share", float(np.abs(shares.heads).max())),
        "direct share: what the head's output adds to the margin, with no later layer between",
    )


def _shifts(run: Run, view: View) -> HeadValues | None:
    if (effects := run.result(HEADS)) is None:
        return None
    scale = nats_scale("shift when off (nats)", float(np.nanmax(effects.kl)))
    return HeadValues("How far the answer moves when each head is knocked out", effects.kl, scale)


def _reads(run: Run, view: View) -> HeadValues | None:
    if run.answer_read is None or not (read := marked_columns(run, view)):
        return None
    word = "".join(dict.fromkeys(run.tokens[at].text for at in read))
    values = answer_shares(run, read)
    return HeadValues(
        f"Each head's attention to {quoted(word, 24)}, over the answer",
        values,
        Scale("attention to the word", "attention", float(np.nanmax(values))),
    )
