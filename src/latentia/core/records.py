"""The classes that a model file may hold, under names that outlive a move or a renaming."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

RECORDS: dict[str, type] = {}


def record(name: str) -> Callable[[T], T]:
    """Let instances be saved, as their `__getstate__()`: by default, their attributes.

    The name and the attributes become part of the file format.
    """

    def register(cls: T) -> T:
        RECORDS[name] = cls
        return cls

    return register
