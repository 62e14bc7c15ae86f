"""What the measurements of a margin have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heedmap.engine.experiments import Base
from heedmap.engine.gradients import Gradients, GradientSite, Objective, find_gradients
from heedmap.errors import Check
from heedmap.explain.circuits.margin import Margin, find_margin
from heedmap.runs.measurement import Measurement, Result, require
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.wording import quoted, shorten


@dataclass(frozen=True)
class MarginQuestion(Measurement[Result]):
    """A measurement of "this rather than that", with the parameters of `why`."""

    tokens: tuple[int, ...] = ()  # of the answer; none means all
    versus: str | None = None

    def margin(self, model: Model, run: Run) -> Margin:
        return find_margin(model.tokenizer, run, self.tokens, self.versus)

    def gradients(
        self, model: Model, run: Run, sites: Sequence[GradientSite], check: Check
    ) -> Gradients:
        """They still lack the margin's sign."""
        margin = self.margin(model, run)
        base, objective = margin.base(run), Objective(margin.tokens, margin.rival)
        return find_gradients(
            model.engine,
            base.prompt,
            base.answer,
            objective,
            heads_off=base.heads_off,
            sites=sites,
            check=check,
        )

    def validate(self, run: Run, result: Result) -> None:
        within = all(0 <= token < len(run.predictions) for token in self.tokens)
        require(within, "its tokens are not the answer's")


def narrowed(base: Base, margin: Margin) -> tuple[Base, Margin]:
    """The same margin, on a sequence whose answer is only the stretch that it needs scored."""
    first, last = min(margin.tokens), max(margin.tokens)
    base = replace(
        base, prompt=base.prompt + base.answer[:first], answer=base.answer[first : last + 1]
    )
    return base, replace(margin, tokens=tuple(token - first for token in margin.tokens))


def subject(run: Run, tokens: Sequence[int], versus: str | None = None) -> str:
    """What a margin is about, in words: “Mary” rather than “John”."""
    answer = run.answer_tokens
    text = "".join(answer[at].text for at in tokens if at < len(answer))
    if not text and (versus is not None or len(answer) == 1):
        text = run.answer
    return rather_than(text, versus)


def rather_than(text: str, versus: str | None) -> str:
    name = quoted(shorten(text, 24)) if text else "the answer"
    return name if versus is None else f"{name} rather than {quoted(versus)}"
