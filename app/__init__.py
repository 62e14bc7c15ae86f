"""Heedmap. This package is internal: the commands, their JSON and the files are the interface."""

__version__ = "0.2.0"
