"""The blocked Gibbs step: given weights and parameters, rows are independent.

It stays exact by never opening or emptying a cluster. Every `stride`-th row from a random offset
is an anchor, which keeps its cluster. Only clusters that hold an anchor take part; given that
set, their weights are Dirichlet(m_k - d). Rows of the other clusters stay where they are.

A row whose cluster was beyond doubt before the kept draws may move only when its stretch of rows
has its turn. Which rows those are is then fixed, so the step is still exact. Latent cells are
redrawn in every row.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64, uint64
from latentia.compute.simd import (
    WIDTH,
    count_at_most,
    exp,
    lane,
    largest,
    load,
    maximum,
    running_sum,
    spread,
    store,
    total,
)
from latentia.likelihoods.clusters import Clusters, add_listed, list_statistics, redraw_cells
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import (
    SIZE,
    Drawn,
    Floats,
    Ints,
    Labels,
    Rows,
    log_gammas,
    to_simd_tables,
)
from latentia.models.mixture.chain.gibbs import draw_slot
from latentia.models.mixture.chain.repeated_rows import distinct_rows
from latentia.models.mixture.chain.snapshot import chunks

TURNS = 16
SCORED_AT_ONCE = 2048  # rows
DOUBT = 1e-4  # the odds against a row's likeliest cluster


class Visits(NamedTuple):
    """The rows that may move."""

    offset: int
    stride: int
    turn: tuple[float, float] = (0.0, 1.0)  # the stretch, as shares of the rows
    marks: bool = False  # whether to revise which rows are beyond doubt


def draw_parameters(
    rng: Generator, layout: Layout, hyper: Floats, stats: Floats, discount: float, anchored: Ints
) -> Drawn:
    eta = layout.draw_natural(rng, hyper, stats[anchored])
    eta[:, SIZE] += log_gammas(rng, stats[anchored, SIZE] - discount)
    n_groups = -(-len(anchored) // WIDTH)
    lanes = to_simd_tables(eta, n_groups, layout.n_stats)
    lanes[-1, SIZE, len(anchored) - (n_groups - 1) * WIDTH :] = -np.inf
    lane_of_cluster = np.full(len(stats), -1, dtype=np.int64)
    lane_of_cluster[anchored] = np.arange(len(anchored))
    return Drawn(lanes, anchored, lane_of_cluster, layout.rounding)


@subroutine
def _weigh(c: Clusters, n: int, eta: Floats, weights: Floats) -> float:
    """exp(eta . statistics) over its largest, and their sum. Four sums hide their latency."""
    top, entry, value = spread(-math.inf), c.entry, c.value
    for g in range(len(eta)):
        table = eta[g]
        s0 = s1 = s2 = s3 = spread(0.0)
        for e in range(0, n - 3, 4):
            u = uint64(e)  # spares the test for a negative index
            s0 += value[u] * load(table, entry[u])
            s1 += value[u + uint64(1)] * load(table, entry[u + uint64(1)])
            s2 += value[u + uint64(2)] * load(table, entry[u + uint64(2)])
            s3 += value[u + uint64(3)] * load(table, entry[u + uint64(3)])
        for e in range(n - n % 4, n):
            s0 += value[e] * load(table, entry[e])
        score = (s0 + s1) + (s2 + s3)
        store(weights, g, score)
        top = maximum(score, top)
    best, mass = largest(top), spread(0.0)
    for g in range(len(eta)):
        store(weights, g, exp(load(weights, g) - best))
        mass += load(weights, g)
    return total(mass)


@kernel(allocates=False)
def draw_labels(
    rng: Generator,
    sums: Clusters,
    drawn: Drawn,
    visits: Visits,
    rows: Rows,
    labels: Labels,
    is_sure: NDArray[np.bool_],
    weights: Floats,
) -> None:
    """Given the latent cells. The change in the statistics is added to `sums`."""
    first, last = int(visits.turn[0] * len(labels)), int(visits.turn[1] * len(labels))
    for i in range(len(labels)):
        if is_sure[i] and not first <= i < last:
            continue
        old = int64(labels[i])
        if drawn.lane_of_cluster[old] < 0 or i % visits.stride == visits.offset:
            continue
        n = list_statistics(sums, rows, i)
        mass = _weigh(sums, n, drawn.eta, weights)
        if visits.marks:
            is_sure[i] = mass < 1 + DOUBT
        place = draw_slot(rng, weights, len(drawn.eta))
        if place >= 0 and drawn.cluster_of_lane[place] != old:
            labels[i] = drawn.cluster_of_lane[place]
            add_listed(sums, n, drawn.cluster_of_lane[place], 1.0)
            add_listed(sums, n, old, -1.0)


class Repeats(NamedTuple):
    """Rows that are seen alike have the same odds, once their latent cells are summed out."""

    chunks: list[Rows]  # of the distinct rows
    members: Ints  # the rows, those of one distinct row after those of another
    starts: Ints  # where each one's members begin, and where the last one's end

    @classmethod
    def of(cls, layout: Layout, seen: Rows) -> "Repeats":
        distinct, places = distinct_rows(layout, seen)
        starts = np.append(0, np.cumsum(np.bincount(places)))
        return cls(
            [*chunks(layout, distinct, SCORED_AT_ONCE)], np.argsort(places, kind="stable"), starts
        )


@subroutine
def _accumulate(scores: Floats) -> float:
    """Turn log weights into running sums of weights, and return the last."""
    top, reached = spread(-math.inf), 0.0
    for g in range(len(scores)):
        top = maximum(load(scores, g), top)
    best = largest(top)
    for g in range(len(scores)):
        sums = running_sum(exp(load(scores, g) - best)) + reached
        store(scores, g, sums)
        reached = lane(sums, WIDTH - 1)
    return reached


@kernel(allocates=False)
def _deal(
    rng: Generator,
    drawn: Drawn,
    visits: Visits,
    scores: Floats,
    members: Ints,
    starts: Ints,
    labels: Labels,
) -> None:
    """Draw the labels of each distinct row's members from its log weights."""
    for r in range(len(scores)):
        mass = _accumulate(scores[r])
        for i in members[starts[r] : starts[r + 1] if mass > 0 else 0]:
            if drawn.lane_of_cluster[labels[i]] < 0 or i % visits.stride == visits.offset:
                continue
            limit, place = rng.random() * mass, 0
            for g in range(scores.shape[1]):
                place += count_at_most(load(scores[r], g), limit)
            labels[i] = drawn.cluster_of_lane[min(place, len(drawn.cluster_of_lane) - 1)]


def _draw_summed_labels(
    rng: Generator, layout: Layout, drawn: Drawn, visits: Visits, repeats: Repeats, labels: Labels
) -> None:
    """With the latent cells summed out, so that they must be drawn afresh before any other step.

    Held fixed, the latent counts of a long row would tie it to its cluster.
    """
    for c, chunk in enumerate(repeats.chunks):
        scores = np.tile(drawn.eta[:, SIZE], (len(chunk.x), 1, 1))
        for part, block in zip(layout.parts, layout.blocks, strict=True):
            part.add_summed_scores(block, drawn.eta, chunk, scores)
        _deal(
            rng,
            drawn,
            visits,
            scores,
            repeats.members,
            repeats.starts[c * SCORED_AT_ONCE :],
            labels,
        )


@kernel(allocates=False)
def _redraw_cells(
    rng: Generator,
    sums: Clusters,
    drawn: Drawn,
    seen: Rows,
    rows: Rows,
    labels: Labels,
    in_every_row: bool,
) -> None:
    for i in range(len(labels)):
        k = int64(labels[i])
        if k >= 0 and drawn.lane_of_cluster[k] >= 0 and (in_every_row or seen.gappy[i]):
            add_listed(sums, list_statistics(sums, rows, i), k, -1.0)
            redraw_cells(
                rng, sums, seen, rows, i, drawn.rounding, drawn.eta, drawn.lane_of_cluster[k]
            )
            add_listed(sums, list_statistics(sums, rows, i), k, 1.0)


def redraw_latents(
    rng: Generator,
    layout: Layout,
    sums: Clusters,
    drawn: Drawn,
    seen: Rows,
    rows: Rows,
    labels: Labels,
) -> None:
    """Given the labels. The change in the statistics is added to `sums`, whose caches go stale.

    `seen` need call a row gappy only if it has gaps outside the auxiliary columns.
    """
    by_cell = [p for p, part in enumerate(layout.parts) if not part.redraws_rows]
    others = [layout.parts[p] for p in by_cell]
    in_every_row = any(part.rounding.any() or part.auxiliary != slice(0) for part in others)
    if in_every_row or any(part.fills_gaps for part in others):
        of_others = sums._replace(blocks=sums.blocks[by_cell])
        _redraw_cells(rng, of_others, drawn, seen, rows, labels, in_every_row)
    for part, block in zip(layout.parts, layout.blocks, strict=True):
        if part.redraws_rows:
            part.redraw_rows(rng, block, drawn, seen, rows, labels, sums.tables)


def summed_step(
    rng: Generator,
    layout: Layout,
    drawn: Drawn,
    visits: Visits,
    repeats: Repeats,
    seen: Rows,
    rows: Rows,
    labels: Labels,
) -> Floats:
    """Move each row together with its latent cells. Returns the drawn clusters' new statistics."""
    _draw_summed_labels(rng, layout, drawn, visits, repeats, labels)
    stats = np.zeros((len(drawn.cluster_of_lane), layout.n_stats))
    stats[:, SIZE] = np.bincount(labels, minlength=len(drawn.lane_of_cluster))[
        drawn.cluster_of_lane
    ]
    for part, block in zip(layout.parts, layout.blocks, strict=True):
        part.redraw_summed(rng, block, drawn, seen, rows, labels, stats)
    return stats
