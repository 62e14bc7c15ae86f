"""A page's sections as data, and the HTML that holds them."""

import base64
import hashlib
import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2

from heedmap.arrays import Floats
from heedmap.files import atomic_write, resource
from heedmap.text.table import MarkedCell, Table
from heedmap.text.wording import printable, signed


@dataclass(frozen=True)
class Turn:
    role: str
    pieces: Sequence[tuple[str, int | None]]  # a text, and its number if it is a part or a word


@dataclass(frozen=True)
class Dialogue:
    """A conversation and its answer. Each word of the answer lights some parts of the messages."""

    title: str
    messages: Sequence[Turn]
    answer: Turn
    words: Sequence[dict[str, Any]]  # `says`, a sentence, and `lit`: [part, strength from -1 to 1]
    first: int = 0  # the word that is chosen at the start
    hint: str = ""
    reasoning: str | None = None


@dataclass(frozen=True)
class Maps:
    """Every head's attention, in one or several frames: two wordings, or a lesson's steps."""

    title: str
    data: dict[str, Any]  # for the script
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class HeadGrid:
    """A signed number for each head."""

    title: str
    values: Floats  # [layer, head]


@dataclass(frozen=True)
class Curve:
    title: str
    points: Sequence[tuple[float, float]]  # a step, and the value there


Section = Dialogue | Maps | HeadGrid | Curve | Table


@dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]
    caption: str  # the model, and whatever else the numbers depend on

    def html(self) -> str:
        script, style = (_asset(f"page.{kind}") for kind in ("js", "css"))
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        return _template().render(page=self, script=script, style=style, digest=digest)

    def embedded(self) -> str:
        """For a notebook. A frame keeps its script and style apart from other pages'."""
        return (
            f'<iframe title="Heedmap" srcdoc="{html.escape(self.html())}" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )

    def write(self, path: Path) -> None:
        with atomic_write(path) as scratch:
            scratch.write_bytes(self.html().encode())


def _marked(cell: str) -> Iterator[tuple[str, str]]:
    """A table's cell in pieces, each with its style."""
    marks = cell.marks if isinstance(cell, MarkedCell) else ()
    for start, end in pairwise(sorted({0, len(cell), *(at for mark in marks for at in mark[:2])})):
        kinds = ("pass" if good else "fail" for a, b, good in marks if a <= start < b)
        yield cell[start:end], next(kinds, "")


def _asset(name: str) -> str:
    return resource(f"web/{name}").read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"signed": signed, "text": printable, "marked": _marked}
    environment.globals["kind"] = lambda section: type(section).__name__
    return environment.from_string(_asset("page.html"))
