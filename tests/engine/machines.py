"""Other machines than this one, for the length of a test."""

import sys
from dataclasses import replace
from functools import cache

from heedmap.cpu import library
from heedmap.engine import backends
from heedmap.kernels import adapters, source

# Each file of wgsl/, a piece of it, and what a bad driver might as well have compiled there.
FAULTS = {
    "one element": ("epilogue/swiglu.wgsl", "output[at] = ", "output[at] = f32(at == 257u) + "),
    "q4": ("weights/q4.wgsl", "levels, 8.0", "levels, 7.0"),
    "head off": ("overwrite.wgsl", "vec4f();", "vec4f(1.0);"),
    "hiding": ("attend_batch.wgsl", ".hidden != 0u", ".hidden == 2u"),
    "patch": ("overwrite.wgsl", " + row * quads", ""),
    "choice": ("score_merge.wgsl", "chooser] = ", "chooser] = 1 + "),
    "slope": ("backward/activate_backward.wgsl", "share + gates *", "share - gates *"),
    "values": ("backward/attend_backward_keys.wgsl", "vec4f(1.0), keys", "vec4f(0.5), keys"),
    "decay": ("backward/adamw.wgsl", "params.decays != 0u", "false"),
    "no compile": ("epilogue/swiglu.wgsl", "output[at] = ", "output[at] = 1e99f * "),
}


def faulty_source(fault):
    file, right, wrong = FAULTS[fault]
    text = source.read_source(file)
    assert right in text, f"{file} has changed: plant this fault in another way"
    return {file: text.replace(right, wrong)}


def use_adapters(monkeypatch, *listed):
    monkeypatch.setattr(adapters, "list_adapters", lambda: listed)
    monkeypatch.setattr(backends, "_opened_device", cache(backends._opened_device.__wrapped__))


def use_no_numba(monkeypatch, empty_folder):
    monkeypatch.setenv("HEEDMAP_COMPILED_DIR", str(empty_folder))
    monkeypatch.setattr(library, "_loaded", [])
    monkeypatch.delitem(sys.modules, "heedmap.cpu.compiler", raising=False)
    monkeypatch.setitem(sys.modules, "numba", None)


def use_gpu(monkeypatch, fault=None, **changes):
    """This machine's adapter passes for a GPU, and is opened anew."""
    use_adapters(monkeypatch, replace(adapters.list_adapters()[0], kind="integrated", **changes))
    if fault:
        sources = source.Sources(faulty_source(fault))
        monkeypatch.setattr("heedmap.kernels.device.Sources", lambda replacements: sources)
