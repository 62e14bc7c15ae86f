"""A run's results in its file, each by its measurement's name and parameters."""

from collections.abc import Callable
from typing import Any

import msgspec

from heedmap.errors import InputError
from heedmap.explain.ablate import ABLATIONS
from heedmap.explain.archive import Archived
from heedmap.explain.circuits.direct import SplitMargin
from heedmap.explain.circuits.effects import WeighHeads
from heedmap.explain.circuits.inspection import InspectCell
from heedmap.explain.circuits.mattered import WeighAttention
from heedmap.explain.circuits.patching import Patch
from heedmap.explain.heads import KnockOutHeads, ProbeRoles
from heedmap.explain.lens import ReadLayers
from heedmap.explain.point import FindPoint
from heedmap.explain.steering import Steer
from heedmap.explain.what_if import WhatIf
from heedmap.explain.why import WhyQuestion
from heedmap.progress import Reporter
from heedmap.runs.measurement import Measurement
from heedmap.runs.run import Run
from heedmap.storage.saved.schema import SavedResult
from heedmap.storage.saved.tensors import NamedArrays, from_document
from heedmap.text.wording import quoted

MEASUREMENTS: tuple[type[Measurement[Any]], ...] = (
    *(type(ABLATIONS), FindPoint, WhyQuestion, Steer, WhatIf, KnockOutHeads, ProbeRoles),
    *(ReadLayers, SplitMargin, WeighHeads, WeighAttention, InspectCell, Patch, Archived),
)
"""Every measurement that a file can hold."""

Reader = Callable[[Run, SavedResult, NamedArrays], Run]


def encode_results(run: Run) -> list[SavedResult]:
    """The ablations go first, since other results are checked against them."""
    keys = sorted(run.results, key=lambda key: key != ABLATIONS)
    return [
        SavedResult(key.name, key, run.results[key]) for key in keys if run.results[key] is not None
    ]


def read_result(run: Run, entry: SavedResult, tensors: NamedArrays) -> Run:
    kinds = {kind.name: kind for kind in MEASUREMENTS}
    if entry.name not in kinds:
        raise ValueError("this version of Heedmap does not know it")
    measurement = from_document(entry.parameters, kinds[entry.name], tensors)
    result = from_document(entry.result, measurement.result_type, tensors)
    measurement.validate(run, result)
    return run.with_result(measurement, result)


def decode_results(
    run: Run, entries: Any, tensors: NamedArrays, reporter: Reporter, read: Reader
) -> Run:
    """One that cannot be read is left out, with a notice."""
    for found in entries if isinstance(entries, list | tuple) else [entries]:
        name = "a result"
        try:
            entry = msgspec.convert(found, SavedResult)
            name = f"its result {quoted(entry.name)}"
            run = read(run, entry, tensors)
        except (ValueError, LookupError, TypeError, InputError) as error:
            reporter.notice(f"The run is opened without {name}: {error}.")
    return run
