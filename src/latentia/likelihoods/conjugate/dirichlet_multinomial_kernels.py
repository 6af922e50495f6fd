"""Overdispersed counts, for eight clusters at once.

A row of total n is Dirichlet-multinomial with parameters R pi. Seat each count's x_j customers by
a CRP(R pi_j) at t_j tables, and let exp(-L) be Beta(R, n). Then p(x, t, L) is proportional to
prod_j pi_j^t_j R^T exp(-R L), with T = sum_j t_j, which is conjugate (Teh et al. 2006).

A row's entries are its counts, then their tables, then L, in a block of 2 `width` + 1 columns.
Statistics: the sums of L, of T, and of each t_j. Hyperparameters: pi's prior strength, R's prior
shape and mean, and each column's share of all counts.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import uint64
from latentia.compute.simd import (
    WIDTH,
    Simd,
    lane,
    largest,
    load,
    log,
    log_gamma,
    log_rising,
    maximum,
    spread,
    store,
)
from latentia.compute.variates import draw_log_gamma
from latentia.likelihoods.conjugate.multinomial import MAX_LOG_RATE, draw_poisson
from latentia.likelihoods.protocol import Block, Floats, Ints, Kernels, Labels, Rows

TIME, TABLES, COUNTS = range(3)  # statistics
STRENGTH, SHAPE, PRECISION, SHARES = range(4)  # hyperparameters
LOOKED_UP = 128.0  # the greatest total of a row whose terms come from a table
FEW = 12.0  # customers, who are quicker to take one by one


@subroutine
def _entries(b: Block, rows: Rows, i: int) -> tuple[int, int]:
    """Where the row's counts start, and how many there are."""
    start = rows.indptr[i]
    while rows.indices[start] < b.first:
        start += 1
    end = start
    while rows.indices[end] < b.first + b.width:
        end += 1
    return start, end - start


@subroutine
def emit(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    (start, m), tables = _entries(b, rows, i), 0.0
    for e in range(start, start + m):
        index[n], value[n] = b.stats + COUNTS + rows.indices[e] - b.first, rows.values[e + m]
        tables += rows.values[e + m]
        n += 1
    index[n], value[n] = b.stats + TIME, rows.values[start + 2 * m]
    index[n + 1], value[n + 1] = b.stats + TABLES, tables
    return n + 2


@subroutine
def _matched_scale(b: Block, hyper: Floats, table: Floats) -> Simd:
    """What turns pi's posterior parameters into those of a row's Dirichlet-multinomial.

    That has the mean and variance of the predictive, with R at its posterior mean.
    """
    shape, tables = hyper[b.hyper + SHAPE], load(table, b.stats + TABLES)
    precision = (shape + tables) / (
        shape / hyper[b.hyper + PRECISION] + load(table, b.stats + TIME)
    )
    return precision / (hyper[b.hyper + STRENGTH] + tables + precision + 1.0)


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, _: Floats
) -> Simd:
    """Exact given the tables. Before they are drawn, it is the matched Dirichlet-multinomial."""
    (start, m), strength = _entries(b, rows, i), hyper[b.hyper + STRENGTH]
    time, result, n = rows.values[start + 2 * m], spread(0.0), 0.0
    is_new, held = math.isnan(time), load(table, b.stats + TABLES) + strength
    scale = _matched_scale(b, hyper, table) if is_new else spread(1.0)
    for e in range(start, start + m):
        j, x = rows.indices[e] - b.first, rows.values[e if is_new else e + m]
        count = load(table, b.stats + COUNTS + j) + strength * hyper[b.hyper + SHARES + j]
        if math.isnan(x):
            held -= count
        else:
            result += log_rising(scale * (count - holds_row * x), x)
            n += x
    result -= log_rising(scale * (held - holds_row * n), n)
    if is_new:
        return result
    shape = hyper[b.hyper + SHAPE] + load(table, b.stats + TABLES) - holds_row * n
    rate = (
        load(table, b.stats + TIME)
        - holds_row * time
        + hyper[b.hyper + SHAPE] / hyper[b.hyper + PRECISION]
    )
    return result + log_rising(shape, n) + shape * log(rate) - (shape + n) * log(rate + time)


@subroutine
def _score_directly(b: Block, seen: Rows, i: int, parameters: Floats) -> Simd:
    (start, m), result, n = _entries(b, seen, i), spread(0.0), 0.0
    observed = load(parameters, b.stats + TIME)
    for e in range(start, start + m):
        concentration = load(parameters, b.stats + COUNTS + seen.indices[e] - b.first)
        if math.isnan(seen.values[e]):
            observed = maximum(observed - concentration, 1e-300)
        else:
            result += log_rising(concentration, seen.values[e])
            n += seen.values[e]
    return result - log_rising(observed, n)


@subroutine
def _plan_lookups(b: Block, seen: Rows, firsts: Ints, lookups: Ints, ends: Ints) -> None:
    """Lay out a table with a stretch for each column, and a last one for the rows' totals.

    `firsts` gets where they begin. Row i's places in it go to lookups[ends[i] : ends[i + 1]], with
    its total's last. A row that has a gap, or is too long, has none.
    """
    for is_laid_out in range(2):
        at = 0
        for i in range(len(ends) - 1):
            (start, m), n = _entries(b, seen, i), 0.0
            for e in range(start, start + m):
                n += seen.values[e]
            for e in range(start, start + m + 1 if n <= LOOKED_UP else start):
                is_total = e == start + m
                j = b.width if is_total else seen.indices[e] - b.first
                x = int(n if is_total else seen.values[e])
                if is_laid_out:
                    lookups[at], at = firsts[j] + x, at + 1
                else:
                    firsts[j + 1] = max(firsts[j + 1], x + 1)
            ends[i + 1] = at
        for j in range(0 if is_laid_out else b.width + 1):
            firsts[j + 1] += firsts[j]


@kernel
def score_counts(b: Block, seen: Rows, parameters: Floats, scores: Floats) -> None:
    """Add each row's log likelihood, with its tables and L summed out, to (rows, groups, WIDTH).

    `parameters` are laid out like the statistics, with R for L and R pi_j for column j. Rows
    share their small counts, whose log rising factorials are therefore looked up.
    """
    firsts, ends = np.zeros(b.width + 2, np.int64), np.zeros(len(scores) + 1, np.int64)
    lookups = np.zeros(len(seen.values), np.int64)
    _plan_lookups(b, seen, firsts, lookups, ends)
    _add_scores(b, seen, parameters, scores, firsts, lookups, ends, np.zeros((firsts[-1], WIDTH)))


@subroutine
def _add_scores(
    b: Block,
    seen: Rows,
    parameters: Floats,
    scores: Floats,
    firsts: Ints,
    lookups: Ints,
    ends: Ints,
    table: Floats,
) -> None:
    for g in range(len(parameters)):
        for j in range(b.width + 1):
            stat, sign = (TIME, -1.0) if j == b.width else (COUNTS + j, 1.0)
            for at in range(firsts[j] + 1, firsts[j + 1]):
                factor = load(parameters[g], b.stats + stat) + (at - firsts[j] - 1.0)
                store(table, at, load(table, at - 1) + sign * log(factor))
        for i in range(len(scores)):
            result = load(scores[i], g)
            for at in range(ends[i], ends[i + 1]):
                result += load(table, lookups[uint64(at)])
            if ends[i] == ends[i + 1]:
                result += _score_directly(b, seen, i, parameters[g])
            store(scores[i], g, result)


@subroutine
def log_marginal(b: Block, hyper: Floats, table: Floats, _: int, __: int, ___: Floats) -> Simd:
    strength, shape = hyper[b.hyper + STRENGTH], hyper[b.hyper + SHAPE]
    tables, rate = load(table, b.stats + TABLES), shape / hyper[b.hyper + PRECISION]
    result = log_gamma(shape + tables) - (shape + tables) * log(rate + load(table, b.stats + TIME))
    result += shape * math.log(rate) - math.lgamma(shape)
    result += math.lgamma(strength) - log_gamma(strength + tables)
    for j in range(b.width):
        count, prior = load(table, b.stats + COUNTS + j), strength * hyper[b.hyper + SHARES + j]
        if largest(count) > 0:
            result += log_gamma(count + prior) - math.lgamma(prior)
    return result


@subroutine
def _count_tables(rng: Generator, customers: float, concentration: float) -> float:
    """Customer i opens one with probability c/(c + i). Those odds fall, so skip ahead and thin."""
    tables, i = min(customers, 1.0), 1.0
    while i < min(customers, FEW):
        tables += rng.random() * (concentration + i) < concentration
        i += 1.0
    while i < customers:
        bound = concentration + i
        i += np.floor(rng.standard_exponential() / math.log1p(concentration / i))
        tables += i < customers and rng.random() * (concentration + i) < bound
        i += 1.0
    return tables


@subroutine
def _draw_time(rng: Generator, whole: float, n: float) -> float:
    """-log Beta(whole, n), which is a sum of n exponentials with the rates whole + i."""
    if n <= FEW:
        time = 0.0
        for i in range(int(n)):
            time += rng.standard_exponential() / (whole + i)
        return time
    log_odds = draw_log_gamma(rng, n) - draw_log_gamma(rng, whole)
    return max(log_odds, 0.0) + math.log1p(math.exp(-abs(log_odds)))


@subroutine
def _seat(b: Block, rng: Generator, rows: Rows, i: int, whole: float) -> None:
    """Draw gaps, tables and L. Each table's entry holds its column's R pi_j, and `whole` is R."""
    (start, m), values = _entries(b, rows, i), rows.values
    n, observed, has_gaps = 0.0, whole, False
    for e in range(start, start + m):
        if math.isnan(values[e]):
            observed, has_gaps = observed - values[e + m], True
        else:
            n += values[e]
    log_time = -math.inf
    if has_gaps and n > 0:  # as in `multinomial.fill_gaps`
        log_time = draw_log_gamma(rng, n) - draw_log_gamma(rng, max(observed, 1e-12 * whole))
    for e in range(start, start + m):
        if math.isnan(values[e]):
            log_rate = log_time + draw_log_gamma(rng, values[e + m])
            values[e] = draw_poisson(rng, math.exp(min(log_rate, MAX_LOG_RATE)))
            n += values[e]
        values[e + m] = _count_tables(rng, values[e], values[e + m])
    values[start + 2 * m] = _draw_time(rng, whole, n)


@subroutine
def fill_gaps(
    b: Block, rng: Generator, hyper: Floats, rows: Rows, i: int, table: Floats, k: int, _: Floats
) -> None:
    """Seat a new row under lane k's matched Dirichlet-multinomial."""
    (start, m), strength = _entries(b, rows, i), hyper[b.hyper + STRENGTH]
    if math.isnan(rows.values[start + 2 * m]):
        scale = lane(_matched_scale(b, hyper, table), k)
        for e in range(start, start + m):
            j = rows.indices[e] - b.first
            count = table[b.stats + COUNTS + j, k] + strength * hyper[b.hyper + SHARES + j]
            rows.values[e + m] = scale * count
        _seat(b, rng, rows, i, scale * (table[b.stats + TABLES, k] + strength))


@subroutine
def redraw_cells(
    b: Block, rng: Generator, seen: Rows, rows: Rows, i: int, _: Floats, eta: Floats, k: int
) -> None:
    """The natural parameters are -R, 0 and log R pi_j."""
    start, m = _entries(b, rows, i)
    for e in range(start, start + m):
        rows.values[e] = seen.values[e]
        log_rate = eta[b.stats + COUNTS + rows.indices[e] - b.first, k]
        rows.values[e + m] = max(math.exp(log_rate), 1e-300)
    _seat(b, rng, rows, i, -eta[b.stats + TIME, k])


@kernel(allocates=False)
def redraw_and_count(
    b: Block,
    rng: Generator,
    seen: Rows,
    rows: Rows,
    labels: Labels,
    lane_of_cluster: Ints,
    parameters: Floats,
    stats: Floats,
) -> None:
    """Redraw the rows of clusters that have a lane, and add their statistics to that of `stats`.

    `parameters` are those of `score_counts`. Both are (lanes, statistics).
    """
    values, shift = rows.values, b.stats + COUNTS - b.first
    for i in range(len(labels)):
        if lane_of_cluster[labels[i]] < 0:
            continue
        k, (start, m), n = uint64(lane_of_cluster[labels[i]]), _entries(b, seen, i), 0.0
        for e in range(uint64(start), uint64(start + m)):
            n += seen.values[e]
        if math.isnan(n):
            for e in range(start, start + m):
                values[e], values[e + m] = seen.values[e], parameters[k, shift + seen.indices[e]]
            _seat(b, rng, rows, i, parameters[k, b.stats + TIME])
        else:
            values[start + 2 * m] = _draw_time(rng, parameters[k, b.stats + TIME], n)
        for e in range(uint64(start), uint64(start + m)):
            stat, at = uint64(shift + seen.indices[e]), e + uint64(m)
            if not math.isnan(n):
                values[at] = _count_tables(rng, seen.values[e], parameters[k, stat])
            stats[k, stat] += values[at]
            stats[k, b.stats + TABLES] += values[at]
        stats[k, b.stats + TIME] += values[start + 2 * m]


@kernel(allocates=False)
def sum_log_bases(
    indptr: Ints, seen: Floats, values: Floats, terms: Floats, large: NDArray[np.bool_]
) -> float:
    """Of one block's rows. `terms[x, t]` is log Stirling(x, t)/x!; beyond it, `large` is set."""
    result = 0.0
    for i in range(len(indptr) - 1):
        start, m, n, observed = indptr[i], (indptr[i + 1] - indptr[i]) // 2, 0.0, 0.0
        for e in range(start, start + m):
            n += values[e]
            observed += 0.0 if math.isnan(seen[e]) else seen[e]
            large[e] = values[e] >= len(terms)
            result += 0.0 if large[e] else terms[int(values[e]), int(values[e + m])]
        if observed > 1:
            result += math.log(observed)
        if n > 1:
            result += (n - 1) * math.log(-math.expm1(-values[start + 2 * m]))
    return result


KERNELS = Kernels(emit, score, log_marginal, None, fill_gaps, redraw_cells)
