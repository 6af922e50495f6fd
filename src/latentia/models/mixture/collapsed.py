"""The chain for data that one core handles: collapsed Gibbs and split-merge moves."""

import numpy as np
from numpy.random import Generator

from latentia.inference.sampler import Draw, State
from latentia.likelihoods.clusters import score_rows
from latentia.likelihoods.protocol import Floats, Rows
from latentia.models.mixture import latent
from latentia.models.mixture.blocked import blocked_gibbs, draw_parameters
from latentia.models.mixture.restaurant import MixtureModel, Restaurant, count_statistics
from latentia.models.mixture.split_merge import (
    Proposal,
    allocate_rows,
    commit_split,
    log_split_ratio,
    split_merge,
)
from latentia.priors.seating import discount_of

FIRST_STAGE = 1000  # rows
STAGE_GROWTH = 4
STAGE_SWEEPS = (30, 20, 6)
MIN_SPLIT = 10  # rows
STRONG_EVIDENCE = 3.0  # nats
SEED_SHARES = (1.0, 0.5, 1.5, 0.75)  # of the square root of the rows, chain by chain


class CollapsedChain:
    def __init__(self, model: MixtureModel, seen: Rows, state: State, rng: Generator) -> None:
        self.seen, self.rng, self.layout = seen, rng, model.layout
        self.labels = state["labels"].astype(np.int32)
        self.rows = latent.with_latent_values(model.layout, seen, state["latent"])
        stats = count_statistics(model.layout, self.rows, self.labels, int(self.labels.max()) + 1)
        self.restaurant = Restaurant(model, state["alpha"], state["learned"], stats)
        self.allocation = self.restaurant.new_allocation(len(self.labels))
        self.attempts = int(np.clip(len(self.labels) // 8, 2, 40))
        self._is_rounded = bool(model.layout.rounding.any())
        self._has_latent = len(state["latent"]) > 0
        self._log_base: float | None = None

    def sweep(self, warm_up: float) -> None:
        self.gibbs()
        if self.restaurant.model.split_merge:
            self.split_merge()
            if warm_up < 1 and self.rng.random() < 0.3:
                self.try_splitting_each()
        if self._is_rounded:
            self.redraw_cells()
        self.restaurant.update_hyperparameters(self.rng)

    def gibbs(self) -> None:
        self.restaurant.reseat(self.rng, self.seen, self.rows, self.labels, 0, len(self.labels))

    def split_merge(self) -> None:
        """Splits allocate about as many rows in all as one Gibbs sweep visits, or fewer."""
        r, left, effort = self.restaurant, self.attempts, len(self.labels) / self.attempts
        self.allocation.trial.hyper[:] = r.clusters.hyper
        data = (self.rows, self.labels)
        while left := split_merge(
            self.rng, r.clusters, self.allocation, r.seating, *data, left, effort
        ):
            r.make_room()

    def try_splitting_each(self) -> None:
        """For warm-up only: random anchors seldom both fall in one small cluster."""
        r, allocation = self.restaurant, self.allocation
        allocation.trial.hyper[:] = r.clusters.hyper
        for k in np.flatnonzero(r.sizes >= MIN_SPLIT).tolist():
            count = int(np.count_nonzero(r.sizes))
            if count == r.model.n_components:
                return
            if count == len(r.sizes):
                r.make_room()
            i, j = self.rng.choice(np.flatnonzero(self.labels == k), 2, replace=False).tolist()
            p = Proposal(0, k, k, i, j, 0.0)
            n, log_q = allocate_rows(
                self.rng, allocation, discount_of(r.seating), self.rows, self.labels, p
            )
            if log_split_ratio(allocation.trial, r.seating, count) - log_q > STRONG_EVIDENCE:
                commit_split(r.clusters, allocation, self.labels, p, n, int(r.sizes.argmin()))

    def redraw_cells(self) -> None:
        """A blocked step in which every row is an anchor, so that only latent cells move."""
        r, used = self.restaurant, np.flatnonzero(self.restaurant.sizes)
        p = draw_parameters(
            self.rng, self.layout, r.clusters.hyper, r.stats, 0.0, used, (0, 1), True
        )
        blocked_gibbs(self.rng, r.clusters, p, self.seen, self.rows, self.labels, r.scores)

    def draw(self) -> Draw:
        if self._log_base is None or (self._has_latent and len(self.rows.values)):
            self._log_base = float(self.layout.log_base(self.rows).sum())
        return self.restaurant.draw(self.labels, self._log_base, self._has_latent)

    def state(self) -> State:
        values = latent.latent_values(self.layout, self.seen, self.rows)
        return self.restaurant.state(self.labels, values)


def seat_newcomers(rng: Generator, restaurant: Restaurant, seen: Rows) -> tuple[Rows, np.ndarray]:
    """Seat rows one by one beside what the restaurant holds. Returns them filled, and labels."""
    rows = latent.jittered(rng, restaurant.model.layout, seen)
    labels = np.full(len(seen.x), -1, dtype=np.int32)
    restaurant.reseat(rng, seen, rows, labels, 0, len(labels))
    return rows, labels


def _around_seeds(rng: Generator, model: MixtureModel, seen: Rows, index: int) -> State:
    """Too many clusters, each around a random row, since merging is easier than splitting."""
    layout, n = model.layout, len(seen.x)
    learned: Floats = layout.start[layout.learned]
    empty = Restaurant(model, 1.0, learned, np.zeros((0, layout.n_stats)))
    rows, _ = seat_newcomers(rng, empty, seen)
    k = int(np.clip(SEED_SHARES[index % len(SEED_SHARES)] * n**0.5, 1, model.n_components or n))
    seeds = layout.take(rows, rng.choice(n, k, replace=False))
    c = layout.clusters(
        layout.start, count_statistics(layout, seeds, np.arange(k, dtype=np.int32), k)
    )
    scores = np.zeros((n, *c.tables.shape[::2]))
    score_rows(c, rows, scores)
    labels = (scores.reshape(n, -1)[:, :k] + rng.gumbel(size=(n, k))).argmax(axis=1)
    values = latent.latent_values(layout, seen, rows)
    return {"labels": labels, "alpha": model.alpha or 1.0, "learned": learned, "latent": values}


def staged_start(rng: Generator, model: MixtureModel, seen: Rows, index: int) -> State:
    """Settle on a small random sample, where moves are cheap, then on ever larger ones."""
    layout, n = model.layout, len(seen.x)
    size, stage = FIRST_STAGE, 0
    sample = seen if n <= size else layout.take(seen, rng.choice(n, size, replace=False))
    state = _around_seeds(rng, model, sample, index)
    while size < n:
        chain = CollapsedChain(model, sample, state, rng)
        for _ in range(STAGE_SWEEPS[min(stage, len(STAGE_SWEEPS) - 1)]):
            chain.sweep(0.0)
        size, stage = size * STAGE_GROWTH, stage + 1
        sample = seen if n <= size else layout.take(seen, rng.choice(n, size, replace=False))
        rows, labels = seat_newcomers(rng, chain.restaurant, sample)
        state = chain.restaurant.state(labels, latent.latent_values(layout, sample, rows))
    return state
