"""A quick mixture of normals with one covariance, by EM, for choosing a likelihood or a start."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.compute.simd import WIDTH
from latentia.likelihoods.protocol import Floats, Ints
from latentia.models.mixture.chain.snapshot import normalise

MAX_ROWS, MAX_CLUSTERS = 2000, 32
K_MEANS_STEPS, EM_STEPS, LAST_EM_STEPS = 5, 2, 8
MEAN_PRECISION = 0.12  # of a mean's prior, as a share of the rows', summed over the columns
RIDGE = 1e-4  # in standard units


def _k_means(rng: Generator, z: Floats, k: int) -> Floats:
    """(rows, clusters) of memberships."""
    means = z[rng.choice(len(z), k, replace=False)]
    for _ in range(K_MEANS_STEPS):
        labels = (z @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)
        members = 1.0 * (labels[:, None] == np.unique(labels))
        means = members.T @ z / members.sum(axis=0)[:, None]
    return members


class Tied(NamedTuple):
    """Normals with one covariance."""

    sizes: Floats
    means: Floats
    covariance: Floats
    slopes: Floats  # (columns, clusters): the precision times each mean

    @classmethod
    def of(cls, z: Floats, products: Floats, members: Floats) -> "Tied":
        sizes, sums = np.einsum("ik->k", members), members.T @ z
        sizes, sums = sizes[sizes > 0.5], sums[sizes > 0.5]
        means = sums / sizes[:, None]
        covariance = (products - sums.T @ means) / len(z)
        return cls(sizes, means, covariance, np.linalg.solve(covariance, means.T))

    def memberships(self, z: Floats) -> tuple[Floats, Floats]:
        """(rows, clusters) of probabilities, and log densities less what all clusters share."""
        k, squares = len(self.sizes), (self.means.T * self.slopes).sum(axis=0)
        lanes = np.zeros((len(self.slopes) + 2, k + -k % WIDTH))
        lanes[:, :k] = np.vstack([self.slopes, -squares / 2, self.sizes / self.sizes.sum()])
        fits, log_mass = z @ lanes[:-2], np.empty(len(z))
        fits += lanes[-2]
        normalise(fits.reshape(len(z), -1, WIDTH), lanes[-1].reshape(-1, WIDTH), log_mass)
        return fits[:, :k], log_mass


def _em(z: Floats, products: Floats, members: Floats, steps: int) -> tuple[Floats, float, Floats]:
    """The new memberships, the log likelihood less a constant, and the means' squared distances."""
    for _ in range(steps):
        members, log_mass = (tied := Tied.of(z, products, members)).memberships(z)
    squares = np.trace(np.linalg.solve(tied.covariance, products))
    log_det, inner = np.linalg.slogdet(tied.covariance)[1], tied.means @ tied.slopes
    fit = log_mass.sum() - (squares + len(z) * log_det) / 2
    return members, fit, np.add.outer(np.diag(inner), np.diag(inner)) - 2 * inner


def leading_scores(values: Floats) -> Floats:
    """Scores on the principal components that vary more than one standardised column does."""
    z = np.nan_to_num(values - np.nanmean(values, axis=0))
    u, s, _ = np.linalg.svd(z / (z.std(axis=0) + RIDGE), full_matrices=False)
    return (u * s)[:, : max(1, int((s**2 > len(z)).sum()))]


def tied_mixture(rng: Generator, every: Floats, most: int = MAX_CLUSTERS) -> Ints:
    """From too many clusters down to one, by Ward's merges and EM; the best by its evidence."""
    every = (every - every.mean(axis=0)) / (every.std(axis=0) + RIDGE)
    z = every[rng.permutation(len(every))[:MAX_ROWS]]
    n, d = z.shape
    products = z.T @ z + n * RIDGE * np.eye(d)
    members, best = _k_means(rng, z, min(math.isqrt(n), MAX_CLUSTERS)), (-np.inf, np.ones((n, 1)))
    while True:
        members, fit, distances = _em(z, products, members, EM_STEPS)
        sizes = np.einsum("ik->k", members) + 1e-9
        fit -= (d * np.log1p(sizes * d / MEAN_PRECISION) + np.log(n)).sum() / 2
        if len(sizes) <= most and fit > best[0]:
            best = fit, members.copy()
        if len(sizes) == 1:
            break
        costs = distances / np.add.outer(1 / sizes, 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        a, b = divmod(int(costs.argmin()), len(sizes))
        members[:, a], members[:, b] = members[:, a] + members[:, b], 0
    last = Tied.of(z, products, _em(z, products, best[1], LAST_EM_STEPS)[0])
    return np.unique(last.memberships(every)[0].argmax(axis=1), return_inverse=True)[1]
