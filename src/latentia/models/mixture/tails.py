"""The tail's degrees of freedom, given the clusters' parameters and with the weights summed out.

Given the weights it can hardly move. They must be redrawn straight afterwards.
"""

import math

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel
from latentia.compute.integers import uint64
from latentia.compute.simd import WIDTH, exp, largest, load, store, total
from latentia.compute.variates import accept
from latentia.likelihoods.latent_gaussian import LOG_WEIGHT_PRIORS, TAILS, JointPart
from latentia.likelihoods.latent_kernels import LOG_WEIGHTS, WEIGHTS
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.blocked import Parameters
from latentia.models.mixture.gibbs import Labels

WEIGHT_PRIORS = np.exp(LOG_WEIGHT_PRIORS)
STEPS = 4


def update_tails(
    rng: Generator, layout: Layout, hyper: Floats, p: Parameters, rows: Rows, labels: Labels
) -> None:
    """Changes `hyper`, and the natural parameters with it."""
    for part, b, own in zip(layout.parts, layout.blocks, layout.own_hyper(hyper), strict=True):
        if isinstance(part := getattr(part, "scores", part), JointPart):
            first, end = b.stats + part.sides.n_statistics, b.stats + part.n_statistics
            eta = np.ascontiguousarray(p.eta[:, first:end].transpose(0, 2, 1)).reshape(
                -1, end - first
            )
            old = int(np.searchsorted(TAILS, part.named(own)["tail"] - 1e-9))
            lanes = p.lane_of_cluster[labels]
            new = _draw_tail(rng, rows.x, b.first, part.width, lanes, eta, old)
            part.set_tail(own[part.sides.n_hyper :], new)
            p.eta[:, end - WIDTH : end] += (LOG_WEIGHT_PRIORS[new] - LOG_WEIGHT_PRIORS[old])[
                :, None
            ]


@kernel
def _draw_tail(
    rng: Generator, x: Floats, first: int, d: int, lanes: Ints, eta: Floats, tail: int
) -> int:
    """Metropolis steps along TAILS, under sum_w p(w | tail) w^(d/2) exp(-w distance^2/2)."""
    odds = np.empty((len(x), WIDTH))
    for i in range(len(x)):
        own, z, at = eta[lanes[i]], x[i, first:], d
        fit = own[len(own) - WIDTH - 1]
        for a in range(d):
            linear = own[a]
            for c in range(a + 1):
                linear += own[uint64(at + c)] * z[uint64(c)]
            fit, at = fit + linear * z[a], at + a + 1
        log_odds = fit * load(WEIGHTS, 0) + 0.5 * d * load(LOG_WEIGHTS, 0)
        store(odds, i, exp(log_odds - largest(log_odds)))
    present = -math.inf
    for step in range(STEPS + 1):
        reach = len(TAILS) * math.exp(-3.0 * rng.random()) / 2
        proposed = tail + (step > 0) * round(reach * rng.standard_normal())
        if 0 <= proposed < len(TAILS):
            fit, prior = 0.0, load(WEIGHT_PRIORS, proposed)
            for i in range(len(x)):
                fit += math.log(total(prior * load(odds, i)) + 1e-300)
            if accept(rng, fit - present):
                tail, present = proposed, fit
    return tail
