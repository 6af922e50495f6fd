"""For a start: clusters that have nearly one covariance, which the chain's own moves do not find.

In many columns, a cluster with a covariance of its own costs so much that small ones merge at once,
whatever their means. The shared covariance then spans the gaps between them, and no split is seen.
So a mixture with one covariance is fitted by EM, and the chain moves to it if it is more probable.
"""

import numpy as np

from latentia.likelihoods.protocol import SIZE, Floats, Labels
from latentia.models.mixture.chain.annealed import MIN_ROWS, AnnealedMoves
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import Restaurant, count_statistics
from latentia.models.mixture.chain.tied_mixture import MAX_CLUSTERS, tied_mixture

HYPER_ROUNDS = 3  # in which the prior follows the new clusters


def _try_with_factors(moves: AnnealedMoves, labels: Labels, stats: Floats) -> None:
    """More clusters may need many more factors, which grow too slowly for one move to see it.

    So the chain first takes them, and then tries to move back.
    """
    before = moves.labels, moves.stats
    if len(stats) <= (moves.stats[:, SIZE] >= MIN_ROWS).sum():
        moves.move_to(labels, stats, 0.0, is_exact=False)
        return
    moves.move_to(labels, stats, np.inf, is_exact=False)
    moves.adapt()
    moves.move_to(*before, 0.0, is_exact=False)


def try_tied_clusters(chain: CollapsedChain) -> None:
    """Both states are judged with the chain's latent values and weights, which favour its own."""
    for p, (part, b) in enumerate(zip(chain.layout.parts, chain.layout.blocks, strict=True)):
        if not part.n_wide:
            continue
        if p in chain.regroupings:  # factors are born too slowly to keep up with merging clusters
            chain.annealed(chain.regroupings[p]).adapt()
        r, x = chain.restaurant, chain.rows.x[:, b.first :]
        most = r.model.n_components or MAX_CLUSTERS
        labels = tied_mixture(chain.rng, x[:, : part.n_wide], most).astype(np.int32)
        if not labels.any():
            continue
        stats = count_statistics(chain.layout, chain.rows, labels, int(labels.max()) + 1)
        if p in chain.regroupings:
            _try_with_factors(chain.annealed(chain.regroupings[p]), labels, stats)
            continue
        tied = Restaurant(r.model, r.seating.alpha, r.learned, stats)
        for _ in range(HYPER_ROUNDS):
            tied.update_hyperparameters(chain.rng)
        if tied.draw(labels, 0.0, False).log_joint > r.draw(chain.labels, 0.0, False).log_joint:
            chain.restaurant, chain.labels[:] = tied, labels
