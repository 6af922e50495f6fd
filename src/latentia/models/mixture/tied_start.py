"""For a start: clusters that have nearly one covariance, which the chain's own moves do not find.

In many columns, a cluster with a covariance of its own costs so much that small ones merge at once,
whatever their means. The shared covariance then spans the gaps between them, and no split is seen.
So a mixture with one covariance is fitted by EM, and the chain moves to it if it is more probable.
"""

import numpy as np

from latentia.likelihoods.gaussian import GaussianPart
from latentia.likelihoods.latent_gaussian import JointPart
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Block, Floats, Part
from latentia.likelihoods.tied_mixture import MAX_CLUSTERS, RIDGE, tied_mixture
from latentia.models.mixture.collapsed import CollapsedChain
from latentia.models.mixture.gibbs import Labels
from latentia.models.mixture.ordered_moves import ordered_part
from latentia.models.mixture.restaurant import Restaurant, count_statistics

# With fewer columns, a covariance costs little and the chain's own splits suffice.
WIDE: dict[type[Part], int] = {JointPart: 9, GaussianPart: 12}
HYPER_ROUNDS = 3  # in which a classic Gaussian's prior follows the new clusters
DOF_OVER_COLUMNS = 2.0 ** np.arange(8)


def wide_parts(layout: Layout) -> list[tuple[Part, Block]]:
    """Those with a full covariance of many columns."""
    each = (
        (ordered_part(part) or part, b) for part, b in zip(layout.parts, layout.blocks, strict=True)
    )
    return [(p, b) for p, b in each if type(p) in WIDE and p.width >= WIDE[type(p)]]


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
        labels = tied_mixture(chain.rng, z, r.model.n_components or MAX_CLUSTERS).astype(np.int32)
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
