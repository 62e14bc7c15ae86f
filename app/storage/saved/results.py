"""A run's results in its file: by name and parameters, or where the first release put them."""

from typing import Any, Literal

import msgspec

from heedmap.errors import InputError
from heedmap.explain.catalogue import CATALOGUE
from heedmap.progress import Reporter
from heedmap.runs.results import Steering
from heedmap.runs.run import Run
from heedmap.storage.saved.schema import SavedRun
from heedmap.storage.saved.tensors import NamedArrays, from_document
from heedmap.text.conversation import Conversation
from heedmap.text.wording import quoted

# The newest result of each of these names has a field of its own, which every version reads.
_FIELDS = {name: name for name in ("steering", "heads", "roles", "what_ifs")} | {"layers": "lens"}
_PARTS = ("words", "sentences", "groups", "phrases")


class _SavedResult(msgspec.Struct):
    name: str
    parameters: Any
    result: Any


def encode_results(run: Run) -> dict[str, Any]:
    """The fields of a SavedRun."""
    entries = [
        _SavedResult(key.name, key, kept) for key, kept in run.results.items() if kept is not None
    ]
    newest = {entry.name: entry for entry in entries if entry.name in _FIELDS}
    fields = {_FIELDS[name]: entry.result for name, entry in newest.items()}
    if entry := newest.get("steering"):
        old = _old_steering(entry.result, run.request.conversation)
        fields["steering"] = old | {"by": entry.parameters.by}
    return fields | {"results": [each for each in entries if newest.get(each.name) is not each]}


def decode_results(run: Run, saved: SavedRun, tensors: NamedArrays, reporter: Reporter) -> Run:
    """One of `results` that cannot be read is left out, with a notice."""
    for found in saved.results if isinstance(saved.results, list | tuple) else [saved.results]:
        name = "a result"
        try:
            entry = msgspec.convert(found, _SavedResult)
            name = f"its result {quoted(entry.name)}"
            run = _with_entry(run, entry, tensors)
        except (ValueError, LookupError, TypeError, InputError) as error:
            reporter.notice(f"The run is opened without {name}: {error}.")
    for name, field in _FIELDS.items():
        if found := getattr(saved, field):
            try:
                entry = _SavedResult(name, {}, found)
                if name == "steering":
                    entry = _new_steering(found, run.request.conversation)
                run = _with_entry(run, entry, tensors)
            except (ValueError, LookupError, TypeError) as error:
                raise ValueError(f"in {field}, {error}") from error
    return run


def old_source(conversation: Conversation, at: int | None) -> Literal["prompt", "system"] | None:
    """What version 1 calls a message. It knows no turns."""
    if at is None or conversation.has_turns:
        return None
    return "prompt" if at == conversation.last else "system"


def _with_entry(run: Run, entry: _SavedResult, tensors: NamedArrays) -> Run:
    kinds = {kind.name: kind for each in CATALOGUE if hasattr(kind := each.kind, "result_type")}
    if entry.name not in kinds:
        raise ValueError("this version of Heedmap does not know it")
    measurement = from_document(entry.parameters, kinds[entry.name], tensors)
    result = from_document(entry.result, measurement.result_type, tensors)
    measurement.validate(run, result)
    return run.with_result(measurement, result)


def _old_steering(steering: Steering, conversation: Conversation) -> dict[str, Any]:
    """In its own field, a part names its message once, and has pairs for spans."""
    return vars(steering) | {
        kind: [
            vars(part)
            | {"message": part.message, "source": old_source(conversation, part.message)}
            | {"spans": [span[1:] for span in part.spans]}
            for part in getattr(steering, kind)
        ]
        for kind in _PARTS
    }


def _new_steering(old: Any, conversation: Conversation) -> _SavedResult:
    def part(found: Any) -> Any:
        sources = {"system": 0, "prompt": conversation.last}
        message = found["message"] if "message" in found else sources[found["source"]]
        return found | {"spans": [[message, *pair] for pair in found["spans"]]}

    result = old | {kind: list(map(part, old[kind])) for kind in _PARTS}
    result["method"] = old.get("method") or "delete"
    by = old.get("by", None if old["unit"] == "word" else old["unit"])
    return _SavedResult("steering", {"by": by, "method": result["method"]}, result)
