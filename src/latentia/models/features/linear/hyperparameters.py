"""The exact moves on the buffet's parameters, the features' scales and the noise."""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.slice import log_density, slice_step
from latentia.compute.variates import shuffle
from latentia.models.features.buffet import draw_alpha, draw_beta
from latentia.models.features.linear.state import (
    LOG_SIGMA_X_SD,
    MEDIAN_SIGMA_X,
    NOISE_SPREAD_PRIOR,
    SCALE_SPREAD_PRIOR,
    LinearColumns,
    log_scale_prior,
)
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    SIGMA_A,
    SIGMA_X,
    LinearStatistics,
    Vector,
    add_multiple,
    dot,
    log_evidence,
    refactorise,
    ridge,
    set_multiple,
    set_zero,
)

SLICE_STEPS = 3  # where a step costs a few logarithms


class LinearScaleTarget(NamedTuple):
    s: LinearStatistics
    n: int
    which: int


@implements(log_density, LinearScaleTarget)
@kernel(allocates=False)
def _log_scale_density(t: LinearScaleTarget, log_sigma: float) -> float:
    t.s.hyper[t.which] = math.exp(log_sigma)
    return log_scale_prior(t.which, t.s.hyper[t.which]) + log_evidence(t.s, t.n)


@kernel(allocates=False)
def _redraw_scale(rng: Generator, s: LinearStatistics, n: int, which: int) -> None:
    """A slice step on SIGMA_X or SIGMA_A, with A summed out."""
    terms = (s.cross.shape[1] + s.n_folded) * (n if which == SIGMA_X else s.used[0] - s.first)
    width = 3.0 / math.sqrt(1.0 + terms)
    target = LinearScaleTarget(s, n, which)
    s.hyper[which] = math.exp(slice_step(rng, target, math.log(s.hyper[which]), width))


class LogSdTarget(NamedTuple):
    """The log of an sd, given n draws from N(0, known + sd^2), under a normal prior."""

    n: float
    squares: float
    known: float
    prior_mean: float
    prior_sd: float
    least: float


@implements(log_density, LogSdTarget)
@kernel(allocates=False)
def _log_sd_density(t: LogSdTarget, log_sd: float) -> float:
    if log_sd < t.least:
        return -math.inf
    variance = t.known + math.exp(2.0 * log_sd)
    log_prior = -0.5 * ((log_sd - t.prior_mean) / t.prior_sd) ** 2
    return log_prior - 0.5 * (t.n * math.log(variance) + t.squares / variance)


@kernel(allocates=False)
def _draw_sd(rng: Generator, target: LogSdTarget, sd: float) -> float:
    log_sd = max(math.log(sd), target.least)  # rounding may have put it just below
    for _ in range(SLICE_STEPS):
        log_sd = slice_step(rng, target, log_sd, 1.0)
    return math.exp(log_sd)


@kernel(allocates=False)
def _redraw_feature_scales(rng: Generator, s: LinearStatistics) -> None:
    """Each scale in random order, with A summed out, at a cost of O(K^2 + K D).

    Let g = 1 - L_jj M_jj. The data bear on the scale only through mean_j/g, the estimate of the
    image under a flat prior, whose entries have the variance sigma_x^2 M_jj/g + (scale sigma_a)^2.
    """
    k, width, sigma_a = s.used[0], s.cross.shape[1], s.hyper[SIGMA_A]
    refactorise(s)
    count = k - s.first
    for position in range(count):
        s.order[position] = s.first + position
    shuffle(rng, s.order, count)
    for position in range(count):
        j = s.order[position]
        old, inverse = ridge(s, j), s.inverse[j, j]
        g = max(1.0 - old * inverse, 1e-9)
        squares = dot(s.mean[j], s.mean[j], width) / (g * sigma_a) ** 2
        known = inverse / g * (s.hyper[SIGMA_X] / sigma_a) ** 2
        cells = float(width + s.n_folded)
        target = LogSdTarget(cells, squares, known, 0.0, s.scale_spread[0], -math.inf)
        s.scales[j] = _draw_sd(rng, target, s.scales[j])
        factor = (ridge(s, j) - old) / (g + ridge(s, j) * inverse)
        set_multiple(s.gain, 1.0, s.inverse[j], k)
        set_multiple(s.residual, 1.0, s.mean[j], width)
        for i in s.order[position + 1 : count]:  # the other rows are not read again
            add_multiple(s.inverse[i], -factor * s.gain[i], s.gain, k)
            add_multiple(s.mean[i], -factor * s.gain[i], s.residual, width)


@kernel(allocates=False)
def _draw_spread(
    rng: Generator, items: Vector, log_mean: float, prior: tuple[float, float]
) -> float:
    """The standard deviation of the items' logarithms, whose square is InverseGamma."""
    squares = 0.0
    for item in items:
        squares += (math.log(item) - log_mean) ** 2
    return math.sqrt((prior[1] + 0.5 * squares) / rng.standard_gamma(prior[0] + 0.5 * len(items)))


class TypicalScaleTarget(NamedTuple):
    k: int
    total: float  # of the features' log standard deviations
    spread: float


@implements(log_density, TypicalScaleTarget)
@kernel(allocates=False)
def _log_typical_density(t: TypicalScaleTarget, log_sigma: float) -> float:
    fit = log_sigma * (t.total - 0.5 * t.k * log_sigma) / t.spread**2
    return fit + log_scale_prior(np.int64(SIGMA_A), math.exp(log_sigma))


@kernel(allocates=False)
def _redraw_typical_scale(rng: Generator, s: LinearStatistics) -> None:
    """sigma_a, while each feature keeps its standard deviation, scale times sigma_a."""
    k, old, total = s.used[0] - s.first, s.hyper[SIGMA_A], 0.0
    for j in range(s.first, s.used[0]):
        total += math.log(s.scales[j] * old)
    target = TypicalScaleTarget(k, total, s.scale_spread[0])
    s.hyper[SIGMA_A] = math.exp(slice_step(rng, target, math.log(old), 1.0))
    for j in range(s.first, s.used[0]):
        s.scales[j] *= old / s.hyper[SIGMA_A]


@kernel(allocates=False)
def redraw_hyperparameters(
    rng: Generator, s: LinearStatistics, n: int, learned: NDArray[np.bool_]
) -> None:
    """`learned` is indexed like `hyper`. No slot may be empty. It spoils `inverse` and `mean`."""
    k, hyper, least = s.used[0] - s.first, s.hyper, np.int64(1)
    if learned[ALPHA]:
        hyper[ALPHA] = draw_alpha(rng, k, n, hyper[BETA], least)
    if learned[BETA]:
        hyper[BETA] = draw_beta(rng, s.sizes[s.first :], k, n, hyper[ALPHA], hyper[BETA], least)
    if s.scale_spread[0]:
        _redraw_feature_scales(rng, s)
        s.scale_spread[0] = _draw_spread(
            rng, s.scales[s.first : s.used[0]], 0.0, SCALE_SPREAD_PRIOR
        )
    for which in range(SIGMA_X, SIGMA_A + 1):
        if learned[which] and which == SIGMA_A and s.scale_spread[0]:
            _redraw_typical_scale(rng, s)
        elif learned[which]:
            _redraw_scale(rng, s, n, which)


@kernel(allocates=False)
def _redraw_noise_prior(rng: Generator, c: LinearColumns) -> None:
    """The mean and the variance of the columns' log noise are conjugate, each given the other."""
    width, total = len(c.noise), 0.0
    for noise in c.noise:
        total += math.log(noise)
    precision = width / c.noise_prior[1] ** 2 + LOG_SIGMA_X_SD**-2
    pull = total / c.noise_prior[1] ** 2 + math.log(MEDIAN_SIGMA_X) / LOG_SIGMA_X_SD**2
    c.noise_prior[0] = pull / precision + rng.standard_normal() / math.sqrt(precision)
    c.noise_prior[1] = _draw_spread(rng, c.noise, c.noise_prior[0], NOISE_SPREAD_PRIOR)


@kernel(allocates=False)
def redraw_column_noise(rng: Generator, s: LinearStatistics, c: LinearColumns) -> None:
    """Each column's noise, with A summed out; the cells and their sums are rescaled to match.

    A column's entries of A scale with its noise, so that all columns keep one M.
    """
    (n, width), squares, ratio = c.x.shape, c.sums[0], c.sums[1]
    refactorise(s)
    set_zero(squares, width)
    for i in range(n):
        for d in range(width):
            squares[d] += c.x[i, d] ** 2
    s.scatter[0], mean, sd = 0.0, c.noise_prior[0], c.noise_prior[1]
    for d in range(width):
        old, unexplained = c.noise[d], squares[d]
        for j in range(s.used[0]):
            unexplained -= s.cross[j, d] * s.mean[j, d]
        unexplained = max(unexplained, 0.0) * old**2
        target = LogSdTarget(float(n), unexplained, 0.0, mean, sd, math.log(c.noise_floor[d]))
        c.noise[d] = _draw_sd(rng, target, old)
        ratio[d] = old / c.noise[d]
        s.scatter[0] += squares[d] * ratio[d] ** 2
        for j in range(s.used[0]):
            s.cross[j, d] *= ratio[d]
    for i in range(n):
        for d in range(width):
            c.x[i, d] *= ratio[d]
    _redraw_noise_prior(rng, c)
