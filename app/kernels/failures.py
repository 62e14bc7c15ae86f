"""wgpu's errors, as messages that name the cause and the way out."""

from collections.abc import Iterator
from contextlib import contextmanager

import wgpu  # type: ignore[import-untyped]

from heedmap.errors import DeviceError


class OutOfMemoryError(DeviceError):
    """The adapter has no room for a buffer."""


@contextmanager
def explained(adapter: str, doing: str) -> Iterator[None]:
    try:
        yield
    except (wgpu.GPUError, RuntimeError) as error:
        if isinstance(error, wgpu.GPUOutOfMemoryError) or "enough memory" in str(error):
            raise OutOfMemoryError(
                f"{adapter} ran out of memory. Shorten the text, choose a smaller "
                f"model or a lower precision (--precision q8 or q4), or use "
                f"the CPU (--backend cpu)."
            ) from error
        raise DeviceError(
            f"{adapter} failed while {doing}. Run `heedmap doctor`, or use "
            f"the CPU (--backend cpu). "
            f"It reported: {' '.join(str(error).split())}"
        ) from error
