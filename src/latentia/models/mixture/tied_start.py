"""For a start: clusters that have nearly one covariance, which the chain's own moves do not find.

In many columns, a cluster with a covariance of its own costs so much that small ones merge at once,
whatever their means. The shared covariance then spans the gaps between them, and no split is seen.
So a mixture with one covariance is fitted by EM, and the chain moves to it if it is more probable.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.likelihoods.gaussian import GaussianPart
from latentia.likelihoods.latent_gaussian import MAX_KAPPA, JointPart
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Block, Floats, Part
from latentia.models.mixture.collapsed import CollapsedChain
from latentia.models.mixture.gibbs import Labels
from latentia.models.mixture.ordered_moves import ordered_part
from latentia.models.mixture.restaurant import Restaurant, count_statistics

WIDE = 12  # columns. With fewer, a covariance costs little and the chain's own splits suffice
MAX_ROWS, MAX_CLUSTERS = 2000, 32  # that EM takes
K_MEANS_STEPS, EM_STEPS, LAST_EM_STEPS = 5, 2, 8
HYPER_ROUNDS = 3  # in which a classic Gaussian's prior follows the new clusters
RIDGE = 1e-4  # in standard units
DOF_OVER_COLUMNS = 2.0 ** np.arange(8)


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
        members = members[:, members.sum(axis=0) > 0.5]
        sizes, sums = members.sum(axis=0), members.T @ z
        means = sums / sizes[:, None]
        covariance = (products - sums.T @ means) / len(z)
        return cls(sizes, means, covariance, np.linalg.solve(covariance, means.T))

    def fits(self, z: Floats) -> Floats:
        """(rows, clusters) of log weights, less what all clusters share."""
        squares = (self.means.T * self.slopes).sum(axis=0)
        return z @ self.slopes + np.log(self.sizes / self.sizes.sum()) - squares / 2


def _em(z: Floats, products: Floats, members: Floats, steps: int) -> tuple[Floats, float, Floats]:
    """The new memberships, the log likelihood less a constant, and the means' squared distances."""
    for _ in range(steps):
        fits = (tied := Tied.of(z, products, members)).fits(z)
        odds = np.exp(fits - (top := fits.max(axis=1, keepdims=True)))
        members = odds / (totals := odds.sum(axis=1, keepdims=True))
    squares = np.trace(np.linalg.solve(tied.covariance, products))
    log_det, inner = np.linalg.slogdet(tied.covariance)[1], tied.means @ tied.slopes
    fit = (top + np.log(totals)).sum() - (squares + len(z) * log_det) / 2
    return members, fit, np.add.outer(np.diag(inner), np.diag(inner)) - 2 * inner


def tied_mixture(rng: Generator, every: Floats, most: int) -> Labels:
    """From too many clusters down to one, by Ward's merges and EM; the best by its evidence."""
    every = (every - every.mean(axis=0)) / (every.std(axis=0) + RIDGE)
    z = every[rng.permutation(len(every))[:MAX_ROWS]]
    n, d = z.shape
    products = z.T @ z + n * RIDGE * np.eye(d)
    members, best = _k_means(rng, z, min(math.isqrt(n), MAX_CLUSTERS)), (-np.inf, np.ones((n, 1)))
    while True:
        members, fit, distances = _em(z, products, members, EM_STEPS)
        sizes = members.sum(axis=0) + 1e-9
        fit -= (d * np.log1p(sizes * d / MAX_KAPPA) + np.log(n)).sum() / 2
        if len(sizes) <= most and fit > best[0]:
            best = fit, members.copy()
        if len(sizes) == 1:
            break
        costs = distances / np.add.outer(1 / sizes, 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        a, b = divmod(int(costs.argmin()), len(sizes))
        members[:, a], members[:, b] = members[:, a] + members[:, b], 0
    last = Tied.of(z, products, _em(z, products, best[1], LAST_EM_STEPS)[0])
    return np.unique(last.fits(every).argmax(axis=1), return_inverse=True)[1].astype(np.int32)


def wide_parts(layout: Layout) -> list[tuple[Part, Block]]:
    """Those with a full covariance of many columns."""
    each = (
        (ordered_part(part) or part, b) for part, b in zip(layout.parts, layout.blocks, strict=True)
    )
    return [(p, b) for p, b in each if isinstance(p, JointPart | GaussianPart) and p.width >= WIDE]


def _pooled_covariance(z: Floats, weights: Floats, labels: Labels) -> Floats:
    members = weights[:, None] * (labels[:, None] == np.arange(labels.max() + 1))
    rest = z - (members.T @ z / members.sum(axis=0)[:, None])[labels]
    return (rest.T * weights) @ rest / len(z) + RIDGE * np.eye(z.shape[1])


def _log_joint(r: Restaurant, labels: Labels) -> float:
    return r.draw(labels, 0.0, with_statistics=False).log_joint


def _tie(
    chain: CollapsedChain, tied: Restaurant, labels: Labels, part: JointPart, b: Block
) -> float:
    """Give the tied clusters their pooled covariance as S, and the best dof. Returns their gain."""
    d, x = part.width, chain.rows.x[:, b.first :]
    shared = _pooled_covariance(x[:, :d], x[:, part.at_weight], labels)

    def log_mass(r: Restaurant, own: Labels) -> float:
        """The log joint, with S taken as a mode and summed out by Laplace's method."""
        volume = part.log_volume_of_shared(r.clusters.hyper[b.hyper :], r.sizes)
        return _log_joint(r, own) + volume

    def with_dof(spare_dof: float) -> float:
        part.set_shared(tied.clusters.hyper[b.hyper :], spare_dof, shared)
        return log_mass(tied, labels)

    # A drawn S lies below its mode by half its number of entries.
    present = log_mass(chain.restaurant, chain.labels) + d * (d + 1) / 4
    return with_dof(max(d * DOF_OVER_COLUMNS, key=with_dof)) - present


def try_tied_clusters(chain: CollapsedChain) -> None:
    """Both states are judged with the chain's latent values and weights, which favour its own."""
    for part, b in wide_parts(chain.layout):
        r, z = chain.restaurant, chain.rows.x[:, b.first : b.first + part.width]
        labels = tied_mixture(chain.rng, z, r.model.n_components or MAX_CLUSTERS)
        if not labels.any():
            continue
        stats = count_statistics(chain.layout, chain.rows, labels, int(labels.max()) + 1)
        tied = Restaurant(r.model, r.seating.alpha, r.learned, stats)
        if isinstance(part, JointPart):
            gain = _tie(chain, tied, labels, part, b)
        else:
            for _ in range(HYPER_ROUNDS):
                tied.update_hyperparameters(chain.rng)
            gain = _log_joint(tied, labels) - _log_joint(r, chain.labels)
        if gain > 0:
            chain.restaurant, chain.labels[:] = tied, labels
