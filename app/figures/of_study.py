"""The figures of heads over many prompts: their means, and one head's prompts."""

import numpy as np

from heedmap.explain.circuits.study import Study
from heedmap.figures.atlas import Atlas
from heedmap.figures.page import Band, Page, text_band
from heedmap.figures.prose import Prose
from heedmap.figures.scale import Scale
from heedmap.report.study import measures, summary, value_text


def mean_atlas(study: Study, name: str) -> Atlas:
    """The MLPs are drawn as one head in each layer."""
    means = study.mean(name).reshape(len(study.mean(name)), -1)
    title, top = measures(study)[name.removeprefix("mlp_")], float(np.abs(means).max())
    scale = Scale(title, "signed", top, lambda value: value_text(study, value))
    return Atlas(len(means), means.shape[1], scale, values=means, numbered=True)


def study_page(study: Study, name: str) -> Page:
    atlas, model = mean_atlas(study, name), study.model
    return Page(
        f"Each {'MLP' if name.startswith('mlp_') else 'head'}'s mean {atlas.scale.name}",
        [Band([(atlas, 1)], lambda width: atlas.natural_height(min(width, 640)), True)],
        f"{model.short_name} · {model.precision_note} · Heedmap",
        narrowest=max(380, 11 * atlas.layers + 150),
        context=[text_band(Prose(summary(study), size=12))],
    )
