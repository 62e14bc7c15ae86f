"""Letting the model answer afresh after a change, and finding where the answers part."""

from dataclasses import replace

from app.errors import InputError
from app.model.config import Head
from app.progress import SILENT, Reporter
from app.runs.alignment import parting
from app.runs.answering import answer
from app.runs.fit import require_fit
from app.runs.model import Model
from app.runs.removals import source_text, with_text, without
from app.runs.results import Removal, WhatIf
from app.runs.run import Request, Run
from app.text.wording import head_names, label, shorten


def answer_without(model: Model, run: Run, removal: Removal, reporter: Reporter = SILENT) -> Run:
    prompt = without(run.request.prompt, [removal])
    if not prompt.text.strip():
        raise InputError(f"Without {_quoted(removal.text)} the prompt is empty. Try another word.")
    change = f"Without {_quoted(removal.text)}"
    return _ask_again(model, run, change, replace(run.request, prompt=prompt), reporter)


def answer_with(
    model: Model, run: Run, removal: Removal, other: str, reporter: Reporter = SILENT
) -> Run:
    text = source_text(run.request.prompt, removal.source)
    for start, end in reversed(removal.spans):
        text = text[:start] + other + text[end:]
    request = replace(run.request, prompt=with_text(run.request.prompt, removal.source, text))
    change = f"With {_quoted(other)} for {_quoted(removal.text)}"
    return _ask_again(model, run, change, request, reporter)


def answer_with_heads(
    model: Model, run: Run, heads_off: frozenset[Head], reporter: Reporter = SILENT
) -> Run:
    change = f"With {head_names(heads_off)} knocked out" if heads_off else "With every head on"
    return _ask_again(model, run, change, replace(run.request, heads_off=heads_off), reporter)


def _ask_again(model: Model, run: Run, change: str, request: Request, reporter: Reporter) -> Run:
    require_fit(model, run, reporter)
    fresh = answer(model, replace(request, answer=None), reporter)
    parts_at = parting(run.answer_tokens, fresh.answer_tokens)
    what_if = WhatIf(change, request.prompt.text, fresh.answer, fresh.answer_tokens, parts_at)
    earlier = (o for o in run.what_ifs if (o.change, o.prompt) != (change, what_if.prompt))
    return replace(run, what_ifs=(*earlier, what_if))


def _quoted(text: str) -> str:
    return f"“{shorten(label(text))}”"
