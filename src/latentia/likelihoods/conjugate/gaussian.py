"""Correlated reals. Statistics: the sums of x_a, then of x_a x_b for b <= a."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.compute.simd import WIDTH
from latentia.core.memory import require_memory
from latentia.core.options import bad_option
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.conjugate.reals import (
    KAPPA,
    LEARNS_SCALE,
    MEAN,
    SPARE_DOF,
    WishartPart,
    centre_and_unit,
    rounding_steps,
    t_variance,
)
from latentia.likelihoods.protocol import (
    Components,
    Floats,
    Hyper,
    Ints,
    Likelihood,
    Part,
    per_column,
)

COARSE_STEP = 0.1  # in standard deviations: coarser values are treated as intervals
BATCH_CELLS = 2**22
WIDE = 12  # columns. With fewer, a covariance costs little and the chain's splits suffice.


@dataclass(frozen=True, repr=False, eq=False)
class Gaussian(Likelihood):
    """Real numbers that are multivariate normal, with a full covariance for each cluster.

    A cluster's covariance is InverseWishart(dof, scale), and its mean is N(mean, covariance/kappa).

    Parameters
    ----------
    mean : float or array-like of shape (n_columns,), optional
        The prior mean of the clusters' means, in the data's units. It is learned by default.
    kappa : float, optional
        The weight of `mean`, as a number of prior rows. It is learned by default.
    dof : float, optional
        The degrees of freedom of the prior on the covariances, which must exceed n_columns - 1. It
        is learned by default.
    scale : float or array-like of shape (n_columns,) or (n_columns, n_columns), optional
        The scale matrix of the prior on the covariances, in the data's units squared. A number or a
        vector gives its diagonal. By default a diagonal matrix is learned.
    """

    mean: Any = None
    kappa: float | None = None
    dof: float | None = None
    scale: Any = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("kappa", "dof")
        d = len(columns)
        if self.dof is not None and self.dof <= d - 1:
            raise bad_option("Gaussian's dof", f"above {d - 1} for {d} columns", self.dof)
        require_memory(1200.0 * WIDTH * d * d, f"a full covariance of {d:,} columns")
        x = typed.numbers(columns)
        centre, unit = centre_and_unit(x)
        return [GaussianPart(self, columns, centre, unit, rounding_steps(x) / unit)]


def _scale_matrix(scale: Any, d: int) -> Floats:
    if np.asarray(scale, dtype=object).ndim < 2:
        return np.diag(per_column("Gaussian's scale", scale, d, positive=True))
    matrix = np.array(
        [per_column("A row of Gaussian's scale", r, d, positive=False) for r in scale]
    )
    if np.shape(scale) != (d, d):
        raise bad_option("Gaussian's scale", f"of shape {(d, d)}", np.shape(scale))
    root = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    scaled = matrix / np.outer(root, root)
    if not np.allclose(scaled, scaled.T) or np.linalg.eigvalsh(scaled)[0] <= 1e-12:
        raise bad_option("Gaussian's scale", "symmetric and positive definite", matrix.tolist())
    return matrix


def _inverse_root(matrices: Floats) -> Floats:
    """R with R R' = the inverse, even where rounding has left a matrix singular."""
    root = np.sqrt(np.einsum("...aa->...a", matrices))
    correlations = matrices / (root[..., None] * root[..., None, :])
    with suppress(np.linalg.LinAlgError):  # three times as fast
        inverse = np.linalg.inv(np.linalg.cholesky(correlations))
        if (np.abs(inverse) < 1e6).all():
            return inverse.swapaxes(-1, -2) / root[..., None]
    values, vectors = np.linalg.eigh(correlations)
    return vectors / np.sqrt(np.maximum(values, 1e-15))[..., None, :] / root[..., None]


@dataclass
class GaussianPart(WishartPart):
    fills_gaps = True

    @property
    def n_statistics(self) -> int:
        return self.width * (self.width + 3) // 2

    @property
    def n_cached(self) -> int:
        return self.n_statistics + 3

    @property
    def n_scratch(self) -> int:
        return 2 * (self.width + 2) ** 2

    @property
    def rounding(self) -> Floats:
        return self.steps * (self.steps > COARSE_STEP) * (self.likelihood.scale is None)

    @property
    def n_wide(self) -> int:
        return self.width if self.width >= WIDE else 0

    def hyperparameters(self) -> list[Hyper]:
        """S is packed by rows. Each update factorises every cluster, so few run in a sweep."""
        d, pairs = self.width, [(a, b) for a in range(self.width) for b in range(a + 1)]
        if self.likelihood.scale is None:
            scale = [self._learned_variance(a, 8) if a == b else Hyper(0.0) for a, b in pairs]
        else:
            matrix = _scale_matrix(self.likelihood.scale, d) / np.outer(self.unit, self.unit)
            scale = [Hyper(matrix[pair]) for pair in pairs]
        return [*self._prior(order=d, per_sweep=2), *scale]

    def named(self, hyper: Floats) -> dict[str, Any]:
        a = np.arange(self.width)
        return self._named(hyper, self.width, hyper[MEAN + self.width + a * (a + 3) // 2])

    def _posterior(self, c: Components) -> "Posterior":
        return Posterior.of(self.width, c, c.sizes)

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        """Bartlett's decomposition gives a root of the precision, L L'; then w = L' mu."""
        d, (mean, kappa, spare, root) = self.width, self._posterior(c)
        bartlett = np.tril(rng.standard_normal(root.shape), -1)
        chi = np.sqrt(rng.chisquare(spare[:, None] + np.arange(d)[::-1]))
        root = root @ (bartlett + chi[:, :, None] * np.eye(d))
        w = np.einsum("kab,ka->kb", root, mean)
        w += rng.standard_normal(mean.shape) / np.sqrt(kappa)[:, None]
        a, b = packed_pairs(d)
        squares = -(root @ root.transpose(0, 2, 1))[:, a, b] / (1 + (a == b))
        constant = np.linalg.slogdet(root)[1] - (w**2).sum(axis=1) / 2 - d * np.log(2) / 2
        return np.hstack([np.einsum("kab,kb->ka", root, w), squares]), constant

    def update_special(self, rng: Generator, c: Components) -> None:
        """A Gibbs step for the whole of the prior's mean, which slices move too slowly."""
        if self.likelihood.mean is None:
            d, eta = self.width, c.hyper[KAPPA] * self.draw_natural(rng, c)[0].sum(axis=0)
            root = _inverse_root(np.eye(d) - (1 + np.eye(d)) * unpack(eta[d:], d))
            c.hyper[MEAN : MEAN + d] = root @ (root.T @ eta[:d] + rng.standard_normal(d))

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        means, variances = np.zeros(x.shape), np.zeros(x.shape)
        for t in self._posterior(c).conditionals(x, k):
            means[t.cells], variances[t.cells] = t.mean, t.variance(1.0)
        return means, variances

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        drawn = np.zeros(x.shape)
        for t in self._posterior(c).conditionals(x, k):
            drawn[t.cells] = t.draw(rng, 1.0)
        return drawn


def unpack(packed: Floats, d: int) -> Floats:
    return packed[..., _places(d)]


@cache
def packed_pairs(d: int) -> tuple[Ints, ...]:
    """The row and column of each entry of a packed matrix."""
    return np.tril_indices(d)


@cache
def _places(d: int) -> Ints:
    high = np.maximum.outer(np.arange(d), np.arange(d))
    return high * (high + 1) // 2 + np.minimum.outer(np.arange(d), np.arange(d))


class Conditional(NamedTuple):
    """The Student t of some rows' gaps. A row's covariance is its cluster's times `inflation`."""

    cells: tuple[Ints, Ints]
    mean: Floats
    root: Floats
    dof: Floats
    per_kappa: Floats
    distance: Floats  # of the cells that were seen

    def _size(self, inflation: Any) -> Floats:
        return (inflation + self.per_kappa + self.distance) / self.dof

    def variance(self, inflation: Any) -> Floats:
        return t_variance((self.root**2).sum(axis=2) * self._size(inflation), self.dof)

    def draw(self, rng: Generator, inflation: Any) -> Floats:
        noise = np.einsum("nab,nb->na", self.root, rng.standard_normal(self.mean.shape))
        chi = np.maximum(rng.chisquare(self.dof), 1e-200) / self.dof
        return self.mean + noise * np.sqrt(self._size(inflation) / chi)


class Posterior(NamedTuple):
    """Of some clusters' means and covariances."""

    mean: Floats
    kappa: Floats
    spare: Floats  # dof - d + 1
    root: Floats  # of the inverse scale

    @classmethod
    def of(cls, d: int, c: Components, weights: Floats) -> "Posterior":
        """`weights` are the sums of each cluster's rows' weights."""
        n, kappa, n_pairs = weights[:, None], c.hyper[KAPPA], d * (d + 1) // 2
        sums, prior_mean = c.stats[:, :d], c.hyper[MEAN : MEAN + d]
        mean = sums / np.maximum(n, 1e-3)
        gap = (mean - prior_mean) * np.sqrt(n * kappa / (n + kappa))
        factor = c.hyper[SPARE_DOF] + d - 1 if c.hyper[LEARNS_SCALE] else 1.0
        scale = unpack(c.stats[:, d : d + n_pairs], d) - sums[:, :, None] * mean[:, None]
        np.einsum("kaa->ka", scale).clip(0, out=np.einsum("kaa->ka", scale))
        scale += factor * unpack(c.hyper[MEAN + d :], d) + gap[:, :, None] * gap[:, None]
        centre = (sums + kappa * prior_mean) / (n + kappa)
        return cls(centre, weights + kappa, c.sizes + c.hyper[SPARE_DOF], _inverse_root(scale))

    def conditionals(self, x: Floats, k: Ints) -> Iterator[Conditional]:
        """For batches of rows with equally many gaps, where row r is in cluster k[r]."""
        precision, gaps = self.root @ self.root.transpose(0, 2, 1), np.isnan(x)
        n_gaps, d = gaps.sum(axis=1), x.shape[1]
        for m in np.unique(n_gaps[n_gaps > 0]):
            alike = np.flatnonzero(n_gaps == m)
            for rows in np.array_split(alike, 1 + len(alike) * d**2 // BATCH_CELLS):
                ks, at = k[rows], np.nonzero(gaps[rows])[1].reshape(-1, m)
                r = np.nan_to_num(x[rows] - self.mean[ks])
                pull = np.einsum("nab,nb->na", precision[ks], r)
                inner = _inverse_root(precision[ks[:, None, None], at[:, :, None], at[:, None]])
                u = np.einsum("nab,na->nb", inner, np.take_along_axis(pull, at, axis=1))
                distance = np.maximum((r * pull).sum(axis=1) - (u**2).sum(axis=1), 0)[:, None]
                centre = self.mean[ks[:, None], at] - np.einsum("nab,nb->na", inner, u)
                dof, per_kappa = self.spare[ks, None] + d - m, 1 / self.kappa[ks, None]
                yield Conditional((rows[:, None], at), centre, inner, dof, per_kappa, distance)
