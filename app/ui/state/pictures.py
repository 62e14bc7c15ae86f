"""Maps and thumbnails, made from queries and keys on threads of their own, and cached.

A panel asks for a picture and gets what there is, at once. `ready` tells it to ask again.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from psygnal import Signal

from heedmap.arrays import Floats
from heedmap.attention.gpu_atlas import GpuAtlas
from heedmap.attention.maps import Block, Plane, Viewport, frame, render
from heedmap.attention.thumbnails import SAMPLED_PAST, ThumbnailBuilder, Thumbnails
from heedmap.errors import HeedmapError
from heedmap.explain.aligned_maps import head_changes
from heedmap.explain.comparison import Pair
from heedmap.figures.of_attention import set_aside
from heedmap.figures.view import View
from heedmap.progress import Reporter
from heedmap.runs.run import Run
from heedmap.ui.state.jobs import Job, JobThread
from heedmap.ui.state.loop import Loop, Timer
from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.worker import Worker

Picture = TypeVar("Picture")
_PARTIAL_SECONDS = 0.12  # between the frames of a picture that takes long


@dataclass(eq=False)
class _Entry(Generic[Picture]):
    picture: Picture | None = None
    length: int = 0  # of the run that the finished picture covers
    scratch: dict[str, Any] = field(default_factory=dict)  # the thread's own


class _Maker:
    """Makes the picture that was asked for last, and remembers the most recent ones."""

    ready = Signal()

    def __init__(self, loop: Loop, name: str, kept: int, messages: Notifications) -> None:
        self.thread = JobThread(loop, name)
        self._kept, self._messages = kept, messages
        self._owner: Hashable = None
        self._entries: OrderedDict[Hashable, _Entry[Any]] = OrderedDict()
        self._making: Hashable = None
        self._rest = Timer(loop, self.ready.emit)

    def peek(self, key: Hashable) -> Any:
        return self._entries[key].picture if key in self._entries else None

    def ask(
        self,
        owner: Hashable,
        key: Hashable,
        length: int,
        make: Callable[[_Entry[Picture], Reporter], Iterable[Picture]],
        rest: float,
    ) -> Picture | None:
        """`rest` is how long to leave the processor to the model before a growing run's next."""
        if owner != self._owner:
            self.thread.cancel()
            self._entries.clear()
            self._owner, self._making = owner, None
        entry = self._entries.setdefault(key, _Entry())
        self._entries.move_to_end(key)
        while len(self._entries) > self._kept:
            self._entries.popitem(last=False)
        resting = rest and entry.picture is not None and self._rest.active
        if entry.length != length and self._making != key and not resting:
            self._start(key, entry, length, make, rest)
        return cast(Picture | None, entry.picture)

    def _start(
        self,
        key: Hashable,
        entry: _Entry[Picture],
        length: int,
        make: Callable[[_Entry[Picture], Reporter], Iterable[Picture]],
        rest: float,
    ) -> None:
        def deliver(picture: Picture) -> None:
            entry.picture = picture
            self.ready.emit()

        def end(error: HeedmapError | None) -> None:
            entry.length, self._making = length, None
            self._rest.start(rest)
            if error:
                self._messages.error(str(error))

        self._making = key
        self.thread.start(Job(lambda reporter: make(entry, reporter), deliver, end))


class Pictures:
    def __init__(self, loop: Loop, messages: Notifications, worker: Worker) -> None:
        self._worker = worker
        self._gpu_atlas = GpuAtlas()  # the atlas thread's own
        self.atlas = _Maker(loop, "atlas", 6, messages)
        self.map = _Maker(loop, "map", 24, messages)

    @property
    def idle(self) -> bool:
        return self.atlas.thread.idle and self.map.thread.idle

    def close(self) -> bool:
        closed = [self.atlas.thread.close(), self.map.thread.close()]
        return all(closed)

    def thumbnails(self, run: Run, view: View) -> Thumbnails | None:
        options = (view.fold, view.by_value, set_aside(run, view))
        gpu = self._gpu_atlas if self._worker.on_gpu else None

        def make(entry: _Entry[Thumbnails], reporter: Reporter) -> Iterator[Thumbnails]:
            if not entry.scratch:
                entry.scratch["builder"] = ThumbnailBuilder(run, *options, gpu)
            builder: ThumbnailBuilder = entry.scratch["builder"]
            # A long run shows a sample of rows first, and all of them once the model is done.
            long = len(run.tokens) > SAMPLED_PAST
            rounds = [True] if not long else [False, True] if run.done else [False]
            for exact in rounds:
                for _ in _now_and_then(builder.extend(run, exact, reporter.check)):
                    yield builder.snapshot()
                yield builder.snapshot()

        length = len(run.activations) + (1 if run.done else 0)
        return self.atlas.ask(run.identity, options, length, make, self._rest(run))

    def changes(self, comparison: Pair, view: View) -> Floats | None:
        options = (view.own_answers, view.by_value)
        return self.atlas.ask(
            comparison.identity,
            options,
            1,
            lambda _, reporter: [head_changes(comparison, *options, reporter.check)],
            0,
        )

    def blocks(
        self,
        owner: Hashable,
        key: Hashable,
        planes: Sequence[Plane],
        window: Viewport | None,
        growing: Run | None = None,
    ) -> list[Block] | None:
        """One for each plane. Until a zoomed part is ready, the whole map stands in for it."""

        def make(entry: _Entry[list[Block]], reporter: Reporter) -> Iterator[list[Block]]:
            earlier: Sequence[Block | None] = entry.picture or [None] * len(planes)
            renders = [
                render(plane, window, block, reporter.check)
                for plane, block in zip(planes, earlier, strict=True)
            ]
            blocks = [next(strips) for strips in renders]
            for index, strips in enumerate(renders):
                for blocks[index], due in _marked_due(strips):
                    if due:
                        yield list(blocks)
            yield blocks

        size = planes[0].size
        part = None if frame(size, window) == frame(size, None) else frame(size, window)
        found = self.map.ask(owner, (key, part), size, make, self._rest(growing))
        return found or cast(list[Block] | None, self.map.peek((key, None)))

    def _rest(self, run: Run | None) -> float:
        """Every frame is paid for in tokens, most of all on a CPU."""
        return 0 if run is None or run.done else 0.1 if self._worker.on_gpu else 0.33


def _marked_due(items: Iterable[Picture]) -> Iterator[tuple[Picture, bool]]:
    shown = time.perf_counter()
    for item in items:
        due = time.perf_counter() - shown > _PARTIAL_SECONDS
        yield item, due
        if due:
            shown = time.perf_counter()


def _now_and_then(items: Iterable[Picture]) -> Iterator[Picture]:
    return (item for item, due in _marked_due(items) if due)
