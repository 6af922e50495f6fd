"""One Gibbs cycle over all that is latent in a `JointPart`, given the partition.

It draws the clusters' means and precisions, and given those the prior's mean, the tail, the rows'
weights and their latent cells. Vectors are padded to whole SIMD widths.
"""

import math

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.simd import WIDTH, exp, largest, load, store, total
from latentia.compute.variates import accept
from latentia.likelihoods.conjugate.gaussian_kernels import packed
from latentia.likelihoods.conjugate.reals import MEAN
from latentia.likelihoods.latent import cluster_draws
from latentia.likelihoods.latent.kernels import (
    LOG_WEIGHT_PRIORS,
    LOG_WEIGHTS,
    TAILS,
    WEIGHTS,
    draw_lane,
    within,
)
from latentia.likelihoods.protocol import SIZE, Floats, Ints, Labels

WEIGHT_PRIORS = np.exp(LOG_WEIGHT_PRIORS)
TAIL_STEPS = 4


@subroutine
def unpack_precision(eta: Floats, d: int, padded: int, precision: Floats) -> None:
    """Its d rows, and then minus the precision times the mean."""
    for a in range(d):
        precision[d * padded + a] = -eta[a]
        for c in range(a + 1):
            entry = -(1 + (a == c)) * eta[d + packed(a) + c]
            precision[a * padded + c] = precision[c * padded + a] = entry


@subroutine
def set_pull(z: Floats, d: int, precision: Floats, pull: Floats) -> float:
    """pull = precision (z - mean). Returns the squared distance, less that of the origin."""
    padded, result = len(pull), 0.0
    for c in range(0, padded, WIDTH):
        sums = load(precision, d * padded + c)
        for a in range(d):
            sums += z[a] * load(precision, a * padded + c)
        store(pull, c, sums)
    for a in range(d):
        result += z[a] * (pull[a] + precision[d * padded + a])
    return result


@subroutine
def _draw_tail(rng: Generator, odds: Floats, tail: int) -> int:
    """Metropolis steps along TAILS with the weights summed out, as given them it hardly moves."""
    present = -math.inf
    for step in range(TAIL_STEPS + 1):
        reach = len(TAILS) * math.exp(-3.0 * rng.random()) / 2
        proposed = tail + (step > 0) * int(math.floor(reach * rng.standard_normal() + 0.5))
        if 0 <= proposed < len(TAILS):
            fit, product, prior = 0.0, 1.0, load(WEIGHT_PRIORS, proposed)
            for i in range(len(odds)):
                product *= total(prior * load(odds, i))
                if product < 1e-200:
                    fit, product = fit + math.log(product), 1.0
            fit += math.log(product)
            if accept(rng, fit - present):
                tail, present = proposed, fit
    return tail


@subroutine
def redraw_row(
    rng: Generator, seen: Floats, z: Floats, steps: Floats, at: int, precision: Floats, pull: Floats
) -> None:
    """Each gap, and each value within its interval, given the others. The weight is z[at]."""
    d, padded = len(steps), len(pull)
    for a in range(d):
        is_gap = math.isnan(seen[a])
        if is_gap or steps[a] > 0:
            variance = 1.0 / precision[a * padded + a]
            mean, sd, old = z[a] - pull[a] * variance, math.sqrt(variance / z[at]), z[a]
            if is_gap:
                z[a] = mean + sd * rng.standard_normal()
            else:
                z[a] = within(rng, old, mean, sd, z[at + 1 + a], z[at + 1 + d + a])
            for c in range(0, padded, WIDTH):
                store(pull, c, load(pull, c) + (z[a] - old) * load(precision, a * padded + c))


@subroutine
def add_moments(z: Floats, d: int, w: float, weighted: Floats, sums: Floats) -> None:
    """Add w z z' to the lower triangle of the first d rows of `sums`, and w z to the last."""
    padded = len(weighted)
    for a in range(d):
        weighted[a] = w * z[a]
    for c in range(0, padded, WIDTH):
        weighted_z = load(weighted, c)
        store(sums, d * padded + c, load(sums, d * padded + c) + weighted_z)
        for a in range(c, d):
            store(sums, a * padded + c, load(sums, a * padded + c) + z[a] * weighted_z)


@kernel
def update_joint(
    rng: Generator,
    tables: Floats,
    hyper: Floats,
    seen: Floats,
    x: Floats,
    steps: Floats,
    labels: Labels,
    places: Ints,
    learns_tail: bool,
) -> None:
    """`places` has the part's first column, its weight's among its own, and its first statistic.

    `hyper` starts at the part's kappa, and `steps` has its columns' rounding.
    """
    first, at_weight, at_stats, d, n = places[0], places[1], places[2], len(steps), len(labels)
    n_moments, padded = d + packed(d), -(-d // WIDTH) * WIDTH
    at_tail, n_slots = MEAN + n_moments + WIDTH + 1, len(tables) * WIDTH
    stats, eta = np.zeros((n_slots, n_moments + 1 + WIDTH)), np.zeros((n_slots + 1, n_moments + 2))
    precisions = np.zeros((n_slots, (d + 1) * padded))
    sums, pulls = np.zeros((n_slots, (d + 1) * padded)), np.zeros((n + 1, padded))
    odds, work = np.zeros((n, WIDTH)), np.zeros((2 * d + 2, d))
    for k in range(n_slots):
        table = tables[k // WIDTH, :, k % WIDTH]
        if table[SIZE] > 0:
            for s in range(n_moments + 1):
                stats[k, s] = table[at_stats + s]
            cluster_draws.draw_cluster(rng, table[SIZE], stats[k], hyper, eta[k], work)
            unpack_precision(eta[k], d, padded, precisions[k])
            for s in range(n_moments + 2):
                eta[n_slots, s] += eta[k, s]
            stats[k, n_moments] = 0.0
    cluster_draws.draw_prior_mean(rng, eta[n_slots], hyper, work)

    for i in range(n):
        k = labels[i]
        fit = eta[k, n_moments] - 0.5 * set_pull(x[i, first:], d, precisions[k], pulls[i])
        log_odds = fit * load(WEIGHTS, 0) + 0.5 * d * load(LOG_WEIGHTS, 0)
        store(odds, i, exp(log_odds - largest(log_odds)))
    tail = int64(0)
    while tail < len(TAILS) - 1 and TAILS[tail] < hyper[at_tail] - 1e-9:
        tail += 1
    if learns_tail:
        tail = _draw_tail(rng, odds, tail)
    hyper[at_tail] = TAILS[tail]
    store(hyper, MEAN + n_moments, load(LOG_WEIGHT_PRIORS, tail))

    for i in range(n):
        k, z, g = labels[i], x[i, first:], draw_lane(rng, load(odds, i) * load(WEIGHT_PRIORS, tail))
        z[at_weight] = WEIGHTS[g]
        redraw_row(rng, seen[i, first:], z, steps, at_weight, precisions[k], pulls[i])
        add_moments(z, d, WEIGHTS[g], pulls[n], sums[k])
        stats[k, n_moments] += WEIGHTS[g]
        stats[k, n_moments + 1 + g] += 1.0
    for k in range(n_slots):
        table = tables[k // WIDTH, at_stats:, k % WIDTH]
        for a in range(d):
            table[a] = sums[k, d * padded + a]
            for c in range(a + 1):
                table[d + packed(a) + c] = sums[k, a * padded + c]
        for s in range(n_moments, n_moments + 1 + WIDTH):
            table[s] = stats[k, s]
