"""The collapsed move on one row, which costs O(K D + K^2) however many rows there are.

Given the other rows, x ~ N(mean'w, sigma_x^2 (1 + w'M w) I). To move a row: `count_row` with sign
-1.0, `redraw_row`, then `count_row` with sign 1.0.
"""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.variates import accept, draw_index, shuffle
from latentia.models.features.buffet import log_shared_odds, singleton_rate
from latentia.models.features.linear.state import LinearColumns, drop_empty
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    CONTINUOUS,
    SIGMA_A,
    SIGMA_X,
    LinearStatistics,
    Vector,
    add_multiple,
    clear_slot,
    count_row,
    dot,
    project_row,
    refactorise,
    ridge,
)


class RowFit(NamedTuple):
    """The terms of a row's predictive density."""

    squares: float  # of the residual, over the observed cells, in units of sigma_x^2
    spread: float  # 1 + w'M w
    cells: float  # observed


class RowSlope(NamedTuple):
    """How those terms change along one direction of w."""

    pull: float  # residual . mean
    length: float  # mean . mean
    gain: float  # (M w) . direction
    variance: float  # direction' M direction


@kernel(allocates=False, inline=True)
def _log_fit(fit: RowFit) -> float:
    return -0.5 * (fit.cells * math.log(fit.spread) + fit.squares / fit.spread)


@kernel(allocates=False, inline=True)
def _moved(fit: RowFit, slope: RowSlope, step: float) -> RowFit:
    squares = fit.squares + step * (step * slope.length - 2.0 * slope.pull)
    spread = fit.spread + step * (step * slope.variance + 2.0 * slope.gain)
    return RowFit(squares, max(spread, 1.0), fit.cells)


@kernel(allocates=False, vectorise=True, inline=True)
def _seen_dot(a: Vector, b: Vector, seen: Vector) -> float:
    total = 0.0
    for d in range(len(seen)):
        total += a[d] * b[d] * seen[d]
    return total


@kernel(allocates=False, inline=True)
def _slope(s: LinearStatistics, j: int, seen: Vector) -> RowSlope:
    precision = 1.0 / s.hyper[SIGMA_X] ** 2
    pull, length = _seen_dot(s.residual, s.mean[j], seen), _seen_dot(s.mean[j], s.mean[j], seen)
    return RowSlope(pull * precision, length * precision, s.gain[j], s.inverse[j, j])


@kernel(allocates=False)
def _set_value(s: LinearStatistics, w: Vector, j: int, value: float) -> None:
    add_multiple(s.residual, w[j] - value, s.mean[j], len(s.residual))
    add_multiple(s.gain, value - w[j], s.inverse[j], s.used[0])
    w[j] = value


@kernel(allocates=False, inline=True)
def draw_level(
    rng: Generator, fit: RowFit, slope: RowSlope, now: float, log_odds: float, n_levels: int
) -> float:
    """Gibbs, in one pass: each level displaces the choice so far with its share of the mass."""
    log_total, value = _log_fit(_moved(fit, slope, -now)), 0.0
    if n_levels > 1:
        log_odds -= math.log(n_levels)
    for level in range(1, n_levels + 1):
        gap = log_odds + _log_fit(_moved(fit, slope, level - now)) - log_total
        if gap > 37.0 or (gap > -37.0 and rng.logistic() < gap):  # beyond, a double cannot tell
            value = float(level)
        if level < n_levels:
            log_total += max(gap, 0.0) + math.log1p(math.exp(-abs(gap)))
    return value


@kernel(allocates=False, inline=True)
def _log_slab(without: RowFit, slope: RowSlope, value: float) -> float:
    return _log_fit(_moved(without, slope, value)) - 0.5 * value**2


@kernel(allocates=False)
def _draw_real(rng: Generator, fit: RowFit, slope: RowSlope, now: float, log_odds: float) -> float:
    """An independence step from a spike and a Gaussian near the mode, then a random walk."""
    without = _moved(fit, slope, -now)
    slope = RowSlope(
        slope.pull + now * slope.length,
        slope.length,
        slope.gain - now * slope.variance,
        slope.variance,
    )
    spread = _moved(without, slope, slope.pull / (slope.length + without.spread)).spread
    centre, sd = slope.pull / (slope.length + spread), math.sqrt(spread / (slope.length + spread))
    peak = _log_slab(without, slope, centre)
    is_on = rng.logistic() < log_odds + peak + math.log(sd) - _log_fit(without)
    value = centre + sd * rng.standard_normal() if is_on else 0.0
    log_ratio = 0.0
    if is_on:
        log_ratio += _log_slab(without, slope, value) - peak + 0.5 * ((value - centre) / sd) ** 2
    if now != 0.0:
        log_ratio -= _log_slab(without, slope, now) - peak + 0.5 * ((now - centre) / sd) ** 2
    if not accept(rng, log_ratio):
        value = now
    if value != 0.0:
        nearby = value + 2.0 * sd * rng.standard_normal()
        if accept(rng, _log_slab(without, slope, nearby) - _log_slab(without, slope, value)):
            value = nearby
    return value


@kernel(allocates=False, inline=True)
def _redraw_shared(
    rng: Generator, s: LinearStatistics, w: Vector, seen: Vector, n: int, fit: RowFit
) -> RowFit:
    """Each feature that other rows have, in random order; then a swap of two features' values."""
    count = np.int64(0)
    for j in range(s.first, s.used[0]):
        if s.sizes[j] > 0:
            s.order[count] = j
            count += 1
    shuffle(rng, s.order, count)
    for position in range(count):
        j = s.order[position]
        slope, log_odds = _slope(s, j, seen), log_shared_odds(s.sizes[j], n, s.hyper[BETA])
        if s.n_levels == CONTINUOUS:
            value = _draw_real(rng, fit, slope, w[j], log_odds)
        else:
            value = draw_level(rng, fit, slope, w[j], log_odds, s.n_levels)
        if value != w[j]:
            fit = _moved(fit, slope, value - w[j])
            _set_value(s, w, j, value)
    if count > 1 and w[s.order[0]] != w[s.order[count - 1]]:
        fit = _swap(rng, s, w, seen, n, fit, s.order[0], s.order[count - 1])
    return fit


@kernel(allocates=False)
def _swap(
    rng: Generator,
    s: LinearStatistics,
    w: Vector,
    seen: Vector,
    n: int,
    fit: RowFit,
    i: int,
    j: int,
) -> RowFit:
    """Between two alike features, a row cannot pass by way of having both or neither."""
    a, b = _slope(s, i, seen), _slope(s, j, seen)
    alike = _seen_dot(s.mean[i], s.mean[j], seen) / s.hyper[SIGMA_X] ** 2
    variance = a.variance + b.variance - 2.0 * s.inverse[i, j]
    slope = RowSlope(a.pull - b.pull, a.length + b.length - 2.0 * alike, a.gain - b.gain, variance)
    w_i, w_j, beta = w[i], w[j], s.hyper[BETA]
    swapped = _moved(fit, slope, w_j - w_i)
    log_odds = log_shared_odds(s.sizes[i], n, beta) - log_shared_odds(s.sizes[j], n, beta)
    turned_on = int(w_j != 0.0) - int(w_i != 0.0)
    if not accept(rng, _log_fit(swapped) - _log_fit(fit) + turned_on * log_odds):
        return fit
    _set_value(s, w, i, w_j)
    _set_value(s, w, j, w_i)
    return swapped


@kernel(allocates=False, inline=True)
def prior_value(rng: Generator, n_levels: int) -> float:
    if n_levels == CONTINUOUS:
        return rng.standard_normal()
    return 1.0 + draw_index(rng, n_levels) if n_levels > 1 else 1.0


@kernel(allocates=False, inline=True)
def prior_scale(rng: Generator, s: LinearStatistics) -> float:
    return math.exp(s.scale_spread[0] * rng.standard_normal()) if s.scale_spread[0] else 1.0


@kernel(allocates=False, inline=True)
def _widened(s: LinearStatistics, fit: RowFit, scale: float, old: float, new: float) -> RowFit:
    """With its image summed out, a row's own feature adds the variance (value scale sigma_a)^2."""
    spread = fit.spread + (new**2 - old**2) * (scale * s.hyper[SIGMA_A] / s.hyper[SIGMA_X]) ** 2
    return RowFit(fit.squares, max(spread, 1.0), fit.cells)


@kernel(allocates=False)
def _free_slot(s: LinearStatistics, w: Vector) -> int:
    """A slot that no row uses, or -1 if the prior's truncation has been reached."""
    for j in range(s.first, s.used[0]):
        if s.sizes[j] == 0 and w[j] == 0.0:
            return j
    j = s.used[0]
    if j == len(s.sizes):
        return -1
    s.used[0] += 1
    clear_slot(s, j)
    w[j] = 0.0
    return j


@kernel(allocates=False, inline=True)
def _redraw_own(rng: Generator, s: LinearStatistics, w: Vector, n: int, fit: RowFit) -> RowFit:
    """Births and deaths of the features that the row has to itself, so their count has no bound."""
    own = np.int64(0)
    for j in range(s.first, s.used[0]):
        if s.sizes[j] == 0 and w[j] != 0.0:
            s.order[own] = j
            own += 1
    if s.n_levels != 1:
        shuffle(rng, s.order, own)
        for position in range(own):
            j, value = s.order[position], prior_value(rng, s.n_levels)
            changed = _widened(s, fit, s.scales[j], w[j], value)
            if accept(rng, _log_fit(changed) - _log_fit(fit)):
                w[j], fit = value, changed
    rate = singleton_rate(n, s.hyper[ALPHA], s.hyper[BETA])
    for _ in range(1 + int(min(16.0 * rate, 8.0))):
        if rng.random() < 0.5:
            value, scale = prior_value(rng, s.n_levels), prior_scale(rng, s)
            changed = _widened(s, fit, scale, 0.0, value)
            if rng.random() * (own + 1) < rate * math.exp(_log_fit(changed) - _log_fit(fit)):
                j = _free_slot(s, w)
                if j >= 0:
                    s.scales[j] = scale
                    s.inverse[j, j] = 1.0 / ridge(s, j)
                    w[j], fit, s.order[own] = value, changed, j
                    own += 1
        elif own > 0:
            position = draw_index(rng, own)
            j = s.order[position]
            changed = _widened(s, fit, s.scales[j], w[j], 0.0)
            if accept(rng, math.log(own / rate) + _log_fit(changed) - _log_fit(fit)):
                own -= 1
                w[j], fit, s.order[position] = 0.0, changed, s.order[own]
    return fit


@kernel(allocates=False)
def redraw_row(
    rng: Generator, s: LinearStatistics, w: Vector, x: Vector, seen: Vector, n: int
) -> None:
    """Move the values w of a row that is not counted in s. It is one of n, itself included.

    `seen` is 1.0 at the observed cells of x. The others, at 0.0, must be finite: they are summed
    out while w moves, and then drawn again, in place.
    """
    sigma, observed = s.hyper[SIGMA_X], dot(seen, seen, len(seen))
    spread = 1.0 + max(project_row(s, w, x), 0.0)
    fit = RowFit(_seen_dot(s.residual, s.residual, seen) / sigma**2, spread, observed + s.n_folded)
    fit = _redraw_own(rng, s, w, n, _redraw_shared(rng, s, w, seen, n, fit))
    if observed < len(x):
        sd = sigma * math.sqrt(fit.spread)
        for d in range(len(x)):
            if seen[d] == 0.0:
                x[d] += sd * rng.standard_normal() - s.residual[d]


@kernel(allocates=False)
def sweep_rows(
    rng: Generator, s: LinearStatistics, c: LinearColumns, rows: NDArray[np.int64]
) -> None:
    """The collapsed move on each of these rows."""
    n, width = c.x.shape
    refactorise(s)
    for i in rows:
        x = c.x[i]
        for j in range(s.used[0]):
            c.w[j] = c.values[j, i]
        if len(c.missing):
            for d in range(width):
                c.seen[d] = 0.0 if c.missing[i, d] else 1.0
        count_row(s, c.w, x, -1.0)
        redraw_row(rng, s, c.w, x, c.seen, n)
        count_row(s, c.w, x, 1.0)
        for j in range(s.used[0]):
            c.values[j, i] = c.w[j]
    drop_empty(s, c)
