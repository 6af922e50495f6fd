"""For a start: clusters that have nearly one covariance, which the chain's own moves do not find.

In many columns, a cluster with a covariance of its own costs so much that small ones merge at once,
whatever their means. The shared covariance then spans the gaps between them, and no split is seen.
So a mixture with one covariance is fitted by EM, and the chain moves to it if it is more probable.
"""

import numpy as np

from latentia.likelihoods.protocol import Block, Labels, Start
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import Restaurant, count_statistics
from latentia.models.mixture.chain.tied_mixture import MAX_CLUSTERS, tied_mixture

HYPER_ROUNDS = 3  # in which the prior follows the new clusters


def _as_start(r: Restaurant, labels: Labels, b: Block) -> Start:
    def log_joint() -> float:
        return r.draw(labels, 0.0, with_statistics=False).log_joint

    return Start(labels, r.sizes, r.clusters.hyper[b.hyper :], log_joint)


def try_tied_clusters(chain: CollapsedChain) -> None:
    """Both states are judged with the chain's latent values and weights, which favour its own."""
    for part, b in zip(chain.layout.parts, chain.layout.blocks, strict=True):
        if not part.n_wide:
            continue
        r, x = chain.restaurant, chain.rows.x[:, b.first :]
        most = r.model.n_components or MAX_CLUSTERS
        labels = tied_mixture(chain.rng, x[:, : part.n_wide], most).astype(np.int32)
        if not labels.any():
            continue
        stats = count_statistics(chain.layout, chain.rows, labels, int(labels.max()) + 1)
        tied = Restaurant(r.model, r.seating.alpha, r.learned, stats)
        present, proposed = _as_start(r, chain.labels, b), _as_start(tied, labels, b)
        if (gain := part.gain_of_start(x, present, proposed)) is None:
            for _ in range(HYPER_ROUNDS):
                tied.update_hyperparameters(chain.rng)
            gain = proposed.log_joint() - present.log_joint()
        if gain > 0:
            chain.restaurant, chain.labels[:] = tied, labels
