"""Independent counts. Statistics: each column's number of values, and their sum."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from latentia.compute.compiled import subroutine
from latentia.compute.simd import Simd, load, log, log_gamma, log_rising, spread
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
    log_gammas,
)


@dataclass(frozen=True, repr=False, eq=False)
class Poisson(Likelihood):
    """Columns of counts that are Poisson and independent within a cluster.

    In each cluster, each column's rate is Gamma(shape, scale).

    Parameters
    ----------
    shape : float, optional
        The shape of the prior on the rates. It is learned by default.
    scale : float, optional
        The scale of the prior on the rates. By default it is learned for each column separately.
    """

    shape: float | None = None
    scale: float | None = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("shape", "scale")
        x = tables.numbers(typed.counts(columns))
        return [PoissonPart(self, columns, (np.nansum(x, 0) + 1) / (~np.isnan(x)).sum(0))]


@dataclass
class PoissonPart(Part):
    """Hyperparameters: the shape, whether the others are means, and each column's scale or mean.

    A mean, shape * scale, is learned in place of a scale because it hardly depends on the shape.
    """

    means: Floats

    kind = COUNT

    @property
    def n_statistics(self) -> int:
        return 2 * self.width

    def encode(self, table: tables.Table) -> Floats:
        return tables.numbers(tables.counts(table, self.columns))

    def log_base(self, x: Floats) -> Floats:
        return -np.nansum(gammaln(x + 1), axis=1)

    def hyperparameters(self) -> list[Hyper]:
        scale = self.likelihood.scale
        scales = [fixed_or_log_normal(scale, m, 1.5, column=j) for j, m in enumerate(self.means)]
        return [fixed_or_log_normal(self.likelihood.shape, 1.0, 1.5), Hyper(scale is None), *scales]

    def named(self, hyper: Floats) -> dict[str, Any]:
        return {"shape": hyper[0], "scale": hyper[2:] / (hyper[0] if hyper[1] else 1.0)}

    def _posterior(self, c: Components) -> tuple[Floats, Floats]:
        return c.stats[:, 1::2] + c.hyper[0], c.stats[:, ::2] + 1 / self.named(c.hyper)["scale"]

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        shape, rate = self._posterior(c)
        logs = log_gammas(rng, shape) - np.log(rate)
        return np.stack([-np.exp(logs), logs], axis=2).reshape(c.stats.shape), 0 * c.sizes

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        shape, rate = self._posterior(c)
        return (shape / rate)[k], (shape / rate * (1 + 1 / rate))[k]

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        shape, rate = self._posterior(c)
        rates = np.minimum(rng.gamma(shape[k], 1 / rate[k]), tables.LARGEST_COUNT)
        return rng.poisson(rates).astype(np.float64)


@subroutine
def emit(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    for j in range(b.width):
        x = rows.x[i, b.first + j]
        if not math.isnan(x):
            index[n], value[n] = b.stats + 2 * j, 1.0
            index[n + 1], value[n + 1] = b.stats + 2 * j + 1, x
            n += 2
    return n


@subroutine
def _prior_rate(b: Block, hyper: Floats, j: int) -> float:
    return (hyper[b.hyper] if hyper[b.hyper + 1] else 1.0) / hyper[b.hyper + 2 + j]


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, _: Floats
) -> Simd:
    """Negative binomial: shape^(x rising) rate^shape/(rate + 1)^(shape + x)."""
    result = spread(0.0)
    for j in range(b.width):
        x = rows.x[i, b.first + j]
        if not math.isnan(x):
            rate = load(table, b.stats + 2 * j) - holds_row + _prior_rate(b, hyper, j)
            shape = load(table, b.stats + 2 * j + 1) - holds_row * x + hyper[b.hyper]
            result += shape * log(rate / (rate + 1.0))
            if x > 0:
                result += log_rising(shape, x) - x * log(rate + 1.0)
    return result


@subroutine
def log_marginal(b: Block, hyper: Floats, table: Floats, first: int, last: int, _: Floats) -> Simd:
    """prod_j Gamma(shape_n)/Gamma(shape) rate^shape/rate_n^shape_n."""
    result, shape = spread(0.0), hyper[b.hyper]
    for j in range(first, last):
        rate, shape_n = _prior_rate(b, hyper, j), load(table, b.stats + 2 * j + 1) + shape
        result += log_gamma(shape_n) - shape_n * log(load(table, b.stats + 2 * j) + rate)
        result += shape * math.log(rate) - math.lgamma(shape)
    return result


KERNELS = Kernels(emit, score, log_marginal, cache=None, fill_gaps=None, redraw_cells=None)
