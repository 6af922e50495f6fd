"""Codes and labels that stand for no answer, such as 99 among ratings of 1 to 5."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.messages import Message, Option, list_names
from latentia.data.tables import Table

Codes = dict[int, list[float | str]]  # by a column's position

_ENDINGS = [10.0**digits - step for digits in range(2, 10) for step in (1, 2, 3)]  # 99, 98, 97
_REPEATS = [float(digit * times) for digit in "78" for times in range(2, 10)]  # 77, 888
LONG_CODES = np.outer([1, -1], [*_ENDINGS, *_REPEATS, 99.9, 999.9, 9999.9, 99.99, 999.99]).ravel()
SHORT_CODES = np.array([7.0, 8.0, 9.0, *range(-9, 0)])
MIN_ROWS, MIN_SHORT_CODES = 20, 3

_LABEL = re.compile(
    r"(?i)\W*(?:\d+\W+)?(?:i )?(?:"
    r"(?:do ?n[o'’]?t|does ?n[o'’]?t|can ?n?[o'’]?t) (?:know|say|choose|remember|recall|apply)\b.*"
    r"|refus(?:ed|al)\b.*|declined?(?: to \w+)?|(?:prefer|would rather|rather) not\b.*"
    r"|no (?:answer|response|reply|data)|not (?:applicable|asked|answered|stated|ascertained)\b.*"
    r"|inapplicable\b.*|missing|skipped|unknown|dk(?:\W+(?:na|ref\w*))?|n/?a|iap"
    r"|wei(?:ß|ss) (?:ich )?nicht|keine angabe|verweigert|ne sai[st] pas|refus|sans réponse|nsp"
    r"|no sabe\b.*|no contesta|ns/nc|não sabe|não respond\w+|non s[ao]|non risponde|weet niet"
    r")\W*"
)


def says_no_answer(label: object) -> bool:
    """Whether a label is one such as "Don't know" or "Refused", which has no place on a scale."""
    return isinstance(label, str) and _LABEL.fullmatch(label) is not None


def _far_codes(values: NDArray[np.float64], counts: NDArray[np.int64]) -> list[float]:
    """The long codes above the other values, from the first that stands apart from them.

    It must be too far off, or too frequent, for the tail of those values; and the step to it must
    dwarf the steps among them, as that to the last of the prices 19, 49 and 99 does not. Counts
    with a long tail may leap to any value once or twice.
    """
    answers = np.flatnonzero(~np.isin(values, LONG_CODES))
    for first in range(answers[-1] + 1, len(values)) if len(answers) > 1 else ():
        rest = values[answers[0] : first]
        step, spread = values[first] - rest[-1], np.ptp(rest)
        is_apart = step > max(3 * np.diff(rest).max(), spread / 5)
        n_uses, is_bursty = counts[first:].sum(), rest[0] == 0 and counts[first - 1] < 3
        if is_apart and n_uses * step > 4 * spread and (n_uses > 2 or not is_bursty):
            return values[first:].tolist()
    return []


def _digit_codes(values: NDArray[np.float64], counts: NDArray[np.int64]) -> list[float]:
    """-1 to -9 below values that are never negative, and 7 to 9 beyond the end of a scale."""
    found, is_negative = [], values < 0
    low, rest, uses = values[is_negative], values[~is_negative], counts[~is_negative]
    if len(rest) < 2 or not np.isin(low, SHORT_CODES).all():
        return []
    if len(low):
        # Differences of whole numbers pass through 0, and a bipolar scale is symmetric.
        runs_on = rest[0] - low[-1] < 2 and not (rest % 1).any()
        is_bipolar = low[0] == -rest[-1] and len(low) >= len(rest) - 1
        if runs_on or is_bipolar or counts[is_negative].sum() < MIN_SHORT_CODES:
            return []
        found += low.tolist()
    on_scale = (rest == rest[0] + np.arange(len(rest))).sum() * (rest[0] in (0, 1))
    high = rest[on_scale:]
    if on_scale > 1 and len(high) and np.isin(high, SHORT_CODES).all():
        # Counts thin out towards their largest value, whereas the end of a scale is often chosen.
        has_end = uses[on_scale - 1] >= max(5, 0.02 * uses.sum())
        is_apart = high[0] - rest[on_scale - 1] > 2 or high[0] == 9
        if has_end and is_apart and uses[on_scale:].sum() >= MIN_SHORT_CODES:
            found += high.tolist()
    return found


def codes_among(numbers: NDArray[np.float64]) -> list[float]:
    """The customary codes that stand apart from a column's other numbers."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    found = _far_codes(values, counts) + [-code for code in _far_codes(-values[::-1], counts[::-1])]
    is_left = ~np.isin(values, found)
    if counts.sum() >= MIN_ROWS:
        found += _digit_codes(values[is_left], counts[is_left])
    return sorted(found)


def find_codes(table: Table) -> Codes:
    """Each column's codes for no answer. A column that is stated to hold numbers has none."""
    if sparse.issparse(table) or not len(table):
        return {}
    said, found = table.attrs.get("kinds", {}), Codes()
    numeric = []
    for j, (name, dtype) in enumerate(table.dtypes.items()):
        if dtype.kind in "iuf" and said.get(name) not in ("number", "count"):
            numeric.append(j)
        elif isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            found[j] = [*filter(says_no_answer, dtype.categories)]
            if dtype.categories.dtype.kind in "iuf":
                found[j] += codes_among(table.iloc[:, j].astype(np.float64).to_numpy())
    chosen = table if len(numeric) == table.shape[1] else table.iloc[:, numeric]
    ends = np.array(
        [end.to_numpy(np.float64, na_value=np.nan) for end in (chosen.min(), chosen.max())]
    )
    for k in np.flatnonzero(np.isin(ends, [*LONG_CODES, *SHORT_CODES]).any(axis=0)):
        found[numeric[k]] = [*codes_among(chosen.iloc[:, k].to_numpy(np.float64, na_value=np.nan))]
    return {j: found[j] for j in sorted(found) if found[j]}


def with_gaps(table: Table, codes: Codes | None = None) -> Table:
    """The table with gaps in place of these codes, or by default of those that it is found to have.

    `Schema.fit` learns of the codes from the result's `attrs`, and finds them again in new rows.
    """
    codes = find_codes(table) if codes is None else codes
    if not codes or sparse.issparse(table):
        return table
    table = table.copy(deep=False)
    for j, unwanted in codes.items():
        cells = table.iloc[:, j]
        if isinstance(cells.dtype, pd.CategoricalDtype):
            levels = cells.cat.categories
            table.isetitem(j, cells.cat.remove_categories(levels[levels.isin(unwanted)]))
        else:
            table.isetitem(j, cells.mask(cells.isin(unwanted)))
    table.attrs = table.attrs | {"no_answer": {table.columns[j]: codes[j] for j in codes}}
    return table


def removed_codes(table: Table) -> Codes:
    """The codes that `with_gaps` took out of this table."""
    removed = {} if sparse.issparse(table) else table.attrs.get("no_answer", {})
    return {j: removed[name] for j, name in enumerate(table) if name in removed} if removed else {}


def codes_notice(codes: Mapping[int, Sequence[float | str]], names: Sequence[object]) -> Message:
    """Which codes are missing values in which columns, and how to have them as values."""
    distinct = dict.fromkeys(code for found in codes.values() for code in found)
    shown = [repr(code) if isinstance(code, str) else f"{code:.12g}" for code in distinct]
    columns = [names[j] for j in codes]
    keep = {columns[0]: "number"}
    advice = [
        " To keep real numbers, use ",
        Option("types", keep, f'X.attrs["kinds"] = {keep}'),
        ".",
    ]
    return Message(
        f"Taken as missing, since they stand for no answer: {list_names(shown)}, "
        f"in {list_names(columns)}.",
        *advice * (not isinstance(next(iter(distinct)), str)),
        code="no_answer",
        columns=columns,
    )
