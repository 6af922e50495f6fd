"""Yes/no columns. Statistics: the noes and the yeses of each column."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import subroutine
from latentia.compute.integers import uint64
from latentia.compute.simd import Simd, load, log, log_gamma, spread
from latentia.data import tables
from latentia.data.column_kinds import YES_NO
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
)


@dataclass(frozen=True, repr=False, eq=False)
class Bernoulli(Likelihood):
    """Yes/no columns that are independent within a cluster.

    In each cluster, each column's probability of a yes is Beta(a, b).

    Parameters
    ----------
    a : float, optional
        The prior count of yeses. It is learned by default.
    b : float, optional
        The prior count of noes. It is learned by default.
    """

    a: float | None = None
    b: float | None = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("a", "b", limit=1e9)
        return [BernoulliPart(self, columns)]


@dataclass
class BernoulliPart(Part):
    kind = YES_NO
    is_share = True

    @property
    def n_statistics(self) -> int:
        return 2 * self.width

    def encode(self, table: tables.Table) -> Floats:
        return self.schema.numbers(table, self.columns)

    def decode(self, x: Floats) -> list[Any]:
        return [self.schema.decode(j, p > 0.5) for j, p in zip(self.columns, x.T, strict=True)]

    def estimates(self, mean: Floats, variance: Floats) -> tuple[list[Any], Floats]:
        """Columns of 0 and 1 get the probability of 1; others get the likelier word."""
        noes = (self.schema.levels[j][0] for j in self.columns)
        choices = zip(noes, mean.T, self.decode(mean), strict=True)
        columns = [word if isinstance(no, str | bool) else p for no, p, word in choices]
        return columns, np.sqrt(variance)

    def hyperparameters(self) -> list[Hyper]:
        return [fixed_or_log_normal(v, 1.0, 1.5) for v in (self.likelihood.b, self.likelihood.a)]

    def named(self, hyper: Floats) -> dict[str, Any]:
        return {"a": hyper[1], "b": hyper[0]}

    def _posterior(self, c: Components) -> Floats:
        return c.stats.reshape(-1, self.width, 2) + c.hyper

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        return log_dirichlets(rng, self._posterior(c)).reshape(c.stats.shape), 0 * c.sizes

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        posterior = self._posterior(c)
        p = (posterior[..., 1] / posterior.sum(axis=2))[k]
        return p, p * (1 - p)

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        return (rng.random(x.shape) < self.moments(c, x, k)[0]).astype(np.float64)


@subroutine
def emit(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    for j in range(b.width):
        x = rows.x[i, uint64(b.first + j)]
        if not math.isnan(x):
            index[uint64(n)], value[uint64(n)] = b.stats + 2 * j + int(x), 1.0
            n += 1
    return n


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, _: Floats
) -> Simd:
    """prod_j (count of x_j + its pseudo-count)/(column's count + a + b), with one log per 16."""
    result, row = spread(0.0), rows.x[i, b.first :]
    no, yes = hyper[b.hyper], hyper[b.hyper + 1]
    for start in range(0, b.width, 16):
        above, below = spread(1.0), spread(1.0)
        for j in range(start, min(start + 16, b.width)):
            x, at = row[uint64(j)], b.stats + 2 * j
            if not math.isnan(x):
                above *= load(table, at + int(x)) - holds_row + (x * yes + (1.0 - x) * no)
                below *= load(table, at) + load(table, at + 1) - holds_row + (no + yes)
        result += log(above / below)
    return result


@subroutine
def log_marginal(b: Block, hyper: Floats, table: Floats, first: int, last: int, _: Floats) -> Simd:
    """prod_j B(a + yeses, b + noes)/B(a, b)."""
    no, yes = hyper[b.hyper], hyper[b.hyper + 1]
    result = spread((first - last) * (math.lgamma(no) + math.lgamma(yes) - math.lgamma(no + yes)))
    for j in range(first, last):
        noes, yeses = load(table, b.stats + 2 * j) + no, load(table, b.stats + 2 * j + 1) + yes
        result += log_gamma(noes) + log_gamma(yeses) - log_gamma(noes + yeses)
    return result


KERNELS = Kernels(emit, score, log_marginal, cache=None, fill_gaps=None, redraw_cells=None)
