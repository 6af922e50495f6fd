"""Independent reals. Statistics: each column's count, sum and sum of squares."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import subroutine
from latentia.compute.simd import (
    Simd,
    largest,
    load,
    log,
    log_gamma,
    maximum,
    spread,
)
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.conjugate.reals import (
    KAPPA,
    LEARNS_SCALE,
    MEAN,
    SPARE_DOF,
    WishartPart,
    centre_and_unit,
    draw_column_natural,
    emit_column_moments,
    rounding_steps,
    t_variance,
)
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
    per_column,
)


@dataclass(frozen=True, repr=False, eq=False)
class DiagonalGaussian(Likelihood):
    """Real numbers that are normal and independent within a cluster.

    In each cluster and column, the variance is InverseGamma(dof/2, scale/2) and the mean is N(mean,
    variance/kappa). This is `Gaussian` for each column alone.

    Parameters
    ----------
    mean : float or array-like of shape (n_columns,), optional
        The prior mean of the clusters' means, in the data's units. It is learned by default.
    kappa : float, optional
        The weight of `mean`, as a number of prior rows. It is learned by default.
    dof : float, optional
        The degrees of freedom of the prior on the variances. It is learned by default.
    scale : float or array-like of shape (n_columns,), optional
        The scale of the prior on the variances, in the data's units squared. It is learned by
        default.
    """

    mean: Any = None
    kappa: float | None = None
    dof: float | None = None
    scale: Any = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("kappa", "dof")
        x = typed.numbers(columns)
        centre, unit = centre_and_unit(x)
        return [DiagonalPart(self, columns, centre, unit, rounding_steps(x) / unit)]


@dataclass
class DiagonalPart(WishartPart):
    @property
    def n_statistics(self) -> int:
        return 3 * self.width

    def hyperparameters(self) -> list[Hyper]:
        variances = [self._learned_variance(j, per_sweep=self.width) for j in range(self.width)]
        if (given := self.likelihood.scale) is not None:
            scale = per_column("DiagonalGaussian's scale", given, self.width, positive=True)
            variances = [Hyper(value) for value in scale / self.unit**2]
        return [*self._prior(order=1, per_sweep=self.width), *variances]

    def named(self, hyper: Floats) -> dict[str, Any]:
        return self._named(hyper, 1, hyper[-self.width :])

    def _posterior(self, c: Components) -> tuple[Floats, Floats, Floats, Floats]:
        n, sums, squares = c.stats[:, ::3], c.stats[:, 1::3], c.stats[:, 2::3]
        kappa, dof, prior_mean = c.hyper[KAPPA], c.hyper[SPARE_DOF], c.hyper[MEAN : -self.width]
        mean = sums / np.maximum(n, 1)
        scale = c.hyper[-self.width :] * (dof if c.hyper[LEARNS_SCALE] else 1.0)
        scale = scale + np.maximum(squares - sums * mean, 0)
        scale += n * kappa / (n + kappa) * (mean - prior_mean) ** 2
        return (sums + kappa * prior_mean) / (n + kappa), n + kappa, n + dof, scale

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        mean, kappa, dof, scale = self._posterior(c)
        return draw_column_natural(rng, mean, kappa, scale / np.maximum(rng.chisquare(dof), 1e-200))

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        mean, kappa, dof, scale = self._posterior(c)
        return mean[k], t_variance(scale * (1 + 1 / kappa) / dof, dof)[k]

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        mean, kappa, dof, scale = self._posterior(c)
        return mean[k] + np.sqrt(scale * (1 + 1 / kappa) / dof)[k] * rng.standard_t(dof[k])


@subroutine
def _prior_scale(b: Block, hyper: Floats, j: int) -> float:
    factor = hyper[b.hyper + SPARE_DOF] if hyper[b.hyper + LEARNS_SCALE] else 1.0
    return factor * hyper[b.hyper + MEAN + b.width + j]


@subroutine
def scatter(n: Simd, sums: Simd, squares: Simd, kappa: float, prior_mean: float) -> Simd:
    mean = sums / maximum(n, 1.0)
    gap = mean - prior_mean
    return maximum(squares - sums * mean, 0.0) + n * kappa / (n + kappa) * gap * gap


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, _: Floats
) -> Simd:
    """A Student t in each column. Its constant changes only where a column has other gaps."""
    kappa, dof = hyper[b.hyper + KAPPA], hyper[b.hyper + SPARE_DOF]
    result, last_n, constant = spread(0.0), spread(-1.0), spread(0.0)
    for j in range(b.width):
        x, at = rows.x[i, b.first + j], b.stats + 3 * j
        if math.isnan(x):
            continue
        n, sums = load(table, at) - holds_row, load(table, at + 1) - holds_row * x
        if largest((n - last_n) * (n - last_n)) > 0:
            last_n, constant = n, log_gamma(0.5 * (n + dof + 1.0)) - log_gamma(0.5 * (n + dof))
        prior_mean = hyper[b.hyper + MEAN + j]
        about = scatter(n, sums, load(table, at + 2) - holds_row * (x * x), kappa, prior_mean)
        precision = (n + kappa) / ((n + kappa + 1.0) * (about + _prior_scale(b, hyper, j)))
        gap = x - (sums + kappa * prior_mean) / (n + kappa)
        tail = (n + dof + 1.0) * log(1.0 + precision * gap * gap)
        result += constant + 0.5 * (log(precision) - tail)
    return result


@subroutine
def log_marginal(b: Block, hyper: Floats, table: Floats, first: int, last: int, _: Floats) -> Simd:
    """Gamma(dof_n/2)/Gamma(dof/2) (scale^dof/scale_n^dof_n kappa/kappa_n)^(1/2) by column."""
    kappa, dof = hyper[b.hyper + KAPPA], hyper[b.hyper + SPARE_DOF]
    result = spread((first - last) * math.lgamma(dof / 2))
    for j in range(first, last):
        at, scale = b.stats + 3 * j, _prior_scale(b, hyper, j)
        n, prior_mean = load(table, at), hyper[b.hyper + MEAN + j]
        scale_n = scale + scatter(n, load(table, at + 1), load(table, at + 2), kappa, prior_mean)
        result += log_gamma(0.5 * (n + dof)) + 0.5 * log(kappa / (n + kappa))
        result += 0.5 * (dof * math.log(scale) - (n + dof) * log(scale_n))
    return result


KERNELS = Kernels(
    emit_column_moments, score, log_marginal, cache=None, fill_gaps=None, redraw_cells=None
)
