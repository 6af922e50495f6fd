"""What a table's own values say about how its columns should be modelled."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtri, gammaln, logsumexp, ndtri, xlogy

from latentia.data import tables
from latentia.data.column_kinds import COUNT, FEW_VALUES, ORDINAL, in_words, stated_kinds
from latentia.likelihoods.protocol import Floats
from latentia.likelihoods.views import View, is_crowded, view_of_amount, view_of_rating, warp

MAX_ROWS = 4000  # that a test looks at
MIN_INSIDE = 0.1
MAX_GROUPS = 12
MAX_COUNTED = 300  # columns
LEVEL = 0.01  # of each test


class OrderedColumn(NamedTuple):
    position: int
    view: View
    in_words: bool


def ordered_columns(
    table: tables.Table, columns: list[int]
) -> tuple[list[OrderedColumn], list[OrderedColumn]]:
    """Those that share a covariance, and those that stand alone.

    A column stands alone if under a tenth of its cells have a value that is not a point mass, or if
    it has one mode and is unrelated to every other column, although others are related. The shape
    of such a column is no reason to make clusters, so it is given normal scores.
    """
    stated, found = stated_kinds(table), []
    words = [in_words(table, j) for j in columns]
    values = [
        table.iloc[:, j].cat.codes.replace(-1, np.nan).to_numpy(float) + 1
        if own
        else tables.numbers(table, [j])[:, 0]
        for j, own in zip(columns, words, strict=True)
    ]
    x = np.column_stack(values)[:: 1 + table.shape[0] // MAX_ROWS]
    ranks = pd.DataFrame(x).rank(pct=True).to_numpy()
    related = _are_related(table, columns, ranks)
    for a, (j, own, cells) in enumerate(zip(columns, words, values, strict=True)):
        seen, kind = cells[~np.isnan(cells)], stated.get(j)
        if kind == ORDINAL or (kind is None and has_few_values(seen)):
            view = view_of_rating(seen)
        else:
            masses = [_is_point_mass(side * (ranks - 0.5), a) for side in (1, -1)]
            view = view_of_amount(seen, masses, is_count=kind == COUNT)
        is_idle = related.any() and not related[a] and not _has_modes(view, seen)
        if is_idle and view.learns_power:
            view = view_of_amount(seen, is_count=kind == COUNT, is_ranked=True)
        n_inside = view.sides[0] if len(view.sides) else len(seen)
        found.append((OrderedColumn(j, view, own), is_idle or n_inside < MIN_INSIDE * len(cells)))
    return [c for c, alone in found if not alone], [c for c, alone in found if alone]


def _is_point_mass(ranks: Floats, a: int) -> bool | None:
    """Whether rows at column a's least value are set apart, or only lower than all the others.

    If they are lower, the other columns say so. None if those cannot tell.
    """
    ranks = ranks[~np.isnan(ranks[:, a])]
    own, others = ranks[:, a], np.nan_to_num(np.delete(ranks, a, axis=1))
    if not is_crowded(np.unique(own, return_counts=True)[1]) or not others.size:
        return None
    inside = own > own.min()
    others, y = others - others[inside].mean(axis=0), own[inside] - own[inside].mean()
    guess = others @ np.linalg.lstsq(others[inside], y, rcond=None)[0]
    explained, rest = guess[inside] @ guess[inside], np.var(y - guess[inside])
    if explained <= rest * chdtri(others.shape[1], LEVEL):
        return None
    lowest, bound = guess[inside][y <= np.quantile(y, 0.25)], guess[~inside]
    error = np.sqrt(bound.var() / len(bound) + lowest.var() / len(lowest))
    return bool(bound.mean() - lowest.mean() > 2 * error)


def has_few_values(cells: Any) -> bool:
    """As a scale from 0 to 10 has, with three rows or more for each."""
    most, cells = min(FEW_VALUES + 1, len(cells) / 3), np.asarray(cells)
    return all(len(pd.unique(part)) <= most for part in (cells[:100], cells))  # the first is quick


def _are_related(table: tables.Table, columns: list[int], ranks: Floats) -> NDArray[np.bool_]:
    """Whether each column's ranks, or their distances from the middle, go with another column."""
    stride = 1 + table.shape[0] // MAX_ROWS
    features = [ranks, np.abs(ranks - np.nanmean(ranks, axis=0))]
    if isinstance(table, pd.DataFrame):
        for j in np.setdiff1d(range(table.shape[1]), columns)[:100]:
            codes = pd.factorize(table.iloc[::stride, j].astype(str))[0]
            if codes.max() < 30:
                features.append(1.0 * (codes[:, None] == np.arange(codes.max() + 1)))
    every = np.hstack(features)
    every = np.nan_to_num(every - np.nanmean(every, axis=0))
    every /= np.maximum(np.linalg.norm(every, axis=0), 1e-12)
    d = len(columns)
    r = np.abs(every[:, : 2 * d].T @ every)
    r[:, : 2 * d] *= 1 - np.tile(np.eye(d), (2, 2))
    z = r.max(axis=1).reshape(2, d).max(axis=0) * np.sqrt(len(every))
    # Hochberg's (1988) step-up, or many idle columns would let a chance pair through.
    rising = np.sort(z)
    passes = rising > -ndtri(LEVEL / (4 * every.shape[1] * np.arange(1, d + 1)))
    return z >= rising[passes].min(initial=np.inf)


def _has_modes(view: View, cells: Floats) -> bool:
    """Whether some bin of the column's histogram is surely lower than bins on both sides of it."""
    y = view.numbered(cells)
    if len(view.levels):
        return False
    y = y[view.side_of(y) == 0] if len(view.sides) else y
    y = y + view.step * np.random.default_rng(0).uniform(-0.5, 0.5, len(y))
    z = warp(view.to_v(y), view.power)
    for n_bins in (6, 12, 24):
        roots = 2 * np.sqrt(
            np.histogram(z, n_bins, tuple(np.quantile(z, [0.005, 0.995])))[0] + 0.375
        )
        sides = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
        if (sides - roots).max() > 3 * np.sqrt(2):  # such roots have a variance of 1
            return True
    return False


class CountFits(NamedTuple):
    """Penalised log likelihoods of small mixtures, with counts taken in three ways."""

    multinomial: float
    dirichlet_multinomial: float
    separate: float  # a negative binomial for each column, whose levels may differ by cluster


def fits_of_counts(counts: Any) -> CountFits:
    """The clusters come from k-means, which needs only to be finer than the real ones."""
    counts = sparse.csr_array(counts)[:: 1 + counts.shape[0] // (MAX_ROWS // 4)]
    counts.data = np.nan_to_num(counts.data)
    x = counts[:, np.argsort(-counts.sum(axis=0), kind="stable")[:MAX_COUNTED]].toarray()
    x = x[:, x.any(axis=0)]
    if x.shape[1] < 2 or len(x) < 10:
        return CountFits(0.0, -1.0, -1.0)
    n, penalty = x.sum(axis=1, keepdims=True), np.log(len(x)) / 2
    weights, sums = _groups(np.sqrt(x / np.maximum(n, 1)), x)
    shares = (sums + 0.1) / (sums + 0.1).sum(axis=1, keepdims=True)
    of_totals = max(_negative_binomial(n, n.mean(), r).sum() for r in np.geomspace(0.2, 1e4, 12))
    base = of_totals + gammaln(n + 1).sum() - gammaln(x + 1).sum()
    rows, columns = np.nonzero(x)
    by_row = sparse.csr_array(
        (np.ones(len(rows)), (rows, np.arange(len(rows)))), (len(x), len(rows))
    )

    def overdispersed(precision: float) -> float:
        a = precision * shares.T
        fits = by_row @ (gammaln(a[columns] + x[rows, columns, None]) - gammaln(a)[columns])
        return _mixed(fits + gammaln(precision) - gammaln(precision + n), weights)

    plain = _mixed(x @ np.log(shares.T), weights)
    best = max(map(overdispersed, np.geomspace(0.3, 30 * max(n.mean(), x.shape[1]), 10)))
    return CountFits(base + plain, base + best - penalty, _fit_separately(x) - penalty * x.shape[1])


def _groups(points: Floats, x: Floats) -> tuple[Floats, Floats]:
    """(rows, groups) of memberships, and each group's sums of x."""
    from sklearn.cluster import KMeans  # slow to import

    k = int(np.clip(len(x) // 25, 2, MAX_GROUPS))
    with warnings.catch_warnings(action="ignore"):  # of too few distinct rows
        labels = KMeans(k, n_init=2, random_state=0).fit_predict(points)
    members = 1.0 * (labels[:, None] == np.unique(labels))
    return members, members.T @ x


def _mixed(fits: Floats, members: Floats) -> float:
    return float(logsumexp(fits + np.log(members.mean(axis=0)), axis=1).sum())


def _negative_binomial(x: Floats, mean: Any, r: Any) -> Floats:
    ways = gammaln(x + r) - gammaln(r) - gammaln(x + 1)
    return ways + xlogy(x, mean / (mean + r)) - r * np.log1p(mean / r)


def _fit_separately(x: Floats) -> float:
    members, sums = _groups(np.log1p(x), x)
    means = (sums + 0.1) / members.sum(axis=0)[:, None]
    shapes = np.geomspace(0.1, 1e3, 9)
    r = shapes[
        np.argmax([_negative_binomial(x, members @ means, r).sum(0) for r in shapes], axis=0)
    ]
    ways = (gammaln(x + r) - gammaln(r) - gammaln(x + 1)).sum(axis=1, keepdims=True)
    fits = ways + x @ np.log(means / (means + r)).T - np.log1p(means / r) @ r
    return _mixed(fits, members)
