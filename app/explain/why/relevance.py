"""Every word's estimated share of a margin, from one backward pass under AttnLRP's rules."""

import numpy as np

from heedmap.engine.gradients import Objective, expected_embeddings, find_gradients
from heedmap.errors import Check
from heedmap.explain.why.margin import Margin
from heedmap.explain.why.result import PromptWord
from heedmap.runs.model import Model
from heedmap.runs.removals import Parts
from heedmap.runs.run import Run


def weigh_words(model: Model, run: Run, margin: Margin, check: Check) -> tuple[PromptWord, ...]:
    """A word's relevance is gradient · (embedding − baseline), summed over its tokens.

    Its first token's baseline is the embedding that the model expected there, so a word earns
    nothing for what its place already implied. The baseline of its other tokens is zero.
    """
    parts = Parts(run)
    words = parts.units("word")
    if not words:
        return ()
    base, engine = margin.base(run), model.engine
    (gradients,) = find_gradients(
        engine,
        base.prompt,
        base.answer,
        [Objective(margin.tokens, margin.rival)],
        rules=True,
        heads_off=base.heads_off,
        check=check,
    )
    by_token = np.vecdot(gradients.embedding, gradients.inputs)
    tokens = [parts.tokens(word.spans) for word in words]
    firsts = np.array([held[0] for held in tokens])
    expected = expected_embeddings(engine, gradients.residual[firsts - 1], check=check)
    implied = np.where(firsts > 0, np.vecdot(gradients.embedding[firsts], expected), 0)
    groups: dict[str, int] = {}
    return tuple(
        PromptWord(
            word.text,
            *word.spans[0],
            relevance=margin.sign * float(by_token[tokens[index]].sum() - implied[index]),
            group=groups.setdefault(word.text.casefold(), index),
        )
        for index, word in enumerate(words)
    )
