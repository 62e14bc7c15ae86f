"""Set up Heedmap in this checkout, then start or test it. Needs only Python 3.11 or later.

    python packaging/bootstrap.py run [ARGUMENTS FOR heedmap]
    python packaging/bootstrap.py test [ARGUMENTS FOR pytest]

The first start makes .venv and installs what is missing. Later starts skip that.
"""

import os
import subprocess
import sys
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 (an older Python must get this far)
    sys.exit(f"Heedmap needs Python 3.11 or later, and this is {sys.version.split()[0]}.")

from checkout import CHECKOUT
from minimum_system import require_supported_system
from system_packages import ensure_system_packages, ensure_venv_module
from terminal import Command, SetupError, run_step, say
from virtual_environment import VirtualEnvironment

from heedmap.ui.platform_check import has_display

EXAMPLE = [
    *("why", "How many days does a repair take?", "--no-instructions"),
    *(
        "--system",
        "You work at a bike shop. The shop is closed on Mondays. A repair takes three days.",
    ),
    *("--export", "heedmap-example.png"),
]


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in ("run", "test"):
        say(__doc__)
        return 0 if arguments[:1] in (["-h"], ["--help"]) else 2
    command, *further = arguments
    try:
        environment = prepare(for_tests=command == "test")
        return (
            start_tests(environment, further) if command == "test" else start(environment, further)
        )
    except SetupError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        say("\nInterrupted. Run the same command again to finish.")
        return 130


def prepare(for_tests: bool) -> VirtualEnvironment:
    environment = VirtualEnvironment(CHECKOUT)
    extra = "dev" if for_tests else None
    installed = environment.is_installed(extra)
    if not installed:
        require_supported_system()
    if not installed and not environment.has_pip():
        ensure_venv_module()
        environment.create()
    # Before the long install, so that any question is asked while the user is still watching.
    ensure_system_packages(for_tests, environment.folder / "heedmap-packages-left-to-user")
    if not installed:
        environment.install(extra)
    return environment


def start(environment: VirtualEnvironment, arguments: list[str]) -> int:
    heedmap = environment.program("heedmap")
    if arguments or has_display():
        return hand_over([heedmap, *arguments])
    say("There is no display for the window, so here is an example in the terminal.")
    status = subprocess.call([heedmap, *EXAMPLE])
    if status == 0:
        say(f"The example's figure is in {Path(EXAMPLE[-1]).resolve()}")
    return status


def start_tests(environment: VirtualEnvironment, arguments: list[str]) -> int:
    python = environment.program("python")
    fetch = CHECKOUT / "packaging" / "fetch_test_models.py"
    run_step([python, fetch], "Fetching the test models", briefly=False)
    os.chdir(CHECKOUT)
    if not arguments:
        # One process a core, each with one BLAS thread: more would only fight over the cores.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        arguments = ["-n", "auto", "--maxprocesses", "4", "--dist", "loadfile"]
    return hand_over([python, "-m", "pytest", *arguments])


def hand_over(command: Command) -> int:
    """Become the command where the system can, so that Ctrl-C is the command's alone to handle."""
    if os.name == "posix":
        os.execv(command[0], tuple(command))
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
