"""Whether a model can measure a run that it may not have made, such as a saved one."""

from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.runs.model import Model
from heedmap.runs.run import Run, require_done
from heedmap.text.chat import prompt_ids


def require_fit(model: Model, run: Run, reporter: Reporter) -> None:
    """Check that this model can measure this run.

    Another shape or vocabulary is refused. Other weights of the same shape get a warning.
    """
    require_done(run)
    maker, loaded = run.model, model.info
    if misfit := _misfit(model, run):
        raise InputError(
            f"This run was made by {maker.name}, and {loaded.name} cannot measure it: {misfit}. "
            "Load the run's own model, or run the prompt again."
        )
    if not loaded.same_weights(maker):
        made, measured = (
            f"{info.short_name} ({info.revision[:8]}, {info.precision})" for info in (maker, loaded)
        )
        reporter.notice(
            f"This run was made by {made}, and is now measured with {measured}, so old and new "
            "numbers may not agree."
        )


def _misfit(model: Model, run: Run) -> str | None:
    config, tokenizer, base = model.engine.config, model.tokenizer, run.base
    layers, heads, head_dim = run.activations.queries.shape[1:]
    if (len(config.attention), config.heads, config.head_dim) != (layers, heads, head_dim):
        return (
            f"it has {len(config.attention)} layers of {config.heads} heads of size "
            f"{config.head_dim}, and the run has {layers} of {heads} of size {head_dim}"
        )
    if len(run.tokens) > config.token_limit:
        return f"it reads {config.token_limit:,} tokens, and the run has {len(run.tokens):,}"
    spelled = tokenizer.decode_answer(base.answer, final=True)[1]
    if (
        max(base.answer) >= config.vocabulary
        or [token.text for token in spelled] != [token.text for token in run.answer_tokens]
        or prompt_ids(tokenizer, run.request.conversation) != base.prompt
    ):
        return "its vocabulary or its chat template gives other tokens"
    return None
