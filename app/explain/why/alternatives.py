"""What the model could have written, in whole words: runners-up, and a word's replacement."""

from dataclasses import replace
from functools import partial
from math import exp

from heedmap.errors import Check
from heedmap.explain.why.answer_words import answer_words
from heedmap.explain.why.finding import Finding
from heedmap.explain.why.reruns import Ablator
from heedmap.explain.why.result import Replacement, RunnerUp, Why
from heedmap.explain.why.sentences import lead_cause
from heedmap.explain.why.whole_words import Opening, finish_words
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.wording import label

_REPLACEMENTS = 4  # of the strongest words; each costs a rerun or two


def with_cut_off(model: Model, run: Run, why: Why, check: Check) -> Why:
    """Finishes the last word of an answer that was stopped short."""
    words = answer_words(run)
    if run.stop in ("end", "given") or not words or words[-1].end < len(run.answer):
        return why
    last = len(run.predictions) - 1
    opening = Opening(words[-1].tokens[0], last, run.base.answer[last:])
    (whole,) = finish_words(model, run, [opening], check)
    _, found, rest = whole.partition(words[-1].text)
    return replace(why, cut_off=rest) if found else why


def with_runners_up(model: Model, run: Run, why: Why, check: Check) -> Why:
    if Finding(run, why).subject is None:
        return why
    token = why.tokens[0]
    choice = run.predictions[token].choice
    others = [Opening(token, token, (other,)) for other in choice.top_ids if other != choice.id]
    texts = iter(finish_words(model, run, others, check))
    answered = run.answer_tokens[token]
    own = (w for w in answer_words(run, why.cut_off) if w.tokens[0] == token)
    word = next((run.answer[answered.start : w.start] + w.text for w in own), answered.text)
    runners_up: dict[str, RunnerUp] = {}  # by how they read, which a space does not change
    for candidate, logprob in zip(choice.top_ids, choice.top_logprobs, strict=True):
        is_answer = candidate == choice.id
        text = word if is_answer else next(texts)
        if is_answer or label(text) != label(word):
            runners_up.setdefault(label(text), RunnerUp(text, exp(logprob), is_answer))
    runners_up.setdefault(label(word), RunnerUp(word, exp(choice.logprob), is_answer=True))
    return replace(why, runners_up=tuple(runners_up.values()))


def with_replacements(model: Model, run: Run, why: Why, ablator: Ablator, check: Check) -> Why:
    """Add the word that the model writes in the answer's place.

    For the headline's rerun, and those of the strongest words.
    """
    finding = Finding(run, why)
    outcomes = [found.outcome for found in finding.ranked[:_REPLACEMENTS] if found.outcome]
    if lead := lead_cause(finding):
        outcomes.append(lead[1])
    openings = {}
    for outcome in outcomes:
        if outcome.changes_choice and outcome.replacement is None:
            edit, token = outcome.edit, outcome.token
            words = (word.tokens[0] for word in finding.answer_words if token in word.tokens)
            winner = int(why.reruns.top_ids[why.reruns.edits.index(edit), token, 0])
            opening = Opening(next(words, token), token, (winner,), partial(ablator.branch, edit))
            openings[edit, token] = opening
    texts = finish_words(model, run, list(openings.values()), check)
    written = (Replacement(*key, text) for key, text in zip(openings, texts, strict=True))
    return replace(why, replacements=(*why.replacements, *written))
