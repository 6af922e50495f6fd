"""Latent Gaussian columns, jointly or each alone, for eight clusters at once.

A block has d ordered columns, of which the first `extra` have point masses at their bounds, and
its `width` is d + extra. A row is: the d latent values, where in its range each of those first
cells lies (a block of `discrete_kernels`), the row's weight w, and the cells' lower and upper
limits if any is an interval. A row has the covariance of its cluster, divided by w.
"""

import math

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import uint64
from latentia.compute.simd import (
    WIDTH,
    Simd,
    exp,
    if_positive,
    lane,
    largest,
    load,
    log,
    log_gamma,
    maximum,
    one_hot,
    spread,
    store,
    total,
)
from latentia.likelihoods.conjugate import discrete_kernels as bounds
from latentia.likelihoods.conjugate import gaussian_kernels as wishart
from latentia.likelihoods.conjugate.diagonal import scatter
from latentia.likelihoods.conjugate.gaussian_kernels import TINY, packed
from latentia.likelihoods.conjugate.reals import KAPPA, MEAN, SPARE_DOF, emit_column_moments
from latentia.likelihoods.protocol import SIZE, Block, Floats, Ints, Kernels, Rows

WEIGHTS = 2.0 ** np.arange(1, 1 - WIDTH, -1)  # the values that w can take
LOG_WEIGHTS, VARIANCE_FACTORS = np.log(WEIGHTS), 1 / WEIGHTS
TAILS = np.geomspace(2.0, 40.0, 64)  # the degrees of freedom that the weights can have, all alike
LOG_WEIGHT_PRIORS = log_softmax(TAILS[:, None] / 2 * (LOG_WEIGHTS - WEIGHTS), axis=1)
LANES = np.arange(WIDTH, dtype=np.float64)
RATIOS, LOG_SIZES = 1, 3  # rows of a `joint` cache, counted from log|scale|
N_SIDES = 3  # inside the range, at its lower bound, or at its upper one
VARIANCES = 2  # where `lone` hyperparameters go on, after kappa and dof


@subroutine
def _split(b: Block) -> tuple[Block, Block]:
    """The blocks of the latent values and of the bounds, whose numbers come first."""
    d, s = b.width - b.extra, b.extra
    stats, hyper = b.stats + (1 + N_SIDES) * s, b.hyper + 3 + (2 + N_SIDES) * s
    return (
        Block(b.family, b.first, d, stats, b.cache, hyper, s),
        Block(b.family, b.first + d, s, b.stats, b.cache, b.hyper, s),
    )


@subroutine
def _log_marginal_of_bounds(
    sides: Block, d: int, hyper: Floats, table: Floats, first: int, last: int
) -> Simd:
    return bounds.log_marginal(sides, hyper, table, max(first - d, 0), last - d, table)


@subroutine
def within(rng: Generator, x: float, mean: float, sd: float, low: float, high: float) -> float:
    """A slice step for a normal that is cut off at `low` and `high`."""
    reach = math.sqrt((x - mean) ** 2 + 2.0 * sd * sd * rng.standard_exponential())
    low, high = max(low, mean - reach), min(high, mean + reach)
    return low + (high - low) * rng.random()


@subroutine
def draw_lane(rng: Generator, odds: Simd) -> int:
    left = rng.random() * total(odds)
    for g in range(WIDTH):
        left -= lane(odds, g)
        if left < 0:
            return g
    return 1


@subroutine
def place_of(weight: float) -> int:
    """Among WEIGHTS."""
    g = 0
    while g < WIDTH - 1 and WEIGHTS[g] > weight:
        g += 1
    return g


@subroutine
def _draw_weight(rng: Generator, log_odds: Simd) -> float:
    return WEIGHTS[draw_lane(rng, exp(log_odds - largest(log_odds)))]


# Jointly. Statistics: `gaussian_kernels`' times w, the sum of w, and how many rows have each w.
# Hyperparameters: that module's, with a full S, then the log probability of each w, and log|S|.
# Cache: that module's up to log|scale|, `_t_ratio` with all rows and with one left out, and for
# each w, log(1/w + 1/kappa_n).


@subroutine
def _after_stats(z: Block) -> int:
    return z.stats + z.width + packed(z.width)


@subroutine
def _after_hyper(z: Block) -> int:
    return z.hyper + MEAN + z.width + packed(z.width)


@subroutine
def emit_joint(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    z, sides = _split(b)
    w, start = rows.x[i, b.first + b.width], bounds.emit(sides, rows, i, index, value, n)
    n = wishart.emit(z, rows, i, index, value, start)
    if w != 1.0:
        for entry in range(start, n):
            value[uint64(entry)] *= w
    index[n], value[n] = _after_stats(z), w
    index[n + 1], value[n + 1] = _after_stats(z) + 1 + place_of(w), 1.0
    return n + 2


@subroutine
def _t_ratio(dof: Simd, n_seen: int) -> Simd:
    return log_gamma(0.5 * (dof + n_seen)) - log_gamma(0.5 * dof)


@subroutine
def _after_inverse(z: Block) -> int:
    return z.cache + z.width + packed(z.width)


@subroutine
def refresh(b: Block, hyper: Floats, table: Floats, scratch: Floats) -> None:
    z = _split(b)[0]
    at, n, mass = _after_inverse(z), load(table, SIZE), load(table, _after_stats(z))
    store(table, at, wishart.invert_scale(z, hyper, table, mass, scratch))
    for left_out in range(2):
        dof = maximum(n - left_out, 0.0) + hyper[z.hyper + SPARE_DOF]
        store(table, at + RATIOS + left_out, _t_ratio(dof, z.width))
    for g in range(WIDTH):
        size = 1.0 / WEIGHTS[g] + 1.0 / (mass + hyper[z.hyper + KAPPA])
        store(table, at + LOG_SIZES + g, log(size))


@subroutine
def track(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, change: Simd, scratch: Floats
) -> bool:
    """Only cluster k changes, so the lanes here hold its several constants, not the clusters."""
    z, w = _split(b)[0], rows.x[i, b.first + b.width]
    at, k = _after_inverse(z), int(total(change * change * load(LANES, 0)))
    kappa_n = load(table, _after_stats(z)) + hyper[z.hyper + KAPPA]
    tracked, log_det = wishart.update_inverse(z, rows, i, table, change * w, kappa_n, scratch)
    store(table, at, log_det)
    dof = maximum(table[SIZE, k] - (one_hot(2) + one_hot(3)), 0.0) + hyper[z.hyper + SPARE_DOF]
    terms = log_gamma(0.5 * (dof + z.width * (one_hot(0) + one_hot(2))))
    for left_out in range(2):
        table[at + RATIOS + left_out, k] = lane(terms, 2 * left_out) - lane(terms, 2 * left_out + 1)
    log_sizes = log(1.0 / load(WEIGHTS, 0) + 1.0 / lane(kappa_n, k))
    for g in range(WIDTH):
        table[uint64(at + LOG_SIZES + g), uint64(k)] = lane(log_sizes, g)
    return tracked


@subroutine
def _log_t(n_seen: int, dof: Simd, size: Simd, distance: Simd) -> Simd:
    """The part of a multivariate t that depends on `size`, which is 1/w + 1/kappa_n."""
    return -0.5 * (n_seen * log(size) + (dof + n_seen) * log(1.0 + distance / size))


@kernel(allocates=False, inline=True)
def score_joint(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, scratch: Floats
) -> Simd:
    """A multivariate t, summed over w if that is unknown."""
    z, sides = _split(b)
    d, w, constants = z.width, rows.x[i, b.first + b.width], _after_inverse(z)
    kappa_n = load(table, _after_stats(z)) + hyper[z.hyper + KAPPA]
    dof = load(table, SIZE) + hyper[z.hyper + SPARE_DOF]
    result = bounds.score(sides, hyper, rows, i, table, holds_row, scratch)
    m = wishart.count_gaps(z, rows, i) if rows.gappy[i] else 0
    if m > 0:
        log_det = load(table, constants) + wishart.eliminate_gaps(z, rows, i, table, m, scratch)
        distance = load(scratch, packed(m) + m)
        result += _t_ratio(dof, d - m) - 0.5 * log_det
    else:
        distance = wishart.distance(z, rows, i, table, scratch)
        ratios = load(table, constants + RATIOS), load(table, constants + RATIOS + 1)
        result += if_positive(holds_row, ratios[1], ratios[0]) - 0.5 * load(table, constants)
    if not math.isnan(w):  # in its own lane, the row is left out by the determinant lemma
        sign, without = 1.0 - 2.0 * holds_row, kappa_n - holds_row * w
        growth = maximum(1.0 + sign * w * kappa_n / (kappa_n + sign * w) * distance, TINY)
        power = sign * (dof + (d - m) - 2.0 * holds_row)
        return result - 0.5 * ((d - m) * log(1.0 / w + 1.0 / without) + power * log(growth))
    top, reach = spread(-math.inf), 1.0 / kappa_n + distance
    for g in range(WIDTH):  # `_log_t`, with log(size) from the cache
        twice = dof * load(table, constants + LOG_SIZES + g)
        twice -= (dof + (d - m)) * log(VARIANCE_FACTORS[g] + reach)
        store(scratch, g, 0.5 * twice + hyper[uint64(_after_hyper(z) + g)])
        top = maximum(load(scratch, g), top)
    mass = spread(0.0)
    for g in range(WIDTH):
        mass += exp(load(scratch, g) - top)
    return result + top + log(mass)


@subroutine
def log_marginal_joint(
    b: Block, hyper: Floats, table: Floats, first: int, last: int, scratch: Floats
) -> Simd:
    """The normal-inverse-Wishart marginal of weighted rows, with the probability of the weights."""
    z, sides = _split(b)
    d, result = z.width, _log_marginal_of_bounds(sides, z.width, hyper, table, first, last)
    if first >= d:
        return result
    n, mass, kappa = load(table, SIZE), load(table, _after_stats(z)), hyper[z.hyper + KAPPA]
    dof = hyper[z.hyper + SPARE_DOF] + d - 1
    twice = (
        dof * hyper[_after_hyper(z) + WIDTH]
        + dof * d * math.log(dof)
        + d * log(kappa / (mass + kappa))
    )
    result += 0.5 * (twice - (n + dof) * wishart.factorise_scale(z, hyper, table, mass, scratch))
    for a in range(d):
        result += log_gamma(0.5 * (n + (dof - a))) - math.lgamma(0.5 * (dof - a))
    for g in range(WIDTH):
        each = hyper[_after_hyper(z) + g] + 0.5 * d * LOG_WEIGHTS[g]
        result += each * load(table, _after_stats(z) + 1 + g)
    return result


@subroutine
def fill_gaps(
    b: Block,
    rng: Generator,
    hyper: Floats,
    rows: Rows,
    i: int,
    table: Floats,
    k: int,
    scratch: Floats,
) -> None:
    """Draw w if it is unknown, and then the gaps."""
    z, at = _split(b)[0], b.first + b.width
    m = wishart.count_gaps(z, rows, i)
    if m == 0 and not math.isnan(rows.x[i, at]):
        return
    wishart.eliminate_gaps(z, rows, i, table, m, scratch)
    distance, dof = scratch[packed(m) + m, k], table[SIZE, k] + hyper[z.hyper + SPARE_DOF]
    per_mass, n_seen = 1.0 / (table[_after_stats(z), k] + hyper[z.hyper + KAPPA]), z.width - m
    if math.isnan(rows.x[i, at]):
        fits = _log_t(n_seen, spread(dof), 1.0 / load(WEIGHTS, 0) + per_mass, spread(distance))
        rows.x[i, at] = _draw_weight(rng, fits + load(hyper, _after_hyper(z)))
    size = 1.0 / rows.x[i, at] + per_mass + distance
    wishart.draw_gaps(z, rng, rows, i, table, k, m, dof + n_seen, size, scratch)


JOINT = Kernels(
    emit_joint, score_joint, log_marginal_joint, (refresh, track), fill_gaps, redraw_cells=None
)


# Each alone, with w = 1. Statistics: each column's count, sum and sum of squares. Hyperparameters:
# kappa, dof, each column's variance, and whether it is relevant. If not, it is standard normal.


@subroutine
def emit_lone(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    z, sides = _split(b)
    return emit_column_moments(
        z, rows, i, index, value, bounds.emit(sides, rows, i, index, value, n)
    )


@subroutine
def score_lone(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, scratch: Floats
) -> Simd:
    z, sides = _split(b)
    kappa, dof = hyper[z.hyper + KAPPA], hyper[z.hyper + SPARE_DOF]
    result = bounds.score(sides, hyper, rows, i, table, holds_row, scratch)
    last_n, constant = spread(-1.0), spread(0.0)
    for j in range(z.width):
        x, at = rows.x[i, z.first + j], z.stats + 3 * j
        if math.isnan(x):
            continue
        if not hyper[z.hyper + VARIANCES + z.width + j]:
            result -= 0.5 * (x * x + math.log(2.0))
            continue
        n, sums = load(table, at) - holds_row, load(table, at + 1) - holds_row * x
        if largest((n - last_n) * (n - last_n)) > 0:
            last_n, constant = n, _t_ratio(n + dof, 1)
        scale = scatter(n, sums, load(table, at + 2) - holds_row * (x * x), kappa, 0.0)
        scale += dof * hyper[z.hyper + VARIANCES + j]
        precision, gap = (n + kappa) / ((n + kappa + 1.0) * scale), x - sums / (n + kappa)
        tail = (n + dof + 1.0) * log(1.0 + precision * gap * gap)
        result += constant + 0.5 * (log(precision) - tail)
    return result


@subroutine
def log_marginal_lone(
    b: Block, hyper: Floats, table: Floats, first: int, last: int, _: Floats
) -> Simd:
    z, sides = _split(b)
    kappa, dof = hyper[z.hyper + KAPPA], hyper[z.hyper + SPARE_DOF]
    result = _log_marginal_of_bounds(sides, z.width, hyper, table, first, last)
    for j in range(first, min(last, z.width)):
        at, scale = z.stats + 3 * j, dof * hyper[z.hyper + VARIANCES + j]
        n, squares = load(table, at), load(table, at + 2)
        if not hyper[z.hyper + VARIANCES + z.width + j]:
            result -= 0.5 * (squares + n * math.log(2.0))
            continue
        scale_n = scale + scatter(n, load(table, at + 1), squares, kappa, 0.0)
        result += log_gamma(0.5 * (n + dof)) - math.lgamma(0.5 * dof)
        result += 0.5 * (
            log(kappa / (n + kappa)) + dof * math.log(scale) - (n + dof) * log(scale_n)
        )
    return result


@subroutine
def redraw_lone(
    b: Block, rng: Generator, seen: Rows, rows: Rows, i: int, steps: Floats, eta: Floats, k: int
) -> None:
    z, x = _split(b)[0], rows.x[i]
    for a in range(z.width):
        j, low = z.first + a, b.first + b.width + 1 + a
        if steps[j] > 0 and not math.isnan(x[low]):
            variance = -0.5 / eta[z.stats + 3 * a + 2, k]
            mean = eta[z.stats + 3 * a + 1, k] * variance
            x[j] = within(rng, x[j], mean, math.sqrt(variance), x[low], x[low + z.width])


LONE = Kernels(
    emit_lone, score_lone, log_marginal_lone, cache=None, fill_gaps=None, redraw_cells=redraw_lone
)
