"""The page of a run, a finding, a comparison, a study or a table of tests."""

from collections.abc import Iterator, Sequence

import numpy as np

from heedmap.explain.aligned_maps import align
from heedmap.explain.answer_words import AnswerWord, answer_words
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.effects import WeighHeads
from heedmap.explain.circuits.patching import patches_of
from heedmap.explain.circuits.study import Study
from heedmap.explain.comparison import Comparison
from heedmap.explain.finding import Finding
from heedmap.explain.point import point_of
from heedmap.explain.steering import Ranking, rank
from heedmap.explain.two_models import ModelComparison
from heedmap.explain.why import newest_finding
from heedmap.report import comparison as wordings
from heedmap.report import sentences, two_models
from heedmap.report.heads import for_why
from heedmap.report.patching import patch_tables
from heedmap.report.study import measures, study_tables
from heedmap.report.tables import run_tables
from heedmap.runs.model import ModelInfo
from heedmap.runs.run import Run
from heedmap.text.table import Table
from heedmap.text.wording import chance_change, head_names, label, quoted, shorten
from heedmap.trial.results import Results
from heedmap.web.dialogue import LitWord, dialogue
from heedmap.web.document import Dialogue, HeadGrid, Page, Section
from heedmap.web.maps import BUDGET, aligned_maps, run_maps

_HINT = (
    "Point at a word of the answer, or use Tab and the arrow keys. The words that hold it up "
    "turn orange, and those that work against it violet."
)
_FULL_FALL = 3.0  # nats: a smaller fall of a word's log-probability never gets the full colour
_LEAST_FALL = 0.1
_MOST_LIT = 16


def run_page(run: Run, chosen: Sequence[int] = ()) -> Page:
    finding, tables = newest_finding(run), list(run_tables(run, chosen))
    maps = run_maps(run, "Attention", finding.subject.tokens[0] if finding else 0)
    if finding is None:
        title = shorten(label(run.request.conversation.text), 120)
        return Page(title, [_dialogue(run), maps, *tables], _caption(run))
    first = Table("", text=tables[0].text)
    sections: list[Section] = [first, _dialogue(run), maps, *tables[1:], *_head_grids(run)]
    return Page(sentences.title(finding), sections, _caption(run))


def comparison_page(comparison: Comparison) -> Page:
    changes = wordings.verdict_table(comparison)
    sections: list[Section] = [
        Table("", changes.columns, changes.rows, text=wordings.reasons(comparison)),
        _dialogue(comparison.a, "A"),
        _dialogue(comparison.b, "B"),
        aligned_maps(align(comparison), "Attention, with both wordings read over A’s answer"),
    ]
    if patches := patches_of(comparison):
        sections += patch_tables(patches)
        if patches.complete and not patches.hardly_differ:
            sections.append(
                HeadGrid("The share that each head restores", patches.restored(patches.heads))
            )
    return Page(wordings.headline(comparison), sections, _caption(comparison.a))


def models_page(comparison: ModelComparison) -> Page:
    names, runs = two_models.model_names(comparison), (comparison.a, comparison.b)
    sides = [(f"{side}: {name}", run) for side, name, run in zip("AB", names, runs, strict=True)]
    sections: list[Section] = [two_models.causes_table(comparison)]
    sections += (_dialogue(run, title) for title, run in sides)
    if comparison.maps_agree:
        sections.append(aligned_maps(align(comparison, own_answers=True), "Attention"))
    else:
        sections += (run_maps(run, f"Attention in {name}", 0, BUDGET // 2) for name, run in sides)
        sections.append(Table("", notes=(two_models.NO_MAP,)))
    return Page(" and ".join(names), sections, " · ".join(map(_caption, runs)))


def study_page(study: Study) -> Page:
    summary, *tables = study_tables(study)
    grids = (
        HeadGrid(f"Each head’s mean {title}", study.mean(n)) for n, title in measures(study).items()
    )
    prompts = zip(study.prompts[: study.count], study.subjects, strict=False)
    rows = tuple(
        (str(number), shorten(prompt.request.conversation.text, 200), about)
        for number, (prompt, about) in enumerate(prompts, 1)
    )
    listed = Table("The prompts", ("no.", "prompt", "the margin of"), rows)
    return Page("Heads over many prompts", [summary, *grids, *tables, listed], _model(study.model))


def trial_page(results: Results, model: ModelInfo | None) -> Page:
    answers, *conclusions = results.tables()
    return Page(
        "Wordings, tested on inputs", [*conclusions, answers], _model(model) if model else ""
    )


def _dialogue(run: Run, title: str = "") -> Dialogue:
    """It opens on the answer's point, or else on its first word that is not mere grammar."""
    words, finding = answer_words(run), newest_finding(run)
    if finding:
        lit = [_from_finding(finding, word) for word in words]
    elif ranking := rank(run):
        lit = [_from_steering(ranking, word) for word in words]
    else:
        return dialogue(run, [], title, hint="The causes of this answer were not measured.")
    point = set(finding.subject.point if finding else point_of(run).tokens)
    order = [(point.isdisjoint(word.tokens), not word.is_content) for word in words]
    return dialogue(run, lit, title, order.index(min(order)) if words else 0, _HINT)


def _is_asked(finding: Finding, word: AnswerWord) -> bool:
    return not set(word.tokens).isdisjoint(finding.subject.point)


def _from_finding(finding: Finding, word: AnswerWord) -> LitWord:
    if _is_asked(finding, word):
        causes = [each for each in finding.listed if not each.grammar and each.verdict != "unclear"]
        lit = [(each.edit.spans, each.bar) for each in causes]
        if finding.is_copied and finding.source and (sentence := finding.source.sentence):
            lit.append((sentence.edit.spans, sentence.bar / 2))
        lead = finding.lead
        says = sentences.explanation(finding, lead) if lead else sentences.claim(finding)
    elif links := finding.causes_of(word):
        lit = [(link.cause.edit.spans, link.share) for link in links]
        says = sentences.about_link(finding, links[0])
    elif word.tokens[-1] in finding.judge.horizon:
        lit, says = [], f"No word that was checked holds up {quoted(word.text)}."
    else:
        lit, says = [], f"{quoted(word.text)} lies past the part of the answer that was rerun."
    return LitWord(word.start, word.end, says, lit)


def _from_steering(ranking: Ranking, word: AnswerWord) -> LitWord:
    tokens = list(word.tokens)
    own = float(ranking.run.logprobs[tokens].sum())
    falls = [(own - float(r.held.logprobs[tokens].sum()), r.part) for r in ranking.rows if r.held]
    falls = sorted(
        (each for each in falls if abs(each[0]) >= _LEAST_FALL), key=lambda each: -abs(each[0])
    )
    if not falls:
        return LitWord(word.start, word.end, f"No single word moves {quoted(word.text)}.", [])
    fall, part = falls[0]
    name, change = quoted(part.text), chance_change(float(np.exp(own)), float(np.exp(own - fall)))
    edit = f"With {name} hidden" if ranking.steering.method == "hide" else f"Without {name}"
    lit = [(part.spans, each / max(abs(fall), _FULL_FALL)) for each, part in falls[:_MOST_LIT]]
    return LitWord(
        word.start, word.end, f"{edit}, the chance of {quoted(word.text)} {change}.", lit[::-1]
    )


def _head_grids(run: Run) -> Iterator[HeadGrid]:
    if shares := for_why(run, SplitMargin):
        yield HeadGrid("Each head’s direct share", shares.heads)
    if (effects := for_why(run, WeighHeads)) and np.isfinite(effects.effect).all():
        yield HeadGrid("Each head’s effect when knocked out", effects.effect)


def _caption(run: Run) -> str:
    request = run.request
    facts = (
        _model(run.model),
        f"knocked out: {head_names(request.heads_off)}" if request.heads_off else "",
        "the answer was given, not generated" if run.stop == "given" else "",
        f"sampled with seed {request.sampling.seed}" if request.sampling.temperature else "",
    )
    return " · ".join(filter(None, facts))


def _model(info: ModelInfo) -> str:
    return f"{info.short_name} · {info.precision_note}"
