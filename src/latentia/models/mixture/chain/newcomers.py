"""For a start: more rows are seated beside clusters that are known. This need not be exact."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64
from latentia.compute.simd import WIDTH, exp, largest, load, maximum, spread, store, total
from latentia.likelihoods.clusters import Clusters, add_rows, refresh, score_row
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Labels, Rows
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.blocked import DOUBT, draw_parameters, redraw_latents
from latentia.models.mixture.chain.restaurant import Restaurant
from latentia.models.mixture.chain.snapshot import Snapshot, chunks, cluster_shares

INTERVAL_PASSES, THRESHOLD_PASSES = 5, 20  # in which latent values forget where they began


class Seated(NamedTuple):
    labels: Labels
    rows: Rows  # with latent cells filled
    is_sure: NDArray[np.bool_]  # see `blocked`


def _n_passes(layout: Layout) -> int:
    if layout.has_thresholds:
        return THRESHOLD_PASSES
    return INTERVAL_PASSES if layout.rounding.any() else 1


def can_be_sure(layout: Layout) -> bool:
    """Latent values that follow their row's cluster would make any cluster seem beyond doubt."""
    return not any(part.has_thresholds or part.sums_out_latents for part in layout.parts)


@kernel(allocates=False)
def _label_the_sure(
    c: Clusters, log_priors: Floats, rows: Rows, labels: Labels, scores: Floats
) -> None:
    """Of the rows without gaps. A label may be that of an empty slot, for a new cluster."""
    for i in range(len(labels)):
        if rows.gappy[i]:
            continue
        score_row(c, rows, i, len(log_priors), int64(-1), scores)
        top, mass = spread(-math.inf), spread(0.0)
        for g in range(len(log_priors)):
            store(scores, g, load(scores, g) + load(log_priors, g))
            top = maximum(load(scores, g), top)
        best = largest(top)
        for g in range(len(log_priors)):
            mass += exp(load(scores, g) - best)
        if 1.0 <= total(mass) < 1.0 + DOUBT:
            for k in range(len(log_priors) * WIDTH):
                labels[i] = k if scores[k // WIDTH, k % WIDTH] == best else labels[i]


def _sure_labels(r: Restaurant, rows: Rows, gappy: NDArray[np.bool_]) -> Labels:
    """The clusters that are beyond doubt, or -1."""
    sizes, labels = r.sizes, np.full(len(gappy), -1, dtype=np.int32)
    priors = sizes.copy()
    if sizes.min() == 0 and np.count_nonzero(sizes) != r.model.n_components:
        priors[sizes.argmin()] = r.seating.alpha
    with np.errstate(divide="ignore"):
        log_priors = np.log(priors).reshape(-1, WIDTH)
    refresh(r.clusters, 0, len(r.clusters.tables))
    _label_the_sure(r.clusters, log_priors, rows._replace(gappy=gappy), labels, r.scores)
    labels[sizes[labels] == 0] = -1
    return labels


def _drawn_labels(rng: Generator, r: Restaurant, seen: Rows) -> tuple[Labels, NDArray[np.bool_]]:
    """By the probabilities of the rows' intervals, with -1 for a new cluster; and the sure rows."""
    slots, labels, is_sure = np.flatnonzero(r.sizes), [], []
    snapshot = Snapshot.of(r.stats[slots], r.learned, r.seating, slots, 1.0)
    for chunk in chunks(r.model.layout, seen):
        shares = cluster_shares(r.model.layout, snapshot, chunk)[0]
        passed = shares[:, :-1].cumsum(axis=1) > rng.random((len(shares), 1))
        labels.append(np.where(passed[:, -1], slots[passed.argmax(axis=1)], -1))
        is_sure.append(shares[:, :-1].max(axis=1) > 1 - DOUBT)
    return np.concatenate(labels).astype(np.int32), np.concatenate(is_sure)


def _seat_one_by_one(rng: Generator, r: Restaurant, seen: Rows, rows: Rows, labels: Labels) -> None:
    """The rows whose label is -1."""
    layout, is_left = r.model.layout, labels < 0
    if is_left.all():
        r.reseat(rng, seen, rows, labels)
        return
    left = np.flatnonzero(is_left)
    rest, seated = layout.take(rows, left), labels[left]
    r.reseat(rng, layout.take(seen, left), rest, seated)
    labels[left] = seated
    if rows is not seen:
        rows.x[left] = rest.x
        rows.values[np.repeat(is_left, np.diff(rows.indptr))] = rest.values


def seat_newcomers(rng: Generator, r: Restaurant, seen: Rows) -> Seated:
    """Seat rows beside what the restaurant holds: as many as possible at once, which is cheap.

    Their latent cells are then drawn under the clusters as they were. Left anywhere in their
    intervals, ratings and yes/no answers would look like many small clusters.
    """
    layout, known, slots = r.model.layout, r.stats, np.flatnonzero(r.sizes)
    rows = latent_cells.jittered(rng, layout, seen, r.clusters.hyper)
    labels, is_sure = np.full(len(seen.x), -1, dtype=np.int32), np.zeros(len(seen.x), np.bool_)
    gappy, (is_weight, is_count) = latent_cells.has_gaps(layout, seen), layout.is_auxiliary
    if len(slots) and not is_count.any():
        if is_weight.any():
            rows.x[:, is_weight] = 1.0
        if layout.rounding.any():
            labels, is_sure = _drawn_labels(rng, r, seen)
            labels[gappy] = -1
            is_sure &= (labels >= 0) & can_be_sure(layout)
        else:
            is_sure = (labels := _sure_labels(r, rows, gappy)) >= 0
        add_rows(r.clusters, rows, labels)
        if is_weight.any():
            rows.x[np.ix_(labels < 0, is_weight)] = np.nan
    _seat_one_by_one(rng, r, seen, rows, labels)
    if len(slots) and (layout.rounding.any() or is_weight.any()):
        known = np.pad(known, ((0, len(r.sizes) - len(known)), (0, 0)))
        drawn = draw_parameters(rng, layout, r.clusters.hyper, known, 0.0, slots)
        seen = seen._replace(gappy=gappy)
        for _ in range(_n_passes(layout)):
            redraw_latents(rng, layout, r.clusters, drawn, seen, rows, labels)
    return Seated(labels, rows, is_sure)
