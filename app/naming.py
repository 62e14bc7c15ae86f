"""How a message names a setting: as a flag in a command, and in plain words anywhere else."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

_names: ContextVar[Mapping[str, str]] = ContextVar("names", default=MappingProxyType({}))


def setting(name: str, words: str) -> str:
    """What the user's front end calls `name`, or else `words`. A value may follow the name."""
    known, space, value = name.partition(" ")
    own = _names.get().get(known)
    return words if own is None else own + space + value


@contextmanager
def naming_settings(names: Mapping[str, str]) -> Iterator[None]:
    """Within the block, and on this thread, messages call settings by these names."""
    token = _names.set(names)
    try:
        yield
    finally:
        _names.reset(token)
