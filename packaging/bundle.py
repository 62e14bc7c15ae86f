"""Build dist/heedmap, a folder that runs without Python. Needs only Python 3.11 or later.

python packaging/bundle.py
"""

import shutil
import sys
from pathlib import Path

from bootstrap import prepare
from checkout import CHECKOUT
from system_packages import apt_install, ask_for_root, is_debian
from terminal import SetupError, run_step, say

BUNDLE = CHECKOUT / "dist" / "heedmap"


def build() -> None:
    python = prepare(for_tests=False).program("python")
    if sys.platform == "linux" and not shutil.which("objdump"):
        prefix = ask_for_root(["binutils"]) if is_debian() else None
        if prefix is None or not apt_install(prefix, ["binutils"]):
            raise SetupError("PyInstaller needs objdump. Install the package binutils.")
    install = ["install", "--disable-pip-version-check", "--editable", f"{CHECKOUT}[bundle]"]
    run_step([python, "-m", "pip", *install], "Installing PyInstaller")
    folders = ["--distpath", str(BUNDLE.parent), "--workpath", str(CHECKOUT / "build")]
    recipe = Path(__file__).with_name("heedmap.spec")
    run_step([python, "-m", "PyInstaller", "--noconfirm", *folders, recipe], "Building the bundle")

    extras = {"LICENSE": "LICENSE", "resources/fonts/LICENSE": "LICENSE-fonts"}
    if sys.platform == "linux":
        extras["packaging/heedmap.desktop"] = "heedmap.desktop"
        extras["resources/icon.png"] = "heedmap.png"
    for source, name in extras.items():
        shutil.copyfile(CHECKOUT / source, BUNDLE / name)


if __name__ == "__main__":
    try:
        build()
    except SetupError as error:
        sys.exit(str(error))
    say(f"The bundle is in {BUNDLE}")
