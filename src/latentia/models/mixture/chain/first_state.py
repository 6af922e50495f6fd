"""A chain's very first state, on a sample of the rows. These moves need not be exact."""

import numpy as np
from numpy.random import Generator

from latentia.inference.sampler import State
from latentia.likelihoods.clusters import score_rows
from latentia.likelihoods.protocol import Floats, Rows
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.newcomers import seat_newcomers
from latentia.models.mixture.chain.restaurant import MixtureModel, Restaurant, count_statistics
from latentia.models.mixture.chain.tied_mixture import MAX_CLUSTERS, leading_scores, tied_mixture

SEED_SHARES = (1.0, 0.5, 1.5, 0.75)  # of the square root of the rows, chain by chain
SWEEPS_AS_ONE = 20
ADAPTING_SWEEPS = 5  # in which the hyperparameters follow clusters that were given
# One draw of a threshold's latent value blurs clusters. The mean of many makes a trait lumpy,
# which many rows would take for clusters. So draws are averaged up to so many rows in all.
AVERAGED_ROWS, MAX_AVERAGED = 1500, 4
FIRST_SPLITS = 3  # rounds
SWEEPS_BEFORE_MERGES = 20  # in a finite mixture


def _from_one_cluster(rng: Generator, model: MixtureModel, seen: Rows, rows: Rows) -> State:
    """For yes/no columns, whose latent values would follow any clusters and then hold them apart.

    The values are first drawn with all rows together. Clusters are then sought among their leading
    principal components, where those values say most.
    """
    layout, n = model.layout, len(seen.x)
    state = {"labels": np.zeros(n), "alpha": model.alpha or 1.0}
    state["learned"] = layout.start[layout.learned]
    state["latent"] = latent_cells.latent_values(layout, seen, rows)
    chain = CollapsedChain(model, seen, state, rng)
    drawn = []
    for _ in range(SWEEPS_AS_ONE):
        chain.update_given_labels()
        each = layout.split(chain.rows)
        drawn.append(np.hstack([p.latent_scores(x) for p, x in each if p.has_thresholds]))
    z = np.mean(drawn[-int(np.clip(round(AVERAGED_ROWS / n), 1, MAX_AVERAGED)) :], axis=0)
    labels = tied_mixture(rng, leading_scores(z), model.n_components or MAX_CLUSTERS)
    chain = CollapsedChain(model, seen, chain.state() | {"labels": labels}, rng)
    for _ in range(ADAPTING_SWEEPS):
        chain.update_given_labels()
    return chain.state()


def first_state(rng: Generator, model: MixtureModel, seen: Rows, index: int) -> State:
    """Too many clusters, each around a random row, since merging is easier than splitting."""
    layout, n = model.layout, len(seen.x)
    learned: Floats = layout.start[layout.learned]
    empty = Restaurant(model, 1.0, learned, np.zeros((0, layout.n_stats)))
    rows = seat_newcomers(rng, empty, seen).rows
    k = int(np.clip(SEED_SHARES[index % len(SEED_SHARES)] * n**0.5, 1, model.n_components or n))
    if layout.has_thresholds:
        return _from_one_cluster(rng, model, seen, rows)
    seeds = layout.take(rows, rng.choice(n, k, replace=False))
    c = layout.clusters(
        layout.with_learned(learned),
        count_statistics(layout, seeds, np.arange(k, dtype=np.int32), k),
    )
    scores = np.zeros((n, *c.tables.shape[::2]))
    score_rows(c, rows, scores)
    labels = (scores.reshape(n, -1)[:, :k] + rng.gumbel(size=(n, k))).argmax(axis=1)
    values = latent_cells.latent_values(layout, seen, rows)
    state = {"labels": labels, "alpha": model.alpha or 1.0, "learned": learned, "latent": values}
    if not model.split_merge or not (layout.warps or model.n_components):
        return state
    chain = CollapsedChain(model, seen, state, rng)
    if layout.warps:
        # A shared covariance widens at once to fit whatever clusters it has, so those divide first.
        for _ in range(FIRST_SPLITS):
            chain.gibbs()
            chain.try_splitting_each()
        # Its narrow start made outliers of the rows. In many columns they would stay so.
        for part, block in zip(layout.parts, layout.blocks, strict=True):
            if part.n_wide:
                chain.rows.x[:, block.first :][:, part.auxiliary] = 1.0
                chain = CollapsedChain(model, seen, chain.state(), rng)
        # Until the factors have grown, each cluster pays for the correlations, and so they merge.
        for moves in chain.regroupings.values():
            chain.annealed(moves).adapt()
        for _ in range(SWEEPS_AS_ONE):
            chain.update_given_labels()
    if model.n_components:
        # There is no class to spare: two that are still alike would merge, and the one that is
        # then opened grows slowly.
        for _ in range(SWEEPS_BEFORE_MERGES):
            chain.gibbs()
    return chain.state()
