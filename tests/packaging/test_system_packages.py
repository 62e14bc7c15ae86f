"""A make-believe Debian that lacks one library. Commands are noted, never run."""

import io
import os
import platform
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs packages")


class Keyboard(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "packaging")
    module = import_module("system_packages")
    machine = SimpleNamespace(module=module, commands=[], user=0, apt_works=True)
    machine.release = {"ID": "linuxmint", "ID_LIKE": "ubuntu debian"}
    machine.set_up = lambda for_tests=False: module.ensure_system_packages(
        for_tests, tmp_path / "left"
    )

    def succeeds(command):
        machine.commands.append(command)
        return machine.apt_works

    (tmp_path / "nvidia_icd.json").touch()
    monkeypatch.setattr(module, "succeeds", succeeds)
    # Should the module find another way to run a command, it must still not reach the real apt.
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: pytest.fail(f"ran {command}"))
    monkeypatch.setattr(module, "DRAWING_LIBRARIES", {"libabsent.so.9": "libabsent9"})
    monkeypatch.setattr(module, "WINDOW_LIBRARIES", {"xcb": {"libc.so.6": "libc6"}, "wayland": {}})
    monkeypatch.setattr(module, "VULKAN_LOADER", {})
    monkeypatch.setattr(module, "VULKAN_DRIVER_FOLDERS", [tmp_path])
    monkeypatch.setattr(os, "geteuid", lambda: machine.user)
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: machine.release)
    monkeypatch.setattr(shutil, "which", lambda name: name in ("sudo", "xauth"))
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    return machine


def installed(machine):
    command = machine.commands[-1]
    return command[command.index("--no-install-recommends") + 1 :]


def test_root_installs_only_what_is_missing(machine):
    machine.set_up()
    assert machine.commands[0][-1] == "update"
    assert "sudo" not in machine.commands[1]
    assert installed(machine) == ["libabsent9"]


def test_tests_need_software_vulkan_and_a_virtual_display(machine):
    machine.set_up(for_tests=True)
    programs = ["xvfb", "xdotool", "chromium", "chromium-driver"]
    assert installed(machine) == ["libabsent9", "mesa-vulkan-drivers", *programs]


def test_others_are_asked_before_sudo(machine, monkeypatch, capsys):
    machine.user = 1000
    monkeypatch.setattr(sys, "stdin", Keyboard("y\n"))
    machine.set_up()
    assert "with sudo" in capsys.readouterr().err
    assert [command[0] for command in machine.commands] == ["sudo", "sudo"]


@pytest.mark.parametrize("reply", ["n\n", ""])
def test_a_refusal_is_respected_and_remembered(machine, monkeypatch, capsys, reply):
    machine.user = 1000
    monkeypatch.setattr(sys, "stdin", Keyboard(reply))
    machine.set_up()
    assert "sudo apt-get install libabsent9" in capsys.readouterr().err
    machine.set_up()
    assert (capsys.readouterr().err, machine.commands) == ("", [])


def test_piped_input_is_never_taken_for_consent(machine):
    machine.user = 1000
    machine.set_up()
    assert (machine.commands, sys.stdin.read()) == ([], "y\n")


def test_a_failed_install_is_tried_again(machine):
    machine.apt_works = False
    machine.set_up()
    machine.set_up()
    assert sum("install" in command for command in machine.commands) == 2


def test_other_systems_are_told_the_names(machine, capsys):
    machine.release = {"ID": "fedora"}
    machine.set_up()
    assert "libabsent9" in capsys.readouterr().err
    assert machine.commands == []


def test_a_python_without_ensurepip_gets_its_package_or_a_message(machine, monkeypatch):
    package = "python{}.{}-venv".format(*sys.version_info)
    monkeypatch.setattr(machine.module, "find_spec", lambda name: None)
    machine.module.ensure_venv_module()
    assert installed(machine) == [package]
    machine.user = 1000
    with pytest.raises(machine.module.SetupError, match=f"sudo apt-get install {package}"):
        machine.module.ensure_venv_module()
