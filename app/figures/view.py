"""What the user has chosen to look at. Every panel and every export reads the same View."""

from dataclasses import dataclass
from typing import Literal

from app.attention.maps import Target, Viewport
from app.runs.results import HeadRole, Removal
from app.runs.run import Run
from app.text.conversation import Spans

PageName = Literal["why", "heads", "head", "steering", "layers", "compare"]
AtlasMode = Literal["maps", "effect", "word"]
CompareMode = Literal["wipe", "side", "difference"]
_ALL_HEADS = Target()


@dataclass(frozen=True)
class View:
    target: Target = _ALL_HEADS
    fold: bool = True
    hide_sinks: bool = True
    by_value: bool = False
    row: int | None = None  # the token whose attention is shown; it writes the next token
    column: int | None = None  # a token that is read
    side: int = 0  # in a comparison, whose tokens `row`, `column` and `removal` count
    removal: Spans | None = None
    chosen: tuple[int, ...] = ()  # answer tokens that the words are ranked for
    versus: str | None = None  # their rival
    window: Viewport | None = None  # the large map's zoom
    steering_window: Viewport | None = None
    atlas: AtlasMode = "maps"
    sort: bool = False
    role: HeadRole | None = None
    compare: CompareMode = "wipe"
    wipe: float | None = None  # the divider's share of the width, once it has been moved
    own_answers: bool = False
    replaying: bool = False  # the answer is hidden after the token that `row` writes

    def answer_token(self, run: Run) -> int | None:
        """The index in the answer of the token that `row` writes."""
        index = -1 if self.row is None else self.row + 1 - run.prompt_length
        return index if 0 <= index < len(run.predictions) else None

    def find_removal(self, run: Run) -> Removal | None:
        removals = run.steering.removals if run.steering and self.removal else ()
        return next((removal for removal in removals if removal.spans == self.removal), None)
