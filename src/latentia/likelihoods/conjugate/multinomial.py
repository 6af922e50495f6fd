"""Rows of counts, kept sparse. Statistics: the total, then each column's count.

A row with gaps is multinomial over its observed columns, given their total. That is not
conjugate, but it is the sum over negative multinomial counts in the gaps, which the chain draws.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from latentia.compute.compiled import subroutine
from latentia.compute.integers import uint64
from latentia.compute.simd import (
    Simd,
    largest,
    load,
    log,
    log_gamma,
    log_rising,
    spread,
)
from latentia.compute.variates import draw_log_gamma
from latentia.data import tables
from latentia.data.column_kinds import COUNT
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.protocol import (
    Block,
    Components,
    Floats,
    Hyper,
    Ints,
    Kernels,
    Likelihood,
    Part,
    Rows,
    fixed_or_log_normal,
    log_dirichlets,
    log_gammas,
)

MAX_LOG_RATE = math.log(1e12)  # filled counts stay where doubles hold whole numbers exactly
KEPT_TOTALS = 1000
MAX_FACTORS = 16  # multiplied before a log is taken


@dataclass(frozen=True, repr=False, eq=False)
class Multinomial(Likelihood):
    """Counts that divide each row's total among the columns, in the proportions of its cluster.

    The total itself says nothing about the cluster. Each cluster's proportions are Dirichlet(beta).

    Parameters
    ----------
    beta : float, optional
        The prior count of each column. It is learned by default.
    """

    beta: float | None = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("beta")
        totals = kept_totals(without_gaps(typed.counts(columns)))
        return [MultinomialPart(self, columns, totals)]


def kept_totals(x: Any) -> Floats:
    """Mid-quantiles of the rows' totals, so that the largest does not stand for many rows."""
    totals = np.sort(x.sum(axis=1))
    n = min(len(totals), KEPT_TOTALS)
    return totals[(2 * np.arange(n) + 1) * len(totals) // (2 * n)]


def _with_values(x: Any, values: Floats) -> Any:
    return type(x)((values, x.indices, x.indptr), shape=x.shape)


def without_gaps(x: Any) -> Any:
    return _with_values(x, np.nan_to_num(x.data))


@dataclass
class MultinomialPart(Part):
    totals: Floats  # quantiles of the rows' totals, which new rows draw theirs from

    kind = COUNT
    is_sparse = True
    fills_gaps = True
    is_share = True

    @property
    def n_statistics(self) -> int:
        return 1 + self.width

    def encode(self, table: tables.Table) -> Any:
        return tables.counts(table, self.columns)

    def log_base(self, x: Any) -> Floats:
        x = without_gaps(x)
        return gammaln(x.sum(axis=1) + 1) - _with_values(x, gammaln(x.data + 1)).sum(axis=1)

    def hyperparameters(self) -> list[Hyper]:
        return [fixed_or_log_normal(self.likelihood.beta, 0.5, 2.0)]

    def named(self, hyper: Floats) -> dict[str, Any]:
        return {"beta": hyper[0]}

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        return draw_log_shares(rng, c)

    def _dirichlet(self, c: Components) -> Floats:
        """The parameters of each cluster's Dirichlet-multinomial predictive."""
        return c.stats[:, 1:] + c.hyper[0]

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        """Beta negative binomial. A row with nothing observed has a typical total."""
        a, seen = self._dirichlet(c)[k], ~np.isnan(x)
        n = np.nansum(x, axis=1, keepdims=True)
        # Below 3 the tails are too heavy for a variance: report that of the nearest that has one.
        b = np.maximum((a * seen).sum(axis=1, keepdims=True), 3.0)
        mean = n * a / (b - 1)
        variance = mean * (n + b - 1) * (a + b - 1) / ((b - 2) * (b - 1))
        whole, first, second = a.sum(1, keepdims=True), self.totals.mean(), (self.totals**2).mean()
        p = a / whole
        squares = first * p + (second - first) * p * (a + 1) / (whole + 1)
        blank = ~seen.any(axis=1, keepdims=True)
        return np.where(blank, first * p, mean), np.where(
            blank, squares - (first * p) ** 2, variance
        )

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        a, seen = self._dirichlet(c)[k], ~np.isnan(x)
        blank = ~seen.any(axis=1)
        drawn = np.zeros(x.shape)
        totals = rng.choice(self.totals, blank.sum()).astype(np.int64)
        shares = np.exp(log_dirichlets(rng, a[blank]))
        drawn[blank] = rng.multinomial(totals, shares / shares.sum(axis=1, keepdims=True))
        some = np.nansum(x, axis=1) > 0
        log_time = log_gammas(rng, np.nansum(x[some], 1)) - log_gammas(rng, (a * seen)[some].sum(1))
        log_rates = log_time[:, None] + log_gammas(rng, a[some])
        drawn[some] = rng.poisson(np.exp(np.minimum(log_rates, MAX_LOG_RATE)))
        return drawn

    def profile(self, x: Any, members: Any) -> tuple[Floats, Floats, Floats]:
        sums = (members @ without_gaps(x)).toarray()
        return sums, sums, sums.sum(axis=1, keepdims=True) + 0 * sums


def draw_log_shares(rng: Generator, c: Components) -> tuple[Floats, Floats]:
    """Natural parameters for statistics that are a total and then counts."""
    logs = log_dirichlets(rng, c.stats[:, 1:] + c.hyper[0])
    return np.column_stack([0 * c.sizes, logs]), 0 * c.sizes


@subroutine
def emit(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    row_total = 0.0
    for entry in range(rows.indptr[i], rows.indptr[i + 1]):
        j, x = rows.indices[entry] - b.first, rows.values[entry]
        if 0 <= j < b.width and x > 0:
            index[n], value[n] = b.stats + 1 + j, x
            row_total += x
            n += 1
    index[n], value[n] = b.stats, row_total
    return n + 1


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, _: Floats
) -> Simd:
    """prod_j (beta + c_j)^(x_j rising), over (sum of observed beta + c_j)^(total rising)."""
    beta = hyper[b.hyper]
    result, held, n_seen, row_total = spread(0.0), load(table, b.stats), b.width, 0.0
    product, n_factors = spread(1.0), 0.0
    for entry in range(rows.indptr[i], rows.indptr[i + 1]):
        j, x = rows.indices[uint64(entry)] - b.first, rows.values[uint64(entry)]
        if 0 <= j < b.width:
            count = load(table, b.stats + 1 + j)
            if math.isnan(x):
                held -= count
                n_seen -= 1
                continue
            row_total += x
            factor = count - holds_row * x + beta
            if x > MAX_FACTORS:
                result += log_gamma(factor + x) - log_gamma(factor)
                continue
            if n_factors + x > MAX_FACTORS:
                result, product, n_factors = result + log(product), spread(1.0), 0.0
            n_factors += x
            for _step in range(int(x)):
                product *= factor
                factor += 1.0
    return (
        result + log(product) - log_rising(held - holds_row * row_total + n_seen * beta, row_total)
    )


@subroutine
def log_marginal(b: Block, hyper: Floats, table: Floats, first: int, last: int, _: Floats) -> Simd:
    """Gamma(W beta)/Gamma(W beta + total) prod_j Gamma(beta + c_j)/Gamma(beta)."""
    beta = hyper[b.hyper]
    result = math.lgamma(b.width * beta) - log_gamma(load(table, b.stats) + b.width * beta)
    empty = math.lgamma(beta)
    for j in range(b.width):
        count = load(table, b.stats + 1 + j)
        if largest(count) > 0:
            result += log_gamma(count + beta) - empty
    return result


@subroutine
def draw_poisson(rng: Generator, rate: float) -> float:
    """Count arrivals before time `rate`. NumPy's own would need to allocate.

    Many arrivals are one Gamma wait, which overshoots with probability under 1e-20.
    """
    count = -1.0
    while rate >= 0:
        arrivals = max(1.0, np.floor(rate - 10.0 * math.sqrt(rate)))
        rate -= rng.standard_gamma(arrivals)
        count += arrivals
    return count


@subroutine
def fill_gaps(
    b: Block, rng: Generator, hyper: Floats, rows: Rows, i: int, table: Floats, k: int, _: Floats
) -> None:
    """Gap j is Poisson(G_j T), with G_j ~ Gamma(beta + c_j) and T = Gamma(total)/sum_seen G."""
    beta = hyper[b.hyper]
    held, n_seen, row_total = table[b.stats, k], b.width, 0.0
    for entry in range(rows.indptr[i], rows.indptr[i + 1]):
        j, x = rows.indices[entry] - b.first, rows.values[entry]
        if 0 <= j < b.width:
            if math.isnan(x):
                held -= table[b.stats + 1 + j, k]
                n_seen -= 1
            else:
                row_total += x
    log_time = -math.inf
    if row_total > 0:
        log_time = draw_log_gamma(rng, row_total) - draw_log_gamma(rng, held + n_seen * beta)
    for entry in range(rows.indptr[i], rows.indptr[i + 1]):
        j = rows.indices[entry] - b.first
        if 0 <= j < b.width and math.isnan(rows.values[entry]):
            log_rate = log_time + draw_log_gamma(rng, table[b.stats + 1 + j, k] + beta)
            rows.values[entry] = draw_poisson(rng, math.exp(min(log_rate, MAX_LOG_RATE)))


KERNELS = Kernels(emit, score, log_marginal, cache=None, fill_gaps=fill_gaps, redraw_cells=None)
