"""The oldest systems that Qt's wheels are built for. pip would say only that it finds none."""

import platform
import sys

from terminal import SetupError

_GLIBC = {
    "x86_64": ((2, 34), "Ubuntu 22.04, Debian 12 and RHEL 9"),
    "aarch64": ((2, 39), "Ubuntu 24.04 and Debian 13"),
}
_MACOS = (14,)


def require_supported_system() -> None:
    if need := _unmet_need():
        raise SetupError(f"Heedmap cannot be installed on this system. It needs {need}.")


def _unmet_need() -> str | None:
    if sys.maxsize < 2**32:
        return "a 64-bit Python"
    if platform.system() == "Darwin":
        version = _numbers(platform.mac_ver()[0])
        # To a Python that was built for an old macOS, every newer one calls itself 10.16.
        return "macOS 14 or later" if version < _MACOS and version != (10, 16) else None
    if platform.system() != "Linux":
        return None
    if platform.machine() not in _GLIBC:
        return "an x86-64 or 64-bit Arm processor"
    (oldest, examples), (name, found) = _GLIBC[platform.machine()], platform.libc_ver()
    if name == "glibc" and _numbers(found) >= oldest:
        return None
    return f"glibc {oldest[0]}.{oldest[1]} or later, as {examples} have"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())
