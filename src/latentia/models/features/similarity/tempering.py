"""Parallel tempering for additive clustering: replicas, their hyperparameters and their swaps.

Values are in units of the similarities' standard deviation. The replica on rung r has the
likelihood raised to the power `powers[r]`; rung 0 is the posterior itself.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64
from latentia.compute.variates import accept, draw_index, shuffle
from latentia.models.features.buffet import draw_alpha
from latentia.models.features.exchange import KINDS, exchange
from latentia.models.features.similarity.moves import AdditiveState, flip_members, redraw_weight

ALPHA, SHAPE, SCALE, SIGMA = range(4)
CONSTANT_SD = 1 / 3
SIGMA_FRACTION = 1 / 3
LOG_SHAPE_SD = 1 / 3  # log shape and log scale have mean 0; log scale and log sigma have sd 1


class Ladder(NamedTuple):
    observed: NDArray[np.float64]
    residuals: NDArray[np.float64]  # this and the next five: a row for each replica
    sums: NDArray[np.float64]
    members: NDArray[np.bool_]
    weights: NDArray[np.float64]
    counts: NDArray[np.int64]
    hyper: NDArray[np.float64]  # alpha, shape, scale, sigma
    learned: NDArray[np.bool_]  # which of those
    replicas: NDArray[np.int64]  # (rungs,): which replica stands on each
    powers: NDArray[np.float64]  # (rungs,)
    log_rates: NDArray[np.float64]
    links: NDArray[np.float64]
    listed: NDArray[np.uint32]
    order: NDArray[np.int64]  # (slots,), scratch
    n_pairs: float
    constant_variance: float  # 0 for a model with no constant


@kernel(allocates=False, inline=True)
def shrinkage(ladder: Ladder, precision: float) -> float:
    """The constant's conditional mean, for each unit of summed residual."""
    spread = precision * ladder.constant_variance
    return spread / (1 + spread * ladder.n_pairs)


@kernel(allocates=False)
def log_likelihood(ladder: Ladder, replica: int, power: float, sigma: float) -> float:
    """The log of the likelihood to this power, averaged over the constant's prior."""
    precision = power / sigma**2
    total, squares = ladder.sums[replica, 0], ladder.sums[replica, 1]
    misfit = precision * (squares - shrinkage(ladder, precision) * total**2)
    occam = math.log1p(precision * ladder.constant_variance * ladder.n_pairs)
    return -0.5 * (misfit + occam + power * ladder.n_pairs * math.log(2 * math.pi * sigma**2))


@kernel(allocates=False, inline=True)
def on_rung(ladder: Ladder, rung: int) -> AdditiveState:
    """Views of one replica. They own no memory, so only a kernel may call this compiled."""
    r = ladder.replicas[rung]
    precision = ladder.powers[rung] / ladder.hyper[r, SIGMA] ** 2
    shape, scale = ladder.hyper[r, SHAPE], ladder.hyper[r, SCALE]
    return AdditiveState(
        ladder.observed,
        ladder.residuals[r],
        ladder.sums[r],
        ladder.members[r],
        ladder.weights[r],
        ladder.counts[r],
        ladder.log_rates,
        ladder.links,
        ladder.listed,
        precision,
        shrinkage(ladder, precision),
        shape,
        scale,
        math.log(ladder.hyper[r, ALPHA]),
        -math.lgamma(shape) - shape * math.log(scale),
    )


@kernel(allocates=False)
def _log_weights_density(
    ladder: Ladder, count: int, total: float, logs: float, shape: float, scale: float
) -> float:
    """log p(weights, log shape, log scale), from the sums of the weights and their logs."""
    density = (shape - 1) * logs - total / scale
    density -= count * (math.lgamma(shape) + shape * math.log(scale))
    if ladder.learned[SHAPE]:
        density -= 0.5 * (math.log(shape) / LOG_SHAPE_SD) ** 2
    if ladder.learned[SCALE]:
        density -= 0.5 * math.log(scale) ** 2
    return density


@kernel(allocates=False)
def redraw_hyperparameters(rng: Generator, ladder: Ladder, rung: int) -> None:
    r = ladder.replicas[rung]
    hyper, count = ladder.hyper[r], ladder.counts[r, 0]
    if ladder.learned[ALPHA]:
        hyper[ALPHA] = draw_alpha(rng, count, len(ladder.listed), 1.0, int64(2))
    total = logs = 0.0
    for k in range(count):
        total += ladder.weights[r, k]
        logs += math.log(ladder.weights[r, k])
    density = _log_weights_density(ladder, count, total, logs, hyper[SHAPE], hyper[SCALE])
    for which in range(SHAPE, SCALE + 1):
        if ladder.learned[which]:
            shape, scale = hyper[SHAPE], hyper[SCALE]
            step = 2.4 * rng.standard_normal()
            if which == SCALE:
                scale *= math.exp(step / math.sqrt(1 + count * shape))
            else:
                shape *= math.exp(step / math.sqrt(LOG_SHAPE_SD**-2 + count / 2))
                if ladder.learned[SCALE]:  # keep the mean weight: a shear, of Jacobian 1
                    scale *= hyper[SHAPE] / shape
            proposed = _log_weights_density(ladder, count, total, logs, shape, scale)
            if accept(rng, proposed - density):
                hyper[SHAPE], hyper[SCALE], density = shape, scale, proposed
    if ladder.learned[SIGMA]:
        power, old = ladder.powers[rung], hyper[SIGMA]
        new = old * math.exp(2.4 * rng.standard_normal() / math.sqrt(1 + 2 * ladder.n_pairs))
        log_ratio = log_likelihood(ladder, r, power, new) - log_likelihood(ladder, r, power, old)
        log_ratio += 0.5 * math.log(old / SIGMA_FRACTION) ** 2
        log_ratio -= 0.5 * math.log(new / SIGMA_FRACTION) ** 2
        if accept(rng, log_ratio):
            hyper[SIGMA] = new


@kernel(allocates=False)
def swap_rungs(rng: Generator, ladder: Ladder, parity: int) -> None:
    """Offer swaps to the even or the odd pairs of neighbours."""
    for rung in range(parity, len(ladder.replicas) - 1, 2):
        log_ratio = 0.0
        for side in range(2):
            r = ladder.replicas[rung + side]
            sigma = ladder.hyper[r, SIGMA]
            log_ratio += log_likelihood(ladder, r, ladder.powers[rung + 1 - side], sigma)
            log_ratio -= log_likelihood(ladder, r, ladder.powers[rung + side], sigma)
        if accept(rng, log_ratio):
            colder, hotter = ladder.replicas[rung], ladder.replicas[rung + 1]
            ladder.replicas[rung], ladder.replicas[rung + 1] = hotter, colder


@kernel(allocates=False)
def sweep(rng: Generator, ladder: Ladder, rounds: int, exchanges: int) -> float:
    """Move every replica, then swap; return a draw of the constant on rung 0.

    Even and odd swaps take turns, so that a replica keeps its direction (Syed et al. 2022).
    """
    for turn in range(rounds):
        for rung in range(len(ladder.replicas)):
            state = on_rung(ladder, rung)
            for _ in range(exchanges):
                kind = draw_index(rng, len(KINDS))
                exchange(rng, state, KINDS[kind, 0], KINDS[kind, 1])
            count = state.count[0]
            for k in range(count):
                ladder.order[k] = k
            shuffle(rng, ladder.order, count)
            for k in range(count):
                flip_members(rng, state, ladder.order[k])
                redraw_weight(rng, state, ladder.order[k])
            redraw_hyperparameters(rng, ladder, rung)
        swap_rungs(rng, ladder, turn % 2)
    cold = ladder.replicas[0]
    precision = ladder.powers[0] / ladder.hyper[cold, SIGMA] ** 2
    shrink = shrinkage(ladder, precision)
    return shrink * ladder.sums[cold, 0] + math.sqrt(shrink / precision) * rng.standard_normal()
