"""Doing a command's work on a model, and doing it again on the CPU if the GPU fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from heedmap.api import model as library
from heedmap.api.calls import Caller
from heedmap.errors import DeviceError
from heedmap.progress import Reporter
from heedmap.runs.model import Model, ModelOptions, load_model
from heedmap.text.conversation import Conversation

_Result = TypeVar("_Result")


def with_model(
    options: ModelOptions,
    prompts: Sequence[Conversation],
    work: Callable[[Model], _Result],
    reporter: Reporter,
) -> _Result:
    """Load the model, and do `work` on it.

    Only `auto` falls back: a back end that the user named is never replaced.
    """
    model = None
    try:
        model = load_model(options, reporter, prompts)
        return work(model)
    except DeviceError as error:
        if options.backend != "auto" or (model and model.info.backend != "wgsl"):
            raise
        reporter.notice(f"{error}\nStarting again on the CPU.")
    # The default model depends on the back end, so one that has begun to answer is named.
    options = replace(options, name=model.info.name if model else options.name, backend="cpu")
    del model
    return work(load_model(options, reporter, prompts))


def as_library(model: Model, reporter: Reporter) -> library.Model:
    """The model as `heedmap.load` gives it, but with the command's own reporter."""
    return library.Model(model, Caller(reporter=reporter))
