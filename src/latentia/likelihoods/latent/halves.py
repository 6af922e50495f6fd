"""Proposals for annealed splits and merges. They go by the rows' latent values, and never by S."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, xlogy

from latentia.likelihoods.conjugate.gaussian import unpack
from latentia.likelihoods.latent.factors import MIN_NOISE
from latentia.likelihoods.protocol import Floats, Ints

ROUND_STEPS, FULL_STEPS = 5, 10  # of EM: at most so many with a diagonal covariance, then the rest
NEAR = 4.0  # nats for each column. Clusters that gain more by being apart are not worth a trial.


def principal_factors(covariance: Floats, n_rows: float, most: int) -> tuple[float, Floats]:
    """The noise and the (factors, columns) loadings of Tipping and Bishop's (1999) model.

    There are as many factors as BIC chooses, up to `most`.
    """
    variances, directions = np.linalg.eigh(covariance)
    variances, directions = variances[::-1].clip(MIN_NOISE), directions.T[::-1]
    d, counts = len(variances), np.arange(most + 1)
    noises = np.array([variances[q:].mean() for q in counts])
    log_dets = np.append(0, np.log(variances[:most]).cumsum()) + (d - counts) * np.log(noises)
    q = int((n_rows * log_dets + counts * (d - (counts - 1) / 2) * np.log(n_rows)).argmin())
    return noises[q], np.sqrt((variances[:q, None] - noises[q]).clip(1e-12)) * directions[:q]


class Pooled(NamedTuple):
    """Clusters as normals with one covariance."""

    sizes: Floats
    means: Floats
    scatter: Floats  # within all the clusters

    @classmethod
    def of(cls, sizes: Floats, stats: Floats, d: int) -> "Pooled":
        n_moments = d * (d + 3) // 2
        means = stats[:, :d] / stats[:, n_moments, None]
        scatter = unpack(stats[:, d:n_moments].sum(axis=0), d) - stats[:, :d].T @ means
        # The weight of d rows draws it towards its diagonal, so that it has an inverse.
        return cls(sizes, means, scatter + np.diag(np.diag(scatter) * d / sizes.sum() + 1e-9))

    def principal_factors(self, most: int) -> tuple[Floats, Floats]:
        """Each column's noise, and the loadings, in units of what no other column explains."""
        n = self.sizes.sum()
        covariance = self.scatter / max(n - len(self.sizes), 1)
        unit = np.diag(np.linalg.inv(covariance)) ** -0.5
        noise, loadings = principal_factors(covariance / np.outer(unit, unit), n, most)
        return noise * unit**2, loadings * unit

    def near_pairs(self) -> Ints:
        """(pairs, 2): the clusters whose separate means hardly pay for naming their rows."""
        inner = self.means @ np.linalg.solve(self.scatter, self.means.T)
        a, b = np.triu_indices(len(self.sizes), 1)
        first, second, both = self.sizes[a], self.sizes[b], self.sizes[a] + self.sizes[b]
        between = (inner[a, a] + inner[b, b] - 2 * inner[a, b]) * first * second / both
        names = xlogy(both, both) - xlogy(first, first) - xlogy(second, second)
        gain = self.sizes.sum() / 2 * np.log1p(between.clip(0)) - names
        return np.column_stack([a, b])[gain < NEAR * len(self.scatter)]

    def log_odds_of_halves(
        self, rng: Generator, z: Floats, weights: Floats, guess: NDArray[np.bool_] | None
    ) -> Floats:
        """For the rows of one cluster, the log odds of the second of two halves, fitted by EM.

        It starts from a `guess`, or else from the line between two random rows.
        """
        z = z - np.average(z, axis=0, weights=weights)
        variances, precision = np.diag(self.scatter), np.linalg.inv(self.scatter)
        n_round, n_full = 0, 2
        if guess is None:
            i, j = rng.integers(len(z), size=2)
            guess = z @ ((z[i] - z[j]) / variances) > 0
            n_round, n_full = int(rng.integers(ROUND_STEPS + 1)), FULL_STEPS
        second, mass, n_rows = guess.astype(np.float64), weights.sum(), self.sizes.sum()
        for step in range(n_round + n_full):
            share = (weights @ second + 0.5) / (mass + 1)
            product = mass * share * (1 - share)
            gap = (weights * second) @ z / product  # between the halves' means
            if step < n_round:
                slope = gap / np.maximum(variances - product * gap**2, 1e-3 * variances)
            else:
                slope = precision @ gap
                slope /= max(1 - product * gap @ slope, 1e-3)
            distances = n_rows * (z @ slope - (0.5 - share) * gap @ slope)
            second = expit(log_odds := weights * distances + np.log(share / (1 - share)))
        return log_odds
