"""Where the collapsed chain starts. These moves need not be exact."""

import numpy as np
from numpy.random import Generator

from latentia.inference.sampler import State
from latentia.likelihoods.clusters import score_rows
from latentia.likelihoods.protocol import Floats, Ints, Labels, Rows
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.collapsed import MIN_SPLIT, CollapsedChain
from latentia.models.mixture.chain.newcomers import seat_newcomers
from latentia.models.mixture.chain.restaurant import MixtureModel, Restaurant, count_statistics
from latentia.models.mixture.chain.snapshot import Snapshot, log_mass_of
from latentia.models.mixture.chain.tied_mixture import MAX_CLUSTERS, leading_scores, tied_mixture
from latentia.models.mixture.chain.tied_start import try_tied_clusters

FIRST_STAGE = 1000  # rows
STAGE_GROWTH = 4
STAGES = ((30, 3), (20, 2), (6, 1))  # the most sweeps, and the still ones that end the stage
BEFORE_TIES = (10, 2)  # the same, for a table that needs no sample
STILL_ROWS, STILL_SHARE = 2, 0.03
SEED_SHARES = (1.0, 0.5, 1.5, 0.75)  # of the square root of the rows, chain by chain
SWEEPS_AS_ONE = 20
# One draw of a threshold's latent value blurs clusters. The mean of many makes a trait lumpy,
# which many rows would take for clusters. So draws are averaged up to so many rows in all.
AVERAGED_ROWS, MAX_AVERAGED = 1500, 4
FIRST_SPLITS = 3  # rounds
MIN_HELD_OUT, MAX_HELD_OUT = 400, 4000  # rows, by which a chain is compared with a rival
CLEAR_GAIN = 2.0  # standard errors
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
    for _ in range(SWEEPS_AS_ONE // 4):
        chain.update_given_labels()
    return chain.state()


def _around_seeds(rng: Generator, model: MixtureModel, seen: Rows, index: int) -> State:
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


def _is_still(chain: CollapsedChain, labels: Labels) -> bool:
    """Whether each cluster has gained and lost only a few rows since the chain had these labels."""
    sizes, moved = chain.restaurant.sizes, labels != chain.labels
    changes = np.bincount(np.append(labels[moved], chain.labels[moved]), minlength=len(sizes))
    return len(changes) == len(sizes) and bool((changes <= STILL_ROWS + STILL_SHARE * sizes).all())


def is_still_after_splits(chain: CollapsedChain) -> bool:
    """Try to split each cluster, and sweep."""
    labels = chain.labels.copy()
    if chain.restaurant.model.split_merge:
        chain.try_splitting_each()
    chain.sweep(1.0)
    return _is_still(chain, labels)


def _settle(chain: CollapsedChain, most: int, patience: int, is_still: bool) -> bool:
    """Where clusters are clear-cut, further sweeps would change nothing. Returns if they are."""
    still_sweeps = 0
    for _ in range(most):
        if is_still:
            is_still = is_still_after_splits(chain)
            still_sweeps = still_sweeps + 1 if is_still else 0
            if still_sweeps == patience:
                break
        else:
            labels = chain.labels.copy()
            chain.sweep(0.0)
            is_still = _is_still(chain, labels)
    return is_still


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
    for _ in range(SWEEPS_AS_ONE // 4):
        rival.update_given_labels()
    _settle(rival, *STAGES[1], is_still=False)
    fewer, more = sorted((rival, chain), key=lambda c: (c.restaurant.sizes >= MIN_SPLIT).sum())
    gains = _log_densities(more, held_out) - _log_densities(fewer, held_out)
    return more if gains.sum() > margin * gains.std() * len(gains) ** 0.5 else fewer


def _try_more_clusters(chain: CollapsedChain, held_out: Rows) -> CollapsedChain:
    """Latent values of yes/no answers can hide clusters that the answers themselves show."""
    layout, model = chain.layout, chain.restaurant.model
    answers = layout.split(layout.warped(chain.restaurant.clusters.hyper, chain.seen)[0])
    z = np.hstack([part.latent_scores(x) for part, x in answers if part.has_thresholds])
    labels = tied_mixture(chain.rng, leading_scores(z), model.n_components or MAX_CLUSTERS)
    return _better_of(chain, labels, held_out, 0.0)


def _try_fewer_clusters(chain: CollapsedChain, held_out: Rows) -> CollapsedChain:
    """Clusters that overlap hardly merge once they have many rows, while splits only get easier."""
    r, parts = chain.restaurant, list(chain.layout.split(chain.rows))
    z = np.hstack([parts[p][0].latent_scores(parts[p][1]) for p in chain.regroupings])
    labels = tied_mixture(chain.rng, z, r.model.n_components or MAX_CLUSTERS)
    is_fewer = labels.max() + 1 < np.count_nonzero(r.sizes)
    return _better_of(chain, labels, held_out, CLEAR_GAIN) if is_fewer else chain


def staged_start(rng: Generator, model: MixtureModel, seen: Rows, index: int) -> State:
    """Settle on a small random sample, where moves are cheap, then on ever larger ones."""
    layout, n = model.layout, len(seen.x)

    def sample_of(size: int) -> tuple[Ints, Rows]:
        chosen = np.arange(n) if n <= size else rng.choice(n, size, replace=False)
        return chosen, seen if n <= size else layout.take(seen, chosen)

    size, stage, is_still = FIRST_STAGE, 0, False
    chosen, sample = sample_of(size)
    state = _around_seeds(rng, model, sample, index)
    while size < n:
        chain = CollapsedChain(model, sample, state, rng)
        is_still = _settle(chain, *STAGES[min(stage, len(STAGES) - 1)], is_still)
        try_tied_clusters(chain)
        if chain.regroupings and model.split_merge and n - size >= MIN_HELD_OUT:
            others = rng.permutation(np.delete(np.arange(n), chosen))[:MAX_HELD_OUT]
            if stage == 0 and layout.has_thresholds:
                chain = _try_more_clusters(chain, layout.take(seen, others))
            elif stage == 1 and not is_still:
                chain = _try_fewer_clusters(chain, layout.take(seen, others))
        size, stage = size * STAGE_GROWTH, stage + 1
        chosen, sample = sample_of(size)
        labels, rows, _ = seat_newcomers(rng, chain.restaurant, sample)
        state = chain.restaurant.state(labels, latent_cells.latent_values(layout, sample, rows))
    if not layout.is_wide:
        return state
    chain = CollapsedChain(model, seen, state, rng)
    if stage == 0:
        _settle(chain, *BEFORE_TIES, is_still)
    try_tied_clusters(chain)
    return chain.state()
