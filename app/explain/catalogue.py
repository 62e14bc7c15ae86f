"""Every measurement, with its options, in the order in which commands make and print them.

A measurement's module is imported only when it is needed, so that a command's help stays quick.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heedmap.runs.measurement import Measurement
    from heedmap.runs.run import Run


@dataclass(frozen=True)
class Listing:
    place: str  # module:class
    # By name: a switch's help, or else the keywords that argparse needs.
    options: Mapping[str, str | dict[str, Any]] = field(default_factory=dict)
    commands: tuple[str, ...] = ("run", "compare")  # that take those options

    @property
    def kind(self) -> "type[Measurement[Any]]":
        kind: type[Measurement[Any]] = pkgutil.resolve_name(self.place)
        return kind


def _repeated(hint: str, *values: str) -> dict[str, Any]:
    several = {"nargs": len(values), "metavar": values} if values else {"metavar": "TEXT"}
    return {"action": "append", "default": [], "help": f"{hint}; may repeat", **several}


_STEERING: dict[str, str | dict[str, Any]] = {
    "no-steer": "skip steering",
    "by": {
        "choices": ("word", "sentence", "token"),
        "help": "the unit that is removed (default: words, and past 100 words sentences first)",
    },
    "hide": "hide words from attention in place of deleting them, to disturb the grammar less",
}
_AFRESH = {
    "without": _repeated("answer afresh without it"),
    "swap": _repeated("answer afresh with NEW in place of OLD", "OLD", "NEW"),
}
_WHY: dict[str, str | dict[str, Any]] = {
    "versus": {"metavar": "TEXT", "help": "the answer's rival: why the answer, rather than this?"},
    "check": {"metavar": "N|all", "help": "words to rerun, the most relevant first (default: 10)"},
}
_INSTRUCTIONS = {"no-instructions": "skip the report on the system prompt's sentences"}
_PATCH: dict[str, str | dict[str, Any]] = {
    "patch": "rerun B with each of A's activations in its place",
    "versus": {"metavar": "TEXT", "help": "the rival of A's answer, for --patch (default: B's)"},
}
_HEADS = {"heads": "measure every head's signed effect, direct share and role"}
_ALL = ("run", "why", "compare")
_IN = "heedmap.explain."

CATALOGUE = [
    Listing(_IN + "why.question:WhyQuestion", _WHY, ("why",)),
    Listing(_IN + "instructions:InstructionsQuestion", _INSTRUCTIONS, ("why",)),
    Listing(_IN + "circuits.direct:SplitMargin", commands=("why",)),
    Listing(_IN + "circuits.effects:WeighHeads", _HEADS, ("why",)),
    Listing(_IN + "circuits.mattered:WeighAttention", commands=("why",)),
    Listing(_IN + "circuits.patching:Patch", _PATCH, ("compare",)),
    Listing(_IN + "steering:Steer", _STEERING),
    Listing(_IN + "deep:SteerDeep", {"deep": "add a regression over subsets"}),
    Listing(_IN + "steering:SteerPhrase", {"phrase": _repeated("also remove it")}, ("run",)),
    Listing(_IN + "heads:KnockOutHeads", {"heads": "measure every head's effect and role"}),
    Listing(_IN + "heads:ProbeRoles", {"roles": "score every head's role alone"}, _ALL),
    Listing(_IN + "lens:ReadLayers", {"layers": "read the answer after each layer"}, _ALL),
    Listing(_IN + "circuits.inspection:InspectCell", commands=_ALL),
    Listing(_IN + "what_if:WhatIfs", commands=()),
    Listing(_IN + "what_if:AnswerAfresh", _AFRESH, ("run",)),
]


def shown_results(run: "Run") -> Iterator[tuple["Measurement[Any]", Any]]:
    """The newest of each name, with its result."""
    for listing in CATALOGUE:
        newest = run.newest(listing.kind.name)
        if newest and (result := run.result(newest)) is not None:
            yield newest, result
