"""`why` beside ContextCite (Cohen-Wang et al. 2024), on the same questions in the same process.

It needs `pip install -e '.[race]' context-cite`. Neither is told where the answer's point is.
"""

import time
from dataclasses import dataclass
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.faithfulness import xquad
from benchmarks.faithfulness.bench import ANSWER_TOKENS, Bench, share
from heedmap.explain.ablate import ablate, ablations
from heedmap.explain.edits import Edit
from heedmap.progress import SILENT
from heedmap.runs.answering import last
from heedmap.runs.run import Run
from heedmap.text.conversation import Span
from heedmap.text.words import find_sentences

with patch("nltk.download"):  # It would fetch a sentence splitter, and is given ours.
    from context_cite import ContextCiter
    from context_cite.context_partitioner import SimpleContextPartitioner

_TOP = 3


@dataclass(frozen=True)
class Attribution:
    right_source: bool
    lost: float  # the answer's log-probability, without the top three sentences
    seconds: float  # of processor time, after the answer is written


@dataclass(frozen=True)
class Both:
    heedmap: Attribution
    contextcite: Attribution


class _OurSentences(SimpleContextPartitioner):  # type: ignore[misc]
    def split_context(self) -> None:
        found = find_sentences(self.context)
        ends = [0, *(each.end for each in found)]
        self._cache["parts"] = [each.text for each in found]
        self._cache["separators"] = [
            self.context[at : s.start] for at, s in zip(ends, found, strict=False)
        ]


def measure(bench: Bench, cases: list[xquad.Case]) -> dict[str, str]:
    folder = bench.model.files.folder
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    right = xquad.answered_rightly(bench, cases)
    found = list(bench.each(right, Both, lambda case: _both(bench, case, model, tokenizer)))
    figures = {}
    for name in ("Heedmap", "ContextCite"):
        own: list[Attribution] = [getattr(each, name.lower()) for each in found]
        figures[f"{name}: the source is right"] = share(each.right_source for each in own)
        figures[f"{name}: nats lost without its top three"] = f"{fmean(e.lost for e in own):.1f}"
        figures[f"{name}: seconds"] = f"{fmean(each.seconds for each in own):.1f}"
    return figures


def _both(bench: Bench, case: xquad.Case, model: Any, tokenizer: Any) -> Both:
    run = bench.run(case.conversation)
    spans = [Span(0, each.start, each.end) for each in find_sentences(case.context)]
    started = time.process_time()
    finding = bench.why(run)
    right, seconds = xquad.score(case, finding).right_source, time.process_time() - started
    own = (each for each in finding.sentences if each.span.end <= len(case.context))
    top = [each.span for each in sorted(own, key=lambda each: -(each.score or 0))[:_TOP]]
    ours = Attribution(right, _lost(bench, run, top), seconds)

    citer = ContextCiter(
        *(model, tokenizer, case.context, case.question),
        generate_kwargs={"max_new_tokens": ANSWER_TOKENS, "do_sample": False},
        prompt_template=xquad.TEMPLATE,
        partitioner=_OurSentences(case.context),
    )
    assert citer.response
    started = time.process_time()
    order = np.argsort(-citer.get_attributions(verbose=False), kind="stable").tolist()
    seconds, top = time.process_time() - started, [spans[at] for at in order[:_TOP]]
    right = top[0].start <= case.start < top[0].end
    return Both(ours, Attribution(right, _lost(bench, run, top), seconds))


def _lost(bench: Bench, run: Run, spans: list[Span]) -> float:
    edit, every_token = Edit.without(spans), range(len(run.predictions))
    held = ablations(last(ablate(bench.model, run, [edit], SILENT, "", every_token)))[edit].held
    assert held
    return float((run.logprobs - held.logprobs).sum())
