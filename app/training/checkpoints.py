"""A run's whole state in one safetensors file, whose name holds its step and its SHA-256.

Renaming that file is the one act that makes a checkpoint, so a kill leaves none half made.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from heedmap.arrays import Floats
from heedmap.engine.trainer import TrainerState
from heedmap.errors import HeedmapError, InputError
from heedmap.files import atomic_write, require_space
from heedmap.progress import Reporter
from heedmap.training.sources import file_digest

_NAME = re.compile(r"step-([0-9]+)-([0-9a-f]{64})\.safetensors")
KEPT_CHECKPOINTS = 2
_GROUPS = ("weights", "first_moments", "second_moments")
_Tally = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class TrainingProgress(msgspec.Struct, frozen=True, kw_only=True):
    """How far a run has come. Its schedule follows from the step and the recipe."""

    format: Literal[1] = 1
    binding: str  # the SHA-256 of the recipe, the tokenizer and the data
    step: _Tally = 0
    tokens: _Tally = 0
    drawn: tuple[_Tally, ...]  # the sampler's place
    validation_losses: tuple[tuple[_Tally, float], ...] = ()  # each with its step
    induction_scores: tuple[tuple[_Tally, float], ...] = ()


@dataclass(frozen=True)
class SavedState:
    position: TrainingProgress
    losses: Floats  # [step]
    trainer: TrainerState


def save_checkpoint(folder: Path, state: SavedState) -> None:
    """Write a checkpoint. The checkpoint before this one is kept, and older ones go."""
    tensors = {"losses": state.losses}
    for group in _GROUPS:
        tensors |= {f"{group}/{name}": one for name, one in getattr(state.trainer, group).items()}
    unnamed = folder / "next.safetensors"
    write_tensors(unnamed, tensors, {"position": msgspec.json.encode(state.position).decode()})
    unnamed.replace(folder / f"step-{state.position.step}-{file_digest(unnamed)}.safetensors")
    remove_old_checkpoints(folder)


def remove_old_checkpoints(folder: Path) -> None:
    for old in list_checkpoints(folder)[KEPT_CHECKPOINTS:]:
        old.unlink()


def write_tensors(path: Path, tensors: Mapping[str, Floats], metadata: dict[str, str]) -> None:
    require_space(path, sum(tensor.nbytes for tensor in tensors.values()))
    packed = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    with atomic_write(path, private=True) as scratch:
        try:
            save_file(packed, scratch, metadata)
        except SafetensorError as error:
            raise HeedmapError(f"Cannot write {path}: {error}.") from error


def list_checkpoints(folder: Path) -> list[Path]:
    """The folder's checkpoints, newest first."""
    found = [(int(name[1]), path) for path in folder.iterdir() if (name := _named(path))]
    return [path for _, path in sorted(found, reverse=True)]


def load_newest(folder: Path, reporter: Reporter) -> SavedState | None:
    """The newest sound checkpoint; None if there is none at all. Damaged ones are set aside."""
    damaged: list[tuple[Path, InputError]] = []
    for path in list_checkpoints(folder):
        try:
            state = read_checkpoint(path)
        except DamagedCheckpoint as error:
            damaged.append((path, error))
            continue
        for bad, fault in damaged:
            bad.replace(bad.with_suffix(".damaged"))
            reporter.notice(f"{fault} The run goes on from step {state.position.step:,}.")
        return state
    if damaged:
        raise InputError(
            f"{damaged[0][1]} There is no sound one before it. Restore it from a copy, or start a "
            "new run from this folder's model."
        )
    return None


class DamagedCheckpoint(InputError):
    def __init__(self, path: Path, fault: object) -> None:
        step = "-".join(path.name.split("-")[:2])
        super().__init__(f"The checkpoint {step} in {path.parent} is damaged: {fault}.")


def read_checkpoint(path: Path) -> SavedState:
    name = _named(path)
    if not name or name[2] != file_digest(path):
        raise DamagedCheckpoint(path, "its SHA-256 is not the one in its name")
    groups: dict[str, dict[str, Floats]] = {group: {} for group in _GROUPS}
    try:
        with safe_open(path, framework="np") as file:
            position = msgspec.json.decode(
                (file.metadata() or {})["position"], type=TrainingProgress
            )
            losses = file.get_tensor("losses")
            for key in set(file.keys()) - {"losses"}:
                group, _, tensor = key.partition("/")
                groups[group][tensor] = file.get_tensor(key)
    except (SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise DamagedCheckpoint(path, f"it is not of format 1 ({error})") from error
    kinds = [{key: (one.shape, one.dtype) for key, one in some.items()} for some in groups.values()]
    if losses.shape != (position.step,) or any(kind != kinds[0] for kind in kinds):
        raise DamagedCheckpoint(path, "its parts do not fit each other")
    return SavedState(position, losses, TrainerState(position.step, *groups.values()))


def _named(path: Path) -> re.Match[str] | None:
    return _NAME.fullmatch(path.name)
