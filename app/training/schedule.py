"""The learning rate at each step: a linear warm-up, then a cosine decay."""

import math

from heedmap.training.recipe import Recipe


def learning_rate(recipe: Recipe, step: int) -> float:
    """The learning rate at this step.

    `step` counts from 1. The peak is at the warm-up's last step, the floor at the run's.
    """
    if step <= recipe.warm_up:
        return recipe.rate * step / recipe.warm_up
    decayed = (step - recipe.warm_up) / (recipe.steps - recipe.warm_up)
    floor = recipe.rate * recipe.final_rate
    return floor + (recipe.rate - floor) * (1 + math.cos(math.pi * decayed)) / 2
