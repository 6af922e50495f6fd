"""What is done to one shard of the rows, on a thread or on a Dask worker.

A task takes (model, the shard's rows as seen, its position, ...) and returns a new position and a
reply. Only those that are `IN_PLACE` change an argument, the position. Dask gives them a copy of
it, so that it can run any task again after losing a worker.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.simd import WIDTH
from latentia.likelihoods.layout import Layout, statistics_of
from latentia.likelihoods.protocol import Drawn, Floats, Ints, Labels, Rows
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.blocked import (
    Repeats,
    Visits,
    draw_labels,
    redraw_latents,
    summed_step,
)
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.newcomers import can_be_sure, seat_newcomers
from latentia.models.mixture.chain.restaurant import MixtureModel, Restaurant, count_statistics
from latentia.models.mixture.chain.settling import is_still_after_splits
from latentia.models.mixture.chain.split_merge import (
    Allocation,
    Proposal,
    allocate_rows,
    log_split_ratio,
    propose,
)
from latentia.models.mixture.chain.start import staged_start
from latentia.priors.seating import discount_of

PILOT_ROWS, PILOT_ROUNDS, PILOT_SWEEPS = 16_000, 3, 20
MIN_WINDOW, MAX_WINDOW = 3000, 32_768  # rows. The more are in doubt, the more are reseated


class Totals(NamedTuple):
    """What a shard is told of the whole."""

    alpha: float
    learned: Floats
    stats: Floats


class Position(NamedTuple):
    """Where a chain has a shard's rows."""

    labels: Labels
    rows: Rows  # with latent cells filled
    is_sure: NDArray[np.bool_]  # see `blocked`
    has_gaps: NDArray[np.bool_]  # this and the next follow from the rows as seen
    repeats: Repeats | None = None

    def copy(self, layout: Layout, seen: Rows) -> "Position":
        rows = latent_cells.writable_copy(layout, seen, self.rows)
        return self._replace(labels=self.labels.copy(), rows=rows, is_sure=self.is_sure.copy())


def pilot_totals(model: MixtureModel, sample: Rows, seed: int, index: int) -> Totals:
    rng = np.random.default_rng(seed)
    chain = CollapsedChain(model, sample, staged_start(rng, model, sample, index), rng)
    for _ in range(PILOT_ROUNDS):
        if is_still_after_splits(chain):
            break
    else:  # where clusters overlap, these sweeps do much of what the shards' slower ones would
        for _ in range(PILOT_SWEEPS):
            chain.sweep(1.0)
    r = chain.restaurant
    return Totals(r.seating.alpha, r.learned, r.stats[r.sizes > 0])


def seat(
    model: MixtureModel, seen: Rows, _: None, seed: int, totals: Totals
) -> tuple[Position, Floats]:
    restaurant = Restaurant(model, *totals)
    at = seat_newcomers(np.random.default_rng(seed), restaurant, seen)
    return Position(*at, latent_cells.has_gaps(model.layout, seen)), restaurant.stats


def restore(
    model: MixtureModel,
    seen: Rows,
    _: None,
    labels: Labels,
    values: Floats,
    is_sure: NDArray[np.uint8],
    n_slots: int,
) -> tuple[Position, Floats]:
    layout = model.layout
    at = Position(
        labels.astype(np.int32),
        latent_cells.with_latent_values(layout, seen, values, layout.start),
        np.unpackbits(is_sure, count=len(labels)) > 0,
        latent_cells.has_gaps(layout, seen),
        Repeats.of(layout, seen) if layout.sums_out_latents else None,
    )
    return at, count_statistics(layout, at.rows, at.labels, n_slots)


def report_labels(_: MixtureModel, __: Rows, at: Position) -> tuple[None, Labels]:
    """In the smallest type that holds them, since they travel."""
    return None, at.labels.astype(np.min_scalar_type(at.labels.max()))


def report_state(
    model: MixtureModel, seen: Rows, at: Position
) -> tuple[None, tuple[Labels, Floats, NDArray[np.uint8]]]:
    values = latent_cells.latent_values(model.layout, seen, at.rows)
    return None, (report_labels(model, seen, at)[1], values, np.packbits(at.is_sure))


def log_base(model: MixtureModel, seen: Rows, at: Position) -> tuple[None, float]:
    return None, model.layout.log_latent_base(model.layout.start, seen, at.rows)


def reseat(
    model: MixtureModel, seen: Rows, at: Position, seed: int, totals: Totals
) -> tuple[Position, Floats]:
    """Collapsed Gibbs over one window of rows, which is where clusters are born and die."""
    rng, restaurant, n = np.random.default_rng(seed), Restaurant(model, *totals), len(at.labels)
    n_windows = -(-n // min(MIN_WINDOW + int((~at.is_sure).sum()) // 2, MAX_WINDOW))
    chosen, layout = int(rng.integers(n_windows)), model.layout
    window = slice(n * chosen // n_windows, n * (chosen + 1) // n_windows)
    rows, labels = layout.take(at.rows, window), at.labels[window]  # dense cells are views
    reopened = latent_cells.without_auxiliaries(layout, layout.take(seen, window))
    reopened = latent_cells.with_auxiliary_counts(layout, reopened, rows)
    restaurant.reseat(rng, reopened, rows, labels)
    if reopened.gappy.any():
        at.rows.values[seen.indptr[window.start] : seen.indptr[window.stop]] = rows.values
    return at, restaurant.stats


def anchored(
    _: MixtureModel, __: Rows, at: Position, offset: int, stride: int
) -> tuple[None, Ints]:
    return None, np.flatnonzero(np.bincount(at.labels[offset::stride]))


def blocked(
    model: MixtureModel, seen: Rows, at: Position, seed: int, drawn: Drawn, visits: Visits
) -> tuple[Position, Floats]:
    """Replies with the change in the statistics."""
    rng, layout, n_slots = np.random.default_rng(seed), model.layout, len(drawn.lane_of_cluster)
    sums, weights = layout.clusters(layout.start, room=n_slots), np.zeros((len(drawn.eta), WIDTH))
    visits = visits._replace(marks=visits.marks and can_be_sure(layout))
    draw_labels(rng, sums, drawn, visits, at.rows, at.labels, at.is_sure, weights)
    if visits.marks:
        at.is_sure[at.has_gaps] = False  # what was filled in follows the cluster
    if latent_cells.has_latent_cells(layout, seen):
        gappy = seen._replace(gappy=at.has_gaps)
        redraw_latents(rng, layout, sums, drawn, gappy, at.rows, at.labels)
    return at, statistics_of(sums)[:n_slots]


def summed(
    model: MixtureModel, seen: Rows, at: Position, seed: int, drawn: Drawn, visits: Visits
) -> tuple[Position, Floats]:
    """Replies with this shard's statistics of the drawn clusters."""
    assert at.repeats is not None
    data = (at.repeats, seen, at.rows, at.labels)
    return at, summed_step(np.random.default_rng(seed), model.layout, drawn, visits, *data)


IN_PLACE = (reseat, blocked, summed)


def _allocated(
    rng: Generator,
    restaurant: Restaurant,
    allocation: Allocation,
    at: Position,
    p: Proposal,
    new: int,
) -> tuple[Position, float, Floats]:
    """The position if the proposal is accepted, log q, and the two halves' statistics."""
    n, log_q = allocate_rows(
        rng, allocation, discount_of(restaurant.seating), at.rows, at.labels, p
    )
    labels = at.labels.copy()
    if p.first != p.second:
        labels[labels == p.second] = p.first
    else:
        labels[allocation.members[:n][allocation.second[:n]]] = new
        if p.anchor_second >= 0:
            labels[p.anchor_second] = new
    return at._replace(labels=labels), log_q, statistics_of(allocation.trial)[:2]


def lead_allocation(
    model: MixtureModel,
    _: Rows,
    at: Position,
    seed: int,
    totals: Totals,
    attempts: int,
    effort: float,
    new: int,
) -> tuple[Position | None, tuple[Proposal, float, Floats | None]]:
    """Propose a split or a merge with anchors in this shard, and allocate this shard's rows.

    Overlapping clusters pass the first test of every merge. So if this shard's rows alone favour
    the halves by the odds s > 1, a merge is taken with probability min(1/s, 1/r) in place of
    min(1, 1/r), and mostly ends here. A split is taken with min(1, r/s), which keeps the balance.
    """
    rng, r = np.random.default_rng(seed), Restaurant(model, *totals)
    allocation = r.new_allocation(len(at.labels))
    p = propose(rng, r.clusters, allocation.trial, r.seating, at.labels, attempts, effort, np.inf)
    if p.first < 0:
        return None, (p, 0.0, None)
    at, log_q, halves = _allocated(rng, r, allocation, at, p, new)
    is_split, count = p.first == p.second, int(np.count_nonzero(r.sizes))
    if not is_split and not log_q > p.threshold:
        return None, (p._replace(first=-1), 0.0, None)
    log_odds = max(log_split_ratio(allocation.trial, r.seating, count - (not is_split)) - log_q, 0)
    if is_split:
        return at, (p._replace(threshold=p.threshold + log_odds), log_q, halves)
    pair = model.layout.clusters(r.clusters.hyper, totals.stats[[p.first, p.second]])
    log_tried = np.log(min(1.0, effort / r.sizes[[p.first, p.second]].sum()))
    log_u = p.threshold - log_split_ratio(pair, r.seating, count - 1) + log_tried  # see `propose`
    return at, (p if log_u < -log_odds else p._replace(first=-1), log_q, halves)


def follow_allocation(
    model: MixtureModel, _: Rows, at: Position, seed: int, halves: Totals, p: Proposal, new: int
) -> tuple[Position, tuple[float, Floats]]:
    """Allocate on from the leading shard's halves. Replies with log q and what this shard added."""
    r = Restaurant(model, *halves)
    allocation = r.new_allocation(len(at.labels))._replace(trial=r.clusters)
    at, log_q, stats = _allocated(np.random.default_rng(seed), r, allocation, at, p, new)
    return at, (log_q, stats - halves.stats)
