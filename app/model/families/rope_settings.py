"""The settings of rotary positions in a config.json."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from heedmap.errors import InputError
from heedmap.model.config import LinearScaling, Llama3Scaling, Rope
from heedmap.model.schema import Count, Positive

PositiveFraction = Annotated[float, Meta(gt=0, le=1)]
Whole = Annotated[float, Meta(ge=1, le=1)]
_ScalingKind = Literal["default", "linear", "llama3"]


class RopeSettings(Struct, forbid_unknown_fields=True):
    """The rotary settings of a config.json.

    transformers 4 calls this rope_scaling, beside rope_theta; 5 calls it rope_parameters.
    """

    rope_type: _ScalingKind | None = None
    type: _ScalingKind | None = None
    rope_theta: Positive | None = None
    partial_rotary_factor: Whole | None = None
    factor: Positive | None = None
    low_freq_factor: Positive | None = None
    high_freq_factor: Positive | None = None
    original_max_position_embeddings: Count | None = None

    def rope(self, usual_theta: float, size: int) -> Rope:
        theta = self.rope_theta or usual_theta
        match self.rope_type or self.type:
            case "linear":
                return Rope(theta, size, LinearScaling(self._need("factor")))
            case "llama3":
                scaling = Llama3Scaling(
                    factor=self._need("factor"),
                    low_freq_factor=self._need("low_freq_factor"),
                    high_freq_factor=self._need("high_freq_factor"),
                    original_positions=self._need("original_max_position_embeddings"),
                )
                return Rope(theta, size, scaling)
        return Rope(theta, size)

    def _need(self, name: str) -> Any:
        if getattr(self, name) is None:
            raise InputError(f"config.json: its rope scaling lacks {name}.")
        return getattr(self, name)


class PartialRopeSettings(RopeSettings):
    partial_rotary_factor: PositiveFraction | None = None


def without_mrope(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Multimodal RoPE shares a head out between time, height and width. In text they are equal."""
    return dict(fields) | {
        name: {key: value for key, value in rope.items() if not key.startswith("mrope_")}
        for name in ("rope_scaling", "rope_parameters")
        if isinstance(rope := fields.get(name), dict)
    }
