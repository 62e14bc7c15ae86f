"""What the user has chosen to look at. Every panel and every export reads the same View."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from heedmap.attention.maps import Target, Viewport
from heedmap.explain.circuits.question import MarginQuestion
from heedmap.explain.heads import HeadRole
from heedmap.runs.run import Run
from heedmap.text.conversation import Spans

RunPage = Literal["why", "heads", "head", "cell", "steering", "layers", "lens"]
ComparisonPage = Literal["compare", "patch", "patch:residual", "patch:heads", "patch:mlps"]
PageName = RunPage | ComparisonPage
# "effect" and "direct" are signed, and on the chosen margin. "shift" is of the whole answer.
AtlasMode = Literal["maps", "effect", "direct", "shift", "word"]
CompareMode = Literal["wipe", "side", "difference"]
_ALL_HEADS = Target()
_Question = TypeVar("_Question", bound=MarginQuestion[Any])


@dataclass(frozen=True)
class View:
    target: Target = _ALL_HEADS
    fold: bool = True
    hide_sinks: bool = True
    by_value: bool = False
    by_gradient: bool = False  # the large map shows the attention that mattered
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

    def question(self, run: Run, kind: type[_Question]) -> _Question:
        """About the chosen words. With none chosen, the run's newest if it has one."""
        asked = kind(self.chosen, self.versus)
        if self.chosen or self.versus or run.result(asked) is not None:
            return asked
        newest = run.newest(kind.name)
        return newest if isinstance(newest, kind) else asked
