"""The probability that a new row's latent values lie in their intervals.

Under a cluster's Student t, it is the product of each cell's probability given those before. After
an interval, the rest is taken to be a t again, with the right mean and covariance (Mendell and
Elston 1974). That is an approximation, but its probabilities sum to one over all rows.
"""

import math

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.simd import (
    WIDTH,
    Simd,
    exp,
    if_positive,
    lane,
    load,
    log,
    log_gamma,
    maximum,
    spread,
    store,
)
from latentia.likelihoods.conjugate.gaussian_kernels import packed
from latentia.likelihoods.protocol import Floats, Ints

FAR = 1e30  # in place of an open end
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@subroutine
def _root(x: Simd) -> Simd:
    return exp(0.5 * log(maximum(x, 1e-200)))


@subroutine
def _mills_ratio(z: Simd) -> Simd:
    """P(Z > z)/density(z) for z >= 0, by Abramowitz and Stegun's 26.2.17."""
    t = 1.0 / (1.0 + 0.2316419 * z)
    cubic = 1.781477937 + t * (1.330274429 * t - 1.821255978)
    return t * (0.319381530 + t * (t * cubic - 0.356563782))


@subroutine
def _as_normal(t: Simd, dof: Simd) -> Simd:
    """The normal deviate with about the tail of this Student t (Wallace 1959)."""
    size = _root(dof * log(1.0 + t * t / dof)) * ((8.0 * dof + 1.0) / (8.0 * dof + 3.0))
    return if_positive(t, size, -1.0 * size)


@subroutine
def _as_t(z: Simd, dof: Simd) -> Simd:
    wider = z * ((8.0 * dof + 3.0) / (8.0 * dof + 1.0))
    size = _root(dof * (exp(wider * wider / dof) - 1.0))
    return if_positive(z, size, -1.0 * size)


@kernel(allocates=False)
def _cut_off(low: Simd, high: Simd, dof: Simd) -> tuple[Simd, Simd, Simd]:
    """A Student t's log probability of an interval, and its mean and variance there.

    The interval is mirrored to lie mostly above zero. Densities are relative to that at its point
    nearest to zero, so that nothing underflows.
    """
    sign = if_positive(low + high, 1.0, -1.0)
    a = _as_normal(if_positive(sign, low, -1.0 * high), dof)
    b = _as_normal(if_positive(sign, high, -1.0 * low), dof)
    nearest = maximum(a, 0.0)
    at_a, at_b = exp(0.5 * (nearest * nearest - a * a)), exp(0.5 * (nearest * nearest - b * b))
    tail = at_a * _mills_ratio(maximum(a, -1.0 * a))
    mass = if_positive(a, tail, math.sqrt(2 * math.pi) - tail) - at_b * _mills_ratio(b)
    mass = maximum(mass, 1e-12)
    mean = maximum((at_a - at_b) / mass, a)
    mean = b - maximum(b - mean, 0.0)
    variance = maximum(1.0 + (a * at_a - b * at_b) / mass - mean * mean, 0.0)
    most = 1.0 - maximum(1.0 - (b - a) * (b - a) * (1 / 12), 0.0)  # a flat density has this much
    variance = most - maximum(most - variance, 0.0)
    log_mass = log(mass) - 0.5 * nearest * nearest - LOG_ROOT_TWO_PI
    return log_mass, sign * _as_t(mean, dof), variance


@subroutine
def _condition(work: Floats, d: int, a: int, shift: Simd, kept: Simd, first: int) -> None:
    """Cell a's mean moves by `shift`, and it keeps this share of its variance. The others follow.

    `work` has the means, and then the covariance. Cells before `first` are no longer needed.
    """
    column, per_pivot = d + packed(d), 1.0 / maximum(load(work, d + packed(a) + a), 1e-14)
    for b in range(first, d):
        store(work, column + b, load(work, d + packed(max(a, b)) + min(a, b)))
    for b in range(first, d):
        slope = load(work, column + b) * per_pivot
        store(work, b, load(work, b) + slope * shift)
        lost, row = slope * (1.0 - kept), d + packed(b)
        for c in range(first, b + 1):
            store(work, row + c, load(work, row + c) - lost * load(work, column + c))


@kernel(allocates=False)
def score_intervals(
    clusters: Floats,
    lower: Floats,
    upper: Floats,
    chosen: Ints,
    work: Floats,
    scores: Floats,
    moments: Floats,
) -> None:
    """Fill `scores`, (rows, groups, WIDTH), for rows whose cells lie from `lower` to `upper`.

    An exact value has equal limits, and a gap NaN. A table of `clusters` has the t's means, its
    packed scale matrix and its dof. If `chosen` has a cluster for each row, only that is scored,
    and `moments`, (2, rows, d), gets the means and variances of the row's gaps.
    """
    d = lower.shape[1]
    for i in range(len(lower)):
        for g in range(len(clusters)):
            if len(chosen) and chosen[i] // WIDTH != g:
                continue
            for e in range(d + packed(d)):
                store(work, e, load(clusters[g], e))
            dof = load(clusters[g], d + packed(d))
            result, squares = spread(0.0), dof
            for a in range(d):
                low, high, mean = lower[i, a], upper[i, a], load(work, a)
                if math.isnan(low):
                    continue
                inflation = squares / dof
                sd = _root(inflation * maximum(load(work, d + packed(a) + a), 1e-14))
                if low == high:
                    t, kept = (low - mean) / sd, spread(0.0)
                    fit = log_gamma(0.5 * (dof + 1.0)) - log_gamma(0.5 * dof) - log(sd)
                    fit -= 0.5 * (log(math.pi * dof) + (dof + 1.0) * log(1.0 + t * t / dof))
                else:
                    ends = (max(low, -FAR) - mean) / sd, (min(high, FAR) - mean) / sd
                    fit, t, kept = _cut_off(ends[0], ends[1], dof)
                _condition(work, d, a, t * sd, kept, 0 if len(chosen) else a + 1)
                result += fit
                squares, dof = squares + inflation * (t * t + kept), dof + 1.0
            store(scores[i], g, result)
            for a in range(d if len(chosen) else 0):
                variance = load(work, d + packed(a) + a) * squares / maximum(dof - 2.0, 1.0)
                moments[0, i, a] = work[a, chosen[i] % WIDTH]
                moments[1, i, a] = lane(variance, chosen[i] % WIDTH)
