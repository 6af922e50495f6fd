"""Whether counts are shares of a total, overdispersed shares, or separate amounts."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln, logsumexp, xlogy

from latentia.likelihoods.protocol import Floats

MAX_ROWS, MAX_COUNTED, MAX_GROUPS = 1000, 300, 12  # the rows, columns and groups of a trial


def look_like_counts(x: Floats) -> bool:
    """Whole numbers from 0 up are counts if they have one total, or zeros and no ceiling."""
    if x.shape[1] < 2 or np.nanmin(x) < 0 or (x > np.floor(x)).any() or np.nanmax(x) < 2:
        return False
    totals, tops = x.sum(axis=1), np.nanmax(x, axis=0)
    if len(x) > 2 and np.ptp(totals) == 0 and np.nanmin(x, axis=0).sum() < totals[0]:
        return True
    lows, sums = np.nanmin(x, axis=0), np.nansum(x, axis=0)
    if (lows > np.maximum(5, np.nanstd(x, axis=0))).any() or sums.max() > 0.98 * sums.sum():
        return False  # an age or an income, beside a few counts
    # A count with this many ones would show twos as well: about n p^2/2 of them.
    yes_no = (tops == 1) & (sums**2 / (2 * len(x)) > 4)
    at_ceiling = (tops == tops.max()).sum()
    is_scale = at_ceiling >= max(2, x.shape[1] / 2) and (x == tops.max()).sum() > 2 * at_ceiling
    return bool((lows == 0).mean() > 0.5 and yes_no.mean() < 0.2 and not is_scale)


class CountFits(NamedTuple):
    """Penalised log likelihoods of small mixtures, with counts taken in three ways."""

    multinomial: float
    dirichlet_multinomial: float
    separate: float  # a negative binomial for each column, whose levels may differ by cluster


def fits_of_counts(counts: sparse.csr_array) -> CountFits:
    """The clusters come from k-means, which needs only to be finer than the real ones."""
    counts = sparse.csr_array(counts)[:: 1 + counts.shape[0] // MAX_ROWS]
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


def _negative_binomial(x: Floats, mean: Floats, r: Floats | float) -> Floats:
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
