"""Notices and errors. Each has a code and fields, and is worded for Python or the command line."""

import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_DIRECTION = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


class Option(NamedTuple):
    """An option that a message names, and any value that it suggests."""

    name: str
    value: Any = None
    call: str | None = None  # what Python does in its place, as in "resume(n_sweeps)"

    def __str__(self) -> str:
        return self.call or (self.name if self.value is None else f"`{self.name}={self.value!r}`")


class Message(str):
    """A notice, or the text of a warning or an error: a string that programs can also read.

    Its words may change between releases, so a program should go by `code` and `fields`.

    Attributes
    ----------
    code : str
        The kind of message, such as "empty_rows".
    fields : dict
        Its particulars by name, such as the `column` or `option` that it is about.
    """

    parts: list[str | Option]
    code: str
    fields: dict[str, Any]

    def __new__(cls, *parts: Any, code: str = "", **fields: Any) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = [
            piece if isinstance(piece, Option) else str(piece)
            for part in parts
            for piece in (part.parts if isinstance(part, Message) else [part])
        ]
        message.code, message.fields = code, fields
        return message


class InputError(ValueError):
    """The `ValueError` for data, a file or an option that you can mend.

    Its message names the place and the cause.

    Attributes
    ----------
    code : str
        The kind of fault, such as "bad_option".
    fields : dict
        What is known of its place, such as the `file`, `line`, `row`, `column` or `option`.
    """

    def __init__(self, *parts: Any, code: str = "", **fields: Any) -> None:
        self.message = Message(*parts, code=code, **fields)
        super().__init__(self.message)

    @property
    def code(self) -> str:
        """The kind of fault."""
        return self.message.code

    @property
    def fields(self) -> dict[str, Any]:
        """What is known of the fault's place."""
        return self.message.fields

    def in_file(self, name: str) -> "InputError":
        """Add a file to the place that the error names.

        Parameters
        ----------
        name : str
            The name of the file.

        Returns
        -------
        InputError
            A new error whose message begins with the name, or this one if it names a file already.
        """
        if "file" in self.fields:
            return self
        return InputError(f"{name}: ", self.message, code=self.code, **self.fields, file=name)


# The command line sets this, to name its own flags.
option_wording: ContextVar[Callable[[Option], str]] = ContextVar("option_wording", default=str)


def worded(message: str) -> str:
    """In the terms of whoever is listening."""
    parts = message.parts if isinstance(message, Message) else [message]
    return "".join(option_wording.get()(p) if isinstance(p, Option) else p for p in parts)


def printable(text: str) -> str:
    """Without the characters by which a label could steer a terminal, or reorder a line."""
    return _CONTROL.sub("?", _DIRECTION.sub("", text))


def tell(notice: str) -> None:
    print(printable(worded(notice)), file=sys.stderr, flush=True)


def warn(*parts: Any, code: str, **fields: Any) -> None:
    """A `UserWarning` whose first argument is a `Message`."""
    warnings.warn(Message(*parts, code=code, **fields), UserWarning, stacklevel=3)


def list_names(names: Sequence[Any], most: int = 6) -> str:
    """For a message: "a, b, c and 12 more"."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
