"""Correlated noise for a filter, which takes each row as a few scores with independent noise.

The batch model's pilot search finds the subspace and the noise's covariance in it. Some directions
from outside the subspace are added, so that a feature which no earlier row had can still be seen.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from latentia.inference.summaries import spaced_indices
from latentia.models.features.correlated.noise import settle_noise
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.units import measure

PILOT_ROWS = 1000
LEAST_ROWS = 8  # fewer cannot tell correlated noise from plain noise
OUTER_DIRECTIONS = 32


def _product(rows: Matrix, matrix: Matrix) -> Matrix:
    """rows @ matrix.T, in which a row's rounding does not depend on the other rows."""
    return np.einsum("nd,kd->nk", rows, matrix)


class Whitening(NamedTuple):
    """An affine map from rows, in the filter's units, to scores."""

    mean: Vector  # (columns,)
    noise: Vector  # (columns,): the standard deviation of the plain noise in each
    basis: Matrix  # (scores, columns): orthonormal rows, for cells over their noise
    variances: Vector  # (scores,): of the cells along each direction of the basis
    inverse_root: Matrix  # (scores, scores): it makes the noise along the basis independent
    sigma_x: float  # the size of the scores' noise, which gives them a root mean square of about 1
    loadings: Matrix  # (dimensions, columns)
    n_rows: int  # that it was estimated from

    @classmethod
    def estimate(cls, x: Matrix, *, is_table: bool, offset: bool) -> Self | None:
        """From these rows, in which NaN is missing. None if they are too few, or all alike."""
        x = x[spaced_indices(len(x), PILOT_ROWS)]
        x[:, np.isnan(x).all(axis=0)] = 0.0
        units = measure(x, offset)
        if len(x) < LEAST_ROWS or not units.spreads.any():
            return None
        units, prior = settle_noise(x, units, is_table=is_table, offset=offset, n_levels=1)
        inner, sigma = prior.subspace.basis.astype(np.float64), prior.subspace.sigma
        count, width = inner.shape
        outer = np.random.default_rng(0).normal(size=(min(OUTER_DIRECTIONS, width - count), width))
        basis = np.vstack([inner, np.linalg.qr(np.vstack([inner, outer]).T)[0].T[count:]])
        covariance, variances = np.eye(len(basis)), np.ones(len(basis))
        covariance[:count, :count] = prior.covariance() / sigma**2
        variances[:count] = np.maximum(prior.subspace.variances / sigma**2, 1.0)
        inverse_root = np.linalg.inv(np.linalg.cholesky(covariance))
        sigma_x = np.mean(np.square(inverse_root) @ variances).clip(min=1.0) ** -0.5
        _, lengths, directions = np.linalg.svd(prior.clear_loadings(), full_matrices=False)
        loadings = lengths[:, None] * directions @ inner * units.steps
        spread = basis, variances, inverse_root, float(sigma_x), loadings
        return cls(units.centre, sigma * units.steps, *spread, len(x))

    @property
    def typical_noise(self) -> float:
        return math.exp(np.log(self.noise).mean())

    def _filled(self, rows: Matrix) -> Matrix:
        """The cells over their noise. A gap gets its mean, as if the rows were normal."""
        x = (rows - self.mean) / self.noise
        if not np.isnan(x).any():
            return x
        signal = (np.sqrt(self.variances - 1)[:, None] * self.basis)[self.variances > 1]
        for row in x:
            if (gaps := np.isnan(row)).any():
                part = signal[:, ~gaps]
                scores = np.linalg.solve(part @ part.T + np.eye(len(part)), part @ row[~gaps])
                row[gaps] = scores @ signal[:, gaps]
        return x

    def scores(self, rows: Matrix) -> Matrix:
        return self.sigma_x * _product(_product(self._filled(rows), self.basis), self.inverse_root)

    def along_basis(self, scores: Matrix) -> Matrix:
        """The scores as they were before their noise was made independent."""
        return np.linalg.solve(self.inverse_root, scores.T).T / self.sigma_x

    def changes(self, scores: Matrix) -> Matrix:
        """What these scores add to the cells, as a feature's image does."""
        return self.along_basis(scores) @ self.basis * self.noise

    def surprise(self, rows: Matrix) -> Vector:
        """The rows' surprise less that of their scores. What the scores leave is plain noise."""
        x, seen = self._filled(rows), ~np.isnan(rows)
        left = np.square(x).sum(axis=1) - np.square(_product(x, self.basis)).sum(axis=1)
        n_left = seen.sum(axis=1) - len(self.basis)
        log_volume = (seen * np.log(self.noise)).sum(axis=1)
        log_volume -= np.log(self.sigma_x * self.inverse_root.diagonal()).sum()
        return log_volume + (left + n_left * math.log(2 * math.pi)) / 2


def cell_images(whitening: Whitening | None, images: Matrix, offset: bool) -> Matrix:
    """A particle's images in the filter's units. With `offset`, the first is the background."""
    if whitening is None:
        return images
    images = whitening.changes(images)
    images[: int(offset)] += whitening.mean
    return images
