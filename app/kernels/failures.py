"""wgpu's errors, as messages that name the cause and the way out."""

from collections.abc import Iterator
from contextlib import contextmanager

import wgpu  # type: ignore[import-untyped]

from heedmap.errors import DeviceError
from heedmap.naming import setting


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
                f"model or {setting('precision q8 or q4', 'a lower precision')}, or use "
                f"{setting('backend cpu', 'the CPU')}."
            ) from error
        raise DeviceError(
            f"{adapter} failed while {doing}. Run `heedmap doctor`, or use "
            f"{setting('backend cpu', 'the CPU')}. "
            f"It reported: {' '.join(str(error).split())}"
        ) from error
