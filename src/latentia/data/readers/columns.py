"""From columns of text to numbers, yes/no values and words. Two readings are an error."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from latentia.core.messages import Option
from latentia.data.readers import cells
from latentia.data.readers.settings import Settings, quoted

Mask = NDArray[np.bool_]  # over a column's distinct spellings

# With this many different words, and this share of them, a column holds codes such as "A/5 21171".
MANY_WORDS, MANY_WORDS_SHARE = 10, 0.1
RARE_SHARE, SLIP_SHARE = 0.02, 0.25
MAX_CATEGORIES = 1000
_EXPONENT = "([eE][-+]?[0-9]+)?"


def _matching(texts: Any, pattern: str) -> Mask:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _plain_numbers(texts: Any, mark: str) -> NDArray[np.float64]:
    """Arrow reads the usual spellings at speed, and leaves NaN for the others."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.float64()).to_numpy().copy()
    plain = _matching(texts, f"^-?[0-9]+([{mark}][0-9]+)?{_EXPONENT}$")
    values = np.full(len(texts), np.nan)
    values[plain] = pc.replace_substring(texts.filter(plain), mark, ".").cast("float64").to_numpy()
    return values


def _surely_marked(texts: Any, mark: str) -> Mask:
    """Plain numbers in which the mark cannot be parting thousands."""
    return _matching(texts, f"^-?[0-9]+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}}){_EXPONENT}$")


def whole_if_possible(values: NDArray[np.float64]) -> NDArray[Any]:
    whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    return values.astype(np.int64) if whole else values


class Column:
    """Arrow's strings, or a series in which numbers are typed. Each spelling is read once."""

    def __init__(self, name: str, given: Any, lines: Sequence[int], settings: Settings) -> None:
        self.name, self._lines, self._settings = name, lines, settings
        if isinstance(given, pd.Series):
            self._codes, distinct = pd.factorize(given.astype(object).where(given.notna(), ""))
            self._spellings = pa.array([cells.spelled(v).strip() for v in distinct], pa.string())
            self._typed = np.array(
                [v if type(v) in (int, float) else None for v in distinct], float
            )
        else:
            encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(given))
            self._spellings, self._codes = encoded.dictionary, encoded.indices.to_numpy()
            self._typed = np.full(len(self._spellings), np.nan)
        self._counts = np.bincount(self._codes)
        self._readings: dict[str, NDArray[np.float64]] = {}
        stated = pc.is_in(self._spellings, pa.array(settings.missing, self._spellings.type))
        self._stated_gaps = stated.to_numpy(zero_copy_only=False)
        self._gaps = self._stated_gaps.copy()
        self._has_marks = _matching(self._spellings, "[.,．，]").any()
        self._reading(".")
        self.unit = ""

    def _drop_unit(self) -> bool:
        """Read "3.5 kg" as 3.5, if the column's words are mostly measures in one unit."""
        words = np.flatnonzero(~self._numbers & ~self._gaps)
        n_measures = sum(bool(cells.split_unit(self._texts[i])[1]) for i in words[:20])
        if 2 * n_measures < max(5, len(words[:20])):
            return False
        measures = [cells.split_unit(text) for text in self._texts]
        ((unit, count),) = Counter(measures[i][1] for i in words).most_common(1)
        if not unit or count < max(3, 0.7 * len(words)):
            return False
        self._settings.notice(f"it is read as numbers, in {unit}.", None, self.name, code="unit")
        pairs = zip(self._texts, measures, strict=True)
        self.unit, self._texts = unit, [bare if its == unit else t for t, (bare, its) in pairs]
        self._spellings, self._readings = pa.array(self._texts), {}
        del self._numbers
        return True

    @cached_property
    def _texts(self) -> list[str]:
        return [unicodedata.normalize("NFC", cells.trimmed(t)) for t in self._spellings.to_pylist()]

    def _reading(self, mark: str) -> NDArray[np.float64]:
        """Each spelling's value under a decimal mark, or NaN."""
        mark = mark if self._has_marks else "."
        if mark not in self._readings:
            values = _plain_numbers(self._spellings, mark)
            values = np.where(np.isnan(self._typed), values, self._typed)
            others = np.flatnonzero(np.isnan(values))
            for i in others[~_surely_marked(self._spellings.take(others), ".,"[mark == "."])]:
                value = cells.parse_number(self._texts[i], mark)
                self._gaps[i] |= value is not None and value != value
                values[i] = np.nan if value is None else value
            for text in self._settings.missing:
                self._gaps |= values == cells.parse_number(text, mark)
            self._readings[mark] = np.where(self._gaps, np.nan, values)
        return self._readings[mark]

    def _is_number(self, mark: str) -> Mask:
        return ~np.isnan(self._reading(mark))

    @cached_property
    def _numbers(self) -> Mask:
        pointed = self._is_number(".")
        return pointed if (pointed | self._gaps).all() else pointed | self._is_number(",")

    @cached_property
    def _truths(self) -> NDArray[np.float64]:
        signs = {"+": True, "-": False} if {"+", "-"} <= set(self._texts) else {}
        truths = np.array([signs.get(t, cells.parse_yes_no(t)) for t in self._texts], float)
        digits = np.isin(self._reading("."), (0, 1))
        return np.where(self._stated_gaps, np.nan, np.where(digits, self._reading("."), truths))

    def _first(self, spellings: Mask) -> tuple[str, int]:
        """The first cell that has one of these spellings, and its line."""
        row = int(np.argmax(spellings[self._codes]))
        return self._texts[self._codes[row]], int(self._lines[row])

    def _refuse(self, spellings: Mask, code: str, *cause: Any) -> None:
        if spellings.any():
            text, line = self._first(spellings)
            raise self._settings.error([f"{quoted(text)} ", *cause], line, self.name, code=code)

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
        if self._counts[neither].sum() <= RARE_SHARE * n_words and not n_numbers:
            text, line = self._first(neither)
            cause = f"{quoted(text)} is neither yes nor no, so the column is read as categories."
            self._settings.notice(cause, line, self.name, code="not_yes_no")
        if n_numbers < n_words and not (words.sum() == 1 and self._numbers.sum() > 2):
            return "words"
        if words.sum() >= MANY_WORDS and n_words >= MANY_WORDS_SHARE * (n_numbers + n_words):
            cause = "it mixes numbers and words, so is text."
            self._settings.notice(cause, None, self.name, code="mixed_column")
            return "words"
        return "number"

    def evident_mark(self) -> str | None:
        """The decimal mark, if some number here can be read in only one way."""
        point = self._is_number(".")
        sure = _surely_marked(self._spellings[:100], ".") & np.isnan(self._typed[:100])
        if sure.any() and (point | self._gaps).all():
            return "."
        comma = self._is_number(",")
        votes = self._counts[point & ~comma].sum(), self._counts[comma & ~point].sum()
        return None if not any(votes) else ".,"[int(votes[1] > votes[0])]

    def gap_words(self) -> set[str]:
        return {cells.trimmed(text) for text in self._spellings.filter(self._gaps).to_pylist()}

    def values(
        self, kind: str, mark: str | None, separator: str | None, gap_words: Collection[str]
    ) -> Any:
        if kind == "number":
            return self._as_numbers(mark, separator)[self._codes]
        if kind == "yes/no":
            cure = "is neither yes nor no. Correct it, or use ", self._as_category(), "."
            self._refuse(np.isnan(self._truths) & ~self._gaps, "not_yes_no", *cure)
            truths = self._truths[self._codes]
            gaps = np.isnan(truths)
            return pd.arrays.BooleanArray(truths == 1, gaps) if gaps.any() else truths == 1
        words = self.words({""} if kind == "text" else gap_words, tidy=kind == "words")
        return pd.Categorical(words) if kind == "category" else words

    def _as_category(self) -> Option:
        return Option("types", {self.name: "category"})

    def _as_numbers(self, mark: str | None, separator: str | None) -> NDArray[Any]:
        """With no evident mark, 1.234 and 1,234 have their English meanings only between commas."""
        if mark is None and separator != ",":
            unsure = self._numbers & (self._reading(".") != self._reading(","))
            unsure &= separator == ";" or _matching(self._spellings, ",")
            if unsure.any():
                point, comma = (cells.parse_number(self._first(unsure)[0], m) for m in ".,")
                cause = f"could be {point:.12g} or {comma:.12g}. Name the decimal mark: "
                marks = Option("decimal", "."), " or ", Option("decimal", ",")
                self._refuse(unsure, "two_readings", cause, *marks, ".")
        values = self._reading(mark or ".")
        cause = f'does not fit the decimal mark "{mark}". Correct it, or set '
        self._refuse(np.isnan(values) & self._numbers, "wrong_mark", cause, Option("decimal"), ".")
        if (words := np.isnan(values) & ~self._gaps).any():
            cause = "is not a number, though others in the column are. Correct it, or use "
            cures = Option("missing", [self._first(words)[0]]), " or ", self._as_category()
            self._refuse(words, "not_a_number", cause, *cures, ".")
        percents = _matching(self._spellings, "%") & ~self._gaps
        if percents.any() and (bare := ~percents & ~self._gaps & (values != 0)).any():
            rarer = min(percents, bare, key=lambda kind: self._counts[kind].sum())
            cause = "mixes percentages with plain numbers. Write them all in one way."
            self._refuse(rarer, "mixed_percentages", cause)
        return whole_if_possible(values)

    def _usual_spellings(self) -> list[str]:
        """A rare "Male" or "male." among many "male" is a slip. Aa and aa are two genotypes."""
        texts = list(self._texts)
        usual: dict[str, int] = {}
        for i in np.argsort(-self._counts, kind="stable")[:MAX_CATEGORIES]:
            key = unicodedata.normalize("NFKC", texts[i]).casefold().removesuffix(".")
            first = usual.setdefault(key, i)
            rare = self._counts[i] <= SLIP_SHARE * self._counts[first]
            if rare and len(key) > 2 and texts[i] != texts[first]:
                cause = f"{quoted(texts[i])} is read as {quoted(texts[first])}. "
                parts = [cause, self._as_category(), " keeps them apart."]
                self._settings.notice(parts, None, self.name, code="respelled")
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
        cause = "it has decimal commas, and other columns points."
        settings.notice(cause, None, odd, code="mixed_marks")
    shared = evident.pop() if len(evident) == 1 else None
    gap_words = cells.GAPS | {w for c in numeric for w in c.gap_words() if cells.is_gap(w)}
    return {
        c.name: c.values(kinds[c.name], marks.get(c.name) or shared, separator, gap_words)
        for c in columns
    }
