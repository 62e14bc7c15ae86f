"""A run's curves, as data for the window, for figures and for CSV."""

import csv
from dataclasses import dataclass
from pathlib import Path

from heedmap.arrays import Floats
from heedmap.files import atomic_write
from heedmap.text.wording import visible
from heedmap.training.loop import Training
from heedmap.training.recipe import Recipe
from heedmap.training.schedule import learning_rate
from heedmap.training.wording import describe_model

Points = tuple[tuple[int, float], ...]


@dataclass(frozen=True, eq=False)
class History:
    recipe: Recipe
    model: str  # in a sentence
    losses: Floats  # from step 1
    validation_losses: Points
    induction_scores: Points  # of the best head
    previous_token_scores: Points = ()  # of the best head, where the run is watched

    @property
    def subject(self) -> str:
        """What the model learnt from."""
        if self.recipe.lesson:
            return f"the {self.recipe.lesson} lesson"
        first, *others = self.recipe.texts
        return visible(Path(first).name) + (f" and {len(others):,} more" if others else "")


def history_of(training: Training) -> History:
    position = training.position
    return History(
        training.recipe,
        describe_model(training),
        training.losses,
        position.validation_losses,
        position.induction_scores,
    )


def write_csv(history: History, path: Path) -> None:
    """A row for each step. What was not measured at a step is left empty."""
    validation, induction = dict(history.validation_losses), dict(history.induction_scores)
    with atomic_write(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["step", "rate", "loss", "validation_loss", "induction_score"])
        if 0 in induction:
            writer.writerow([0, None, None, None, induction[0]])
        for step, loss in enumerate(history.losses, 1):
            rate = learning_rate(history.recipe, step)
            writer.writerow([step, rate, loss, validation.get(step), induction.get(step)])
