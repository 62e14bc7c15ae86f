"""The logit lens: what the model would say if it stopped after each layer."""

from collections.abc import Iterator
from dataclasses import dataclass

from heedmap.engine.experiments import read_layers
from heedmap.ops.batch import Branch
from heedmap.progress import Reporter
from heedmap.runs.answering import spell_out
from heedmap.runs.measurement import Measurement
from heedmap.runs.model import Model
from heedmap.runs.prediction_table import PredictionTable
from heedmap.runs.run import Prediction, Run


@dataclass(frozen=True)
class ReadLayers(Measurement[PredictionTable]):
    name = "layers"
    label = "Reading every layer"
    result_type = PredictionTable  # a row for each layer

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[PredictionTable]:
        layers = []
        for choices in read_layers(model.engine, run.base, reporter.check):
            layers.append([spell_out(model, choice) for choice in choices])
            reporter.progress("Reading layers", len(layers), model.engine.config.layers)
        yield PredictionTable.of(layers)

    def estimate(self, model: Model, run: Run) -> float:
        scoring = run.activations.layers * model.engine.costs.scoring_seconds(len(run.predictions))
        return model.estimate_seconds([Branch(run.base.inputs)]) + scoring

    def validate(self, run: Run, result: PredictionTable) -> None:
        result.validate(run.activations.layers, len(run.predictions))


LENS = ReadLayers()


def by_layer(run: Run, lens: PredictionTable, token: int) -> list[Prediction]:
    """What each layer predicts at one token of the answer."""
    return [row[0] for row in lens.rows(run.answer_tokens, slice(token, token + 1))]
