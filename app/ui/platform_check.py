"""Whether Qt can start here. Left to find out for itself, it aborts and blames the wrong library.

Only the standard library is used, since the set-up script asks before anything is installed.
"""

import ctypes
import os
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from heedmap.errors import HeedmapError

# Each library that Qt loads from the system, and its Debian package.
DRAWING_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libxkbcommon.so.0": "libxkbcommon0",
}
WINDOW_LIBRARIES = {
    "xcb": {
        "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
        "libX11-xcb.so.1": "libx11-xcb1",
        "libxcb-cursor.so.0": "libxcb-cursor0",
        "libxcb-icccm.so.4": "libxcb-icccm4",
        "libxcb-image.so.0": "libxcb-image0",
        "libxcb-keysyms.so.1": "libxcb-keysyms1",
        "libxcb-randr.so.0": "libxcb-randr0",
        "libxcb-render-util.so.0": "libxcb-render-util0",
        "libxcb-shape.so.0": "libxcb-shape0",
        "libxcb-sync.so.1": "libxcb-sync1",
        "libxcb-xfixes.so.0": "libxcb-xfixes0",
        "libxcb-xkb.so.1": "libxcb-xkb1",
    },
    "wayland": {
        "libwayland-client.so.0": "libwayland-client0",
        "libwayland-cursor.so.0": "libwayland-cursor0",
    },
}

_USE_THE_TERMINAL = 'Use `heedmap run "your prompt"` in the terminal; --export writes pictures.'


def require_display() -> None:
    """Refuse to go on where no window can open. Call before importing Qt for a window."""
    if sys.platform != "linux":
        return
    problems = [_problem_with(platform) for platform in _platforms()]
    if not problems:
        raise HeedmapError(f"There is no display to open a window on. {_USE_THE_TERMINAL}")
    if all(problems):
        raise HeedmapError(problems[0])


def require_drawing() -> None:
    """Refuse to go on where Qt cannot paint.

    Call before importing Qt to paint an export, which needs libraries but no display.
    """
    if sys.platform == "linux" and (problem := _library_problem("offscreen")):
        raise HeedmapError(problem)


def has_display() -> bool:
    return sys.platform != "linux" or bool(_platforms())


def missing_packages(libraries: Mapping[str, str]) -> list[str]:
    return [package for library, package in libraries.items() if _load_error(library)]


def _platforms() -> list[str]:
    """Those that Qt will try, without the ones that the environment names no display for."""
    setting = os.environ.get("QT_QPA_PLATFORM") or "wayland;xcb"
    named = [entry.partition(":")[0].partition("-")[0].lower() for entry in setting.split(";")]
    has_address = {"xcb": bool(os.environ.get("DISPLAY")), "wayland": _has_wayland_socket()}
    return [platform for platform in named if platform and has_address.get(platform, True)]


def _has_wayland_socket() -> bool:
    in_session = os.environ.get("XDG_SESSION_TYPE") == "wayland"
    name = os.environ.get("WAYLAND_DISPLAY") or ("wayland-0" if in_session else "")
    return bool(name) and os.access(Path(os.environ.get("XDG_RUNTIME_DIR", ""), name), os.F_OK)


def _problem_with(platform: str) -> str | None:
    if problem := _library_problem(platform):
        return problem
    if platform == "xcb" and not _x_server_answers():
        return f"The display {os.environ['DISPLAY']} cannot be opened. {_USE_THE_TERMINAL}"
    return None


def _library_problem(platform: str) -> str | None:
    plugin = _find_plugin(platform)
    error = _load_error(str(plugin)) if plugin else None
    if error is None:
        return None
    if packages := missing_packages(DRAWING_LIBRARIES | WINDOW_LIBRARIES.get(platform, {})):
        way_out = f"On Debian or Ubuntu, run: sudo apt-get install {' '.join(packages)}"
    else:
        way_out = "Install the package that provides that library."
    return f"Qt cannot load a library that it needs ({error}). {way_out}"


def _find_plugin(platform: str) -> Path | None:
    """None where Qt is laid out in another way, as in a distribution's own build."""
    package = find_spec("PySide6")
    for folder in (package and package.submodule_search_locations) or []:
        plugin = Path(folder, "Qt", "plugins", "platforms", f"libq{platform}.so")
        if plugin.exists():
            return plugin
    return None


def _load_error(library: str) -> str | None:
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None


def _x_server_answers() -> bool:
    """DISPLAY often outlives its server, in tmux or after an SSH session."""
    if _load_error("libxcb.so.1"):
        return False
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    # Hanging up would reset a server with no other client, such as Xvfb, just as Qt connects.
    return not xcb.xcb_connection_has_error(connection)
