"""What the doctor lists about this machine: its adapters, libraries and model cache."""

import platform
import sys
from importlib import metadata
from typing import Any

from heedmap import __version__
from heedmap.model import hub
from heedmap.model.cache import cached_models, hub_cache_folder
from heedmap.text.table import Table

_LIBRARIES = (
    "wgpu",
    "numpy",
    "numba",
    "PySide6-Essentials",
    "pyqtgraph",
    "tokenizers",
    "safetensors",
)


def gather_facts() -> dict[str, Any]:
    from heedmap.kernels.adapters import (
        list_adapters,  # Late, so that importing this loads no wgpu.
    )

    adapters = [
        {"name": one.name, "kind": one.kind, "api": one.api, "driver": one.driver}
        for one in list_adapters()
    ]
    versions = {"heedmap": __version__, "Python": platform.python_version()}
    return {
        "system": platform.platform(),
        "adapters": adapters,
        "libraries": versions | {name: _version(name) for name in _LIBRARIES},
        "cache": {"folder": str(hub_cache_folder()), "models": cached_models()},
    }


def fact_tables(facts: dict[str, Any]) -> list[Table]:
    adapters, cache = facts["adapters"], facts["cache"]
    libraries = tuple((name, version or "missing") for name, version in facts["libraries"].items())
    models = {name: f"{size / 1e6:,.0f} MB" for name, size in cache["models"].items()}
    models |= {one.name: "not downloaded" for one in hub.SUGGESTED if one.name not in models}
    return [
        Table(
            "Adapters, best first",
            ("name", "kind", "API", "driver"),
            tuple(tuple(adapter.values()) for adapter in adapters),
            (_choice(adapters),),
        ),
        Table("Libraries", ("name", "version"), libraries, (facts["system"],)),
        Table("Model cache", ("model", "size"), tuple(models.items()), (cache["folder"],)),
    ]


def _choice(adapters: list[dict[str, str]]) -> str:
    if not adapters:
        return "There is none, so models run on the CPU. A GPU needs Vulkan, Metal or D3D12."
    if adapters[0]["kind"] == "software":
        return "There is no GPU, so models run on the CPU. --backend wgsl takes the first adapter."
    return "Models run on the first."


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        # A bundle carries its libraries without their records.
        return "bundled" if getattr(sys, "frozen", False) else None
