"""A column of categories. Statistics: its number of values, then each category's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse

from latentia.compute.compiled import subroutine
from latentia.compute.simd import Simd, load, log, spread
from latentia.data import tables
from latentia.likelihoods.protocol import (
    Block,
    Components,
    Floats,
    Hyper,
    Ints,
    Likelihood,
    Part,
    Rows,
    fixed_or_log_normal,
    log_dirichlets,
    plain_values,
)


@dataclass(frozen=True, repr=False, eq=False)
class Categorical(Likelihood):
    """Categories. In each cluster, each column's probabilities are Dirichlet(beta).

    A learned beta belongs to one column, so a column that tells nothing carries no weight.
    """

    beta: float | None = None

    def _bind(self, table: tables.Table, columns: list[int]) -> list[Part]:
        self._check_positive("beta")
        return [CategoricalPart(self, [j], plain_values(category_cells(table, j))) for j in columns]


def category_cells(table: tables.Table, column: int) -> pd.Series:
    if sparse.issparse(table):
        return pd.Series(tables.numbers(table, [column])[:, 0])
    tables.check_cell_types(table, column)
    cells = table.iloc[:, column]
    if pd.api.types.is_float_dtype(cells):
        tables.numbers(table, [column])  # refuses infinities
    return cells.astype(str).where(cells.notna()) if cells.dtype.kind in "mM" else cells


@dataclass
class CategoricalPart(Part):
    categories: list[Any]

    is_share = True

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def n_statistics(self) -> int:
        return 1 + self.width

    def encode(self, table: tables.Table) -> Floats:
        """A category that the fit never saw says nothing about the cluster, and is missing."""
        codes, found = pd.factorize(category_cells(table, self.columns[0]))
        known = {str(category): k for k, category in enumerate(self.categories)}
        known |= {category: k for k, category in enumerate(self.categories)}
        places = [known.get(value, known.get(str(value), np.nan)) for value in found.tolist()]
        return np.array([*places, np.nan], dtype=np.float64)[codes, None]

    def decode(self, x: Floats) -> list[Any]:
        return [pd.Series(self.categories).to_numpy()[x[:, 0].astype(np.int64)]]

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

    def profile_names(self, names: Sequence[Any]) -> list[Any]:
        shown = (f"{c:g}" if isinstance(c, float) else c for c in self.categories)
        return [f"{names[self.columns[0]]}={category}" for category in shown]


def draw_log_shares(rng: Generator, c: Components) -> tuple[Floats, Floats]:
    """Natural parameters for statistics that are a total and then counts."""
    logs = log_dirichlets(rng, c.stats[:, 1:] + c.hyper[0])
    return np.column_stack([0 * c.sizes, logs]), 0 * c.sizes


@subroutine
def emit(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    x = rows.x[i, b.first]
    if math.isnan(x):
        return n
    index[n], value[n] = b.stats, 1.0
    index[n + 1], value[n + 1] = b.stats + 1 + int(x), 1.0
    return n + 2


@subroutine
def score(b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, own: Simd) -> Simd:
    """(the category's count + beta)/(the column's count + beta categories)."""
    x, beta = rows.x[i, b.first], hyper[b.hyper]
    if math.isnan(x):
        return spread(0.0)
    above = load(table, b.stats + 1 + int(x)) - own + beta
    return log(above / (load(table, b.stats) - own + b.width * beta))


# Its marginal is the multinomial's, without the coefficient.
