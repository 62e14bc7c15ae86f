"""Running the command in a second process, and again if a lost GPU ends that one."""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from heedmap import recovery
from heedmap.errors import DeviceError
from heedmap.files import remove_partial_files
from heedmap.signals import die_of, ending_signals

_VARIABLE = "HEEDMAP_SUPERVISOR"  # for the child: the end of the link, then the folder
_MOST_ATTEMPTS = 5  # only the window goes back to the GPU, when the user asks
_ECHO_SECONDS = 0.1
_SHOW_CURSOR = "\x1b[?25h"


def may_use_gpu(arguments: Sequence[str]) -> bool:
    """Whether this command may open a GPU. Judged without parsing, which would import too much."""
    if arguments[:1] == ["export"] or {"-h", "--help", "--version"} & set(arguments):
        return False
    words = [part for argument in arguments for part in argument.split("=", 1)]
    chosen = [value for flag, value in pairwise(words) if flag == "--backend"]
    return not chosen or chosen[-1] not in ("cpu", "numpy")


def join_supervisor() -> bool:
    """Whether this is the supervised process. If so, it ends when its supervisor does."""
    link, _, folder = os.environ.pop(_VARIABLE, "").partition(" ")
    if not folder:
        return False
    recovery.use_folder(Path(folder))
    with suppress(OSError):  # Python's own messages must outlast `opening_gpu`.
        own = os.dup(sys.stderr.fileno())
        sys.stderr = os.fdopen(own, "w", 1, sys.stderr.encoding, sys.stderr.errors)
    if link:
        os.set_inheritable(int(link), False)
        os.set_blocking(int(link), False)
        signal.set_wakeup_fd(int(link), warn_on_full_buffer=False)
        threading.Thread(target=_end_with_supervisor, args=(int(link), folder), daemon=True).start()
    return True


def supervise() -> int:
    """The command's exit code."""
    folder = Path(tempfile.gettempdir(), f"heedmap-{os.urandom(12).hex()}")
    try:
        for _ in range(_MOST_ATTEMPTS):
            status = _attempt(folder)
            lost = _crashed(status) and (folder / recovery.ADAPTER_IN_USE).exists()
            _pass_on_output(folder, wanted=not lost or bool(os.environ.get("HEEDMAP_DEBUG")))
            if not lost:
                break
            (folder / recovery.ADAPTER_IN_USE).replace(folder / recovery.LOST_ADAPTER)
            if sys.stderr.isatty():  # A line or a progress bar was left unfinished.
                print(_SHOW_CURSOR, file=sys.stderr)
        else:
            raise DeviceError("The GPU was lost again and again. Start with --backend cpu.")
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return die_of(-status) if status < 0 else status


def _attempt(folder: Path) -> int:
    arguments = sys.argv[1:] if getattr(sys, "frozen", False) else sys.orig_argv[1:]
    with _link() as (ours, theirs):
        environment = os.environ | {_VARIABLE: f"{theirs} {folder}"}
        # The shell may have opened more than three files for the command, as with <(…).
        child = subprocess.Popen([sys.executable, *arguments], env=environment, close_fds=False)
        for number in ending_signals():
            signal.signal(number, lambda number, _: _pass_on_signal(number, child, ours))
        return child.wait()


@contextmanager
def _link() -> Iterator[tuple[socket.socket | None, str]]:
    """Windows needs none: its console signals both processes, and pip's launcher ends both."""
    if sys.platform == "win32":
        yield None, ""
        return
    import fcntl

    ours, other = socket.socketpair()
    with ours, other:
        # The copy is inherited, and never takes the place of a closed standard stream.
        theirs = fcntl.fcntl(other, fcntl.F_DUPFD, 3)
        try:
            yield ours, str(theirs)
        finally:
            os.close(theirs)


def _pass_on_signal(
    number: int, child: "subprocess.Popen[bytes]", link: socket.socket | None
) -> None:
    """A terminal signals both processes, and `kill` only this one. The child must get it once."""
    if link and number not in _echoed_signals(link):
        child.send_signal(number)
        _echoed_signals(link)


def _echoed_signals(link: socket.socket) -> bytes:
    """Python writes the number of each signal that the child gets into the link."""
    return link.recv(256) if select.select([link], [], [], _ECHO_SECONDS)[0] else b""


def _end_with_supervisor(link: int, folder: str) -> None:
    select.select([link], [], [])  # The supervisor writes nothing, so this is its end.
    remove_partial_files()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _crashed(status: int) -> bool:
    if sys.platform == "win32":
        return status >= 0xC0000000 and status != 0xC000013A  # the second is Ctrl-C
    return -status in (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL)


def _pass_on_output(folder: Path, wanted: bool) -> None:
    with suppress(OSError):
        output = folder / recovery.NATIVE_OUTPUT
        if wanted:
            print(output.read_text(errors="replace"), end="", file=sys.stderr, flush=True)
        output.unlink()
