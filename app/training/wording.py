"""A training run in words, the same in the terminal, the window and figures."""

from heedmap.text.wording import counted, duration
from heedmap.training.loop import Training, TrainingStatus


def describe_model(training: Training) -> str:
    config = training.config
    return (
        f"{counted(config.layers, 'layer')} of {counted(config.heads, 'head')}, "
        f"{training.weight_count:,} weights, {counted(config.vocabulary, 'kind')} of token, "
        f"on {training.trainer.adapter}."
    )


def describe_scores(status: TrainingStatus) -> str:
    scores = {
        "loss": status.loss,
        "validation loss": status.validation_loss,
        "induction score": status.induction_score,
    }
    return " · ".join(f"{name} {value:.3f}" for name, value in scores.items() if value is not None)


def describe_status(status: TrainingStatus) -> str:
    parts = [f"step {status.step:,} of {status.steps:,}"]
    if status.loss is not None:
        parts.append(f"loss {status.loss:.3f}")
    if status.tokens_per_second:
        parts.append(f"{status.tokens_per_second:,.0f} tokens/s")
    if status.seconds_left and status.step < status.steps:
        parts.append(f"{duration(status.seconds_left)} left")
    return " · ".join(parts)
