"""The logit lens: what the model would say if it stopped after each layer."""

from dataclasses import replace

from app.engine.experiments import read_layers
from app.ops.batch import Branch
from app.progress import SILENT, Reporter
from app.runs.answering import spell_out
from app.runs.fit import require_fit
from app.runs.model import Model
from app.runs.run import Run


def measure_lens(model: Model, run: Run, reporter: Reporter = SILENT) -> Run:
    require_fit(model, run, reporter)
    layers = []
    for choices in read_layers(model.engine, run.base, reporter.check):
        layers.append(tuple(spell_out(model, choice) for choice in choices))
        reporter.progress("Reading layers", len(layers), model.engine.config.layers)
    return replace(run, lens=tuple(layers))


def estimate_lens(model: Model, run: Run) -> float:
    # One pass, and the output head (about a quarter of one) for the answer at every layer.
    scoring = [Branch(run.base.answer)] * (model.engine.config.layers // 4)
    return model.estimate_seconds([Branch(run.base.inputs), *scoring])
