"""A training run in words, the same in the terminal, the window and figures."""

from app.text.wording import counted, duration
from app.training.loop import Standing, Training


def describe_model(training: Training) -> str:
    config = training.config
    return (
        f"{counted(config.layers, 'layer')} of {counted(config.heads, 'head')}, "
        f"{training.weight_count:,} weights, {counted(config.vocabulary, 'kind')} of token, "
        f"on {training.trainer.adapter}."
    )


def describe_scores(standing: Standing) -> str:
    scores = {
        "loss": standing.loss,
        "validation loss": standing.validation_loss,
        "induction score": standing.induction_score,
    }
    return " · ".join(f"{name} {value:.3f}" for name, value in scores.items() if value is not None)


def describe_standing(standing: Standing) -> str:
    parts = [f"step {standing.step:,} of {standing.steps:,}"]
    if standing.loss is not None:
        parts.append(f"loss {standing.loss:.3f}")
    if standing.tokens_per_second:
        parts.append(f"{standing.tokens_per_second:,.0f} tokens/s")
    if standing.seconds_left and standing.step < standing.steps:
        parts.append(f"{duration(standing.seconds_left)} left")
    return " · ".join(parts)
