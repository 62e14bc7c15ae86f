"""The questions that the finding's chips offer, and how the present one is worded."""

import math

from heedmap.explain.answer_words import answer_words, subjects_of
from heedmap.explain.why.finding import Finding
from heedmap.explain.why.question import WhyQuestion
from heedmap.explain.why.result import RunnerUp
from heedmap.explain.why.sentences import END_OF_ANSWER
from heedmap.figures.text import drawable
from heedmap.runs.run import Run
from heedmap.text.wording import label, quoted, short_chance, shorten

ChipTexts = dict[WhyQuestion, str]
"""Each chip's text and, after a tab, its tool tip."""

_MOST_DECISIONS = 6


def heading(run: Run, question: WhyQuestion) -> tuple[str, str]:
    """The question in two parts, as in “Why “three”” and “rather than anything else?”."""
    if not question.tokens:
        return "Why this answer?", ""
    touched = [word for word in answer_words(run) if set(word.tokens) & set(question.tokens)]
    if len(touched) > 1 and question.versus is None:
        asked = short_quote(run.answer[touched[0].start : touched[-1].end])
    elif run.stop == "end" and question.tokens == (len(run.predictions) - 1,):
        asked = "stop here"
    else:
        asked = short_quote(subjects_of(run, touched, question.tokens)[0].text)
    rival = short_quote(question.versus) if question.versus else "anything else"
    return f"Why {asked}", f"rather than {rival}?"


def rivals(run: Run, question: WhyQuestion, runners_up: tuple[RunnerUp, ...]) -> ChipTexts:
    """The word that was written, and those that it beat."""
    tokens, offers = question.tokens, ChipTexts()
    for runner in runners_up:
        if runner.is_answer:
            # Its later tokens count too, as they do in the bars.
            whole = runner.chance * math.exp(float(run.logprobs[list(tokens[1:])].sum()))
            offers[WhyQuestion(tokens)] = f"{_chip(runner.text, whole)}\tWhat the model wrote"
        elif runner.text != END_OF_ANSWER:
            tip = f"Why not {short_quote(runner.text)}? The chance is that of its first token."
            offers[WhyQuestion(tokens, runner.text)] = f"{_chip(runner.text, runner.chance)}\t{tip}"
    if question.versus and question not in offers:
        return dict(list(offers.items())[:3]) | {question: _chip(question.versus)}
    return offers


def decisions(finding: Finding) -> ChipTexts:
    """The words that are worth asking about."""
    words = [decision.word for decision in finding.decisions[:_MOST_DECISIONS]]
    words = words or [word for word in finding.answer_words if word.is_content][:3]
    return {WhyQuestion(word.tokens): f"Why {short_quote(word.text)}?" for word in words}


def short_quote(text: str) -> str:
    return drawable(quoted(text, 22))


def _chip(text: str, probability: float | None = None) -> str:
    name = drawable(shorten(label(text), 16))
    if probability is None:
        return name
    return f"{name} · {short_chance(probability)}"
