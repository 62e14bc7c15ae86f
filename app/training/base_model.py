"""The model that a fine-tune starts from."""

import json
from dataclasses import dataclass
from pathlib import Path

from app.model import hub
from app.model.checkpoint import Checkpoint, Tensors
from app.model.config import Config
from app.model.folder import OPTIONAL
from app.model.text_files import read_settings, read_text
from app.progress import Reporter


@dataclass(frozen=True)
class BaseModel:
    name: str
    revision: str
    tensors: Tensors
    _folder: Path

    @property
    def config(self) -> Config:
        return self.tensors.config

    def small_files(self) -> dict[str, str]:
        """The text of each file of a model folder but its weights, which become float32."""
        names = [name for name in ("tokenizer.json", *OPTIONAL) if (self._folder / name).exists()]
        fields = read_settings(self._folder / "config.json") | {"dtype": "float32"}
        fields.pop("torch_dtype", None)
        files = {name: read_text(self._folder / name) for name in names}
        return files | {"config.json": json.dumps(fields, indent=2)}


def find_base(name: str, reporter: Reporter) -> BaseModel:
    files = hub.locate(name, reporter)
    return BaseModel(files.name, files.revision, Checkpoint(files.folder), files.folder)
