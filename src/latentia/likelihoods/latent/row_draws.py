"""The weights and latent cells of a `JointPart`'s rows, given clusters that are already drawn.

Most rows of plain measurements keep their weight, and then cost one distance and one comparison.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import uint64
from latentia.compute.simd import (
    WIDTH,
    Simd,
    aligned_zeros,
    exp,
    if_positive,
    lane,
    largest,
    load,
    spread,
    total,
)
from latentia.likelihoods.conjugate.gaussian_kernels import packed
from latentia.likelihoods.latent.joint_step import (
    add_moments,
    redraw_row,
    set_pull,
    unpack_precision,
)
from latentia.likelihoods.latent.kernels import WEIGHTS, place_of
from latentia.likelihoods.protocol import Drawn, Floats, Ints, Labels, Rows

USUAL = 1  # the place of the weight 1
N_BINS = 64  # of the distances, each of width 1 in `fit`


@subroutine
def _odds(fit: float, log_priors: Floats) -> Simd:
    """Of each weight, for a row whose squared distance is -2 `fit`."""
    log_odds = fit * load(WEIGHTS, 0) + load(log_priors, 0)
    return exp(log_odds - largest(log_odds))


@subroutine
def _bound_usual(log_priors: Floats, at_least: Floats) -> None:
    """In each bin, the least probability of the weight 1. It is log-concave, so least at an end."""
    previous = 0.0
    for end in range(N_BINS + 1):
        odds = _odds(-1.0 * end, log_priors)
        share = lane(odds, USUAL) / total(odds)
        if end:
            at_least[end - 1] = min(share, previous)
        previous = share


@subroutine
def _invert(u: float, fit: float, log_priors: Floats) -> int:
    """The weight for a uniform draw. The weight 1 comes first, so its bound mostly spares this."""
    odds = _odds(fit, log_priors)
    left = u * total(odds)
    for step in range(WIDTH):
        left -= lane(odds, (USUAL + step) % WIDTH)
        if left < 0:
            return (USUAL + step) % WIDTH
    return USUAL


class DrawnClusters(NamedTuple):
    """By slot, with the changes in their statistics. Vectors are padded as in `joint_step`."""

    precisions: Floats
    triangles: Floats  # laid out alike: the natural parameters of z z', and then of z
    origins: Floats  # minus half the squared distance of the origin
    moments: Floats  # the changes, as `add_moments` has them
    tallies: Floats  # the changes in how many rows have each weight
    log_priors: Floats  # of the weights, with their share of the normal's constant
    at_least: Floats  # see `_bound_usual`
    is_column: Floats  # 1, and 0 in the padding
    pull: Floats
    weighted: Floats


@subroutine
def _unpack(c: DrawnClusters, eta: Floats, lane_of_cluster: Ints, at_stats: int, d: int) -> None:
    for k in range(len(lane_of_cluster)):
        if lane_of_cluster[k] >= 0:
            natural = eta[lane_of_cluster[k] // WIDTH, at_stats:, lane_of_cluster[k] % WIDTH]
            unpack_precision(natural, d, len(c.pull), c.precisions[k])
            for a in range(d):
                c.triangles[k, d * len(c.pull) + a] = natural[a]
                for b in range(a + 1):
                    c.triangles[k, a * len(c.pull) + b] = natural[d + packed(a) + b]
            c.origins[k] = natural[d + packed(d)]
            for g in range(WIDTH):
                c.log_priors[g] = natural[d + packed(d) + 1 + g]
    _bound_usual(c.log_priors, c.at_least)


@kernel(allocates=False, inline=True)
def _fit(cells: Floats, start: int, d: int, triangle: Floats, is_column: Floats) -> float:
    """Minus half the squared distance of cells[start:], less that of the origin."""
    padded, result = len(is_column), spread(0.0)
    for c in range(0, padded, WIDTH):
        sums = load(triangle, d * padded + c)
        for a in range(c, d):
            sums += cells[uint64(start + a)] * load(triangle, a * padded + c)
        result += sums * if_positive(load(is_column, c), load(cells, start + c), 0.0)
    return total(result)


@subroutine
def _add_changes(c: DrawnClusters, tables: Floats, at_stats: int, d: int) -> None:
    for k in range(len(c.origins)):
        table = tables[k // WIDTH, at_stats:, k % WIDTH]
        for a in range(d):
            table[a] += c.moments[k, d * len(c.pull) + a]
            for b in range(a + 1):
                table[d + packed(a) + b] += c.moments[k, a * len(c.pull) + b]
        for g in range(WIDTH):
            table[d + packed(d)] += WEIGHTS[g] * c.tallies[k, g]
            table[d + packed(d) + 1 + g] += c.tallies[k, g]


@kernel(allocates=False)
def _redraw(
    rng: Generator,
    c: DrawnClusters,
    eta: Floats,
    lane_of_cluster: Ints,
    seen: Rows,
    x: Floats,
    labels: Labels,
    steps: Floats,
    places: Ints,
    tables: Floats,
) -> None:
    """`x` has the rows' cells, one row after another."""
    first, at_weight, at_stats, d = places[0], places[1], places[2], len(steps)
    has_intervals, width = False, seen.x.shape[1]
    for a in range(d):
        has_intervals |= steps[a] > 0
    _unpack(c, eta, lane_of_cluster, at_stats, d)
    for i in range(len(labels)):
        if labels[i] < 0 or lane_of_cluster[labels[i]] < 0:
            continue
        k, start, u = uint64(labels[i]), i * width + first, rng.random()
        old, is_plain = x[uint64(start + at_weight)], not (has_intervals or seen.gappy[i])
        if is_plain and old == 1.0 and start + len(c.pull) <= len(x):
            half = -c.origins[k] - _fit(x, start, d, c.triangles[k], c.is_column)
            if 0.0 < half < N_BINS and u < c.at_least[int(half)]:
                continue
        z = x[start:]
        g = _invert(u, c.origins[k] - 0.5 * set_pull(z, d, c.precisions[k], c.pull), c.log_priors)
        add_moments(z, d, -old, c.weighted, c.moments[k])
        z[at_weight] = WEIGHTS[g]
        redraw_row(rng, seen.x[i, first:], z, steps, at_weight, c.precisions[k], c.pull)
        add_moments(z, d, WEIGHTS[g], c.weighted, c.moments[k])
        c.tallies[k, place_of(old)] -= 1.0
        c.tallies[k, g] += 1.0
    _add_changes(c, tables, at_stats, d)


def redraw_joint_rows(
    rng: Generator,
    drawn: Drawn,
    seen: Rows,
    rows: Rows,
    labels: Labels,
    places: Ints,
    d: int,
    tables: Floats,
) -> None:
    """`Part.redraw_rows`, for d columns. `places` are as in `update_joint`."""
    k, padded = len(drawn.lane_of_cluster), -(-d // WIDTH) * WIDTH
    matrices = (aligned_zeros(k, (d + 1) * padded // WIDTH).reshape(k, -1) for _ in range(3))
    c = DrawnClusters(
        precisions=next(matrices),
        triangles=next(matrices),
        origins=np.zeros(k),
        moments=next(matrices),
        tallies=np.zeros((k, WIDTH)),
        log_priors=np.zeros(WIDTH),
        at_least=np.zeros(N_BINS),
        is_column=(np.arange(padded) < d).astype(np.float64),
        pull=np.zeros(padded),
        weighted=np.zeros(padded),
    )
    steps = drawn.rounding[places[0] : places[0] + d]
    x = rows.x.ravel()  # a view, as the kernels' rows are contiguous
    _redraw(rng, c, drawn.eta, drawn.lane_of_cluster, seen, x, labels, steps, places, tables)
