"""Parallel tempering for additive clustering: replicas, their hyperparameters and their swaps.

Values are in units of the similarities' standard deviation. The replica at level r has the
likelihood raised to the power `powers[r]`; level 0 is the posterior itself.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.references import by_reference
from latentia.compute.variates import accept, draw_index, shuffle
from latentia.models.features.exchange import KINDS, exchange
from latentia.models.features.similarity.hyperparameters import ALPHA, SCALE, SHAPE, redraw_priors
from latentia.models.features.similarity.moves import AdditiveState, flip_members, redraw_weight

SIGMA = SCALE + 1
CONSTANT_SD = 1 / 3
SIGMA_FRACTION = 1 / 3  # A learned sigma has this median, and its log has sd 1.


@by_reference
class Replicas(NamedTuple):
    observed: NDArray[np.float64]
    residuals: NDArray[np.float64]  # this and the next five: a row for each replica
    sums: NDArray[np.float64]
    members: NDArray[np.bool_]
    weights: NDArray[np.float64]
    counts: NDArray[np.int64]
    hyper: NDArray[np.float64]  # alpha, shape, scale, sigma
    learned: NDArray[np.bool_]  # which of those
    by_level: NDArray[np.int64]  # (levels,): the replica at each temperature
    powers: NDArray[np.float64]  # (levels,)
    log_rates: NDArray[np.float64]
    links: NDArray[np.float64]
    listed: NDArray[np.uint32]
    order: NDArray[np.int64]  # (slots,), scratch
    n_pairs: float
    constant_variance: float  # 0 for a model with no constant


@kernel(allocates=False, inline=True)
def shrinkage(replicas: Replicas, precision: float) -> float:
    """The constant's conditional mean, for each unit of summed residual."""
    spread = precision * replicas.constant_variance
    return spread / (1 + spread * replicas.n_pairs)


@kernel(allocates=False)
def log_likelihood(replicas: Replicas, replica: int, power: float, sigma: float) -> float:
    """The log of the likelihood to this power, averaged over the constant's prior."""
    precision = power / sigma**2
    total, squares = replicas.sums[replica, 0], replicas.sums[replica, 1]
    misfit = precision * (squares - shrinkage(replicas, precision) * total**2)
    occam = math.log1p(precision * replicas.constant_variance * replicas.n_pairs)
    return -0.5 * (misfit + occam + power * replicas.n_pairs * math.log(2 * math.pi * sigma**2))


@kernel(allocates=False, inline=True)
def at_level(replicas: Replicas, level: int) -> AdditiveState:
    """Views of one replica. They own no memory, so only a kernel may call this compiled."""
    r = replicas.by_level[level]
    precision = replicas.powers[level] / replicas.hyper[r, SIGMA] ** 2
    shape, scale = replicas.hyper[r, SHAPE], replicas.hyper[r, SCALE]
    return AdditiveState(
        replicas.observed,
        replicas.residuals[r],
        replicas.sums[r],
        replicas.members[r],
        replicas.weights[r],
        replicas.counts[r],
        replicas.log_rates,
        replicas.links,
        replicas.listed,
        precision,
        shrinkage(replicas, precision),
        shape,
        scale,
        math.log(replicas.hyper[r, ALPHA]),
        -math.lgamma(shape) - shape * math.log(scale),
    )


@kernel(allocates=False)
def redraw_hyperparameters(rng: Generator, replicas: Replicas, level: int) -> None:
    r = replicas.by_level[level]
    hyper, count = replicas.hyper[r], replicas.counts[r, 0]
    redraw_priors(rng, hyper, replicas.learned, replicas.weights[r], count, len(replicas.listed))
    if replicas.learned[SIGMA]:
        power, old = replicas.powers[level], hyper[SIGMA]
        new = old * math.exp(2.4 * rng.standard_normal() / math.sqrt(1 + 2 * replicas.n_pairs))
        log_ratio = log_likelihood(replicas, r, power, new) - log_likelihood(
            replicas, r, power, old
        )
        log_ratio += 0.5 * math.log(old / SIGMA_FRACTION) ** 2
        log_ratio -= 0.5 * math.log(new / SIGMA_FRACTION) ** 2
        if accept(rng, log_ratio):
            hyper[SIGMA] = new


@kernel(allocates=False)
def swap_replicas(rng: Generator, replicas: Replicas, parity: int) -> None:
    """Offer swaps to the even or the odd pairs of neighbours."""
    for level in range(parity, len(replicas.by_level) - 1, 2):
        log_ratio = 0.0
        for side in range(2):
            r = replicas.by_level[level + side]
            sigma = replicas.hyper[r, SIGMA]
            log_ratio += log_likelihood(replicas, r, replicas.powers[level + 1 - side], sigma)
            log_ratio -= log_likelihood(replicas, r, replicas.powers[level + side], sigma)
        if accept(rng, log_ratio):
            colder, hotter = replicas.by_level[level], replicas.by_level[level + 1]
            replicas.by_level[level], replicas.by_level[level + 1] = hotter, colder


@kernel(allocates=False)
def sweep(rng: Generator, replicas: Replicas, rounds: int, exchanges: int) -> float:
    """Move every replica, then swap; return a draw of the constant at level 0.

    Even and odd swaps take turns, so that a replica keeps its direction (Syed et al. 2022).
    """
    for turn in range(rounds):
        for level in range(len(replicas.by_level)):
            state = at_level(replicas, level)
            for _ in range(exchanges):
                kind = draw_index(rng, len(KINDS))
                exchange(rng, state, KINDS[kind, 0], KINDS[kind, 1])
            count = state.count[0]
            for k in range(count):
                replicas.order[k] = k
            shuffle(rng, replicas.order, count)
            for k in range(count):
                flip_members(rng, state, replicas.order[k])
                redraw_weight(rng, state, replicas.order[k])
            redraw_hyperparameters(rng, replicas, level)
        swap_replicas(rng, replicas, turn % 2)
    cold = replicas.by_level[0]
    precision = replicas.powers[0] / replicas.hyper[cold, SIGMA] ** 2
    shrink = shrinkage(replicas, precision)
    return shrink * replicas.sums[cold, 0] + math.sqrt(shrink / precision) * rng.standard_normal()
