"""The model that a fine-tune starts from."""

import json
from dataclasses import dataclass

from heedmap.model import hub
from heedmap.model.checkpoint import Tensors
from heedmap.model.config import Config
from heedmap.model.families.wrappers import text_fields
from heedmap.progress import Reporter
from heedmap.runs.opening import folder_files, open_files


@dataclass(frozen=True)
class BaseModel:
    name: str
    revision: str
    tensors: Tensors
    _files: hub.ModelFiles

    @property
    def config(self) -> Config:
        return self.tensors.config

    def small_files(self) -> dict[str, str]:
        """The text of each file of a model folder but its weights, which become float32."""
        files = folder_files(self._files)
        fields = text_fields(json.loads(files["config.json"])) | {"dtype": "float32"}
        fields.pop("torch_dtype", None)
        fields.pop("auto_map", None)  # The code that it names is not copied.
        return files | {"config.json": json.dumps(fields, indent=2)}


def find_base(name: str, reporter: Reporter) -> BaseModel:
    """As the user named it."""
    return _opened(hub.locate(name, reporter))


def reopen_base(name: str, reporter: Reporter) -> BaseModel:
    """As a recipe names it. The run's own folder may have the same name by now."""
    return _opened(hub.locate_again(name, reporter))


def _opened(files: hub.ModelFiles) -> BaseModel:
    tensors = open_files(files)[0]
    tensors.config.require_differentiable("Training")
    return BaseModel(files.name, files.revision, tensors, files)
