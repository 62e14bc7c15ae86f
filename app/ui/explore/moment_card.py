"""In a replay, it takes the finding's place: the chances that the newest token was drawn from."""

import math

from heedmap.figures.bars import Bar, Bars
from heedmap.figures.of_attention import token_label
from heedmap.figures.text import drawable
from heedmap.text.wording import chance, shorten
from heedmap.text.wording import label as as_label
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.widgets.controls import Line, boxed, column, label, row
from heedmap.ui.window_state import WindowState


class MomentCard(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Replayed token")
        self.title, self.aside = label(kind="headline"), Line(kind="aside")
        self.chances = BarList(state.look, "The likeliest tokens")
        layout = column(row(self.title, (self.aside, 1)), (self.chances, 1), spacing=10)
        boxed(layout, self)
        self.follow(state.workspace.main.changed, state.selection.changed)

    def refresh(self) -> None:
        run = self.state.workspace.main.ready
        token = self.state.selection.pinned.answer_token(run) if run else None
        if run is None or token is None:
            return
        prediction = run.predictions[token]
        choice, name = prediction.choice, token_label(run, run.prompt_length + token)
        self.title.setText(drawable(f"It writes “{shorten(name, 22)}”"))
        self.aside.say(f"with a chance of {chance(math.exp(choice.logprob))}")
        likeliest = zip(choice.top_ids, prediction.top_texts, choice.top_logprobs, strict=True)
        bars = [
            Bar(
                name if other == choice.id else as_label(text),
                math.exp(logprob),
                (chance(math.exp(logprob)),),
                faint=other != choice.id,
            )
            for other, text, logprob in likeliest
        ]
        self.chances.show_bars(Bars(bars, "muted", ("token", "", "chance")))
