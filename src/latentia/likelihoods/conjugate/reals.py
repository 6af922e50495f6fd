"""What the Gaussian likelihoods share: standardised columns, and their default priors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import subroutine
from latentia.data import tables
from latentia.likelihoods.protocol import (
    EXPONENTIAL,
    NORMAL,
    Block,
    Floats,
    Hyper,
    Ints,
    Part,
    Rows,
    fixed_or_log_normal,
    per_column,
)

# Places in the hyperparameter vector of a normal-inverse-Wishart prior. The mean follows, then S.
# The scale is S itself if it is fixed, and dof * S if it is learned.
KAPPA, SPARE_DOF, LEARNS_SCALE, MEAN = range(4)

MIN_VARIANCE = 1e-8  # of a learned S, as a share of the column's variance
FIRST_VARIANCE = 0.002  # chains widen a narrow start, but a wide one can hide tight clusters
MIN_MOMENT_DOF = 3.0  # a t with fewer has no variance to report


def centre_and_unit(x: Floats) -> tuple[Floats, Floats]:
    centre, size = np.nanmean(x, axis=0), np.nanmax(np.abs(x), axis=0)
    size = np.where(size > 0, size, 1.0)
    spread = np.nanstd(x / size, axis=0) * size
    return centre, np.where(spread > 1e-14 * size, spread, size)


def rounding_steps(x: Floats) -> Floats:
    """The least gap between values in each column that has many ties, and otherwise 0."""
    steps = np.zeros(x.shape[1])
    for j, column in enumerate(x.T):
        seen = column[~np.isnan(column)]
        gaps = np.diff(np.sort(seen))
        if 1 < 1 + np.count_nonzero(gaps) <= 0.75 * len(seen):
            steps[j] = gaps[gaps > 0].min()
    return steps


@dataclass
class RealPart(Part):
    """Columns in standard units. Fixed hyperparameters and densities are converted exactly."""

    centre: Floats
    unit: Floats

    def encode(self, table: tables.Table) -> Floats:
        x = tables.numbers(table, self.columns)
        far = np.abs(x - self.centre) > 1e50 * self.unit
        tables.refuse_cells(table, self.columns, x, far, "that is too far from the fitted data")
        x -= self.centre
        x /= self.unit
        return x

    def in_units(self, means: Floats) -> Floats:
        return means * self.unit + self.centre

    def decode(self, x: Floats) -> list[Any]:
        return list(self.in_units(x).T)

    def estimates(self, mean: Floats, variance: Floats) -> tuple[list[Any], Floats]:
        return self.decode(mean), np.sqrt(variance) * self.unit

    def log_base(self, x: Floats) -> Floats:
        return np.einsum("ij,j->i", ~np.isnan(x), -np.log(self.unit * math.sqrt(math.pi)))


@dataclass
class WishartPart(RealPart):
    """A normal-inverse-Wishart prior, on all columns together or on each alone."""

    steps: Floats  # of rounding, in standard units

    def _prior(self, order: int, per_sweep: float) -> list[Hyper]:
        """The vector up to S. `order` columns share a covariance: dof = spare + order - 1."""
        given, name = self.likelihood, type(self.likelihood).__name__
        spare = None if given.dof is None else given.dof - order + 1
        means = [
            Hyper(0.0, NORMAL, column=j, rate=per_sweep / self.width) for j in range(self.width)
        ]
        if given.mean is not None:
            mean = per_column(f"{name}'s mean", given.mean, self.width, positive=False)
            means = [Hyper(m) for m in (mean - self.centre) / self.unit]
        return [
            fixed_or_log_normal(given.kappa, 0.1, 2.0),
            fixed_or_log_normal(spare, order + 2.0, 1.5, floor=1.0),
            Hyper(given.scale is None),
            *means,
        ]

    def _learned_variance(self, j: int, per_sweep: float) -> Hyper:
        floor = max(MIN_VARIANCE, self.steps[j] ** 2 / 12)
        rate = per_sweep / self.width
        return Hyper(
            max(FIRST_VARIANCE, 2 * floor), EXPONENTIAL, 0.5, floor=floor, column=j, rate=rate
        )

    def _named(self, hyper: Floats, order: int, variances: Floats) -> dict[str, Any]:
        dof = hyper[SPARE_DOF] + order - 1
        named = {"kappa": hyper[KAPPA], "dof": dof}
        if self.likelihood.mean is None:
            named["mean"] = self.in_units(hyper[MEAN : MEAN + self.width])
        if self.likelihood.scale is None:
            named["scale"] = dof * variances * self.unit**2
        return named


def t_variance(squared_scale: Floats, dof: Floats) -> Floats:
    dof = np.maximum(dof, MIN_MOMENT_DOF)
    return squared_scale * dof / (dof - 2)


def draw_column_natural(
    rng: Generator, mean: Floats, weight: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """Draw mu ~ N(mean, variance/weight), and pair it with the statistics (1, x, x^2)."""
    mu = mean + np.sqrt(variance / weight) * rng.standard_normal(mean.shape)
    terms = [-(np.log(2 * variance) + mu**2 / variance) / 2, mu / variance, -0.5 / variance]
    return np.stack(terms, axis=2).reshape(len(mean), -1), np.zeros(len(mean))


@subroutine
def emit_column_moments(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    """(1, x, x^2) for each observed column."""
    for j in range(b.width):
        x, at = rows.x[i, b.first + j], b.stats + 3 * j
        if not math.isnan(x):
            index[n], value[n] = at, 1.0
            index[n + 1], value[n + 1] = at + 1, x
            index[n + 2], value[n + 2] = at + 2, x * x
            n += 3
    return n
