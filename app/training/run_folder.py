"""The folder of a training run: a model folder, with all that resuming needs in training/."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from heedmap.arrays import Floats
from heedmap.errors import InputError
from heedmap.files import atomic_write, make_private, private_folder
from heedmap.model.folder import OPTIONAL, REQUIRED, WEIGHTS
from heedmap.training.checkpoints import write_tensors
from heedmap.training.recipe import Recipe

_Record = TypeVar("_Record")
_LARGEST_RECORD = 2**28
_SMALL_FILES = (*REQUIRED, *OPTIONAL)
_LITTER = (".heedmap-*", ".tmp??????")  # what a kill leaves of files that were being written


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / "training"
        self.recipe_file = self.state / "recipe.json"
        self.data_file = self.state / "data.json"
        self._lock = FileLock(self.state / "lock", thread_local=False)
        self._made_here = False

    @property
    def holds_run(self) -> bool:
        return self.recipe_file.is_file()

    @property
    def holds_model(self) -> bool:
        return (self.path / WEIGHTS).exists()

    def create(self, recipe: Recipe) -> None:
        """Take an empty or missing folder for a new run."""
        try:
            self._require_empty()
            self._made_here = not self.path.exists()
            private_folder(self.path)
            private_folder(self.state)
        except OSError as error:
            raise InputError(f"Cannot make the folder {self.path}: {error.strerror}.") from error
        self.reopen()
        write_record(self.recipe_file, recipe)

    def reopen(self) -> None:
        """Take the folder, and keep others out of it: tokens and weights give the text away."""
        self._take()
        for path in (self.path, self.state, *self.state.iterdir()):
            if not path.is_symlink() or path == self.path:
                make_private(path)
        for folder in (self.path, self.state, *self.path.glob("snapshots/step-*")):
            for litter in (found for pattern in _LITTER for found in folder.glob(pattern)):
                litter.unlink()

    def read_recipe(self) -> Recipe:
        if not self.holds_run:
            raise InputError(f"{self.path} holds no training run, so there is nothing to resume.")
        return read_record(self.recipe_file, Recipe)

    def release(self) -> None:
        self._lock.release()

    def discard(self) -> None:
        """Undo `create`, for a run that could not begin, so that the folder can be used again."""
        self.release()
        shutil.rmtree(self.state, ignore_errors=True)
        shutil.rmtree(self.path / "snapshots", ignore_errors=True)
        for name in _SMALL_FILES:
            (self.path / name).unlink(missing_ok=True)
        if self._made_here:
            with suppress(OSError):
                self.path.rmdir()

    def write_small_files(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            with atomic_write(self.path / name, private=True) as scratch:
                scratch.write_bytes(text.encode())

    def write_model(self, weights: Mapping[str, Floats]) -> None:
        write_tensors(self.path / WEIGHTS, weights, {"format": "pt"})

    def snapshot(self, step: int) -> Path:
        return self.path / "snapshots" / f"step-{step}"

    def write_snapshot(self, step: int, weights: Mapping[str, Floats]) -> None:
        """A model folder of its own. Its weights come last, and show that it is whole."""
        folder = self.snapshot(step)
        private_folder(folder.parent)
        private_folder(folder)
        for name in _SMALL_FILES:
            if (self.path / name).exists():
                with atomic_write(folder / name, private=True) as scratch:
                    shutil.copyfile(self.path / name, scratch)
        write_tensors(folder / WEIGHTS, weights, {"format": "pt"})

    def _require_empty(self) -> None:
        if self.holds_run:
            raise InputError(
                f"{self.path} already holds a training run. Go on with it by "
                f"resuming it (--resume {self.path}), or choose another folder."
            )
        if not self.path.exists():
            return
        # A run that was killed before it wrote its recipe leaves only these.
        inside = list(self.state.iterdir()) if self.state.is_dir() else [self.state]
        others = [one for one in self.path.iterdir() if one != self.state]
        others += [one for one in inside if one.exists() and not _is_leftover(one)]
        if others := [one for one in others if one.name != ".DS_Store"]:
            raise InputError(
                f"{self.path} already holds something ({min(others).name}), and nothing there is "
                "written over. Choose a new or empty folder."
            )

    def _take(self) -> None:
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"{self.path} is being trained at this moment, elsewhere.") from error
        except OSError as error:
            raise InputError(f"Cannot write in {self.path}: {error.strerror}.") from error


def write_record(path: Path, record: msgspec.Struct) -> None:
    with atomic_write(path, private=True) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def read_record(path: Path, kind: type[_Record]) -> _Record:
    try:
        with path.open("rb") as file:
            return msgspec.json.decode(file.read(_LARGEST_RECORD), type=kind)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, msgspec.DecodeError, RecursionError, InputError) as error:
        raise InputError(
            f"{path} is damaged, or from a newer Heedmap ({str(error).rstrip('.')}). "
            "Restore it from a copy."
        ) from error


def _is_leftover(path: Path) -> bool:
    return path.name == "lock" or any(map(path.match, _LITTER))
