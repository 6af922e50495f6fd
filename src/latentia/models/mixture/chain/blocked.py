"""The blocked Gibbs step: given weights and parameters, rows are independent.

It stays exact by never opening or emptying a cluster. Every `stride`-th row from a random offset
is an anchor, which keeps its cluster. Only clusters that hold an anchor take part; given that
set, their weights are Dirichlet(m_k - d). Rows of the other clusters stay where they are.

A row whose cluster was beyond doubt before the kept draws is visited only when its stretch of rows
has its turn. Which rows those are is then fixed, so the step is still exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64, uint64
from latentia.compute.simd import WIDTH, exp, largest, load, maximum, spread, store, total
from latentia.likelihoods.clusters import Clusters, add_listed, list_statistics, redraw_cells
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import (
    SIZE,
    Floats,
    Ints,
    Labels,
    Rows,
    log_gammas,
    to_simd_tables,
)
from latentia.models.mixture.chain.gibbs import draw_slot

TURNS = 16
DOUBT = 1e-4  # the odds against a row's likeliest cluster


class Parameters(NamedTuple):
    eta: Floats  # (groups, statistics, WIDTH): natural parameters, with the log weight in row SIZE
    cluster_of_lane: Ints
    lane_of_cluster: Ints  # -1 for a cluster that takes no part
    rounding: Floats
    offset: int
    stride: int
    redraws: bool  # whether rows have latent cells
    is_sure: NDArray[np.bool_] = np.zeros(0, dtype=np.bool_)  # for each row; or empty, for none
    turn: tuple[float, float] = (0.0, 1.0)  # the stretch, as shares of the rows
    marks: bool = False  # whether `is_sure` is to be revised


def draw_parameters(
    rng: Generator,
    layout: Layout,
    hyper: Floats,
    stats: Floats,
    discount: float,
    anchored: Ints,
    anchors: tuple[int, int],
    redraws: bool,
) -> Parameters:
    eta = layout.draw_natural(rng, hyper, stats[anchored])
    eta[:, SIZE] += log_gammas(rng, stats[anchored, SIZE] - discount)
    n_groups = -(-len(anchored) // WIDTH)
    lanes = to_simd_tables(eta, n_groups, layout.n_stats)
    lanes[-1, SIZE, len(anchored) - (n_groups - 1) * WIDTH :] = -np.inf
    lane_of_cluster = np.full(len(stats), -1, dtype=np.int64)
    lane_of_cluster[anchored] = np.arange(len(anchored))
    return Parameters(lanes, anchored, lane_of_cluster, layout.rounding, *anchors, redraws)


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
def blocked_gibbs(
    rng: Generator,
    sums: Clusters,
    p: Parameters,
    seen: Rows,
    rows: Rows,
    labels: Labels,
    weights: Floats,
) -> None:
    """Redraw latent cells and labels, and add the change in the statistics to `sums`."""
    first, last = int(p.turn[0] * len(labels)), int(p.turn[1] * len(labels))
    for i in range(len(labels)):
        if i < len(p.is_sure) and p.is_sure[i] and not first <= i < last:
            continue
        old = new = int64(labels[i])
        lane = p.lane_of_cluster[old]
        if lane < 0:
            continue
        if p.redraws:
            add_listed(sums, list_statistics(sums, rows, i), old, -1.0)
            redraw_cells(rng, sums, seen, rows, i, p.rounding, p.eta, lane)
        n = list_statistics(sums, rows, i)
        if i % p.stride != p.offset:
            mass = _weigh(sums, n, p.eta, weights)
            if p.marks:
                p.is_sure[i] = mass < 1 + DOUBT
            lane = draw_slot(rng, weights, len(p.eta))
            new = p.cluster_of_lane[lane] if lane >= 0 else old
        if p.redraws or new != old:
            add_listed(sums, n, new, 1.0)
            labels[i] = new
            if not p.redraws:
                add_listed(sums, n, old, -1.0)
