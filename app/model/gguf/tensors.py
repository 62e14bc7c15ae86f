"""The tensors of a GGUF file, under the names and in the order that their family publishes."""

import math
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import LlamaFileType, dequantize
from numpy.typing import NDArray

from heedmap.errors import InputError
from heedmap.model.config import LAYER_LIMIT, PairScaling
from heedmap.model.families import FAMILIES
from heedmap.model.gguf import delta_net
from heedmap.model.gguf.architectures import LONG_FACTORS, ROPE_FACTORS, SHORT_FACTORS
from heedmap.model.gguf.config import read_gguf_config
from heedmap.model.gguf.file import GgufFile, StoredTensor
from heedmap.model.gguf.formats import KEPT_AS, kept_rows
from heedmap.model.gguf.names import stored_names
from heedmap.model.matrix import FLOATS, Format, Matrix, Part, Rows, round_matrix
from heedmap.model.table_rows import FileRows, RowReader
from heedmap.model.weights import rows_by_role


class GgufTensors:
    """The tensors of a GGUF file.

    The types in KEPT_AS stay packed. Others become float32, or q8 after `round_unpacked`.
    """

    def __init__(self, path: Path) -> None:
        self.file = GgufFile(path)
        self.config = read_gguf_config(self.file)
        self._names = FAMILIES[self.config.family].names
        self._stored_names = stored_names(self.config)
        if net := self.config.recurrent:
            delta_net.split_joined(self.file, net)
            interleaved = replace(net, interleaved=net.heads > net.key_heads)
            self.config = replace(self.config, recurrent=interleaved)
        self._refuse_unread()
        if ROPE_FACTORS in self.file.tensors and not self.config.shapes:  # Gemma 4's are read.
            self._scale_rope()
        self.rounding = _name_rounding(self.file)
        self._as_q8 = False

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        stem = self._stem(name)
        if len(shape) == 3:  # A convolution's taps are stored without their middle axis.
            return self.read_matrix(name, shape[0], shape[2]).to_float32().reshape(shape)
        if len(shape) == 1:
            values: NDArray[Any] = self._unpack(*self._find(name, shape))
            stored = self._stored_names[stem]
            if "norm" in stored and "ssm" not in stored and name.endswith(".weight"):
                return np.asarray(values - self._names.gain_offset)  # The file has added it.
            values = values[self._row_order(name, len(values))]
            if stored.endswith(".ssm_a"):  # The file holds −exp of it.
                with np.errstate(invalid="ignore", divide="ignore"):  # The pass reports a NaN.
                    return np.asarray(np.log(-values.astype(np.float32)))
        elif self._names.transposed and self._stored_names[stem].startswith("blk."):
            return self.read_matrix(name, shape[1], shape[0]).to_float32().T
        else:
            values = self.read_matrix(name, *shape).to_float32()
        if self._names.qkv_by_head and stem.endswith(self._names.qkv):
            return values[np.argsort(rows_by_role(self.config))]
        return values

    def read_matrix(self, name: str, outputs: int, inputs: int) -> Matrix:
        tensor = self._tensor(name, (outputs, inputs))
        is_kept = tensor.type in KEPT_AS and tensor not in self._unpacked

        def read(rows: slice) -> Rows:
            some = tensor.rows(rows)
            stored = self.file.read_rows(some)
            return kept_rows(some.type, stored) if is_kept else Rows.of(self._unpack(some, stored))

        matrix = Matrix(inputs, (Part(KEPT_AS[tensor.type] if is_kept else "f32", outputs, read),))
        if self._as_q8 and not is_kept:
            matrix = replace(round_matrix(matrix, "q8"), exact=True)
        order = self._row_order(name, outputs)
        return matrix if isinstance(order, slice) else matrix.take(order)

    def open_rows(self, name: str, shape: tuple[int, int]) -> RowReader:
        tensor = self._tensor(name, shape)

        def unpack(rows: NDArray[np.uint8]) -> NDArray[Any]:
            return self._unpack(replace(tensor, shape=(len(rows), shape[1])), rows)

        return FileRows(tensor.path, tensor.offset, tensor.size // shape[0], unpack)

    def count_formats(self) -> Counter[Format]:
        counts: Counter[Format] = Counter()
        for tensor in self._matrices.values():
            widened: Format = "q8" if self._as_q8 else "f32"
            format = widened if tensor in self._unpacked else KEPT_AS[tensor.type]
            counts[format] += math.prod(tensor.shape)
        return counts

    def round_unpacked(self) -> str | None:
        if self._as_q8 or not self._unpacked:
            return None
        self._as_q8, self.rounding = True, f"{self.rounding or 'floats'} held as q8"
        return " and ".join(sorted({tensor.type.name for tensor in self._unpacked}))

    @cached_property
    def _matrices(self) -> dict[str, StoredTensor]:
        """Those that are loaded. Gemma 4's largest table stays in the file."""
        stems = set(self._stored_names.values()) - {"per_layer_token_embd"}
        tensors = self.file.tensors.items()
        return {
            name: one
            for name, one in tensors
            if len(one.shape) == 2 and name.rpartition(".")[0] in stems
        }

    @cached_property
    def _unpacked(self) -> set[StoredTensor]:
        """The matrices that no kernel reads as they are. A gate and its up rows need one format."""
        found = {one for one in self._matrices.values() if one.type not in KEPT_AS}
        for name, gate in self._matrices.items():
            up = self._matrices.get(name.replace("ffn_gate", "ffn_up"), gate)
            if KEPT_AS.get(gate.type) != KEPT_AS.get(up.type):
                found |= {gate, up}
        return found

    def _find(self, name: str, shape: tuple[int, ...]) -> tuple[StoredTensor, NDArray[np.uint8]]:
        tensor = self._tensor(name, shape)
        return tensor, self.file.read_rows(tensor)

    def _stem(self, name: str) -> str:
        return name if name in self._stored_names else name.rpartition(".")[0]

    def _tensor(self, name: str, shape: tuple[int, ...]) -> StoredTensor:
        stem = self._stem(name)
        stored = self._stored_names[stem] + name.removeprefix(stem)
        if stem == name:  # A bare parameter, to which converters give one ending or another
            endings = (stored + ending for ending in (".weight", ".bias"))
            stored = next(filter(self.file.tensors.__contains__, endings), stored)
        tensor = self.file.tensors.get(stored)
        if tensor is None:
            raise self.file.damaged(f"it lacks the tensor {stored}")
        if tensor.shape != shape:
            raise self.file.damaged(f"{stored} has the shape {tensor.shape}, and not {shape}")
        return tensor

    def _unpack(self, tensor: StoredTensor, rows: NDArray[np.uint8]) -> NDArray[Any]:
        """As float32."""
        try:
            with np.errstate(invalid="ignore", over="ignore"):  # The pass reports a NaN.
                values: NDArray[Any] = dequantize(rows, tensor.type)
        except NotImplementedError as error:
            raise InputError(
                f"{self.file.path} holds {tensor.type.name} weights, which Heedmap cannot unpack. "
                "Choose a Q4_K_M or Q8_0 file."
            ) from error
        return values.reshape(tensor.shape)

    def _row_order(self, name: str, count: int) -> NDArray[Any] | slice:
        """In a llama file, the two dimensions that rotate together are neighbours."""
        if net := self.config.recurrent:
            return delta_net.row_order(net, self._stored_names[self._stem(name)], count)
        is_llama = self.file.settings["general.architecture"] in ("llama", "smollm3")
        if not is_llama or not name.rpartition(".")[0].endswith(self._names.qkv[:2]):
            return slice(None)
        return np.arange(count).reshape(-1, self.config.head_dim // 2, 2).swapaxes(1, 2).ravel()

    def _refuse_unread(self) -> None:
        """A tensor that we passed over would change the result, unless it is for images."""
        config = self.config
        roles = {"attn_output": "out", "ffn_gate": "up", "ffn_up": "up", "ffn_down": "down"}
        known = {ROPE_FACTORS, *((SHORT_FACTORS, LONG_FACTORS) if config.family == "phi3" else ())}
        for stem in self._stored_names.values():
            role = roles.get(stem.rpartition(".")[2], "qkv" if "attn_" in stem else None)
            biased = config.norm == "layer" if "norm" in stem else role in config.biased
            known |= {f"{stem}.weight", f"{stem}.bias"} if biased else {f"{stem}.weight"}
            if stem.endswith((".ssm_a", ".ssm_dt")):
                known |= {stem, f"{stem}.bias"}
        # Those for images and sound, and the layers that only guess further tokens ahead.
        blocks = self.file.settings[f"{self.file.settings['general.architecture']}.block_count"]
        others = (
            "v.",
            "a.",
            "mm.",
            "mtp.",
            *(f"blk.{at}." for at in range(config.layers, min(blocks, LAYER_LIMIT))),
        )
        for name in self.file.tensors:
            if name not in known and not name.startswith(others):
                raise InputError(
                    f"{self.file.path} holds the tensor {name[:80]}, which Heedmap does not "
                    "implement. Choose another model."
                )

    def _scale_rope(self) -> None:
        """Llama 3's scaling is stored as its result: a factor for each pair."""
        tensor, rope = self.file.tensors[ROPE_FACTORS], self.config.attention[0].rope
        if rope is None or rope.scaling or tensor.shape != (rope.size // 2,):
            raise self.file.damaged(f"{ROPE_FACTORS} does not fit the model")
        factors = self._unpack(tensor, self.file.read_rows(tensor)).astype(np.float32)
        if not (factors > 0).all():
            raise self.file.damaged(f"{ROPE_FACTORS} must be above 0")
        rope = replace(rope, scaling=PairScaling(tuple(factors.tolist())))
        attention = tuple(replace(one, rope=one.rope and rope) for one in self.config.attention)
        self.config = replace(self.config, attention=attention)


def _name_rounding(file: GgufFile) -> str | None:
    """The name that people know, such as Q4_K_M for a mix; or else that of the commonest type."""
    weights: Counter[Type] = Counter()
    for name, tensor in file.tensors.items():
        if KEPT_AS.get(tensor.type) not in FLOATS:
            # The embedding is often kept finer than the layers.
            weights[tensor.type] += math.prod(tensor.shape) if name.startswith("blk.") else 1
    if not weights:
        return None
    stated = file.settings.get("general.file_type")
    names = (kind.name for kind in LlamaFileType if kind == stated and "Q" in kind.name)
    return next(names, weights.most_common(1)[0][0].name).removeprefix("MOSTLY_")
