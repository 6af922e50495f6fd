"""How people spell a number, a yes or no, and a missing value."""

import datetime as dt
import json
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

# Missing in any column. Case matters, for Na is an element and Nan a name.
GAPS = frozenset(
    ["", "NA", "N/A", "n/a", "N.A.", "n.a.", "na", "NaN", "nan", "NAN", "NULL", "null", "<NA>"]
    + ["NaT", "\\N", "?", ".", "..", "...", "-", "--", "---", "–", "—", "#N/A", "#NA", "#NULL!"]
    + ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NV"]
)
# Missing among numbers. Among words, these may be categories.
GAPS_AMONG_NUMBERS = frozenset(
    [gap.lower() for gap in GAPS]
    + ["none", "nil", "missing", "unknown", "undefined", "(blank)", "(null)", "-nan", "n.a"]
    + ["not available", "not applicable", "no data"]
)
_PAIRS = (
    "true/false t/f yes/no y/n on/off present/absent ja/nein oui/non sí/no si/no sim/não "
    "wahr/falsch vrai/faux verdadero/falso ✓/✗ ✔/✘ ☑/☐ ✅/❌ √/✕"
)
YES_NO = {word: i == 0 for pair in _PAIRS.split() for i, word in enumerate(pair.split("/"))}
TICKS = frozenset("✓✔☑✅√☒●•")
CROSSES = frozenset("x×✗✘")  # a no beside ticks, and a mark beside blanks
DASHES = frozenset("-–—−")
# Ordered answers, lowest first. A bar parts the wordings of one step.
_SCALES = (
    "strongly disagree,disagree,somewhat disagree|slightly disagree,"
    "neutral|neither|neither agree nor disagree|undecided,somewhat agree|slightly agree,agree,"
    "strongly agree",
    "very dissatisfied,dissatisfied,somewhat dissatisfied,"
    "neutral|neither satisfied nor dissatisfied,somewhat satisfied,satisfied,very satisfied",
    "very unlikely,unlikely,somewhat unlikely,neutral,somewhat likely,likely,very likely",
    "never,rarely|seldom,occasionally,sometimes,often|frequently,very often|usually,always",
    "never,yearly,monthly,weekly,daily",
    "none,very low,low|mild|small,medium|moderate,high|severe|large,very high|very severe",
    "very poor|very bad,poor|bad,fair|average,good,very good,excellent",
    "---,--,-|neg|negative,±|+/-|0|trace,+|1+,++|2+,+++|3+,++++|4+",
)

CURRENCY = r"(?:[$€£¥₹₩₽₪₺]|R\$|US\$|USD|EUR|GBP|CHF)"
_DRESSED = re.compile(
    rf"(?P<before>[-+(]?) ?{CURRENCY}? ?(?P<sign>[-+(]?)(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)"
    rf"(?P<exponent>[eE][-+]?\d+)? ?(?:(?P<percent>%)|{CURRENCY})?(?P<after>[-)]?)"
)
_GROUPED = {
    mark: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[{other}' ])(?:\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"(?:[{mark}](?P<fraction>\d*))?"
    )
    for mark, other in (".,", ",.")
}
_MEASURE = re.compile(
    r"(?P<number>[-+−]?[\d.,]+)"
    r"(?:\s(?P<spaced>[^\d\s]{1,10}[23]?)|(?P<attached>[kcmµ]?[mg]|m[lLs]|min|°[CF]?|k?Hz|[kMG]B))"
)
_UNSPACED = re.compile("[\\u0e00-\\u0e7f\\u3040-\\u9fff]")  # Thai, Japanese and Chinese
WORD_NAME = re.compile(r"(?i)(word|term|token|lemma|stem|feature|n?gram)s?([ _.]?id)?")
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_LOOKALIKES = str.maketrans("−–－＋％\u00a0\u202f\u2009’．，", "---+%   '.,")
INVISIBLE = " \t\n\r\v\f\ufe0f\u00a0\u202f\u2009\u3000\u200b\u200e\u200f\ufeff"


def trimmed(text: str) -> str:
    """Without padding, or the ="..." by which exports protect a cell from Excel."""
    text = text.strip(INVISIBLE)
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


def is_gap(text: str) -> bool:
    """Whether this means "missing" in a column of numbers, or of yes and no."""
    return text.lower() in GAPS_AMONG_NUMBERS


def parse_yes_no(text: str) -> bool | None:
    return YES_NO.get(text.lower())


@lru_cache(maxsize=4096)
def parse_number(text: str, decimal: str = ".") -> float | None:
    """NaN if the cell is missing, and None if it is not a number.

    Thousands may be grouped, 12% is 0.12, (5) is -5, and a currency sign is ignored.
    """
    text = trimmed(text)
    if is_gap(text):
        return math.nan
    text = text.translate(_LOOKALIKES).removeprefix("'")
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return -math.inf if text.startswith("-") else math.inf
    dressed = _DRESSED.fullmatch(text)
    number = dressed and _GROUPED[decimal].fullmatch(dressed["digits"])
    if not dressed or not number or not (number["whole"] or number["fraction"]):
        return None
    sign = _SIGNS.get(dressed["before"] + dressed["sign"] + dressed["after"])
    if sign is None:
        return None
    whole = number["whole"].replace(number["gap"] or " ", "")
    exponent = int((dressed["exponent"] or "e0")[1:12]) - (2 if dressed["percent"] else 0)
    return float(f"{sign}{whole}.{number['fraction'] or 0}e{exponent}")


def split_unit(text: str) -> tuple[str, str]:
    """("3.5", "kg") from "3.5 kg". Without a unit, the text and ""."""
    found = _MEASURE.fullmatch(text)
    if found and is_number(found["number"]) and not is_number(text):
        return found["number"], found["spaced"] or found["attached"]
    return text, ""


def is_value(text: str) -> bool:
    """A number, under either decimal mark, or a yes or no."""
    if is_gap(text):
        return False
    return parse_yes_no(text) is not None or is_number(text)


def is_number(text: str) -> bool:
    return not is_gap(text) and any(parse_number(text, mark) is not None for mark in ".,")


def is_word(text: str) -> bool:
    return not is_gap(text) and not is_value(text)


def is_sentence(text: str) -> bool:
    """Three words, or eight characters of a script that has no spaces."""
    return len(text.split(maxsplit=2)) > 2 or len(_UNSPACED.findall(text[:40])) >= 8


def slip_key(text: str) -> str:
    """The same for "Male" and "male.", but not for the genotypes Aa and aa."""
    key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
    return key if len(key) > 2 else text


def in_order(levels: Sequence[str]) -> list[str] | None:
    """Lowest first, if they belong to a usual scale, or each holds a number as "18-24" does."""
    for scale in _SCALES:
        steps = {word: k for k, step in enumerate(scale.split(",")) for word in step.split("|")}
        if all(level.lower() in steps for level in levels):
            return sorted(levels, key=lambda level: steps[level.lower()])
    ranks = {}
    for level in levels:
        found = re.search(r"(?<!\w)-?\d+(,\d{3})*(\.\d+)?|\d+", level)
        if found is None:
            return None
        is_below = re.match(r"(?i)<|≤|under|below|less|up to", level)
        ranks[level] = (float(found[0].replace(",", "")), not is_below)
    return sorted(levels, key=ranks.__getitem__) if len({*ranks.values()}) == len(ranks) else None


def spelled(value: Any) -> str:
    """A value from a format that has types, as a name or a category."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, list | dict | np.ndarray):
        items = value.tolist() if isinstance(value, np.ndarray) else value
        return json.dumps(items, ensure_ascii=False, default=str)
    return str(value).removesuffix(" 00:00:00") if isinstance(value, dt.datetime) else str(value)
