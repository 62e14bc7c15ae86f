"""A LoRA adapter, as peft saves it, merged onto its base model's tensors as they are read."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import regex
from msgspec import Meta, Struct
from numpy.typing import NDArray

from heedmap.errors import InputError
from heedmap.model.checkpoint import Checkpoint, SafetensorsFiles
from heedmap.model.families import FAMILIES
from heedmap.model.folder import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from heedmap.model.matrix import Format
from heedmap.model.schema import parse
from heedmap.model.table_rows import RowReader, rows_of
from heedmap.model.text_files import read_settings
from heedmap.model.weights import count_weights

LARGEST_RANK = 4096
_Rank = Annotated[int, Meta(ge=1, le=LARGEST_RANK)]
_Alpha = Annotated[float, Meta(gt=-3e38, lt=3e38)]
# These only steered training, or chose the tensors that the adapter's file now holds.
_WITHOUT_EFFECT = {
    "auto_mapping",
    "ensure_weight_tying",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",  # peft sets it by the kind of layer, whatever the file says
    "inference_mode",
    "layers_pattern",
    "layers_to_transform",
    "lora_dropout",
    "megatron_core",
    "modules_to_save",
    "peft_version",
    "qalora_group_size",
    "runtime_config",
    "target_modules",
}


class AdapterSettings(Struct, forbid_unknown_fields=True):
    peft_type: Literal["LORA"]
    base_model_name_or_path: str = ""
    revision: Literal["main"] = "main"
    task_type: Literal["CAUSAL_LM"] = "CAUSAL_LM"
    r: _Rank = 8
    lora_alpha: _Alpha = 8
    use_rslora: bool = False
    rank_pattern: dict[str, _Rank] = {}
    alpha_pattern: dict[str, _Alpha] = {}
    bias: Literal["none", "all", "lora_only"] = "none"
    # The others, such as pissa and loftq, also change the base's weights.
    init_lora_weights: Literal[True, False, "gaussian", "eva", "orthogonal"] = True


def read_adapter_settings(folder: Path) -> AdapterSettings:
    """Read a LoRA adapter's settings.

    Any other setting, such as use_dora, is refused unless it is off.
    """
    path = folder / ADAPTER_CONFIG
    fields = read_settings(path)
    kind = {"peft_type": fields.get("peft_type")}
    parse(kind, AdapterSettings, str(path))
    for name, value in fields.items():
        if name in AdapterSettings.__struct_fields__:
            kind[name] = value
        elif value and name not in _WITHOUT_EFFECT:
            raise InputError(
                f"{path} sets {name[:80]}, which Heedmap does not implement. Merge the adapter "
                "with peft's merge_and_unload, and give the folder that save_pretrained writes."
            )
    return parse(kind, AdapterSettings, str(path))


class MergedTensors:
    """A changed matrix is kept in float32, so that no small update is lost to rounding."""

    def __init__(self, base: Checkpoint, folder: Path) -> None:
        self._base = base
        self._path = folder / ADAPTER_WEIGHTS
        self._settings = read_adapter_settings(folder)
        self._file = SafetensorsFiles([self._path], base.names)
        self._names = FAMILIES[base.config.family].names
        self._embedding = f"{self._names.prefix}{self._names.embedding}.weight"
        self._head = f"{self._names.head}.weight"
        self._require_fit()
        # A change to one of two tied tensors leaves the other as it was.
        changes_tie = any(map(self._changes, (self._embedding, self._head)))
        self.config = replace(base.config, tied=base.config.tied and not changes_tie)
        # Training that added tokens has resized the embedding, and saved it whole.
        whole = self._replacement(self._embedding)
        if whole and (shape := self._file.shape(whole)) and shape[0]:
            self.config = replace(self.config, vocabulary=shape[0])

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if replacement := self._replacement(name):
            values = self._file.read(replacement, shape)
        else:
            tied = name == self._head and self._base.config.tied
            values = self._base.read(self._embedding if tied else name, shape)
        if not (factors := self._factors(name)):
            return values
        held = next(factor for factor in factors if factor in self._file)
        module = self._file.module_name(held).rpartition(".lora_")[0]
        rank = self._chosen(self._settings.rank_pattern, module, self._settings.r)
        alpha = self._chosen(self._settings.alpha_pattern, module, self._settings.lora_alpha)
        scale = alpha / (math.sqrt(rank) if self._settings.use_rslora else rank)
        transposed = "lora_embedding" in factors[0] or (
            self._names.transposed and name != self._head
        )
        outputs, inputs = shape[::-1] if transposed else shape
        down = self._file.read(factors[0], (rank, inputs)).astype(np.float32)
        up = self._file.read(factors[1], (outputs, rank)).astype(np.float32)
        with np.errstate(invalid="ignore", over="ignore"):  # The pass reports a NaN.
            merged: NDArray[Any] = down.T @ up.T if transposed else up @ down
            merged *= np.float32(scale)
            merged += values
        return merged

    def open_rows(self, name: str, shape: tuple[int, int]) -> RowReader:
        if self._changes(name):
            return rows_of(self.read(name, shape))
        return self._base.open_rows(name, shape)

    def count_formats(self) -> Counter[Format]:
        """At most: a matrix that the adapter leaves alone keeps its own format."""
        return Counter({"f32": count_weights(self.config)})

    def _changes(self, name: str) -> bool:
        return bool(self._replacement(name) or self._factors(name))

    def _replacement(self, name: str) -> str | None:
        """The adapter holds whole tensors of the modules and biases that were trained too."""
        module, _, kind = name.rpartition(".")
        places = (f"{module}.modules_to_save.{kind}", name, f"{module}.base_layer.{kind}")
        return next((place for place in places if place in self._file), None)

    def _factors(self, name: str) -> tuple[str, str] | None:
        module = name.removesuffix(".weight")
        for form in ("lora_{}.weight", "lora_embedding_{}"):
            down, up = (f"{module}.{form.format(factor)}" for factor in "AB")
            if down in self._file or up in self._file:
                return down, up
        return None

    def _chosen(self, patterns: dict[str, Any], module: str, usual: Any) -> Any:
        """The value of the first pattern that matches the end of the module's name."""
        for pattern, value in patterns.items():
            try:
                if regex.match(rf"(.*\.)?({pattern})$", module, timeout=1):
                    return value
            except (regex.error, TimeoutError) as error:
                raise InputError(
                    f"{ADAPTER_CONFIG}: “{pattern[:80]}” is no usable pattern."
                ) from error
        return usual

    def _require_fit(self) -> None:
        """Every tensor of the adapter must change the base; none is passed over in silence."""
        used: set[str | None] = set()
        for name in (*self._base.stored_names, self._embedding, self._head):
            # Beside a resized module that was trained, peft saves a copy and the original.
            spare = name, name.replace(".weight", ".original_module.weight")
            used |= {self._replacement(name), *spare, *(self._factors(name) or ())}
        if unused := [name for name in self._file.stored_names if name not in used]:
            raise InputError(
                f"{self._path} holds {unused[0][:120]}, which its base model has no place for. "
                "It was made for another model, or by a method that Heedmap does not implement."
            )
        if not self._file.stored_names:
            raise InputError(f"{self._path} holds no tensors. Save the adapter again.")
