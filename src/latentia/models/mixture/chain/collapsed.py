"""The chain for data that one core handles: collapsed Gibbs and split-merge moves."""

from functools import cached_property

import numpy as np
from numpy.random import Generator

from latentia.inference.sampler import Draw, State
from latentia.likelihoods.layout import statistics_of
from latentia.likelihoods.protocol import Labels, Part, Regrouping, Rows
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.annealed import AnnealedMoves, relative_cost
from latentia.models.mixture.chain.blocked import (
    Repeats,
    Visits,
    draw_parameters,
    redraw_latents,
    summed_step,
)
from latentia.models.mixture.chain.restaurant import MixtureModel, Restaurant, count_statistics
from latentia.models.mixture.chain.split_merge import (
    Proposal,
    allocate_rows,
    commit_split,
    log_split_ratio,
    split_merge,
)
from latentia.priors.seating import discount_of

MIN_SPLIT = 10  # rows
SEARCH_SHARE = 0.3  # of the warm-up's sweeps, in which splits and merges are tried greedily
SEARCH_EFFORT = 8.0  # the work of an annealed search, over that of a sweep
STRONG_EVIDENCE = 3.0  # nats
SUMMED_WORK = 15_000  # statistics of the rows whose weights a Gibbs sweep sums out, on average
MAX_SUMMED_SHARE = 0.75  # of the sweeps
ATTEMPTS = 24  # to split or merge, in a round
SPLIT_EFFORT = 0.25  # the share of the rows that a round allocates
FEW_ROWS = 1000  # up to so many, it allocates twice their number
SPLIT_WORK, MAX_ROUNDS = 60_000, 4  # statistics that a sweep's rounds may visit
ROW_OVERHEAD = 40  # what a row costs besides, in statistics
SWEEP_OVERHEAD = 100_000  # what a sweep costs however few the rows, in statistics
ANCHOR_STRIDE = 4  # in a summed step, one row in so many keeps its cluster
LATENT_PASSES = 3  # over the rows in a sweep, to redraw latent values and powers


def row_cost(model: MixtureModel, seen: Rows) -> float:
    """What one row costs a sweep, in statistics visited."""
    parts = [part for part in model.layout.parts if not part.is_sparse]
    dense = sum(part.n_statistics if part.fills_gaps else 2 * len(part.columns) for part in parts)
    cost = ROW_OVERHEAD + dense + 8 * len(seen.values) / len(seen.x)
    return cost * (LATENT_PASSES if model.layout.warps else 1)


def _has_cells_to_redraw(part: Part) -> bool:
    return bool(part.rounding.any()) or part.auxiliary != slice(0)


class CollapsedChain:
    def __init__(self, model: MixtureModel, seen: Rows, state: State, rng: Generator) -> None:
        self.seen, self.rng, self.layout = seen, rng, model.layout
        self.labels = state["labels"].astype(np.int32)
        hyper = model.layout.with_learned(state["learned"])
        self.rows = latent_cells.with_latent_values(model.layout, seen, state["latent"], hyper)
        stats = count_statistics(model.layout, self.rows, self.labels, int(self.labels.max()) + 1)
        self.restaurant = Restaurant(model, state["alpha"], state["learned"], stats)
        self.allocation = self.restaurant.new_allocation(len(self.labels))
        self.attempts = int(np.clip(len(self.labels) // 8, 2, ATTEMPTS))
        self.redraws = any(map(_has_cells_to_redraw, model.layout.parts))
        parts = model.layout.parts
        self._moves = {
            p: part.moves(p, b, seen, model.layout.rounding)
            for p, (part, b) in enumerate(zip(parts, model.layout.blocks, strict=True))
            if part.is_latent
        }
        self.regroupings = {p: m for p, m in self._moves.items() if isinstance(m, Regrouping)}
        self.work = len(self.labels) * row_cost(model, seen) + SWEEP_OVERHEAD
        self._redraws_others = any(_has_cells_to_redraw(p) for p in parts if not p.is_latent)
        self._has_latent = latent_cells.has_latent_cells(model.layout, seen)
        self._reopened = latent_cells.without_auxiliaries(model.layout, seen)
        self._log_base: float | None = None

    def sweep(self, warm_up: float) -> None:
        self.gibbs()
        if self.layout.sums_out_latents:
            self.summed_step()
        if self.restaurant.model.split_merge:
            self.split_merge()
            if self.restaurant.model.n_components:
                self.merge_and_split()
            if warm_up < 1 and self.rng.random() < SEARCH_SHARE:
                self.try_splitting_each()
                self.search_annealed()
            for part in self.regroupings.values():
                if self.rng.random() * part.work < part.effort * self.work:
                    self.annealed(part).step()
        self.update_given_labels()

    def update_given_labels(self) -> None:
        """The latent values and all hyperparameters."""
        if self._redraws_others:
            self.redraw_cells()
        clusters = self.restaurant.clusters
        change = sum(
            m.update(self.rng, clusters, self.rows, self.labels) for m in self._moves.values()
        )
        if self._log_base is not None:
            self._log_base += change
        self.restaurant.update_hyperparameters(self.rng, with_special=False)

    def annealed(self, part: Regrouping) -> AnnealedMoves:
        return AnnealedMoves(self.rng, part, self.restaurant, self.rows, self.labels)

    def gibbs(self) -> None:
        """Reseat the rows. Where latent values would hold them, those move with them.

        The plain step is then made only to sum out gaps, or the rows' weights. An outlier can open
        a cluster only if its weight is summed out, which costs more.
        """
        share = min(MAX_SUMMED_SHARE, SUMMED_WORK / (len(self.labels) * self.layout.n_stats))
        sums_out = self.layout.is_auxiliary[0].any() and self.rng.random() < share
        holding = [part for part in self.regroupings.values() if part.holds_rows]
        if sums_out or not holding or self._reopened.gappy.any():
            seen = self.seen if sums_out else self._reopened
            seen = latent_cells.with_auxiliary_counts(self.layout, seen, self.rows)
            self.restaurant.reseat(self.rng, seen, self.rows, self.labels)
        for part in holding:
            self.restaurant.reseat(self.rng, self.seen, self.rows, self.labels, moving=part)

    def split_merge(self) -> None:
        """Allocating a row costs several times a Gibbs step, so splits get a share of the rows.

        Small tables get several rounds, since there the count is what mixes most slowly.
        """
        r, n = self.restaurant, len(self.labels)
        rounds = SPLIT_WORK // (n * (self.layout.n_stats + ROW_OVERHEAD))
        left = self.attempts * min(max(rounds, 1), MAX_ROUNDS)
        effort = max(2 * min(n, FEW_ROWS), SPLIT_EFFORT * n) / self.attempts
        self.allocation.trial.hyper[:] = r.clusters.hyper
        data = (self.rows, self.labels)
        while left := split_merge(
            self.rng, r.clusters, self.allocation, r.seating, *data, left, effort
        ):
            r.make_room()

    def merge_and_split(self) -> None:
        """Merge two clusters, and split one of those that remain, or do neither.

        It keeps their number, so a finite mixture can move when all its classes are in use. The
        reverse passes through the same merged partition, with the two pairs of anchors swapped.
        """
        r, n = self.restaurant, len(self.labels)
        sizes, stats = r.sizes, r.stats
        if (count := int(np.count_nonzero(sizes))) < 2 or count < (r.model.n_components or 0):
            return
        self.allocation.trial.hyper[:] = r.clusters.hyper
        i = self.rng.choice(n, p=(n - sizes[self.labels]) / (n * n - sizes @ sizes))
        j = self.rng.choice(np.flatnonzero(self.labels != self.labels[i]))
        a, b = self.labels[[i, j]].tolist()
        _, log_ratio = self._allocate(
            self.labels, Proposal(0, a, b, int(i), int(j), -np.inf), count - 1
        )

        labels = np.where(self.labels == b, a, self.labels).astype(np.int32)
        others = np.bincount(labels)[labels] - 1.0
        i = self.rng.choice(n, p=others / others.sum())
        j = self.rng.choice(np.flatnonzero((labels == labels[i]) & (np.arange(n) != i)))
        c = int(labels[i])
        m, gain = self._allocate(labels, Proposal(0, c, c, int(i), int(j), 0.0), count - 1)
        labels[[j, *self.allocation.members[:m][self.allocation.second[:m]]]] = b
        after = np.bincount(labels).astype(np.float64)
        log_choices = np.log((n * n - sizes @ sizes) / (n * n - after @ after))
        if gain - log_ratio + log_choices > -self.rng.standard_exponential():
            stats[a] += stats[b]
            stats[[c, b]] = statistics_of(self.allocation.trial)[:2]
            self.labels[:] = labels
            r.set_stats(stats)

    def _allocate(self, labels: Labels, p: Proposal, merged_count: int) -> tuple[int, float]:
        """The number of rows allocated, and log p(apart)/(p(together) q(this allocation))."""
        seating, allocation = self.restaurant.seating, self.allocation
        n, log_q = allocate_rows(self.rng, allocation, discount_of(seating), self.rows, labels, p)
        return n, log_split_ratio(allocation.trial, seating, merged_count) - log_q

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
            n, gain = self._allocate(self.labels, p, count)
            if gain > STRONG_EVIDENCE:
                commit_split(r.clusters, allocation, self.labels, p, n, int(r.sizes.argmin()))

    def search_annealed(self) -> None:
        """For warm-up only."""
        for part in self.regroupings.values():
            cost = 2 * part.work * relative_cost(int(np.count_nonzero(self.restaurant.sizes)))
            affordable = SEARCH_EFFORT * self.work / cost
            self.annealed(part).search(int(affordable + self.rng.random()))

    def redraw_cells(self) -> None:
        """A blocked step in which only latent cells move."""
        r, used = self.restaurant, np.flatnonzero(self.restaurant.sizes)
        drawn = draw_parameters(self.rng, self.layout, r.clusters.hyper, r.stats, 0.0, used)
        seen = self.seen._replace(gappy=self._reopened.gappy)
        redraw_latents(self.rng, self.layout, r.clusters, drawn, seen, self.rows, self.labels)

    @cached_property
    def _repeats(self) -> Repeats:
        return Repeats.of(self.layout, self.seen)

    def summed_step(self) -> None:
        """A blocked step that moves each row together with its latent values."""
        r, layout, offset = self.restaurant, self.layout, int(self.rng.integers(ANCHOR_STRIDE))
        if not len(anchored := np.unique(self.labels[offset::ANCHOR_STRIDE]).astype(np.int64)):
            return
        hyper, stats, visits = r.clusters.hyper, r.stats, Visits(offset, ANCHOR_STRIDE)
        drawn = draw_parameters(self.rng, layout, hyper, stats, discount_of(r.seating), anchored)
        data = (self._repeats, self.seen, self.rows, self.labels)
        stats[anchored] = summed_step(self.rng, layout, drawn, visits, *data)
        r.set_stats(stats[: self.labels.max() + 1])

    def draw(self) -> Draw:
        if self._log_base is None or (self._has_latent and len(self.rows.values)):
            hyper = self.restaurant.clusters.hyper
            self._log_base = self.layout.log_latent_base(hyper, self.seen, self.rows)
        return self.restaurant.draw(self.labels, self._log_base, self._has_latent)

    def state(self) -> State:
        values = latent_cells.latent_values(self.layout, self.seen, self.rows)
        return self.restaurant.state(self.labels, values)
