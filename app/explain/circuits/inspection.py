"""Why a head looks where it does, at one cell, and the tokens that its output there promotes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from heedmap.attention.cell import Cell, CellAnatomy
from heedmap.engine.attribution import head_logits
from heedmap.progress import Reporter
from heedmap.runs.measurement import Measurement, require
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.wording import chance, counted, quoted, signed

_TOKENS = 8


@dataclass(frozen=True)
class MovedToken:
    id: int
    text: str
    logit: float  # what the head adds to it, less the mean over the vocabulary


@dataclass(frozen=True)
class Promotion:
    """The tokens whose logits a head's output raises most, and lowers most."""

    promotes: tuple[MovedToken, ...]
    suppresses: tuple[MovedToken, ...]


@dataclass(frozen=True)
class InspectCell(Measurement[Promotion]):
    """Takes one cell of a map apart.

    Only the promoted tokens need the model. The rest comes from the run's queries and keys.
    """

    cell: Cell

    name = "cell"
    label = "Reading the head's output"
    result_type = Promotion

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[Promotion]:
        cell, tokenizer = self.cell, model.tokenizer
        cell.require_in(run.activations)
        head = cell.layer, cell.head
        logits = head_logits(model.engine, run.base, head, cell.query, reporter.check)
        order = np.argsort(-logits[: tokenizer.size], kind="stable").tolist()

        def moved(ids: list[int]) -> tuple[MovedToken, ...]:
            return tuple(
                MovedToken(at, tokenizer.token_text(at), float(logits[at]))
                for at in ids[:_TOKENS]
                if logits[at]  # A head that is knocked out moves nothing.
            )

        yield Promotion(moved(order), moved(order[::-1]))

    def is_done(self, run: Run) -> bool:
        """The window may still want a cell of the prompt from before an edit."""
        return not self.cell.lies_in(run.activations) or promotion_at(run, self.cell) is not None

    def validate(self, run: Run, result: Promotion) -> None:
        require(self.cell.lies_in(run.activations), "its cell is not in the run")


def promotion_at(run: Run, cell: Cell) -> Promotion | None:
    """A head's output belongs to its row, so what was found for any cell of that row serves."""
    for measurement in run.results:
        if isinstance(measurement, InspectCell) and replace(measurement.cell, key=cell.key) == cell:
            return run.result(measurement)
    return None


def explain_cell(run: Run, anatomy: CellAnatomy) -> str:
    """The cell's score beside its strongest rival's, and what position has to do with it."""
    cell, scores = anatomy.cell, anatomy.scores
    query, key = (quoted(run.tokens[at].text) for at in (cell.query, cell.key))
    if np.isnan(scores[cell.key]):
        return f"{key} lies outside this layer's sliding window, so {query} cannot read it."
    others = [at for at in np.argsort(-scores).tolist() if at != cell.key and scores[at] > -np.inf]
    if not others:
        return f"{query} can read only itself, so it gets all the attention."
    rival = others[0]
    standing = "ahead of" if scores[cell.key] >= scores[rival] else "behind"
    text = (
        f"The query of {query} and the key of {key} score {signed(scores[cell.key])}, "
        f"{standing} {quoted(run.tokens[rival].text)} at {signed(scores[rival])}. "
        f"The softmax makes that {chance(float(anatomy.weights[cell.key]))}."
    )
    if anatomy.from_position is None or cell.key == cell.query:
        return text
    distance = cell.query - cell.key
    return (
        f"{text} Being {counted(distance, 'token')} back changes the score by "
        f"{signed(anatomy.from_position[cell.key])}."
    )
