"""Sum out a new row's values, given one draw, by sequential Monte Carlo over the features.

Each particle takes the features one by one. A Gaussian stands in for the prior of those still to
come, so that they can be summed out, and the cells' variance is held at a guess. Weights correct
both, and resampling keeps them from collapsing when there are many features.
"""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.references import by_reference
from latentia.models.features.linear.statistics import (
    CONTINUOUS,
    Matrix,
    Vector,
    add_multiple,
    dot,
    set_multiple,
    set_zero,
)

Stack = NDArray[np.float64]  # of matrices


@by_reference
class NewRowPrior(NamedTuple):
    rates: Vector  # (features,)
    means: Vector  # (features,): of the Gaussians that stand in for the values' priors
    precisions: Vector
    covariance: Matrix  # (1 + features, 1 + features): of a column of the images
    noise: float  # a variance
    own: Vector  # the variances that a row's own features can add, rising from 0
    log_own: Vector  # their log probabilities
    n_levels: int


@by_reference
class NewRows(NamedTuple):
    """Sums over each row's observed cells x, less the background, with the images A."""

    likeness: Stack  # (rows, features, features): A A'
    pull: Matrix  # (rows, features): A x
    length: Vector  # (rows,): x'x
    cells: Vector  # (rows,)


@by_reference
class ValueParticles(NamedTuple):
    values: Stack  # (rows, particles, 1 + features), after a 1 for the background
    weights: Matrix  # (rows, particles), summing to 1 for each row
    squares: Matrix  # (rows, particles): of the residual
    known: Matrix  # (rows, particles): a cell's variance, without features of the row's own
    variance: Vector  # (rows,): a cell's mean variance about `values @ images`
    novelty: Vector  # (rows,): the probability of a feature of the row's own
    log_density: Vector  # (rows,)


@kernel(allocates=False, inline=True)
def _log_add(a: float, b: float) -> float:
    gap = abs(a - b)
    return max(a, b) + (math.log1p(math.exp(-gap)) if gap < 37.0 else 0.0)


@kernel(allocates=False, inline=True)
def log_slab(pull: float, length: float, n_levels: int) -> float:
    """log E exp(pull w - length w^2/2), under the prior of a value w that is not 0."""
    if n_levels == CONTINUOUS:
        return 0.5 * (pull**2 / (length + 1.0) - math.log1p(length))
    total = pull - 0.5 * length
    for level in range(2, n_levels + 1):
        total = _log_add(total, level * (pull - 0.5 * length * level))
    return total - math.log(n_levels) if n_levels > 1 else total


@kernel(allocates=False, inline=True)
def _slab_value(pull: float, length: float, n_levels: int, uniform: float, normal: float) -> float:
    if n_levels == CONTINUOUS:
        return pull / (length + 1.0) + normal / math.sqrt(length + 1.0)
    log_total = log_slab(pull, length, n_levels) + math.log(n_levels)
    for level in range(1, n_levels):
        uniform -= math.exp(level * (pull - 0.5 * length * level) - log_total)
        if uniform < 0.0:
            return float(level)
    return float(n_levels)


@kernel(allocates=False)
def _eliminate(precision: Matrix, linear: Vector) -> float:
    """Sum the Gaussian's variables out from the last, so that row j is j's law given those before.

    Returns the log of its peak.
    """
    log_peak = 0.0
    for j in range(len(linear) - 1, -1, -1):
        log_peak += 0.5 * linear[j] ** 2 / precision[j, j]
        for i in range(j):
            factor = precision[j, i] / precision[j, j]
            linear[i] -= factor * linear[j]
            add_multiple(precision[i], -factor, precision[j], i + 1)
    return log_peak


@kernel(allocates=False)
def _normalise(log_weights: Vector, weights: Vector) -> float:
    """Set `weights`, which sum to 1, and return the log of the mean weight."""
    top, total = -math.inf, 0.0
    for log_weight in log_weights:
        top = max(top, log_weight)
    for p in range(len(weights)):
        weights[p] = math.exp(log_weights[p] - top)
        total += weights[p]
    set_multiple(weights, 1.0 / total, weights, len(weights))
    return top + math.log(total / len(weights))


@kernel(allocates=False)
def _resample(values: Matrix, spare: Matrix, width: int, weights: Vector, uniform: float) -> None:
    """Systematic resampling of the first `width` columns."""
    n, source, passed = len(weights), 0, weights[0]
    for p in range(n):
        while passed * n < p + uniform and source < n - 1:
            source += 1
            passed += weights[source]
        set_multiple(spare[p], 1.0, values[source], width)
    for p in range(n):
        set_multiple(values[p], 1.0, spare[p], width)


@kernel(allocates=False)
def _sum_own(
    prior: NewRowPrior, squares: float, known: float, cells: float
) -> tuple[float, float, float]:
    """Sum out the row's own features: the log density, P(there is one) and their mean variance."""
    top, total, novel, added = -math.inf, 0.0, 0.0, 0.0
    for g in range(len(prior.own)):
        variance = known + prior.own[g]
        fit = -0.5 * (cells * math.log(2 * math.pi * variance) + squares / variance)
        if fit < top - 20.0 and cells * variance > squares:  # it only falls from here
            break
        term = fit + prior.log_own[g]
        if term > top:
            shrink, top = math.exp(top - term), term
            total, novel, added = total * shrink, novel * shrink, added * shrink
        weight = math.exp(term - top)
        total, novel, added = (
            total + weight,
            novel + weight * (g > 0),
            added + weight * prior.own[g],
        )
    return top + math.log(total), novel / total, added / total


@kernel(allocates=False)
def _finish(
    prior: NewRowPrior,
    rows: NewRows,
    i: int,
    guessed: float,
    log_weights: Vector,
    own: Matrix,
    out: ValueParticles,
) -> float:
    """Weigh row i's particles by their true likelihood, in place of that at a guessed variance."""
    (n, slots), log_fit, novelty, added = out.values[i].shape, 0.0, 0.0, 0.0
    for p in range(n):
        w, squares = out.values[i, p], rows.length[i]
        known = dot(prior.covariance[0], w, slots)
        for j in range(1, slots):
            if w[j] != 0.0:
                fitted = dot(rows.likeness[i, j - 1], w[1:], slots - 1)
                squares += w[j] * (fitted - 2.0 * rows.pull[i, j - 1])
                known += w[j] * dot(prior.covariance[j], w, slots)
        log_weights[p] += 0.5 * squares / guessed
        squares, known = max(squares, 0.0), prior.noise + max(known, 0.0)
        if p == 0 or squares != out.squares[i, p - 1] or known != out.known[i, p - 1]:
            log_fit, novelty, added = _sum_own(prior, squares, known, rows.cells[i])
        log_weights[p] += log_fit
        out.squares[i, p], out.known[i, p], own[0, p], own[1, p] = squares, known, novelty, added
    log_mean = _normalise(log_weights, out.weights[i])
    out.novelty[i] = min(dot(out.weights[i], own[0], n), 1.0)
    out.variance[i] = dot(out.weights[i], own[1], n) + dot(out.weights[i], out.known[i], n)
    return log_mean


@kernel(allocates=False)
def _extend(
    prior: NewRowPrior,
    j: int,
    precision: Vector,
    linear: float,
    random: Stack,
    values: Matrix,
    log_weights: Vector,
) -> None:
    """Draw each particle's value of feature j, with its true prior in place of the Gaussian."""
    log_off, log_rate = math.log1p(-prior.rates[j]), math.log(prior.rates[j])
    length = max(precision[j] - prior.precisions[j], 0.0)
    for p in range(len(values)):
        given = linear - dot(precision, values[p, 1:], j)
        pull = given - prior.means[j] * prior.precisions[j]
        log_on = log_rate + log_slab(pull, length, prior.n_levels)
        log_total = _log_add(log_off, log_on)
        log_weights[p] += log_total - 0.5 * given**2 / precision[j]
        on, value = math.exp(log_on - log_total), 0.0
        if random[0, j, p] < on:
            value = _slab_value(pull, length, prior.n_levels, random[0, j, p] / on, random[1, j, p])
        values[p, 1 + j] = value


@kernel
def draw_particles(
    prior: NewRowPrior, rows: NewRows, guessed: Vector, random: Stack, out: ValueParticles
) -> None:
    """Fill `out`, given a guess at each row's variance.

    `random` has shape (2, features, particles): uniforms, then normals, which all rows share.
    """
    k, n = len(prior.rates), out.weights.shape[1]
    precision, linear = np.empty((k, k)), np.empty(k)
    spare, own, log_weights = np.empty((n, 1 + k)), np.empty((2, n)), np.empty(n)
    for i in range(len(guessed)):
        for j in range(k):
            set_multiple(precision[j], 1.0 / guessed[i], rows.likeness[i, j], j + 1)
            precision[j, j] = precision[j, j] * (1.0 + 1e-12) + prior.precisions[j]
            linear[j] = rows.pull[i, j] / guessed[i] + prior.means[j] * prior.precisions[j]
        log_density = _eliminate(precision, linear) - 0.5 * rows.length[i] / guessed[i]
        values, weights = out.values[i], out.weights[i]
        set_zero(log_weights, n)
        for j in range(k):
            _extend(prior, j, precision[j], linear[j], random, values, log_weights)
            log_mean = _normalise(log_weights, weights)
            if j < k - 1 and n * dot(weights, weights, n) > 2.0:
                _resample(values, spare, j + 2, weights, n * random[0, j, 0] % 1.0)
                set_zero(log_weights, n)
                log_density += log_mean
        out.log_density[i] = log_density + _finish(
            prior, rows, i, guessed[i], log_weights, own, out
        )
