"""From a .wgsl file to the text that is compiled, and the names that it binds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2

WGSL_FOLDER = Path(__file__).parent / "wgsl"

Constants = Mapping[str, float | str]

_BINDING = re.compile(r"@binding\((\d+)\)\s+var<([^>]+)>\s+(\w+)")
_PARAMS = re.compile(r"struct Params \{(.*?)\}", re.DOTALL)
_FIELD = re.compile(r"(\w+)\s*:\s*(u32|f32)")
_COMMENT = re.compile(r"//.*")


@dataclass(frozen=True)
class Binding:
    number: int
    name: str
    space: str  # "uniform", "storage, read" or "storage, read_write"


class Sources:
    """The files of wgsl/. `replacements` stand in for some of them or add others, by name."""

    def __init__(self, replacements: Mapping[str, str] | None = None) -> None:
        loaders = [jinja2.DictLoader(replacements or {}), jinja2.FileSystemLoader(WGSL_FOLDER)]
        self._templates = jinja2.Environment(
            loader=jinja2.ChoiceLoader(loaders),
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
            finalize=lambda value: str(value).lower() if isinstance(value, bool) else value,
        )

    def render(self, kernel: str, constants: Constants) -> str:
        return self._templates.get_template(kernel).render(constants)

    def fill_in(self, template: str, names: Mapping[str, object]) -> str:
        return self._templates.from_string(template).render(names)


def read_source(name: str) -> str:
    """A kernel or an include as it is written, such as "matmul.wgsl" or "weights/q4.wgsl"."""
    return (WGSL_FOLDER / name).read_text(encoding="utf-8")


def find_bindings(code: str) -> tuple[Binding, ...]:
    found = _BINDING.findall(_COMMENT.sub("", code))
    return tuple(Binding(int(number), name, space) for number, space, name in found)


def find_params(code: str) -> dict[str, str]:
    """The fields of `struct Params` in order, each with its code for `struct.pack`."""
    body = _PARAMS.search(_COMMENT.sub("", code))
    fields = _FIELD.findall(body[1]) if body else []
    return {name: "f" if kind == "f32" else "I" for name, kind in fields}
