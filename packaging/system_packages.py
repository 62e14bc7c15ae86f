"""What pip cannot install: Qt's and Vulkan's libraries, and the programs that tests drive."""

import os
import platform
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import checkout  # noqa: F401 (makes heedmap importable)
from terminal import SetupError, agrees, can_ask, say, succeeds

from heedmap.ui.platform_check import DRAWING_LIBRARIES, WINDOW_LIBRARIES, missing_packages

VULKAN_LOADER = {"libvulkan.so.1": "libvulkan1"}
VULKAN_DRIVER_FOLDERS = ("/usr/share/vulkan/icd.d", "/etc/vulkan/icd.d")
TEST_PROGRAMS = {
    "Xvfb": "xvfb",
    "xauth": "xauth",
    "xdotool": "xdotool",
    "chromium": "chromium",
    "chromedriver": "chromium-driver",
}


def ensure_system_packages(for_tests: bool, left_to_user: Path) -> None:
    """Much of Heedmap works without these, so nothing here stops the start.

    The file `left_to_user` lists packages that were declined or only named, so that no later
    start brings them up again.
    """
    missing = find_missing(for_tests) if sys.platform == "linux" else []
    settled = left_to_user.read_text().split() if left_to_user.exists() else []
    if set(missing) <= set(settled):
        return
    names = " ".join(missing)
    if not is_debian():
        say(f"The window or the GPU may need your system's equivalents of these packages: {names}")
        left_to_user.write_text(names)
        return
    prefix = ask_for_root(missing)
    if prefix is None or not apt_install(prefix, missing):
        say(f"Going on without them. To add them later: sudo apt-get install {names}")
    if prefix is None and can_ask():
        left_to_user.write_text(names)


def ensure_venv_module() -> None:
    """Debian ships Python without the part that puts pip into a virtual environment."""
    if find_spec("ensurepip"):
        return
    package = f"python{sys.version_info.major}.{sys.version_info.minor}-venv"
    prefix = ask_for_root([package]) if is_debian() else None
    if prefix is None or not apt_install(prefix, [package]):
        raise SetupError(
            "This Python cannot make a virtual environment, since it lacks ensurepip. "
            f"On Debian or Ubuntu, run: sudo apt-get install {package}"
        )


def find_missing(for_tests: bool) -> list[str]:
    libraries = DRAWING_LIBRARIES | WINDOW_LIBRARIES["xcb"] | VULKAN_LOADER
    if os.environ.get("WAYLAND_DISPLAY"):
        libraries |= WINDOW_LIBRARIES["wayland"]
    missing = missing_packages(libraries)
    # Tests need Mesa's software driver, which runs the kernels where there is no GPU.
    driver = "lvp_icd*.json" if for_tests else "*.json"
    if not any(any(Path(folder).glob(driver)) for folder in VULKAN_DRIVER_FOLDERS):
        missing.append("mesa-vulkan-drivers")
    if for_tests:
        missing += [package for name, package in TEST_PROGRAMS.items() if not shutil.which(name)]
    return missing


def is_debian() -> bool:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    kinds = f"{release['ID']} {release.get('ID_LIKE', '')}".split()
    return "debian" in kinds or "ubuntu" in kinds


def ask_for_root(packages: list[str]) -> list[str] | None:
    """What to put before a command so that it runs as root; None without permission."""
    say(f"These system packages are missing: {' '.join(packages)}")
    if os.geteuid() == 0:
        return []
    if shutil.which("sudo") and can_ask() and agrees("Install them with sudo apt-get?"):
        return ["sudo"]
    return None


def apt_install(prefix: list[str], packages: list[str]) -> bool:
    apt = [*prefix, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"]
    succeeds([*apt, "update"])  # One unreachable source fails this, and need not stop the rest.
    return succeeds([*apt, "install", "-y", "--no-install-recommends", *packages])
