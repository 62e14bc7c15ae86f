"""The measurement that docs/contributing.md adds."""

from dataclasses import dataclass

from heedmap.arrays import Floats
from heedmap.runs.measurement import Measurement


@dataclass(frozen=True)
class Surprise:
    bits: Floats  # [answer token]


@dataclass(frozen=True)
class MeasureSurprise(Measurement[Surprise]):
    scale: float = 1.4427  # a parameter: bits in a nat

    name = "surprise"
    label = "Measuring surprise"
    result_type = Surprise

    def compute(self, model, run, reporter):
        yield Surprise(-self.scale * run.logprobs)
