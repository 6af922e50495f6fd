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


class Seated(NamedTuple):
    labels: Labels
    rows: Rows  # with latent cells filled
    is_sure: NDArray[np.bool_]  # see `blocked`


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


def _seat_the_sure(rng: Generator, r: Restaurant, seen: Rows, rows: Rows, labels: Labels) -> None:
    """Rows whose cluster is beyond doubt, at a weight of 1, join it all at once, which is cheap."""
    layout, c, sizes = r.model.layout, r.clusters, r.sizes
    gappy, is_weight = latent_cells.has_gaps(layout, seen), layout.is_auxiliary[0]
    priors = sizes.copy()
    if sizes.min() == 0 and np.count_nonzero(sizes) != r.model.n_components:
        priors[sizes.argmin()] = r.seating.alpha
    with np.errstate(divide="ignore"):
        log_priors = np.log(priors).reshape(-1, WIDTH)
    if is_weight.any():
        rows.x[:, is_weight] = 1.0
    refresh(c, 0, len(c.tables))
    _label_the_sure(c, log_priors, rows._replace(gappy=gappy), labels, r.scores)
    labels[sizes[labels] == 0] = -1
    known = r.stats
    add_rows(c, rows, labels)
    if latent_cells.has_latent_cells(layout, seen):
        drawn = draw_parameters(rng, layout, c.hyper, known, 0.0, np.flatnonzero(sizes))
        redraw_latents(rng, layout, c, drawn, seen._replace(gappy=gappy), rows, labels)
        cells = np.ix_(labels < 0, is_weight)
        rows.x[cells] = seen.x[cells]


def seat_newcomers(rng: Generator, restaurant: Restaurant, seen: Rows) -> Seated:
    """Seat rows beside what the restaurant holds: one by one, where there is doubt."""
    layout = restaurant.model.layout
    rows = latent_cells.jittered(rng, layout, seen, restaurant.clusters.hyper)
    labels = np.full(len(seen.x), -1, dtype=np.int32)
    if can_be_sure(layout) and restaurant.sizes.any():
        _seat_the_sure(rng, restaurant, seen, rows, labels)
    is_sure = labels >= 0
    if not is_sure.any():
        restaurant.reseat(rng, seen, rows, labels, 0, len(labels))
    elif len(doubtful := np.flatnonzero(~is_sure)):
        rest, seated = layout.take(rows, doubtful), labels[doubtful]
        restaurant.reseat(rng, layout.take(seen, doubtful), rest, seated, 0, len(seated))
        labels[doubtful] = seated
        if rows is not seen:
            rows.x[doubtful] = rest.x
            rows.values[np.repeat(~is_sure, np.diff(rows.indptr))] = rest.values
    return Seated(labels, rows, is_sure)
