"""What is done to one shard of the rows, on a thread or on a Dask worker.

A task takes (model, the shard's rows as seen, its position, ...) and returns a new position and a
reply. It changes none of its arguments, so Dask can run it again after losing a worker.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.simd import WIDTH
from latentia.likelihoods.layout import statistics_of
from latentia.likelihoods.protocol import Floats, Ints, Labels, Rows
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.blocked import Parameters, blocked_gibbs
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import MixtureModel, Restaurant, count_statistics
from latentia.models.mixture.chain.split_merge import Allocation, Proposal, allocate_rows, propose
from latentia.models.mixture.chain.start import (
    Seated,
    is_still_after_splits,
    seat_newcomers,
    staged_start,
)
from latentia.priors.seating import discount_of

PILOT_ROWS, PILOT_ROUNDS = 16_000, 3
MIN_WINDOW, MAX_WINDOW = 3000, 32_768  # rows. The more are in doubt, the more are reseated


class Totals(NamedTuple):
    """What a shard is told of the whole."""

    alpha: float
    learned: Floats
    stats: Floats


def pilot_totals(model: MixtureModel, sample: Rows, seed: int, index: int) -> Totals:
    rng = np.random.default_rng(seed)
    chain = CollapsedChain(model, sample, staged_start(rng, model, sample, index), rng)
    for _ in range(PILOT_ROUNDS):
        if is_still_after_splits(chain):
            break
    r = chain.restaurant
    return Totals(r.seating.alpha, r.learned, r.stats[r.sizes > 0])


def seat(
    model: MixtureModel, seen: Rows, _: None, seed: int, totals: Totals
) -> tuple[Seated, Floats]:
    restaurant = Restaurant(model, *totals)
    at = seat_newcomers(np.random.default_rng(seed), restaurant, seen)
    return at, restaurant.stats


def restore(
    model: MixtureModel,
    seen: Rows,
    _: None,
    labels: Labels,
    values: Floats,
    is_sure: NDArray[np.uint8],
    n_slots: int,
) -> tuple[Seated, Floats]:
    rows = latent_cells.with_latent_values(model.layout, seen, values, model.layout.start)
    at = Seated(labels.astype(np.int32), rows, np.unpackbits(is_sure, count=len(labels)) > 0)
    return at, count_statistics(model.layout, at.rows, at.labels, n_slots)


def report_labels(_: MixtureModel, __: Rows, at: Seated) -> tuple[None, Labels]:
    """In the smallest type that holds them, since they travel."""
    return None, at.labels.astype(np.min_scalar_type(at.labels.max()))


def report_state(
    model: MixtureModel, seen: Rows, at: Seated
) -> tuple[None, tuple[Labels, Floats, NDArray[np.uint8]]]:
    values = latent_cells.latent_values(model.layout, seen, at.rows)
    return None, (report_labels(model, seen, at)[1], values, np.packbits(at.is_sure))


def log_base(model: MixtureModel, seen: Rows, at: Seated) -> tuple[None, float]:
    return None, model.layout.log_latent_base(model.layout.start, seen, at.rows)


def reseat(
    model: MixtureModel, seen: Rows, at: Seated, seed: int, totals: Totals
) -> tuple[Seated, Floats]:
    """Collapsed Gibbs over one window of rows, which is where clusters are born and die."""
    rng, restaurant, n = np.random.default_rng(seed), Restaurant(model, *totals), len(at.labels)
    at = at._replace(
        labels=at.labels.copy(), rows=latent_cells.writable_copy(model.layout, seen, at.rows)
    )
    n_windows = -(-n // min(MIN_WINDOW + int((~at.is_sure).sum()) // 2, MAX_WINDOW))
    chosen = int(rng.integers(n_windows))
    first, last = n * chosen // n_windows, n * (chosen + 1) // n_windows
    seen = latent_cells.without_auxiliaries(model.layout, seen)
    seen = latent_cells.with_auxiliary_counts(model.layout, seen, at.rows)
    restaurant.reseat(rng, seen, at.rows, at.labels, first, last)
    return at, restaurant.stats


def anchored(_: MixtureModel, __: Rows, at: Seated, offset: int, stride: int) -> tuple[None, Ints]:
    return None, np.flatnonzero(np.bincount(at.labels[offset::stride]))


def blocked(
    model: MixtureModel, seen: Rows, at: Seated, seed: int, p: Parameters
) -> tuple[Seated, Floats]:
    layout, n_slots = model.layout, len(p.lane_of_cluster)
    at = Seated(
        at.labels.copy(), latent_cells.writable_copy(layout, seen, at.rows), at.is_sure.copy()
    )
    p = p._replace(is_sure=at.is_sure)
    sums, weights = layout.clusters(layout.start, room=n_slots), np.zeros((len(p.eta), WIDTH))
    blocked_gibbs(np.random.default_rng(seed), sums, p, seen, at.rows, at.labels, weights)
    return at, statistics_of(sums)[:n_slots]


def _allocated(
    rng: Generator,
    restaurant: Restaurant,
    allocation: Allocation,
    at: Seated,
    p: Proposal,
    new: int,
) -> tuple[Seated, float, Floats]:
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
    at: Seated,
    seed: int,
    totals: Totals,
    attempts: int,
    effort: float,
    new: int,
) -> tuple[Seated | None, tuple[Proposal, float, Floats | None]]:
    """Propose a split or a merge with anchors in this shard, and allocate this shard's rows."""
    rng, r = np.random.default_rng(seed), Restaurant(model, *totals)
    allocation = r.new_allocation(len(at.labels))
    p = propose(rng, r.clusters, allocation.trial, r.seating, at.labels, attempts, effort, np.inf)
    if p.first < 0:
        return None, (p, 0.0, None)
    at, log_q, halves = _allocated(rng, r, allocation, at, p, new)
    return at, (p, log_q, halves)


def follow_allocation(
    model: MixtureModel, _: Rows, at: Seated, seed: int, halves: Totals, p: Proposal, new: int
) -> tuple[Seated, tuple[float, Floats]]:
    """Allocate on from the leading shard's halves. Replies with log q and what this shard added."""
    r = Restaurant(model, *halves)
    allocation = r.new_allocation(len(at.labels))._replace(trial=r.clusters)
    at, log_q, stats = _allocated(np.random.default_rng(seed), r, allocation, at, p, new)
    return at, (log_q, stats - halves.stats)
