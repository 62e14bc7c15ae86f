"""Training a model: data, the loop, its schedule, checkpoints and lessons."""
