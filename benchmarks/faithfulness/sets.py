"""The benchmark's sets of prompts, by name, read from the files in prompts/."""

from pathlib import Path
from typing import Literal

import msgspec

from benchmarks.faithfulness.cases import Case, Template, build_cases, deal_cases


class PromptSet(msgspec.Struct, forbid_unknown_fields=True):
    halves: Literal["shared", "dealt"]  # each template is in both halves, or in one
    templates: dict[str, list[Template]]  # by kind


def read_set(path: Path) -> list[Case]:
    prompts = msgspec.toml.decode(path.read_bytes(), type=PromptSet)
    return (deal_cases if prompts.halves == "dealt" else build_cases)(prompts.templates)


SETS = {
    path.stem: read_set(path) for path in sorted(Path(__file__).with_name("prompts").glob("*.toml"))
}
