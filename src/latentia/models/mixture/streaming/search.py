"""A start from which clusters that share a covariance can change.

That covariance takes the gap between two merged clusters for one of its dimensions, so a split is
refused long after the rows have come to favour it. Merging is easier. So every cluster is halved,
and the chain is left to merge what it must. None of this need be exact: the particles are drawn
afterwards, at fixed hyperparameters.
"""

import numpy as np
from numpy.random import Generator

from latentia.likelihoods.conjugate.gaussian import unpack
from latentia.likelihoods.conjugate.reals import SPARE_DOF
from latentia.likelihoods.latent import factors
from latentia.likelihoods.latent.halves import principal_factors
from latentia.likelihoods.latent.joint import JointPart
from latentia.likelihoods.protocol import Components
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import count_statistics

MIN_HALVED = 20  # rows
SETTLING = 10  # rounds in which the hyperparameters follow the halves


def _catch_up(rng: Generator, part: JointPart, c: Components) -> None:
    hyper, stats = c.hyper[part.sides.n_hyper :], c.stats[:, part.sides.n_statistics :]
    d, n_free = part.width, c.sizes.sum() - len(c.sizes)
    if n_free <= d:
        return
    sums, (products, masses) = stats[:, :d], np.split(stats[:, d:], [d * (d + 1) // 2], axis=1)
    covariance = (unpack(products.sum(axis=0), d) - sums.T @ (sums / masses[:, :1])) / n_free
    f = part.factors_in(hyper, len(c.sizes))
    # Unlike `Pooled`, this shrinks nothing: smooth curves differ most in their faintest factors.
    loadings = principal_factors(covariance, n_free, len(f.loadings))[1]
    if len(loadings) > f.n_used[0]:
        f.n_used[0], f.loadings[: len(loadings)] = len(loadings), loadings
        f.noise[:] = (covariance.diagonal() - (loadings**2).sum(axis=0)).clip(2 * factors.MIN_NOISE)
        hyper[SPARE_DOF] = max(hyper[SPARE_DOF], part.dof_prior.median)
        factors.update(rng, f, c.sizes, stats)


def catch_up_factors(chain: CollapsedChain) -> None:
    """Give the shared covariance at once any factors that it lacks.

    A chain takes hundreds of sweeps to grow a dozen. Until then every cluster pays for all the
    correlations by itself, which is too much for a new one.
    """
    r, layout = chain.restaurant, chain.layout
    each = layout.components(r.clusters.hyper, r.stats[r.sizes > 0])
    for part, components in zip(layout.parts, each, strict=True):
        if isinstance(part, JointPart) and not part.has_thresholds:  # whose noise is fixed
            _catch_up(chain.rng, part, components)


def halve_clusters(chain: CollapsedChain) -> None:
    """Divide each cluster where it divides best, and fit the hyperparameters to the halves."""
    r, part = chain.restaurant, next(iter(chain.regroupings.values()))
    stats, n_slots = r.stats[r.sizes > 0], len(r.sizes)
    for k in np.flatnonzero(r.sizes >= MIN_HALVED).tolist():
        members = np.flatnonzero(chain.labels == k)
        log_odds = part.log_odds_of_halves(chain.rng, stats, chain.rows, members, None)
        chain.labels[members[log_odds > 0]], n_slots = n_slots, n_slots + 1
    r.set_stats(count_statistics(chain.layout, chain.rows, chain.labels, n_slots))
    catch_up_factors(chain)
    for _ in range(SETTLING):
        chain.update_given_labels()
