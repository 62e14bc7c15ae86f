"""The graphics adapters of this machine, best first."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import wgpu  # type: ignore[import-untyped]

AdapterKind = Literal["discrete", "integrated", "other", "software"]

_KINDS: dict[str, AdapterKind] = {
    "DiscreteGPU": "discrete",
    "IntegratedGPU": "integrated",
    "Unknown": "other",
    "CPU": "software",
}


@dataclass(frozen=True)
class Adapter:
    name: str
    kind: AdapterKind
    api: str  # Vulkan, Metal, D3D12 or OpenGL
    driver: str
    handle: wgpu.GPUAdapter = field(repr=False, compare=False)

    @property
    def is_hardware(self) -> bool:
        return self.kind != "software"


@cache
def list_adapters() -> tuple[Adapter, ...]:
    with _quiet_mesa():
        adapters = [_describe(handle) for handle in wgpu.gpu.enumerate_adapters_sync()]
    kinds = list(_KINDS.values())
    adapters.sort(key=lambda one: (not one.is_hardware, one.api == "OpenGL", kinds.index(one.kind)))
    return tuple(adapters)


def _describe(handle: wgpu.GPUAdapter) -> Adapter:
    info = handle.info
    kind = _KINDS.get(info["adapter_type"], "other")
    return Adapter(info["device"], kind, info["backend_type"], info["description"], handle)


@contextmanager
def _quiet_mesa() -> Iterator[None]:
    """Outside a desktop session, Mesa looks for Wayland and prints a harmless "error" each time."""
    lend = sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ
    if lend:
        os.environ["XDG_RUNTIME_DIR"] = os.devnull  # holds no socket to connect to
    try:
        yield
    finally:
        if lend:
            del os.environ["XDG_RUNTIME_DIR"]
