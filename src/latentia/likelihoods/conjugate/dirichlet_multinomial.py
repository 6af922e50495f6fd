"""Overdispersed counts, given their total. `dirichlet_multinomial_kernels` has the mathematics."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.special import digamma, gammaln, polygamma

from latentia.compute.simd import WIDTH
from latentia.data import tables
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.conjugate.dirichlet_multinomial_kernels import (
    COUNTS,
    PRECISION,
    SHAPE,
    STRENGTH,
    TABLES,
    TIME,
    redraw_and_count,
    score_counts,
    sum_log_bases,
)
from latentia.likelihoods.conjugate.multinomial import MultinomialPart, kept_totals, without_gaps
from latentia.likelihoods.protocol import (
    Block,
    Components,
    Drawn,
    Floats,
    Hyper,
    Ints,
    Labels,
    Likelihood,
    Part,
    Rows,
    fixed_or_log_normal,
    log_dirichlets,
    log_gammas,
    to_filled_simd_tables,
)

TABULATED = 256  # counts up to which Stirling numbers are exact


@dataclass(frozen=True, repr=False, eq=False)
class DirichletMultinomial(Likelihood):
    """Counts that divide each row's total among the columns, in proportions that vary by row.

    It suits counts that vary more than a `Multinomial` allows. A row's proportions are Dirichlet(R
    pi), where pi holds the mean proportions of its cluster, and R says how closely the cluster's
    rows follow them.

    Parameters
    ----------
    strength : float, optional
        How closely clusters follow the whole table: pi is Dirichlet(strength * the table's shares).
        It is learned by default.
    precision : float, optional
        The mean of the Gamma prior on R. It is learned by default.
    shape : float, optional
        The shape of the Gamma prior on R. It is learned by default.
    """

    strength: float | None = None
    precision: float | None = None
    shape: float | None = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("strength", "precision", "shape", limit=1e9)
        x = without_gaps(typed.counts(columns))
        per_row = sparse.diags_array(1 / np.maximum(x.sum(axis=1), 1)) @ x
        shares = per_row.sum(axis=0) + 1 / len(columns)
        return [DirichletMultinomialPart(self, columns, kept_totals(x), shares / shares.sum())]


@cache
def _stirling_table() -> Floats:
    table = np.full((TABULATED + 1, TABULATED + 1), -np.inf)
    table[0, 0] = table[1, 1] = 0.0
    for x in range(1, TABULATED):
        table[x + 1, 1:] = np.logaddexp(np.log(x) + table[x, 1:], table[x, :-1])
    return table


@cache
def _log_terms() -> Floats:
    return _stirling_table() - gammaln(np.arange(TABULATED + 1.0) + 1)[:, None]


def log_stirling(x: Floats, t: Floats) -> Floats:
    """Of the ways to seat x customers at t tables. Beyond the table, by a saddle point."""
    result = _stirling_table()[tuple(np.minimum([x, t], TABULATED).astype(np.int64))]
    x, t = x[large := x > TABULATED], t[large]
    r, target = t / np.log(x), t.clip(1.5, x - 0.5)
    for _ in range(20 if len(x) else 0):
        mean = r * (digamma(r + x) - digamma(r))
        variance = mean + r**2 * (polygamma(1, r + x) - polygamma(1, r))
        r *= np.exp(((target - mean) / variance).clip(-1, 1))
    if len(x):
        result[large] = (
            gammaln(r + x) - gammaln(r) - t * np.log(r) - np.log(2 * np.pi * variance) / 2
        )
    return result


def _from_natural(b: Block, eta: Floats) -> Floats:
    """The parameters that `score_counts` takes."""
    parameters = np.exp(eta.clip(-690, 690))
    parameters[:, b.stats + TIME] = (-eta[:, b.stats + TIME]).clip(1e-300)
    return parameters


@dataclass
class DirichletMultinomialPart(MultinomialPart):
    shares: Floats

    sums_out_latents = True

    @property
    def n_encoded(self) -> int:
        return 2 * self.width + 1

    @property
    def n_statistics(self) -> int:
        return COUNTS + self.width

    @property
    def has_log_probabilities(self) -> bool:
        return True

    @property
    def auxiliary(self) -> slice:
        return slice(None)

    @property
    def summed_out(self) -> slice:
        return slice(0)

    def encode(self, table: tables.Table) -> Any:
        x = tables.counts(table, self.columns).sorted_indices()
        time = sparse.csr_array(np.full((x.shape[0], 1), np.nan))
        return sparse.hstack([x, x * np.nan, time], format="csr")

    def decode(self, x: Floats) -> list[Any]:
        return list(x[:, : self.width].T)

    def log_base(self, x: Any) -> Floats:
        return super().log_base(x[:, : self.width])

    def log_latent_base(self, hyper: Floats, seen: Any, x: Any) -> float:
        """Each row has the factors n (1 - exp(-L))^(n - 1) prod_j Stirling(x_j, t_j)/x_j!."""
        indptr, large = x.indptr.astype(np.int64), np.zeros(len(x.data), dtype=np.bool_)
        result = sum_log_bases(indptr, seen.data, x.data, _log_terms(), large)
        at = np.flatnonzero(large)
        lengths = np.diff(indptr)[np.searchsorted(indptr, at, side="right") - 1]
        counts, tables_ = x.data[at], x.data[at + lengths // 2]
        return result + (log_stirling(counts, tables_) - gammaln(counts + 1)).sum()

    def hyperparameters(self) -> list[Hyper]:
        given, spread = self.likelihood, 1 / float(self.shares @ self.shares)  # columns, in effect
        return [
            fixed_or_log_normal(given.strength, spread, 1.0, ceiling=20 * spread),
            fixed_or_log_normal(given.shape, 4.0, 1.0),
            fixed_or_log_normal(given.precision, spread, 2.0),
            *map(Hyper, self.shares),
        ]

    def named(self, hyper: Floats) -> dict[str, Any]:
        return {"strength": hyper[STRENGTH], "precision": hyper[PRECISION], "shape": hyper[SHAPE]}

    def _posterior(self, c: Components) -> tuple[Floats, Floats, Floats]:
        """pi's parameters, and R's shape and rate."""
        rate = c.hyper[SHAPE] / c.hyper[PRECISION] + c.stats[:, TIME, None]
        shape = c.hyper[SHAPE] + c.stats[:, TABLES, None]
        return c.stats[:, COUNTS:] + c.hyper[STRENGTH] * self.shares, shape, rate

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        a, shape, rate = self._posterior(c)
        log_r = log_gammas(rng, shape) - np.log(rate)
        return np.hstack([-np.exp(log_r), 0 * rate, log_r + log_dirichlets(rng, a)]), 0 * c.sizes

    def add_summed_scores(self, b: Block, eta: Floats, seen: Rows, scores: Floats) -> None:
        score_counts(b, seen, _from_natural(b, eta), scores)

    def redraw_summed(
        self,
        rng: Generator,
        b: Block,
        drawn: Drawn,
        seen: Rows,
        rows: Rows,
        labels: Labels,
        stats: Floats,
    ) -> None:
        by_lane = _from_natural(b, drawn.eta).transpose(0, 2, 1).reshape(-1, stats.shape[1])
        redraw_and_count(b, rng, seen, rows, labels, drawn.lane_of_cluster, by_lane.copy(), stats)

    def log_probabilities(self, c: Components, x: Any) -> Floats:
        """The matched Dirichlet-multinomial, as the kernels' `score` has it for a new row."""
        a, n, k = self._dirichlet(c), x.shape[0], len(c.sizes)
        parameters = to_filled_simd_tables(np.column_stack([a.sum(axis=1), np.ones(k), a]))
        n_groups = len(parameters)
        indptr, indices = x.indptr.astype(np.int64), x.indices.astype(np.int64)
        rows = Rows(np.zeros((n, 0)), indptr, indices, x.data, np.zeros(n, np.bool_))
        scores, block = np.zeros((n, n_groups, WIDTH)), Block(0, 0, self.width, 0, 0, 0, 0)
        score_counts(block, rows, parameters, scores)
        return scores.reshape(n, n_groups * WIDTH)[:, :k]

    def log_exact_base(self, x: Any) -> Floats:
        return self.log_base(x)

    def _dirichlet(self, c: Components) -> Floats:
        a, shape, rate = self._posterior(c)
        return a * shape / (rate * (a.sum(axis=1, keepdims=True) + 1) + shape)

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        return super().moments(c, x[:, : self.width], k)

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        drawn = super().complete(rng, c, x[:, : self.width], k)
        return np.pad(drawn, ((0, 0), (0, self.width + 1)))

    def profile(self, x: Any, members: Any) -> tuple[Floats, Floats, Floats]:
        return super().profile(x[:, : self.width], members)
