"""The checkout's .venv, and a record of what has been installed in it."""

import hashlib
import os
import sys
from pathlib import Path

from terminal import run_step, say, succeeds


class VirtualEnvironment:
    def __init__(self, checkout: Path) -> None:
        self.checkout = checkout
        self.folder = checkout / ".venv"
        self._record = self.folder / "heedmap-installed"
        self._unfinished = self.folder / "heedmap-installing"

    def program(self, name: str) -> Path:
        if os.name == "nt":
            return self.folder / "Scripts" / f"{name}.exe"
        return self.folder / "bin" / name

    def is_installed(self, extra: str | None) -> bool:
        needed = (self._record, self.program("python"), self.program("heedmap"))
        if not all(path.exists() for path in needed):
            return False
        fingerprint, _, installed_extra = self._record.read_text().partition(" ")
        return fingerprint == self._fingerprint() and extra in (None, installed_extra)

    def has_pip(self) -> bool:
        return succeeds([self.program("python"), "-m", "pip", "--version"], quietly=True)

    def create(self) -> None:
        say(f"Creating a virtual environment in {self.folder}")
        # One that only lacks pip keeps its packages. One whose Python is gone is of no use.
        works = succeeds([self.program("python"), "--version"], quietly=True)
        options = [] if works else ["--clear"]
        run_step([sys.executable, "-m", "venv", *options, self.folder], "Creating it")

    def install(self, extra: str | None) -> None:
        say("Installing Heedmap's dependencies. This takes a few minutes, once.")
        pip: list[str | Path] = [
            self.program("python"),
            "-m",
            "pip",
            "install",
            "--disable-pip-version-check",
        ]
        if self._unfinished.exists():
            # pip takes a package that it was stopped in the middle of for a whole one.
            pip.append("--force-reinstall")
        self._record.unlink(missing_ok=True)
        self._unfinished.touch()
        target = f"{self.checkout}[{extra}]" if extra else self.checkout
        run_step([*pip, "--editable", target], "Installing the dependencies")
        self._record.write_text(f"{self._fingerprint()} {extra or ''}")
        self._unfinished.unlink()

    def _fingerprint(self) -> str:
        """Changes with the dependencies, and when the checkout moves: scripts hold its path."""
        requirements = (self.checkout / "pyproject.toml").read_bytes()
        return hashlib.sha256(requirements + os.fsencode(self.checkout)).hexdigest()
