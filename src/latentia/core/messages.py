"""Notices for the user, on standard error."""

import re
import sys
from collections.abc import Callable
from contextvars import ContextVar

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

# The command line sets this, to name its own options in place of Python's.
rewording: ContextVar[Callable[[str], str]] = ContextVar("rewording", default=str)


def printable(text: str) -> str:
    """Without the characters by which a label could steer a terminal."""
    return _CONTROL.sub("?", text)


def reworded(notice: str) -> str:
    return rewording.get()(notice)


def tell(notice: str) -> None:
    print(printable(reworded(notice)), file=sys.stderr, flush=True)
