"""The twin's quick form, run once for an adapter, so that a bad driver draws no wrong pictures."""

import hashlib
from contextlib import suppress
from pathlib import Path

from heedmap import __version__
from heedmap.engine.twin import Twin
from heedmap.errors import DeviceError
from heedmap.files import cache_folder
from heedmap.kernels.backend import WgslBackend
from heedmap.kernels.device import Device
from heedmap.kernels.source import WGSL_FOLDER
from heedmap.model.matrix import Precision
from heedmap.model.random_quants import SMALL_SHAPE, RandomQuants
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.progress import SILENT, Reporter

_SHAPE = SHAPES["small-llama"] | {"model_type": "qwen2", "num_hidden_layers": 1}
_PROMPT_LENGTH = 255  # The first step then reads one span of keys, and the second two.


def checks_folder() -> Path:
    """The folder that holds an empty file for each check that passed."""
    return cache_folder() / "checked"


def require_sound(
    device: Device, precision: Precision, reporter: Reporter = SILENT, k_quants: bool = False
) -> None:
    """A failure is never remembered: it may have been a passing lack of memory."""
    marker = _marker(device, f"{precision}-k" if k_quants else precision)
    with suppress(OSError):
        if marker.exists():
            return
    label = f"Checking {device.adapter.name}"
    reporter.progress(label, 0, 1)
    tensors = RandomQuants(SMALL_SHAPE) if k_quants else RandomTensors(_SHAPE)
    twin = Twin(
        tensors, WgslBackend(tensors.config, device), precision, Reporter(check=reporter.check)
    )
    last = twin.compare(_PROMPT_LENGTH)[-1]
    reporter.progress(label, 1, 1)
    if not last.agrees:
        raise DeviceError(
            f"{device.adapter.name} computes wrong results, first in {last}. "
            f"Update its driver, or use the CPU (--backend cpu); `heedmap doctor` "
            "checks every kernel."
        )
    # Where the cache cannot be written, the check simply runs at every start.
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _marker(device: Device, weights: str) -> Path:
    """Another adapter, driver or kernel gives another name, and so a new check."""
    adapter = device.adapter
    facts = (__version__, adapter.name, adapter.api, adapter.driver, *sorted(device.features))
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted(WGSL_FOLDER.rglob("*.wgsl")):
        digest.update(path.read_bytes())
    return checks_folder() / f"{digest.hexdigest()[:24]}-{weights}"
