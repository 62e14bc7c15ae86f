"""Two models on one prompt: where their answers part, and which causes differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from heedmap.engine.engine import common_prefix
from heedmap.explain.ablate import ablate
from heedmap.explain.causes import Cause
from heedmap.explain.comparison import Pair
from heedmap.explain.finding import Finding
from heedmap.explain.why import WhyQuestion, newest_finding, put_to_the_test
from heedmap.model.config import every_head
from heedmap.progress import SILENT, Reporter
from heedmap.runs.answering import last
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.conversation import Spans

_CAUSES = 4  # of each model, which the other is asked about too


@dataclass(frozen=True, eq=False)
class ModelComparison(Pair):
    """All of it is read from the two runs, each with its own model's finding."""

    @cached_property
    def findings(self) -> tuple[Finding | None, Finding | None]:
        return newest_finding(self.a), newest_finding(self.b)

    @cached_property
    def same_text_until(self) -> int | None:
        """Where the answers part, in characters. Another vocabulary may cut the text otherwise."""
        a, b = self.a.reply, self.b.reply
        return None if a == b else common_prefix(a, b)

    @property
    def parts_at(self) -> int | None:
        """The token of A's answer in which the texts part."""
        if (cut := self.same_text_until) is None:
            return None
        cut += len(self.a.answer) - len(self.a.reply)
        tokens = self.a.answer_tokens
        return next(
            (at for at, t in enumerate(tokens) if t.end > cut or t.start >= cut), len(tokens)
        )

    @property
    def maps_agree(self) -> bool:
        a, b = ((every_head(run.activations), _typed_ids(run)) for run in (self.a, self.b))
        return a == b

    @cached_property
    def causes(self) -> list[tuple[Cause, Cause]]:
        """The strongest of either model, in both. Those that differ most come first."""
        a, b = self.findings
        if not (a and b):
            return []
        pairs = ((_cause(a, spans), _cause(b, spans)) for spans in self.strongest)
        measured = (pair for pair in pairs if pair[0].outcome and pair[1].outcome)
        return sorted(
            measured, key=lambda pair: (not differs(*pair), -abs(pair[0].bar - pair[1].bar))
        )

    @cached_property
    def strongest(self) -> list[Spans]:
        """None if an Ollama model's own messages have made the two prompts differ."""
        if self.a.request.conversation.messages != self.b.request.conversation.messages:
            return []
        found = (
            cause.edit.spans
            for finding in filter(None, self.findings)
            for cause in [each for each in finding.listed if not each.grammar][:_CAUSES]
        )
        return list(dict.fromkeys(found))


def compare_models(
    models: Sequence[Model], a: Run, b: Run, reporter: Reporter = SILENT
) -> ModelComparison:
    """Ask each model why, and then about the other's causes."""
    runs = [WhyQuestion().finish(m, run, reporter) for m, run in zip(models, (a, b), strict=True)]
    first = ModelComparison(runs[0], runs[1])
    for side, (model, finding) in enumerate(zip(models, first.findings, strict=True)):
        assert finding
        edits, label = [_cause(finding, spans).edit for spans in first.strongest], "Comparing"
        run = last(put_to_the_test(model, runs[side], finding.subject, edits, reporter, label))
        runs[side] = last(
            ablate(model, run, edits, reporter, label, fresh=finding.judge.fresh_tokens)
        )
    return ModelComparison(runs[0], runs[1])


def differs(a: Cause, b: Cause) -> bool:
    """Whether it is a strong cause for one model alone."""
    return (a.verdict == "strong") != (b.verdict == "strong")


def _cause(finding: Finding, spans: Spans) -> Cause:
    return next((c for c in finding.listed if c.edit.spans == spans), None) or finding.cause(spans)


def _typed_ids(run: Run) -> list[int]:
    return [token.id for token in run.tokens if token.role == "prompt"]
