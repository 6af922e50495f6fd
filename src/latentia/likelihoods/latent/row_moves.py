"""Metropolis moves that give a row another cluster, and new latent values with it.

A yes/no answer leaves its latent value much room, so the value follows the row's
cluster and then holds the row there. Here the values are drawn afresh for the proposed cluster, one
after another, each within its interval and given those before it. The product of the intervals'
probabilities estimates the row's likelihood with the values summed out (the simulator of Geweke,
Hajivassiliou and Keane), and the ratio of two such products is the exact Metropolis ratio.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.simd import WIDTH
from latentia.compute.variates import draw_index, draw_truncated_normal
from latentia.likelihoods.clusters import Clusters, add_listed, list_statistics
from latentia.likelihoods.conjugate.gaussian import unpack
from latentia.likelihoods.protocol import SIZE, Drawn, Floats, Ints, Labels, Rows


class Normals(NamedTuple):
    """The drawn clusters, by lane, and working memory."""

    means: Floats
    roots: Floats  # the Cholesky factors of the covariances
    other_eta: Floats  # `Drawn.eta` without these normals: the weights, and the other columns
    deviates: Floats  # (d,): the standardised values so far
    proposed: Floats  # (d,)

    @classmethod
    def of(cls, drawn: Drawn, at_stats: int, d: int) -> "Normals":
        eta = np.concatenate(drawn.eta.swapaxes(1, 2))[: len(drawn.cluster_of_lane)]
        products, end = at_stats + d, at_stats + d * (d + 3) // 2
        covariances = np.linalg.inv(-unpack(eta[:, products:end], d) * (1 + np.eye(d)))
        means = (covariances @ eta[:, at_stats:products, None])[..., 0]
        roots = np.linalg.cholesky(covariances)
        eta[:, SIZE] += np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        eta[:, at_stats : end + 1 + WIDTH] = 0.0
        return cls(means.copy(), roots, eta.copy(), np.zeros(d), np.zeros(d))


@subroutine
def _normal_mass(low: float, high: float) -> float:
    """Between two limits. It is taken in the upper tail, where erfc keeps its precision."""
    if low + high < 0:
        low, high = -high, -low
    above = 0.0 if math.isinf(high) else math.erfc(high / math.sqrt(2.0))
    return 0.5 * (math.erfc(low / math.sqrt(2.0)) - above)


@kernel(allocates=False)
def _log_estimate(
    rng: Generator,
    normals: Normals,
    lane: int,
    seen: Floats,
    z: Floats,
    steps: Floats,
    at_weight: int,
    is_new: bool,
) -> float:
    """The row's log likelihood in a cluster, at its own latent values or at `proposed` new ones."""
    d, root, deviates = len(steps), normals.roots[lane], normals.deviates
    scale, mass, result = z[at_weight] ** -0.5, 1.0, 0.0
    for a in range(d):
        mean, sd = normals.means[lane, a], scale * root[a, a]
        for c in range(a):
            mean += scale * root[a, c] * deviates[c]
        deviate = (z[a] - mean) / sd
        if math.isnan(seen[a]):
            deviate = rng.standard_normal() if is_new else deviate
        elif steps[a] > 0:
            low, high = (z[at_weight + 1 + a] - mean) / sd, (z[at_weight + 1 + d + a] - mean) / sd
            mass *= _normal_mass(low, high)
            if not mass > 0:
                return -math.inf
            deviate = draw_truncated_normal(rng, low, high) if is_new else deviate
        else:
            result -= 0.5 * deviate * deviate + math.log(sd)
        deviates[a], normals.proposed[a] = deviate, mean + sd * deviate
    return result + math.log(mass)


@kernel(allocates=False)
def move_rows(
    rng: Generator,
    c: Clusters,
    drawn: Drawn,
    normals: Normals,
    seen: Floats,
    rows: Rows,
    labels: Labels,
    steps: Floats,
    places: Ints,
    chosen: Ints,
) -> None:
    """Offer each chosen row another of the drawn clusters. `places` are as in `update_joint`."""
    first, at_weight, eta = places[0], places[1], normals.other_eta
    for i in chosen:
        old = drawn.lane_of_cluster[labels[i]]
        if old < 0:
            continue
        new = draw_index(rng, len(eta) - 1)
        new += new >= old
        n, z, cells = list_statistics(c, rows, i), rows.x[i, first:], seen[i, first:]
        present = _log_estimate(rng, normals, old, cells, z, steps, at_weight, False)
        log_ratio = _log_estimate(rng, normals, new, cells, z, steps, at_weight, True) - present
        for e in range(n):
            log_ratio += c.value[e] * (eta[new, c.entry[e]] - eta[old, c.entry[e]])
        # Where an estimate underflows the move is refused, and so its reverse is too.
        if math.isfinite(log_ratio) and log_ratio > -rng.standard_exponential():
            add_listed(c, n, int64(labels[i]), -1.0)
            for a in range(len(steps)):
                if steps[a] > 0 or math.isnan(cells[a]):
                    z[a] = normals.proposed[a]
            labels[i] = drawn.cluster_of_lane[new]
            add_listed(c, list_statistics(c, rows, i), int64(labels[i]), 1.0)
