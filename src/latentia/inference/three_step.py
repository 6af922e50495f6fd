"""How columns that did not define a structure differ between its parts.

Means by likeliest part lie too close together when parts overlap. If an outcome y depends on a row
only through its part, then E[y | row] = sum_k P_k mu_k, where P are the row's probabilities of the
parts. So mu is the least-squares fit of y to P, which is the corrected three-step estimate of
Bolck, Croon and Hagenaars (2004) with proportional assignment (Vermunt 2010).
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from latentia.data import tables, times
from latentia.data.column_kinds import CATEGORY, YES_NO
from latentia.data.fitted_rows import fitted_rows
from latentia.data.terms import further_columns

Floats = NDArray[np.float64]

COLUMNS = ["part", "column", "value", "estimate", "lower", "upper"]
TAIL = 0.025  # on each side of an interval
MAX_LEVELS = 50  # of a column; rarer ones are pooled
MAX_PERIODS = 36
MAX_NUMBERS_AS_GROUPS = 12


class Outcome(NamedTuple):
    """One column, as numbers or as an indicator for each of its values."""

    column: Any
    values: list[Any]
    y: Floats  # (rows that have a value, values)
    seen: NDArray[np.bool_]  # (rows,)
    is_share: bool


def _periods(cells: pd.Series) -> pd.Series:
    """Dates by day, month, quarter or year: the finest that gives few enough. Times go by hour."""
    if (hours := times.hours_of_day(cells)) is not None:
        return hours.map("{:02.0f}:00".format, na_action="ignore")
    dates = times.as_dates(cells)
    for unit in "DMQY":
        if (periods := dates.dt.to_period(unit)).nunique() <= MAX_PERIODS:
            break
    return periods.astype(str).where(dates.notna())


def _levels(name: Any, cells: pd.Series) -> Outcome:
    seen = cells.notna().to_numpy()
    cells, is_declared = cells[seen], isinstance(cells.dtype, pd.CategoricalDtype)
    common = set(cells.value_counts().loc[lambda n: n > 0].index[:MAX_LEVELS])
    order = cells.cat.categories.tolist() if is_declared else tables.distinct_values(cells)
    values = [value for value in order if value in common]
    codes = pd.Index(values, dtype=object).get_indexer(pd.Index(cells, dtype=object))
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    values += ["(other)"] * bool((codes < 0).any())
    return Outcome(name, values, np.eye(len(values))[codes], seen, is_share=True)


def outcomes(frame: pd.DataFrame, *, as_groups: bool = False) -> Iterator[Outcome]:
    """With `as_groups`, numbers too become categories: their few values, or their quartiles."""
    frame, schema = further_columns(frame)
    for j, (name, cells) in enumerate(frame.items()):
        kind = schema.kinds[j]
        if j in schema.left_out:
            yield _levels(name, _periods(cells))
        elif kind == CATEGORY or (as_groups and kind == YES_NO):
            yield _levels(name, cells)
        else:
            y = schema.numbers(frame, [j])
            seen, numbers = ~np.isnan(y[:, 0]), pd.Series(y[:, 0])
            if not as_groups:
                value = schema.levels[j][1] if kind == YES_NO else "mean"
                yield Outcome(name, [value], y[seen], seen, bool(np.isin(y[seen], (0, 1)).all()))
            elif numbers.nunique() <= MAX_NUMBERS_AS_GROUPS:
                yield _levels(name, cells)
            else:
                bins = pd.qcut(numbers, 4, duplicates="drop")
                ends = numbers.groupby(bins, observed=False).agg(["min", "max"])
                labels = {k: f"{low:g} to {high:g}" for k, (low, high) in ends.iterrows()}
                yield _levels(name, bins.cat.remove_unused_categories().map(labels))


def _class_means(P: Floats, y: Floats, f: Floats, w: Floats) -> Floats:
    """(mean, its sandwich variance, Kish's effective rows; classes; outcomes).

    A row stands for f rows, each of survey weight w. The mean is E[w y | k]/E[w | k].
    """
    a = np.linalg.pinv(P.T @ (f[:, None] * P), hermitian=True) @ P.T
    centre = y.mean(axis=0)
    u = w[:, None] * np.column_stack([np.ones(len(y)), y - centre])
    fit = (a * f) @ u
    r, squares = u - P @ fit, a * a * f
    is_absent = f @ P < 0.5 * f.min(initial=np.inf, where=f > 0)
    total = np.where(is_absent[:, None] | (fit[:, :1] <= 0), np.nan, fit[:, :1])
    mean, r_w, r_y = fit[:, 1:] / total, r[:, :1], r[:, 1:]
    variance = squares @ r_y**2 - 2 * mean * (squares @ (r_y * r_w)) + mean**2 * (squares @ r_w**2)
    size = total**2 / (squares @ w[:, None] ** 2)
    return np.array(np.broadcast_arrays(mean + centre, variance.clip(min=0) / total**2, size))


def _part_means(P: Floats, o: Outcome, f: Floats, w: Floats, overlapping: bool) -> Floats:
    P, rest = np.asarray(P, dtype=np.float64)[o.seen], (o.y, f[o.seen], w[o.seen])
    if not overlapping:
        return _class_means(P, *rest)
    return np.stack([_class_means(np.column_stack([p, 1 - p]), *rest)[:, 0] for p in P.T], axis=1)


def intervals(mean: Floats, variance: Floats, size: Floats, is_share: bool) -> list[Floats]:
    """Student's for a mean. For a share, Wilson's at the effective number of rows."""
    freedom = np.where(size > 1.001, size - 1, np.nan)
    if not is_share:
        reach = special.stdtrit(freedom, 1 - TAIL) * np.sqrt(variance * size / freedom)
        return [mean, mean - reach, mean + reach]
    p = mean.clip(0, 1)
    n = np.fmin(size, np.where(p * (1 - p) > 1e-9, p * (1 - p) / variance, np.nan))
    pull = special.ndtri(1 - TAIL) ** 2 / n
    reach = np.sqrt(pull * (p * (1 - p) + pull / 4))
    return [p, *(((p + pull / 2 + side) / (1 + pull)).clip(0, 1) for side in (-reach, reach))]


def _frame(parts: Sequence[Any], found: Iterable[tuple[Outcome, list[Floats]]]) -> pd.DataFrame:
    lines = [
        (part, o.column, value, *(figure[k, v] for figure in figures))
        for o, figures in found
        for v, value in enumerate(o.values)
        for k, part in enumerate(parts)
    ]
    return pd.DataFrame(lines, columns=COLUMNS)


@np.errstate(divide="ignore", invalid="ignore")
def describe_parts(
    table: Any,
    row_names: pd.Index,
    memberships: Floats,
    draws: Iterable[Floats] = (),
    *,
    parts: Sequence[Any] | None = None,
    overlapping: bool = False,
    frequencies: Floats | None = None,
    weights: Floats | None = None,
) -> pd.DataFrame:
    """Each column's mean, or its values' shares, in each part, with 95% intervals.

    `memberships` (rows, parts) are posterior probabilities, which sum to 1 for each row unless the
    parts are `overlapping`. `draws` are the same given each of some draws of the parameters, not
    sampled labels; the spread of their estimates joins the sampling variance.
    """
    columns, n_parts = list(outcomes(fitted_rows(table, row_names))), memberships.shape[1]
    if not n_parts:
        return _frame([], [])
    f, w = (np.ones(len(row_names)) if v is None else v for v in (frequencies, weights))
    by_draw = [[_part_means(P, o, f, w, overlapping)[0] for o in columns] for P in draws]
    found = []
    for j, o in enumerate(columns):
        mean, variance, size = _part_means(memberships, o, f, w, overlapping)
        if by_draw:
            means = np.ma.masked_invalid([means[j] for means in by_draw])
            variance = variance + means.var(axis=0, ddof=1).filled(0.0)
        if len(o.values) > 1:  # a correction may take a share below 0, and the rest above 100%
            mean = mean.clip(min=0) / mean.clip(min=0).sum(axis=1, keepdims=True)
        found.append((o, intervals(mean, variance, size, o.is_share)))
    return _frame(range(n_parts) if parts is None else parts, found)


@np.errstate(divide="ignore", invalid="ignore")
def prevalence_by_group(
    table: Any,
    row_names: pd.Index,
    shares: Floats,
    draws: Iterable[Floats] = (),
    *,
    parts: Sequence[Any] | None = None,
) -> pd.DataFrame:
    """The mean of `shares` (rows, parts) in each group of rows, with 95% intervals.

    The groups are each column's values, dates by period and many numbers by quartile. `draws` are
    posterior draws of the shares, whose groups' means add their spread to the variance.
    """
    columns = list(outcomes(fitted_rows(table, row_names), as_groups=True))

    def group_means(values: Floats, o: Outcome) -> Floats:
        return values[o.seen].T @ o.y / o.y.sum(axis=0)

    is_all_or_none = bool(np.isin(shares, (0, 1)).all())
    by_draw, found = [[group_means(draw, o) for o in columns] for draw in draws], []
    for j, o in enumerate(columns):
        mean, size = group_means(shares, o), o.y.sum(axis=0)
        variance = (group_means(shares**2, o) - mean**2).clip(min=0) / size
        if len(by_draw) > 1:
            variance += np.var([means[j] for means in by_draw], axis=0, ddof=1)
        figures = intervals(mean, variance, size + 0 * mean, is_share=is_all_or_none)
        found.append((o, [figure.clip(0, 1) for figure in figures]))
    return _frame(range(shares.shape[1]) if parts is None else parts, found)


def weighted_shares(memberships: Floats, frequencies: Floats, weights: Floats) -> Floats:
    """Each class's share of the population: its share of the rows, times their mean weight."""
    root = np.sqrt(frequencies)
    mean_weights = np.linalg.lstsq(root[:, None] * memberships, root * weights, rcond=None)[0]
    totals = (frequencies @ memberships) * mean_weights.clip(min=0)
    return totals / totals.sum()
