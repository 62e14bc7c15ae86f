"""All that the window draws of a finding. In a long prompt that is too slow for the UI thread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from heedmap.attention.maps import Target
from heedmap.errors import Check
from heedmap.explain.answer_words import AnswerWord
from heedmap.explain.causes import Cause, Link, Why
from heedmap.explain.finding import Finding
from heedmap.explain.parts import Parts, tokens_of
from heedmap.explain.steering import steering_of
from heedmap.explain.verdict import Subject
from heedmap.explain.why import WhyQuestion
from heedmap.figures import of_finding
from heedmap.figures.of_finding import Attribution, Row
from heedmap.report import sentences
from heedmap.runs.run import Run
from heedmap.text.conversation import Span, Spans


@dataclass(frozen=True, eq=False)
class Reading:
    finding: Finding
    question: WhyQuestion
    claim: str
    rows: Sequence[Row]
    opened: frozenset[Span]  # the sentences whose words are listed at first
    attributions: Sequence[Attribution]
    links: Mapping[AnswerWord, Sequence[Link]]  # for each word of the answer
    decisions: Sequence[AnswerWord]
    proof: Cause | None  # the one that the user picked or, with none, the headline's
    head: Target | None  # reads the first cause most, as the point is written

    @property
    def run(self) -> Run:
        return self.finding.run


def read_finding(run: Run, question: WhyQuestion, picked: Spans, check: Check) -> Reading | None:
    """None while there is nothing to tell."""
    why = run.result(question) or _from_other_reruns(run, question)
    if why is None:
        return None
    finding = Finding(run, why)
    if not (why.complete or finding.checked):
        return None
    check()
    rows, proof = of_finding.cause_rows(finding), finding.proof
    if picked:
        known = (*finding.sentences, *finding.words)
        proof = next((each for each in known if each.part.spans == picked), finding.cause(picked))
        listed = (each.cause for row in rows for each in (row, *row.words))
        if proof.outcome and not any(each and each.edit == proof.edit for each in listed):
            rows.insert(0, Row(of_finding.cause_bar(finding, proof, "picked"), proof))
    check()
    held = (word for word in finding.answer_words if word.tokens[-1] in finding.judge.horizon)
    return Reading(
        finding,
        question,
        f"{sentences.claim(finding)} {sentences.aside(finding, with_proof=False)}".rstrip(),
        rows,
        frozenset(of_finding.first_opened(finding)),
        of_finding.attributions_of(finding),
        {word: finding.causes_of(word) for word in held},
        finding.decisions,
        proof,
        _keenest_reader(finding) if why.complete else None,
    )


def _from_other_reruns(run: Run, question: WhyQuestion) -> Why | None:
    """A saved `run` holds reruns that serve any word of its answer, with no model."""
    steering = steering_of(run)
    if steering is None or question.versus is not None:
        return None
    subject = Subject.of(question.tokens) if question.tokens else Subject.whole(run)
    parts = Parts(run)
    words = parts.units("word")
    attention = np.array([word.attention for word in words], np.float32)
    return Why(subject, steering.method, words, parts.units("sentence"), attention, complete=True)


def _keenest_reader(finding: Finding) -> Target | None:
    if not (finding.has_point and finding.lead):
        return None
    run, held = finding.run, finding.run.activations
    rows = np.array([run.row_writing(finding.subject.tokens[0])])
    tokens = tokens_of(run, finding.lead.part.spans)
    shares = [
        held.weights(layer, rows, None, False)[:, 0, tokens].sum(axis=1)
        for layer in held.softmax_layers
    ]
    return Target.highest(np.stack(shares), held.softmax_layers)
