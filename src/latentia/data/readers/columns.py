"""From a column of text to numbers, yes/no values or words. Two readings are an error."""

import re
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
from latentia.data.readers.settings import Settings, quoted, some_of

Mask = NDArray[np.bool_]  # over a column's distinct spellings

# With this many different words, and this share of them, a column holds codes such as "A/5 21171".
MANY_WORDS, MANY_WORDS_SHARE = 10, 0.1
RARE_SHARE, SLIP_SHARE = 0.02, 0.25
MAX_CATEGORIES = 1000
_LONGEST_KEYWORD = 15  # bytes, of a word for a gap, a yes or a no
_EXPONENT = "([eE][-+]?[0-9]+)?"
# These spare Python a look at words and dates.
_MAY_BE_NUMBER = rf"^([^\pL]|[eE]|{cells.CURRENCY}|(?i:inf(inity)?))+$"
_DATE = "[0-9][-/:][0-9]"
_PLAIN = re.compile(rf"((-?(0|[1-9][0-9]*)([.,][0-9]+)?{_EXPONENT}|NA|)\n)+")
_SIGNS = frozenset(["+", "++", "+++", "++++", "1+", "2+", "3+", "4+", "±", "+/-"])


def _mask(found: Any) -> Mask:
    return found.to_numpy(zero_copy_only=False)


def _matching(texts: Any, pattern: str) -> Mask:
    return _mask(pc.match_substring_regex(texts, pattern))


def _among(texts: Any, words: Collection[str]) -> Mask:
    if not words:
        return np.zeros(len(texts), dtype=bool)
    return _mask(pc.is_in(texts, pa.array(list(words), texts.type)))


def _plain_numbers(texts: Any, mark: str) -> NDArray[np.float64]:
    """Arrow reads the usual spellings at speed, and leaves NaN for the others."""
    plain = _matching(texts, f"^-?[0-9]+([{mark}][0-9]+)?{_EXPONENT}$")
    values = np.full(len(texts), np.nan)
    values[plain] = pc.replace_substring(texts.filter(plain), mark, ".").cast("float64").to_numpy()
    return values


def _surely_marked(mark: str) -> str:
    """A pattern for plain numbers in which the mark cannot be parting thousands."""
    return (
        rf"^-?([0-9]+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}})|(0|[0-9]{{4,}})[{mark}][0-9]+){_EXPONENT}$"
    )


def whole_if_possible(values: NDArray[np.float64]) -> NDArray[Any]:
    whole = (values == np.trunc(values)).all() and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if whole else values


def _tidied(texts: Any) -> Any:
    texts = pc.utf8_trim(texts, cells.INVISIBLE)
    odd = ~_mask(pc.string_is_ascii(texts)) | _mask(pc.starts_with(texts, '="'))
    tidy = [unicodedata.normalize("NFC", cells.trimmed(t)) for t in texts.filter(odd).to_pylist()]
    return pc.replace_with_mask(texts, pa.array(odd), pa.array(tidy, texts.type)) if tidy else texts


def _encoded(texts: Any) -> tuple[Any, NDArray[Any]]:
    """The tidied spellings, and each cell's. Those of identifiers and sentences are not merged."""
    texts = pa.chunked_array(getattr(texts, "chunks", [texts]))
    if len(texts[: 2 * MAX_CATEGORIES].unique()) == 2 * MAX_CATEGORIES:
        return _tidied(texts.combine_chunks()), np.arange(len(texts))
    encoded = texts.dictionary_encode().combine_chunks()
    merged = _tidied(encoded.dictionary).dictionary_encode()
    return merged.dictionary, merged.indices.to_numpy()[encoded.indices.to_numpy()]


def plain_column(texts: Any, settings: Settings) -> tuple[NDArray[Any], str | None] | None:
    """Numbers that need none of our rules, and their decimal mark. Arrow reads these at speed."""
    first = texts[:50].to_pylist()
    head = "\n".join(first) + "\n"
    if settings.missing or not _PLAIN.fullmatch(head) or {*first} <= {"", "1", "NA"}:
        return None
    mark = "," if "," in head else "." if "." in head else None
    is_sure = mark and re.search(_surely_marked(mark), head, re.MULTILINE)
    if mark and (settings.decimal != mark if settings.decimal else not is_sure):
        return None
    if mark == ",":
        if pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        texts = pc.replace_substring(texts, ",", ".")
    for has_gaps in dict.fromkeys(["" in first or "NA" in first, True]):
        # Not `if_else`, with which Arrow 22 garbles a slice of an array of strings.
        seen = ~_among(texts, ["", "NA"]) if has_gaps else None
        with suppress(pa.ArrowInvalid):
            filled = texts if seen is None else texts.filter(seen)
            filled = filled.cast(pa.float64() if mark else pa.int64())
            numbers = np.require(filled.to_numpy(zero_copy_only=False), requirements="W")
            if seen is not None and not seen.all():
                numbers, values = np.full(len(seen), np.nan), numbers
                numbers[seen] = values
            return whole_if_possible(numbers) if mark else numbers, mark
    return None


def tell_of_slip(name: str, text: str, usual: str, settings: Settings) -> None:
    cause = [f"{quoted(text)} is read as {quoted(usual)}. ", Option("types", {name: "category"})]
    settings.notice([*cause, " keeps them apart."], None, name, code="respelled")


class Column:
    """Arrow's strings, or a series in which numbers are typed. Each spelling is read once."""

    def __init__(self, name: str, given: Any, lines: Sequence[int], settings: Settings) -> None:
        self.name, self._lines, self._settings = name, lines, settings
        self._has_types = isinstance(given, pd.Series)
        if self._has_types:
            codes, distinct = pd.factorize(given.astype(object).where(given.notna(), ""))
            self._spellings = _tidied(pa.array([*map(cells.spelled, distinct)], pa.string()))
            typed = np.array([v if type(v) in (int, float) else None for v in distinct], float)
        else:
            self._spellings, codes = _encoded(given)
            typed = np.broadcast_to(np.nan, len(self._spellings))
        if self._has_types and np.isnan(typed).all():
            self._spellings, places = _encoded(self._spellings)
            codes, typed = places[codes], typed[: len(self._spellings)]
        self._typed, self._counts = typed, np.bincount(codes)
        self._codes = codes.astype(np.min_scalar_type(len(typed)))
        self._readings: dict[str, NDArray[np.float64]] = {}
        self._stated_gaps = _among(self._spellings, settings.missing)
        self._is_varied = len(typed) > MAX_CATEGORIES
        is_short = pc.binary_length(self._spellings).to_numpy() <= _LONGEST_KEYWORD
        short = (
            self._spellings if is_short.all() else pc.if_else(is_short, self._spellings, "other")
        )
        self._lower = pc.ascii_lower(short) if self._is_varied else pc.utf8_lower(short)
        self._gaps = self._stated_gaps | _among(self._lower, cells.GAPS_AMONG_NUMBERS)
        self._has_signs = (
            not self._is_varied and _among(self._lower, _SIGNS).any()
        )  # so - is a value
        self.unit = ""

    def _notice(self, code: str, *cause: Any, line: int | None = None) -> None:
        self._settings.notice([*cause], line, self.name, code=code)

    def _first(self, spellings: Mask) -> tuple[str, int]:
        """The first cell that has one of these spellings, and its line."""
        row = int(np.argmax(spellings[self._codes]))
        return self._spellings[int(self._codes[row])].as_py(), int(self._lines[row])

    def _refuse(self, spellings: Mask, code: str, *cause: Any) -> None:
        if spellings.any():
            text, line = self._first(spellings)
            parts = [f"{quoted(text)} ", *cause, *self._drop_advice()]
            raise self._settings.error(parts, line, self.name, code=code)

    def _drop_advice(self) -> list[Any]:
        return [" ", Option("drop", [self.name]), " leaves the column out."]

    def _as(self, kind: str) -> Option:
        return Option("types", {self.name: kind})

    def _drop_unit(self, words: Mask) -> bool:
        """Read "3.5 kg" as 3.5, if the column's words are mostly measures in one unit."""
        some = self._spellings.take(np.flatnonzero(words)[:20]).to_pylist()
        if 2 * sum(bool(cells.split_unit(text)[1]) for text in some) < max(5, len(some)):
            return False
        texts = self._spellings.to_pylist()
        measures = [*map(cells.split_unit, texts)]
        ((unit, count),) = Counter(measures[i][1] for i in np.flatnonzero(words)).most_common(1)
        if not unit or count < max(3, 0.7 * words.sum()):
            return False
        self._notice("unit", f"it is read as numbers, in {unit}.")
        bare = [
            number if its == unit else t for t, (number, its) in zip(texts, measures, strict=True)
        ]
        self.unit, self._spellings, self._readings = unit, pa.array(bare), {}
        del self._numbers, self._candidates
        return True

    @cached_property
    def _candidates(self) -> tuple[NDArray[np.int64], Any]:
        """The spellings that may be numbers: their places, and themselves."""
        places = np.flatnonzero(~self._gaps & _matching(self._spellings, _MAY_BE_NUMBER))
        places = places[~_matching(self._spellings.take(places), _DATE)]
        return places, self._spellings.take(places)

    def _reading(self, mark: str) -> NDArray[np.float64]:
        """Each spelling's value under a decimal mark, or NaN."""
        places, texts = self._candidates
        mark = mark if len(places) else "."
        if mark not in self._readings:
            found = _plain_numbers(texts, mark)
            others = np.flatnonzero(np.isnan(found))
            others = others[~_matching(texts.take(others), _surely_marked(".,"[mark == "."]))]
            found[others] = [cells.parse_number(t, mark) for t in texts.take(others).to_pylist()]
            values = np.full(len(self._spellings), np.nan)
            values[places] = found
            values = np.where(np.isnan(self._typed), values, self._typed)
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
        known = cells.YES_NO | dict.fromkeys(cells.TICKS, True)
        if _among(self._lower, cells.TICKS).any():
            known |= dict.fromkeys(cells.CROSSES, False)
        if self._has_signs and _among(self._lower, cells.DASHES).any():
            known |= {"+": True} | dict.fromkeys(cells.DASHES, False)
        places = pc.index_in(self._lower, pa.array(list(known))).fill_null(-1).to_numpy()
        truths = np.array([*known.values(), np.nan])[places]
        digits = np.isin(self._reading("."), (0, 1))
        return np.where(self._stated_gaps, np.nan, np.where(digits, self._reading("."), truths))

    def kind(self, stated: str | None) -> str:
        if stated not in (None, "number", "count", "ordinal"):
            return stated
        words = ~self._numbers & ~self._gaps
        if not (words.any() or stated) and _matching(self._spellings, "^0[0-9]{2,}$").any():
            if self._has_types:
                return "words"
            cause = "it is read as numbers, without their leading zeros. If they are codes, use "
            self._notice("leading_zeros", cause, self._as("category"), ".")
        if not words.any() or self._drop_unit(words) or stated:
            return stated or "number"
        if self._settings.for_documents and cells.WORD_NAME.fullmatch(self.name):
            return "words"  # 1984 is one too
        n_numbers, n_words = self._counts[self._numbers].sum(), self._counts[words].sum()
        neither = ~self._gaps if self._is_varied else np.isnan(self._truths) & ~self._gaps
        if not neither.any():
            return "yes/no"
        if self._counts[neither].sum() <= RARE_SHARE * n_words and not n_numbers:
            text, line = self._first(neither)
            cause = f"{quoted(text)} is neither yes nor no, so the column is read as categories."
            self._notice("not_yes_no", cause, line=line)
        is_graded = self._has_signs and not self._reading(".")[self._numbers].any()  # 0, +, ++
        if is_graded or (
            n_numbers < n_words and not (words.sum() == 1 and self._numbers.sum() > 2)
        ):
            return "words"
        if words.sum() >= MANY_WORDS and n_words >= MANY_WORDS_SHARE * (n_numbers + n_words):
            self._notice("mixed_column", "it mixes numbers and words, so is text.")
            return "words"
        return "number"

    def evident_mark(self) -> str | None:
        """The decimal mark, if some number here can be read in only one way."""
        point = self._is_number(".")
        sure = _matching(self._spellings[:100], _surely_marked(".")) & np.isnan(self._typed[:100])
        if sure.any() and (point | self._gaps).all():
            return "."
        comma = self._is_number(",")
        votes = self._counts[point & ~comma].sum(), self._counts[comma & ~point].sum()
        return None if not any(votes) else ".,"[int(votes[1] > votes[0])]

    def gap_words(self) -> set[str]:
        return {
            text for text in self._spellings.filter(self._gaps).to_pylist() if cells.is_gap(text)
        }

    def few_values(self) -> set[str] | None:
        """The values in lower case, if they are few enough for a yes, a no or neither."""
        if self._is_varied:
            return None
        filled = ~self._gaps & ~_among(self._lower, cells.DASHES)
        return set(self._lower.filter(filled).to_pylist()) if filled.sum() < 10 else None

    @cached_property
    def blanks(self) -> Mask:
        """Where an absent sign is left unmarked. If dashes say so, an empty cell is missing."""
        dashes = _among(self._lower, cells.DASHES) & ~self._stated_gaps
        return dashes if dashes.any() else _among(self._lower, [""]) & ~self._stated_gaps

    def values(
        self, kind: str, mark: str | None, separator: str | None, gap_words: Collection[str]
    ) -> Any:
        if kind == "ordinal" and (~self._numbers & ~self._gaps).any():
            return self._ordered_words(gap_words)
        if kind in ("number", "count", "ordinal"):
            numbers = self._as_numbers(mark, separator)
            if kind == "count":
                bad = (numbers < 0) | (numbers > np.floor(numbers)) | np.isinf(numbers)
                self._refuse(bad, "bad_value", "is not a count, a whole number from 0 up.")
            if kind == "ordinal":
                levels = whole_if_possible(np.unique(numbers[~np.isnan(numbers)]))
                return pd.Categorical(numbers[self._codes], levels, ordered=True)
            return numbers[self._codes]
        if kind in ("yes/no", "ticks"):
            truths = np.where(self.blanks, 0, np.where(self._gaps, np.nan, 1))
            if kind == "yes/no":
                truths = self._truths
                cure = "is neither yes nor no. Correct it, or use ", self._as("category"), "."
                self._refuse(np.isnan(truths) & ~self._gaps, "not_yes_no", *cure)
            elif self.few_values() == {"1"}:
                return whole_if_possible(truths)[self._codes]
            yes, gaps = (truths == 1)[self._codes], np.isnan(truths)[self._codes]
            return pd.arrays.BooleanArray(yes, gaps) if gaps.any() else yes
        is_literal = kind in ("text", "strings")
        words = self.words(
            {""} if is_literal else gap_words,
            tidy=kind in ("words", "strings") and not self._settings.for_documents,
        )
        return pd.Categorical(words) if kind == "category" else words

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
            cures = Option("missing", [self._first(words)[0]]), " or ", self._as("category")
            self._refuse(words, "not_a_number", cause, *cures, ".")
        percents = _matching(self._spellings, "[%％]") & ~self._gaps
        if percents.any() and (bare := ~percents & ~self._gaps & (values != 0)).any():
            rarer = min(percents, bare, key=lambda kind: self._counts[kind].sum())
            cause = "mixes percentages with plain numbers. Write them all in one way."
            self._refuse(rarer, "mixed_percentages", cause)
        signs = pc.extract_regex(self._spellings, f"(?P<sign>{cells.CURRENCY})").drop_null()
        if len(signs := sorted(signs.field("sign").unique().to_pylist())) > 1:
            cause = f"it has several currencies ({', '.join(signs)}), which are not converted."
            self._notice("mixed_currencies", cause, *self._drop_advice())
        return whole_if_possible(values)

    def _ordered_words(self, gap_words: Collection[str]) -> Any:
        words = self.words(gap_words, tidy=True)
        if (levels := cells.in_order(words.dropna().unique().tolist())) is None:
            cause = f"the order of {some_of(words.dropna().unique().tolist(), 4)} is not known. "
            cure = 'Number them, as in "1 low", or use ', self._as("category"), "."
            raise self._settings.error([cause, *cure], None, self.name, code="unknown_order")
        self._notice("order_guessed", f"from lowest to highest, it has {some_of(levels)}.")
        return pd.Categorical(words, levels, ordered=True)

    def _usual_spellings(self) -> NDArray[np.int64]:
        """Each spelling's usual one: a rare "Male" or "male." among many "male" is a slip."""
        usual, first_of = np.arange(len(self._counts)), dict[str, int]()
        if self._counts.max() * SLIP_SHARE < 1:
            return usual
        common = np.argsort(-self._counts, kind="stable")[:MAX_CATEGORIES]
        for i, text in zip(common, self._spellings.take(common).to_pylist(), strict=True):
            first = first_of.setdefault(cells.slip_key(text), i)
            if self._counts[i] <= SLIP_SHARE * self._counts[first] and text not in cells.GAPS:
                tell_of_slip(self.name, text, self._spellings[first].as_py(), self._settings)
                usual[i] = first
        return usual

    def words(self, gap_words: Collection[str] = (), *, tidy: bool = False) -> pd.Series:
        if self._has_signs:
            gap_words = [word for word in gap_words if not word or word.strip("-–—")]
        gaps = self._stated_gaps.copy()
        gaps[self._gaps] |= _among(self._spellings.filter(self._gaps), gap_words)
        if tidy and "NA" in gap_words and "NA" not in self._settings.missing:
            is_code = _matching(self._spellings[:MAX_CATEGORIES], "^[A-Z]{2}$|^$")
            if len(is_code) > 2 and is_code.all() and _among(self._spellings, ["NA"]).any():
                cause = '"NA" is read as missing. If it is a code like the others, use '
                self._notice("gap_guessed", cause, self._as("text"), ".")
        usual = self._usual_spellings() if tidy else np.arange(len(gaps))
        places, words = pa.array(usual[self._codes], mask=gaps[self._codes]), self._spellings
        is_as_given = len(words) == len(places) and self._is_varied and not gaps.any()
        words = (words if is_as_given else words.take(places)).to_pandas()
        return words.where(words.notna(), np.nan) if words.dtype == object else words
