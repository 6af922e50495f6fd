"""For a start: a rival with more or fewer clusters, judged on rows that neither has seen."""

import numpy as np

from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.chain.collapsed import MIN_SPLIT, CollapsedChain
from latentia.models.mixture.chain.first_state import ADAPTING_SWEEPS
from latentia.models.mixture.chain.settling import STAGES, settle
from latentia.models.mixture.chain.snapshot import Snapshot, log_mass_of
from latentia.models.mixture.chain.tied_mixture import MAX_CLUSTERS, leading_scores, tied_mixture

CLEAR_GAIN = 2.0  # standard errors


def _log_densities(chain: CollapsedChain, rows: Rows) -> Floats:
    r = chain.restaurant
    stats = r.stats[r.sizes > 0]
    snapshot = Snapshot.of(stats, r.learned, r.seating, np.arange(len(stats)), 1.0)
    return log_mass_of(chain.layout, [snapshot], rows)


def _better_of(
    chain: CollapsedChain, labels: Ints, held_out: Rows, margin: float
) -> CollapsedChain:
    """Settle a rival from these labels.

    The one with more clusters must predict better by `margin` standard errors.
    """
    state = chain.state() | {"labels": labels}
    rival = CollapsedChain(chain.restaurant.model, chain.seen, state, chain.rng)
    for moves in rival.regroupings.values():
        rival.annealed(moves).adapt()
    for _ in range(ADAPTING_SWEEPS):
        rival.update_given_labels()
    settle(rival, *STAGES[1], is_still=False)
    fewer, more = sorted((rival, chain), key=lambda c: (c.restaurant.sizes >= MIN_SPLIT).sum())
    gains = _log_densities(more, held_out) - _log_densities(fewer, held_out)
    return more if gains.sum() > margin * gains.std() * len(gains) ** 0.5 else fewer


def try_more_clusters(chain: CollapsedChain, held_out: Rows) -> CollapsedChain:
    """Latent values of yes/no answers can hide clusters that the answers themselves show."""
    layout, model = chain.layout, chain.restaurant.model
    answers = layout.split(layout.warped(chain.restaurant.clusters.hyper, chain.seen)[0])
    z = np.hstack([part.latent_scores(x) for part, x in answers if part.has_thresholds])
    labels = tied_mixture(chain.rng, leading_scores(z), model.n_components or MAX_CLUSTERS)
    return _better_of(chain, labels, held_out, 0.0)


def try_fewer_clusters(chain: CollapsedChain, held_out: Rows) -> CollapsedChain:
    """Clusters that overlap hardly merge once they have many rows, while splits only get easier."""
    r, parts = chain.restaurant, list(chain.layout.split(chain.rows))
    z = np.hstack([parts[p][0].latent_scores(parts[p][1]) for p in chain.regroupings])
    labels = tied_mixture(chain.rng, z, r.model.n_components or MAX_CLUSTERS)
    is_fewer = labels.max() + 1 < np.count_nonzero(r.sizes)
    return _better_of(chain, labels, held_out, CLEAR_GAIN) if is_fewer else chain
