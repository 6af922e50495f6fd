"""The reader's options, checked once, and the notices by which it owns up to a guess."""

import difflib
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from latentia.core.messages import InputError
from latentia.core.options import check_choice, check_whole

TYPES = ("number", "category", "yes/no", "text")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MARKS = {"point": ".", "comma": ","}


def notice(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)


def quoted(text: str) -> str:
    return '"' + (text if len(text) <= 60 else text[:57] + "...").replace("\n", " ") + '"'


def some_of(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def _texts(values: Any) -> list[str]:
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return [] if values is None else [*map(str, values if many else [values])]


@dataclass(kw_only=True)
class Settings:
    name: str  # of the file, for messages
    columns: Any = None
    drop: Any = None
    types: Mapping[str, str] | None = None
    row_names: str | None = None
    missing: Any = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    expected: Callable[[str], str | None] = lambda name: None  # a column's type, if none is stated

    def __post_init__(self) -> None:
        self.columns, self.drop = _texts(self.columns), _texts(self.drop)
        self.missing = _texts(self.missing)
        check_whole("skip_rows", self.skip_rows, least=0, optional=True)
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(f"header must be True, False or None, not {self.header!r}.")
        if not isinstance(self.types, Mapping | None):
            raise InputError(f"types must be a dict from columns to types, not {self.types!r}.")
        for column, kind in (self.types or {}).items():
            check_choice(f"The type of {quoted(str(column))}", kind, TYPES)
        if self.decimal is not None:
            self.decimal = _MARKS.get(self.decimal, self.decimal)
            check_choice("decimal", self.decimal, (".", ","))
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise InputError(
                    f"separator must be one character, tab or space, not {self.separator!r}."
                )

    def error(self, cause: str, line: int | None = None, column: str | None = None) -> InputError:
        place = "" if line is None else f", line {line}"
        place += "" if column is None else f", column {quoted(column)}"
        return InputError(f"{self.name}{place}: {cause}")

    def choose(self, names: Sequence[str]) -> tuple[dict[str, str | None], str | None]:
        """The columns to keep, each with any stated type, and the column of row names."""
        label = self._find([self.row_names], names)[0] if self.row_names else None
        left_out = {label, *self._find(self.drop, names)}
        stated = (self.types or {}).items()
        types = {name: kind for key, kind in stated for name in self._find([str(key)], names)}
        kept = [name for name in self._find(self.columns, names) or names if name not in left_out]
        if not kept:
            raise self.error("no columns are left.")
        return {name: types.get(name) or self.expected(name) for name in kept}, label

    def _find(self, wanted: Iterable[str], names: Sequence[str]) -> list[str]:
        """ "a,b" means two columns, unless one has that name."""
        known, found = set(names), []
        for text in wanted:
            found += [text] if text in known else [part.strip() for part in text.split(",")]
        for name in found:
            if name not in known:
                close = difflib.get_close_matches(name, names, n=1)
                hint = f"Did you mean {quoted(close[0])}?" if close else f"It has {some_of(names)}."
                raise self.error(f"there is no column {quoted(name)}. {hint}")
        return found
