"""From columns of text to numbers, yes/no values and words. A doubt is an error, never a guess."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from latentia.core.messages import InputError
from latentia.data.readers.cells import (
    GAPS,
    is_gap,
    parse_number,
    parse_yes_no,
    split_unit,
    trimmed,
)
from latentia.data.readers.settings import Settings, notice, quoted

# With this many different words, and this share of them, a column holds codes such as "A/5 21171".
MANY_WORDS, MANY_WORDS_SHARE = 10, 0.1
RARE_SHARE, SLIP_SHARE = 0.02, 0.25
MAX_CATEGORIES = 1000
_OTHER_MARK = {".": ",", ",": "."}
_EXPONENT = "([eE][-+]?[0-9]+)?"


def stray_word(text: str, column: str) -> str:
    return (
        f"{quoted(text)} is not a number, though others in the column are. Correct it, or use "
        f'`missing=[{quoted(text)}]` or `types={{"{column}": "category"}}`.'
    )


def two_readings(text: str) -> str:
    return (
        f"{quoted(text)} could be {parse_number(text, '.'):.12g} or {parse_number(text, ','):.12g}."
        ' Name the decimal mark: `decimal="."` or `decimal=","`.'
    )


def usual_mark(text: str, separator: str | None) -> str | None:
    """The decimal mark of 1.234 or 1,234 when nothing else in the file shows it."""
    if separator == "," or (separator != ";" and "," not in text):
        return "."
    return None


def _plain_numbers(texts: Any, mark: str) -> NDArray[np.float64]:
    """Arrow reads the usual spellings at speed, and leaves NaN for the others."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            return np.array(texts.cast(pa.float64()))
    plain = pc.match_substring_regex(texts, f"^-?[0-9]+([{mark}][0-9]+)?{_EXPONENT}$")
    values = np.full(len(texts), np.nan)
    values[np.asarray(plain)] = pc.replace_substring(texts.filter(plain), mark, ".").cast("float64")
    return values


def _surely_marked(texts: Any, mark: str) -> NDArray[np.bool_]:
    """Plain numbers in which the mark cannot be parting thousands."""
    if not len(texts):
        return np.zeros(0, dtype=bool)
    pattern = f"^-?[0-9]+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}}){_EXPONENT}$"
    return np.asarray(pc.match_substring_regex(texts, pattern))


class Column:
    """Each distinct spelling is read once."""

    def __init__(self, name: str, cells: Any, lines: Sequence[int], settings: Settings) -> None:
        self.name, self._lines, self._settings = name, lines, settings
        encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(cells))
        self._spellings, self._codes = encoded.dictionary, encoded.indices.to_numpy()
        self._counts = np.bincount(self._codes)
        self._readings: dict[str, NDArray[np.float64]] = {}
        self._gaps = np.zeros(len(self._spellings), dtype=bool)
        if settings.missing:
            self._gaps |= np.asarray(pc.is_in(self._spellings, pa.array(settings.missing)))
        self._stated_gaps = self._gaps.copy()
        marked = (pc.any(pc.match_substring(self._spellings, mark)).as_py() for mark in ".,．，")
        self._has_marks = any(marked)
        self._reading(".")
        self.unit = ""

    def _drop_unit(self) -> bool:
        """Read "3.5 kg" as 3.5, if the column's words are mostly measures in one unit."""
        words = np.flatnonzero(~self._numbers & ~self._gaps)
        if 2 * sum(bool(split_unit(self._texts[i])[1]) for i in words[:20]) < max(
            5, len(words[:20])
        ):
            return False
        measures = [split_unit(text) for text in self._texts]
        ((unit, count),) = Counter(measures[i][1] for i in words).most_common(1)
        if not unit or count < max(3, 0.7 * len(words)):
            return False
        notice(f"{self._settings.name}: {quoted(self.name)} is read as numbers, in {unit}.")
        self.unit = unit
        self._texts = [
            text.removesuffix(unit).strip() if its == unit else text
            for text, (_, its) in zip(self._texts, measures, strict=True)
        ]
        self._spellings = pa.array(self._texts)
        self._readings.clear()
        del self._numbers, self._all_pointed
        vars(self).pop("_truths", None)
        return True

    @cached_property
    def _texts(self) -> list[str]:
        return [unicodedata.normalize("NFC", trimmed(t)) for t in self._spellings.to_pylist()]

    def _reading(self, mark: str) -> NDArray[np.float64]:
        """Each spelling's value under a decimal mark, or NaN."""
        mark = mark if self._has_marks else "."
        if mark not in self._readings:
            values = _plain_numbers(self._spellings, mark)
            others = np.flatnonzero(np.isnan(values))
            for i in others[~_surely_marked(self._spellings.take(others), _OTHER_MARK[mark])]:
                value = parse_number(self._texts[i], mark)
                self._gaps[i] |= value is not None and value != value
                values[i] = np.nan if value is None else value
            stated = [parse_number(text, mark) for text in self._settings.missing]
            for value in stated:
                self._gaps |= values == value
            self._readings[mark] = np.where(self._gaps, np.nan, values)
        return self._readings[mark]

    def _is_number(self, mark: str) -> NDArray[np.bool_]:
        return ~np.isnan(self._reading(mark))

    @cached_property
    def _numbers(self) -> NDArray[np.bool_]:
        return (
            self._is_number(".")
            if self._all_pointed
            else self._is_number(".") | self._is_number(",")
        )

    @cached_property
    def _all_pointed(self) -> bool:
        return bool((self._is_number(".") | self._gaps).all())

    @cached_property
    def _truths(self) -> NDArray[np.float64]:
        signs = {"+": True, "-": False} if {"+", "-"} <= set(self._texts) else {}
        truths = np.array([signs.get(text, parse_yes_no(text)) for text in self._texts], float)
        digits = np.isin(self._reading("."), (0, 1))
        return np.where(self._stated_gaps, np.nan, np.where(digits, self._reading("."), truths))

    def _error(self, spellings: NDArray[np.bool_], cause: Callable[[str], str]) -> InputError:
        row = int(np.argmax(spellings[self._codes]))
        text = self._texts[self._codes[row]]
        return self._settings.error(cause(text), int(self._lines[row]), self.name)

    def is_empty(self) -> bool:
        return len(self._spellings) <= 1 and not any(self._texts)

    def kind(self, stated: str | None) -> str:
        if stated not in (None, "number"):
            return stated
        words = ~self._numbers & ~self._gaps
        if not words.any() or self._drop_unit() or stated:
            return "number"
        n_numbers, n_words = self._counts[self._numbers].sum(), self._counts[words].sum()
        neither = np.isnan(self._truths) & ~self._gaps
        if not neither.any():
            return "yes/no"
        if self._counts[neither].sum() <= RARE_SHARE * (n_numbers + n_words) and not n_numbers:
            notice(str(self._error(neither, self._not_yes_no)))
        if n_numbers < n_words and not (words.sum() == 1 and self._numbers.sum() > 2):
            return "words"
        if words.sum() >= MANY_WORDS and n_words >= MANY_WORDS_SHARE * (n_numbers + n_words):
            notice(
                f"{self._settings.name}: {quoted(self.name)} mixes numbers and words, so is text."
            )
            return "words"
        return "number"

    def _not_yes_no(self, text: str) -> str:
        return f"{quoted(text)} is neither yes nor no, so the column is read as categories."

    def evident_mark(self) -> str | None:
        """The decimal mark, if some number here can be read in only one way."""
        if self._all_pointed and _surely_marked(self._spellings[:100], ".").any():
            return "."
        point, comma = self._is_number("."), self._is_number(",")
        votes = self._counts[point & ~comma].sum(), self._counts[comma & ~point].sum()
        return None if not any(votes) else ".,"[int(votes[1] > votes[0])]

    def gap_words(self) -> set[str]:
        return {trimmed(text) for text in self._spellings.filter(self._gaps).to_pylist()}

    def numbers(self, mark: str | None, separator: str | None) -> NDArray[Any]:
        if mark is None:
            differing = self._numbers & (self._reading(".") != self._reading(","))
            unsure = [usual_mark(t, separator) is None for t in self._select(differing)]
            if any(unsure):
                differing[differing] = unsure
                raise self._error(differing, two_readings)
        values = self._reading(mark or ".")
        if (foreign := np.isnan(values) & self._numbers).any():
            cause = f'does not fit the decimal mark "{mark}". Correct it, or set `decimal`.'
            raise self._error(foreign, lambda text: f"{quoted(text)} {cause}")
        if (words := np.isnan(values) & ~self._gaps).any():
            raise self._error(words, lambda text: stray_word(text, self.name))
        percents = np.asarray(pc.match_substring(self._spellings, "%")) & ~self._gaps
        if percents.any() and (bare := ~percents & ~self._gaps & (values != 0)).any():
            rarer = min(percents, bare, key=lambda kind: self._counts[kind].sum())
            cause = "mixes percentages with plain numbers. Write them all in one way."
            raise self._error(rarer, lambda text: f"with {quoted(text)}, the column {cause}")
        whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
        return values.astype(np.int64 if whole else np.float64)[self._codes]

    def _select(self, spellings: NDArray[np.bool_]) -> list[str]:
        return self._spellings.filter(spellings).to_pylist()

    def truths(self) -> Any:
        if (neither := np.isnan(self._truths) & ~self._gaps).any():
            raise self._error(neither, lambda text: f"{quoted(text)} is neither yes nor no.")
        truths = self._truths[self._codes]
        gaps = np.isnan(truths)
        return pd.arrays.BooleanArray(truths == 1, gaps) if gaps.any() else truths == 1

    def _usual_spellings(self) -> list[str]:
        """A rare "Male" or "male." among many "male" is a slip. Aa and aa are two genotypes."""
        texts = list(self._texts)
        usual: dict[str, int] = {}
        for i in np.argsort(-self._counts, kind="stable")[:MAX_CATEGORIES]:
            key = unicodedata.normalize("NFKC", texts[i]).casefold().removesuffix(".")
            first = usual.setdefault(key, i)
            rare = self._counts[i] <= SLIP_SHARE * self._counts[first]
            if rare and len(key) > 2 and texts[i] != texts[first]:
                notice(
                    f"{self._settings.name}: {quoted(texts[i])} is read as {quoted(texts[first])}. "
                    f'`types={{"{self.name}": "category"}}` keeps them apart.'
                )
                texts[i] = texts[first]
        return texts

    def words(self, gap_words: Collection[str] = (), *, tidy: bool = False) -> NDArray[np.object_]:
        texts = np.array(self._usual_spellings() if tidy else self._texts, dtype=object)
        texts[self._stated_gaps | [text in gap_words for text in self._texts]] = np.nan
        return texts[self._codes]


def typed_columns(
    columns: Sequence[Column], stated: dict[str, str | None], settings: Settings, separator: Any
) -> dict[str, Any]:
    """Columns of numbers tell the others how this file writes decimals and missing values."""
    kinds = {column.name: column.kind(stated[column.name]) for column in columns}
    numeric = [column for column in columns if kinds[column.name] == "number"]
    marks = {column.name: settings.decimal or column.evident_mark() for column in numeric}
    evident = set(marks.values()) - {None}
    if len(evident) > 1:
        odd = next(name for name, mark in marks.items() if mark == ",")
        notice(f"{settings.name}: {quoted(odd)} has decimal commas, and other columns points.")
    shared_mark = evident.pop() if len(evident) == 1 else None
    gap_words = GAPS | {word for column in numeric for word in column.gap_words() if is_gap(word)}

    def values(column: Column) -> Any:
        match kinds[column.name]:
            case "number":
                return column.numbers(marks[column.name] or shared_mark, separator)
            case "yes/no":
                return column.truths()
            case "text":
                return column.words({""})
            case "category":
                return pd.Categorical(column.words(gap_words))
        return column.words(gap_words, tidy=True)

    return {column.name: values(column) for column in columns}
