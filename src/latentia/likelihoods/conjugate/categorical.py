"""A column of categories. Statistics: its number of values, then each category's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from latentia.compute.compiled import subroutine
from latentia.compute.simd import Simd, load, log, spread
from latentia.data import tables
from latentia.data.column_kinds import CATEGORY
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.conjugate.multinomial import draw_log_shares, log_marginal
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
)


@dataclass(frozen=True, repr=False, eq=False)
class Categorical(Likelihood):
    """Columns of categories that are independent within a cluster.

    In each cluster, each column's probabilities are Dirichlet(beta).

    Parameters
    ----------
    beta : float, optional
        The prior count of each category. By default it is learned for each column separately, so
        that a column that says nothing about the clusters carries no weight.
    """

    beta: float | None = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("beta")
        return [CategoricalPart(self, [j]) for j in columns]


@dataclass
class CategoricalPart(Part):
    kind = CATEGORY
    is_share = True

    @property
    def categories(self) -> list[Any]:
        return self.schema.levels[self.columns[0]]

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def n_statistics(self) -> int:
        return 1 + self.width

    def encode(self, table: tables.Table) -> Floats:
        """A category that the fit never saw says nothing about the cluster, and is missing."""
        return self.schema.codes(table, self.columns[0])[:, None]

    def decode(self, x: Floats) -> list[Any]:
        return [self.schema.decode(self.columns[0], x[:, 0])]

    def estimates(self, mean: Floats, variance: Floats) -> tuple[list[Any], Floats]:
        """The likeliest category, and the probability that it is wrong."""
        return self.decode(mean.argmax(axis=1)[:, None]), 1 - mean.max(axis=1, keepdims=True)

    def hyperparameters(self) -> list[Hyper]:
        return [fixed_or_log_normal(self.likelihood.beta, 1.0, 2.0)]

    def named(self, hyper: Floats) -> dict[str, Any]:
        return {"beta": hyper[0]}

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        return draw_log_shares(rng, c)

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        p = ((c.stats[:, 1:] + c.hyper[0]) / (c.stats[:, :1] + self.width * c.hyper[0]))[k]
        return p, p * (1 - p)

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        p = self.moments(c, x, k)[0]
        return 1.0 * (np.log(p) + rng.gumbel(size=p.shape)).argmax(axis=1, keepdims=True)

    def profile(self, x: Floats, members: Any) -> tuple[Floats, Floats, Floats]:
        seen = np.flatnonzero(~np.isnan(x[:, 0]))
        ones = (np.ones(len(seen)), (seen, x[seen, 0].astype(np.int64)))
        sums = (members @ sparse.csr_array(ones, shape=(len(x), self.width))).toarray()
        return sums, sums, sums.sum(axis=1, keepdims=True) + 0 * sums

    def profile_names(self) -> list[Any]:
        return self.schema.level_names(self.columns[0])


@subroutine
def emit(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    x = rows.x[i, b.first]
    if math.isnan(x):
        return n
    index[n], value[n] = b.stats, 1.0
    index[n + 1], value[n + 1] = b.stats + 1 + int(x), 1.0
    return n + 2


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, _: Floats
) -> Simd:
    """(the category's count + beta)/(the column's count + beta categories)."""
    x, beta = rows.x[i, b.first], hyper[b.hyper]
    if math.isnan(x):
        return spread(0.0)
    above = load(table, b.stats + 1 + int(x)) - holds_row + beta
    return log(above / (load(table, b.stats) - holds_row + b.width * beta))


# Its marginal is the multinomial's, without the coefficient.
KERNELS = Kernels(emit, score, log_marginal, cache=None, fill_gaps=None, redraw_cells=None)
