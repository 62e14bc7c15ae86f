"""Reading a model's JSON settings into a typed schema, with errors that name the setting.

A setting that would change the result, and is not implemented, is declared with only the values
that change nothing. Null or {} means the same as leaving a setting out.
"""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from heedmap.errors import InputError

Count = Annotated[int, Meta(ge=1, lt=2**31)]
Positive = Annotated[float, Meta(gt=0, lt=3e38)]  # float32 holds little more
Schema = TypeVar("Schema")


def parse(fields: Mapping[str, Any], schema: type[Schema], file: str = "config.json") -> Schema:
    try:
        return msgspec.convert(_without_nulls(fields), schema)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$.")
        if not path:
            raise InputError(f"{file} cannot be used: {cause[:200]}.") from error
        name, value = re.split(r"[\[`]", path)[0], fields
        for key in name.split("."):
            value = value[key]
        verdict = f"which Heedmap does not implement ({cause[:200]}). Choose another model."
        if name.endswith("quantization_config"):
            verdict = "so its weights are quantised. Use the original model, or a GGUF file of it."
        elif isinstance(value, str | float) and re.match(r"Expected `(int|float).*, got", cause):
            kind = "whole number" if "`int" in cause else "number"
            verdict = f"where a {kind} belongs. Correct it."
        raise InputError(f"{file} sets {name} to {json.dumps(value)[:80]}, {verdict}") from error


def _without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _without_nulls(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if value not in (None, {})
    }
