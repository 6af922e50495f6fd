"""Reals with one noise scale. Statistics: each column's count, sum and sum of squares."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import subroutine
from latentia.compute.simd import Simd, load, log, maximum, spread
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.conjugate.reals import (
    FIRST_VARIANCE,
    RealPart,
    centre_and_unit,
    draw_column_natural,
    emit_column_moments,
    rounding_steps,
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
    fixed_or_log_normal,
)


@dataclass(frozen=True, repr=False, eq=False)
class SphericalGaussian(Likelihood):
    """Real numbers, with the same spread in every column and every cluster.

    A cluster's mean is N(0, sigma_a^2 I), and its rows are N(mean, sigma_x^2 I).

    Parameters
    ----------
    sigma_x : float, optional
        The standard deviation of rows about their cluster's mean, in the data's units. It is
        learned by default.
    sigma_a : float, optional
        The standard deviation of the clusters' means about zero, in the data's units. It is learned
        by default.
    """

    sigma_x: float | None = None
    sigma_a: float | None = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("sigma_x", "sigma_a", limit=1e100)
        x = typed.numbers(columns)
        centre, units = centre_and_unit(x)
        unit = units.max() * math.sqrt(np.mean((units / units.max()) ** 2))
        step = float(rounding_steps(x).max() / unit)
        return [SphericalPart(self, columns, centre, np.full(len(columns), unit), step)]


@dataclass
class SphericalPart(RealPart):
    """Hyperparameters: sigma_x, sigma_a, and where the data's zero lies in each column."""

    step: float

    @property
    def n_statistics(self) -> int:
        return 3 * self.width

    def hyperparameters(self) -> list[Hyper]:
        origin = -self.centre / self.unit
        given = (self.likelihood.sigma_x, self.likelihood.sigma_a)
        sigma_x, sigma_a = (None if sigma is None else sigma / self.unit[0] for sigma in given)
        floor = max(1e-4, self.step / math.sqrt(12))
        noise = fixed_or_log_normal(sigma_x, max(0.5, 2 * floor), 1.5, floor=floor)
        return [
            noise if sigma_x else noise._replace(value=max(FIRST_VARIANCE**0.5, 2 * floor)),
            fixed_or_log_normal(sigma_a, math.sqrt(1 + np.mean(origin**2)), 1.0),
            *map(Hyper, origin),
        ]

    def named(self, hyper: Floats) -> dict[str, Any]:
        return {"sigma_x": hyper[0] * self.unit[0], "sigma_a": hyper[1] * self.unit[0]}

    def _posterior(self, c: Components) -> tuple[Floats, Floats]:
        kappa = (c.hyper[0] / c.hyper[1]) ** 2
        weight = c.stats[:, ::3] + kappa
        return (c.stats[:, 1::3] + kappa * c.hyper[2:]) / weight, weight

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        mean, weight = self._posterior(c)
        return draw_column_natural(rng, mean, weight, np.full(mean.shape, c.hyper[0] ** 2))

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        mean, weight = self._posterior(c)
        return mean[k], c.hyper[0] ** 2 * (1 + 1 / weight[k])

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        mean, variance = self.moments(c, x, k)
        return rng.normal(mean, np.sqrt(variance))


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, _: Floats
) -> Simd:
    """N(posterior mean, sigma_x^2 (1 + 1/(kappa + n))), with kappa = sigma_x^2/sigma_a^2."""
    noise, kappa = 2 * hyper[b.hyper] ** 2, (hyper[b.hyper] / hyper[b.hyper + 1]) ** 2
    result = spread(0.0)
    for j in range(b.width):
        x, at = rows.x[i, b.first + j], b.stats + 3 * j
        if not math.isnan(x):
            weight = load(table, at) - holds_row + kappa
            gap = (
                x - (load(table, at + 1) - holds_row * x + kappa * hyper[b.hyper + 2 + j]) / weight
            )
            precision = weight / (noise * (weight + 1.0))
            result += 0.5 * log(precision) - gap * gap * precision
    return result


@subroutine
def log_marginal(b: Block, hyper: Floats, table: Floats, first: int, last: int, _: Floats) -> Simd:
    noise, kappa = 2 * hyper[b.hyper] ** 2, (hyper[b.hyper] / hyper[b.hyper + 1]) ** 2
    result = spread(0.0)
    for j in range(first, last):
        n, sums = load(table, b.stats + 3 * j), load(table, b.stats + 3 * j + 1)
        mean = sums / maximum(n, 1.0)
        gap, shrink = mean - hyper[b.hyper + 2 + j], kappa / (n + kappa)
        squares = load(table, b.stats + 3 * j + 2) - sums * mean + n * shrink * gap * gap
        result += 0.5 * (log(shrink) - n * math.log(noise)) - squares / noise
    return result


KERNELS = Kernels(
    emit_column_moments, score, log_marginal, cache=None, fill_gaps=None, redraw_cells=None
)
