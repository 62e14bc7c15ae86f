"""Keeps an exception inside a Qt override, such as paintEvent, from crashing the process.

On Python 3.11, an error that C code raises (an IndexError, say) has no exception object until
something catches it. PySide 6.12 reads that object anyway, and segfaults. Catching the error and
raising it again makes the object, and the error is then reported like any other.
"""

from collections.abc import Callable, Iterator
from functools import cache, wraps
from types import FunctionType
from typing import Any

from PySide6.QtCore import QObject


@cache
def guard_overrides() -> None:
    """Keep exceptions in Qt's overrides from crashing PySide.

    Covers every class of this package that has been imported, so none can be forgotten.
    """
    for kind in set(_descendants(QObject)):
        if kind.__module__.startswith("heedmap."):
            qt_base = next(base for base in kind.__mro__ if base.__module__.startswith("PySide6"))
            for name, member in list(vars(kind).items()):
                if isinstance(member, FunctionType) and name[0] != "_" and hasattr(qt_base, name):
                    setattr(kind, name, _guarded(member))


def _descendants(kind: type) -> Iterator[type]:
    children: list[type] = kind.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except Exception:
            raise

    return call
