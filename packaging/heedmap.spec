# PyInstaller's recipe. packaging/bundle.py runs it. Only the Linux bundle has been tested.

import shutil
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

checkout = Path(SPECPATH).parent
icon = str(checkout / "resources" / "icon.png")
# PyInstaller finds a package by its folder's name.
source = Path(workpath) / "source"
shutil.rmtree(source, ignore_errors=True)
shutil.copytree(checkout / "app", source / "heedmap")

analysis = Analysis(
    [str(source / "heedmap" / "__main__.py")],
    pathex=[str(source)],
    datas=[
        (str(checkout / "resources"), "heedmap/resources"),
        (str(checkout / "app" / "kernels" / "wgsl"), "heedmap/kernels/wgsl"),
        (str(checkout / "app" / "kernels" / "encoder.ll"), "heedmap/kernels"),
        # The race hands this file to another Python, one that has transformers.
        (str(checkout / "app" / "diagnostics" / "race" / "*.py"), "heedmap/diagnostics/race"),
        *copy_metadata("heedmap", recursive=True),  # the doctor lists versions
    ],
    # Commands and CPU kernels are imported by name.
    hiddenimports=[*collect_submodules("heedmap.cli"), *collect_submodules("heedmap.cpu")],
    module_collection_mode={"heedmap.cpu": "pyz+py"},  # their text names their compiled code
    excludes=["torch", "transformers", "tkinter", "PIL", "pytest", "mypy", "hypothesis"],
)
if sys.platform == "linux":
    # The system's GPU drivers are built against its own copies of these.
    systems = ("libstdc++", "libgcc_s", "libdrm", "libgbm")
    analysis.binaries = [entry for entry in analysis.binaries if not entry[0].startswith(systems)]
archive = PYZ(analysis.pure)


def program(name, console):
    options = {} if sys.platform == "linux" else {"icon": icon}
    return EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, **options)


# Elsewhere than on Linux, a program opens either a terminal or none, so there are two.
programs = [program("heedmap", console=True)]
if sys.platform != "linux":
    programs.insert(0, program("heedmap-window", console=False))
folder = COLLECT(*programs, analysis.binaries, analysis.datas, name="heedmap")
if sys.platform == "darwin":
    BUNDLE(folder, name="Heedmap.app", icon=icon, info_plist={"LSBackgroundOnly": False})
