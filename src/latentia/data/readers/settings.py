"""The reader's options, checked once, and the errors and notices that name a file."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from latentia.core.messages import InputError, Option, list_names, warn
from latentia.core.options import bad_option, check_choice, check_whole

Cause = str | list[Any]  # a sentence, or its parts if it names options

TYPES = ("number", "category", "yes/no", "text", "ordinal", "count")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MARKS = {"point": ".", "comma": ","}


def quoted(text: str) -> str:
    return '"' + (text if len(text) <= 60 else text[:57] + "...").replace("\n", " ") + '"'


def some_of(names: Sequence[str], most: int = 12) -> str:
    return list_names([*map(quoted, names)], most)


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
    expected: Callable[[str], str | None] | None = None  # a fitted model's type for a column
    may_be_sign: Callable[[str], bool] = lambda name: True  # if the column is wholly empty
    for_documents: bool = False  # cells are then sentences, words or lists of them
    told: set[tuple[str, str | None]] = field(default_factory=set)  # each notice is given once

    def __post_init__(self) -> None:
        self.columns, self.drop, self.missing = map(_texts, (self.columns, self.drop, self.missing))
        check_whole("skip_rows", self.skip_rows, least=0, optional=True)
        if not isinstance(self.header, bool | None):
            raise bad_option("header", "True, False or None", self.header)
        if not isinstance(self.types, Mapping | None):
            raise bad_option("types", "a dict from columns to types", self.types)
        for kind in (self.types or {}).values():
            check_choice("types", kind, TYPES)
        if self.decimal is not None:
            self.decimal = _MARKS.get(self.decimal, self.decimal)
            check_choice("decimal", self.decimal, (".", ","))
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise bad_option("separator", "one character, tab or space", self.separator)
        try:
            "a".encode(self.encoding or "ascii")
        except LookupError:
            cause = f"There is no encoding called {self.encoding!r}."
            raise InputError(cause, code="bad_option", option="encoding") from None

    def error(
        self, cause: Cause, line: int | None = None, column: str | None = None, *, code: str
    ) -> InputError:
        where = "" if line is None else f", line {line}"
        where += "" if column is None else f", column {quoted(column)}"
        place: dict[str, Any] = {"file": self.name, "line": line, "column": column}
        fields = {key: value for key, value in place.items() if value is not None}
        parts = [cause] if isinstance(cause, str) else cause
        return InputError(f"{self.name}{where}: ", *parts, code=code, **fields)

    def notice(
        self, cause: Cause, line: int | None = None, column: str | None = None, *, code: str
    ) -> None:
        message = self.error(cause, line, column, code=code).message
        if (key := (str(cause), column)) not in self.told:
            self.told.add(key)
            warn(message, code=code, **message.fields)

    @contextmanager
    def parsing(self, form: str) -> Iterator[None]:
        """Each library has its own errors for a damaged file, and many."""
        try:
            yield
        except (InputError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            raise self.error(f"it is not a whole {form} file ({error}).", code="damaged") from None

    def choose_part(self, what: str, names: list[str], likely: Callable[[], list[str]]) -> str:
        """The sheet or array to read: the one named or numbered, or the only likely one."""
        if self.sheet is not None:
            known = {str(n): name for n, name in enumerate(names, 1)} | {n: n for n in names}
            if (wanted := str(self.sheet)) not in known:
                cause = f"there is no {what} {quoted(wanted)}. It has {some_of(names)}."
                raise self.error(cause, code="unknown_sheet")
            return known[wanted]
        if not names:
            raise self.error(f"it holds no {what}s.", code="no_rows")
        found = names if len(names) == 1 else likely() or names
        if found[1:]:
            cause = f"it has the {what}s {some_of(found)}. Choose one, as in "
            raise self.error([cause, Option("sheet", found[0]), "."], code="several_sheets")
        if names[1:]:
            cause = f"reading the {what} {quoted(found[0])}. "
            self.notice([cause, Option("sheet"), " picks another."], code="sheet_chosen")
        return found[0]

    def choose(self, names: Sequence[str]) -> tuple[dict[str, str | None], str | None]:
        """The columns to keep, each with any stated type, and the column of row names."""
        label = self._find([self.row_names], names)[0] if self.row_names else None
        left_out = {label, *self._find(self.drop, names)}
        stated = (self.types or {}).items()
        types = {name: kind for key, kind in stated for name in self._find([str(key)], names)}
        kept = [name for name in self._find(self.columns, names) or names if name not in left_out]
        if not kept:
            raise self.error("no columns are left.", code="no_columns")
        expected = self.expected or (lambda name: None)
        return {name: types.get(name) or expected(name) for name in kept}, label

    def _find(self, wanted: Iterable[str], names: Sequence[str]) -> list[str]:
        """ "a,b" means two columns, unless one has that name."""
        known, found = set(names), []
        for text in wanted:
            found += [text] if text in known else [part.strip() for part in text.split(",")]
        for i, name in enumerate(found):
            if name in known:
                continue
            if len(alike := [n for n in names if n.casefold() == name.casefold()]) == 1:
                found[i] = alike[0]
            else:
                close = difflib.get_close_matches(name, names, n=1)
                hint = f"Did you mean {quoted(close[0])}?" if close else f"It has {some_of(names)}."
                raise self.error(
                    f"there is no column {quoted(name)}. {hint}", code="unknown_column"
                )
        return found
