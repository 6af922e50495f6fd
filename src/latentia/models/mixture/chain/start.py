"""Where the collapsed chain starts. These moves need not be exact."""

import numpy as np
from numpy.random import Generator

from latentia.inference.sampler import State
from latentia.likelihoods.protocol import Ints, Rows
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.first_state import first_state
from latentia.models.mixture.chain.newcomers import seat_newcomers
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.rival_starts import try_fewer_clusters, try_more_clusters
from latentia.models.mixture.chain.settling import STAGES, settle
from latentia.models.mixture.chain.tied_start import try_tied_clusters

FIRST_STAGE = 1000  # rows
STAGE_GROWTH = 4
BEFORE_TIES = (10, 2)  # as in STAGES, for a table that needs no sample
MIN_HELD_OUT, MAX_HELD_OUT = 400, 4000  # rows, by which a chain is compared with a rival


def staged_start(rng: Generator, model: MixtureModel, seen: Rows, index: int) -> State:
    """Settle on a small random sample, where moves are cheap, then on ever larger ones."""
    layout, n = model.layout, len(seen.x)

    def sample_of(size: int) -> tuple[Ints, Rows]:
        chosen = np.arange(n) if n <= size else rng.choice(n, size, replace=False)
        return chosen, seen if n <= size else layout.take(seen, chosen)

    size, stage, is_still = FIRST_STAGE, 0, False
    chosen, sample = sample_of(size)
    state = first_state(rng, model, sample, index)
    while size < n:
        chain = CollapsedChain(model, sample, state, rng)
        is_still = settle(chain, *STAGES[min(stage, len(STAGES) - 1)], is_still)
        try_tied_clusters(chain)
        if chain.regroupings and model.split_merge and n - size >= MIN_HELD_OUT:
            others = rng.permutation(np.delete(np.arange(n), chosen))[:MAX_HELD_OUT]
            if stage == 0 and layout.has_thresholds:
                chain = try_more_clusters(chain, layout.take(seen, others))
            elif stage == 1 and not is_still:
                chain = try_fewer_clusters(chain, layout.take(seen, others))
        size, stage = size * STAGE_GROWTH, stage + 1
        chosen, sample = sample_of(size)
        labels, rows, _ = seat_newcomers(rng, chain.restaurant, sample)
        state = chain.restaurant.state(labels, latent_cells.latent_values(layout, sample, rows))
    if not layout.is_wide:
        return state
    chain = CollapsedChain(model, seen, state, rng)
    if stage == 0:
        settle(chain, *BEFORE_TIES, is_still)
    try_tied_clusters(chain)
    return chain.state()
