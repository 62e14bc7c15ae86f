"""The logit lens: what the model would say if it stopped after each layer."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import exp
from typing import Self

from heedmap.engine.experiments import read_layers
from heedmap.ops.batch import Branch
from heedmap.progress import Reporter
from heedmap.runs.answering import spell_out
from heedmap.runs.measurement import Json, Measurement
from heedmap.runs.model import Model
from heedmap.runs.prediction_table import PredictionTable
from heedmap.runs.results import Prediction
from heedmap.runs.run import Run
from heedmap.text.table import Table
from heedmap.text.wording import chance, label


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

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> list[Self]:
        return [cls()] if options.layers or options.view in ("layers", "lens") else []

    def report(self, run: Run, result: PredictionTable, chosen: Sequence[int]) -> Json:
        return {self.name: [[p.report() for p in row] for row in result.rows(run.answer_tokens)]}

    def tables(self, run: Run, result: PredictionTable, chosen: Sequence[int]) -> list[Table]:
        token = chosen[0] if chosen else 0
        rows = []
        for layer, each in enumerate(by_layer(run, result, token)):
            top = zip(each.top_texts[:3], each.choice.top_logprobs, strict=False)
            listed = ", ".join(f"{label(text)} {chance(exp(logprob))}" for text, logprob in top)
            rows.append((str(layer), chance(exp(each.choice.logprob)), listed))
        own = f"chance of “{label(run.answer_tokens[token].text)}”"
        return [Table("", ("layer", own, "top guesses"), tuple(rows))]

    def validate(self, run: Run, result: PredictionTable) -> None:
        result.validate(run.activations.layers, len(run.predictions))


LENS = ReadLayers()


def by_layer(run: Run, lens: PredictionTable, token: int) -> list[Prediction]:
    """What each layer predicts at one token of the answer."""
    return [row[0] for row in lens.rows(run.answer_tokens, slice(token, token + 1))]
