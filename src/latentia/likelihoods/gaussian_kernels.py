"""The normal-inverse-Wishart likelihood, for eight clusters at once.

Symmetric matrices are lower triangles, packed by rows. With d columns, a table caches each
cluster's posterior mean (d rows), its inverse scale P, log|scale|, and two constants of the t.
"""

import math

from numpy.random import Generator

from latentia.compute.compiled import subroutine
from latentia.compute.integers import uint64
from latentia.compute.simd import (
    WIDTH,
    Simd,
    if_positive,
    largest,
    load,
    log,
    log_gamma,
    maximum,
    spread,
    store,
)
from latentia.compute.variates import accept
from latentia.likelihoods.protocol import SIZE, Block, Floats, Ints, Kernels, Rows
from latentia.likelihoods.reals import KAPPA, LEARNS_SCALE, MEAN, SPARE_DOF

TINY = 1e-15  # the relative size below which a difference is rounding error


@subroutine
def _row(a: int) -> int:
    """Where row a of a packed matrix starts."""
    return (a * (a + 1)) >> 1


@subroutine
def emit(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    """The row must have no gaps. Products are stored eight at a time; the excess is overwritten."""
    d, x = b.width, rows.x[i, b.first :]
    for a in range(d):
        value[uint64(n + a)] = x[a]
    head = load(value, n)
    for a in range(d):
        store(value, n + d + _row(a), x[a] * head)
        for c in range(WIDTH, a + 1, WIDTH):
            store(value, n + d + _row(a) + c, x[a] * load(value, n + c))
    for entry in range(d + _row(d)):
        index[uint64(n + entry)] = b.stats + entry
    return n + d + _row(d)


@subroutine
def _factorise(m: Floats, size: int, n_pivots: int) -> Simd:
    """Replace a matrix by L and D of L D L', and return the log product of the first pivots."""
    log_det, spare = spread(0.0), _row(size)
    for a in range(size):
        start = load(m, _row(a) + a)
        pivot = start
        for c in range(a):
            entry = load(m, _row(a) + c)
            for e in range(c):
                entry -= load(m, spare + e) * load(m, _row(c) + e)
            store(m, spare + c, entry)
            ratio = entry / load(m, _row(c) + c)
            store(m, _row(a) + c, ratio)
            pivot -= entry * ratio
        pivot = maximum(pivot, maximum(TINY * start, 1e-300))
        store(m, _row(a) + a, pivot)
        if a < n_pivots:
            log_det += log(pivot)
    return log_det


@subroutine
def _factorise_scale(b: Block, hyper: Floats, table: Floats, n: Simd, scratch: Floats) -> Simd:
    """Of scale + scatter + n kappa/(n + kappa) (mean - prior mean)^2: the prior's if n = 0."""
    d, kappa, means = b.width, hyper[b.hyper + KAPPA], b.hyper + MEAN
    factor = hyper[b.hyper + SPARE_DOF] + d - 1 if hyper[b.hyper + LEARNS_SCALE] else 1.0
    used, per_row, shrink = if_positive(n, 1.0, 0.0), 1.0 / maximum(n, 1.0), n * kappa / (n + kappa)
    for a in range(d):
        sum_a = load(table, b.stats + a)
        gap_a = shrink * (sum_a * per_row - hyper[means + a])
        for c in range(a + 1):
            mean_c = load(table, b.stats + c) * per_row
            scatter = used * (load(table, b.stats + d + _row(a) + c) - sum_a * mean_c)
            if c == a:
                scatter = maximum(scatter, 0.0)
            prior = factor * hyper[means + d + _row(a) + c]
            store(scratch, _row(a) + c, prior + scatter + gap_a * (mean_c - hyper[means + c]))
    return _factorise(scratch, d, d)


@subroutine
def log_marginal(b: Block, hyper: Floats, table: Floats, _: int, __: int, scratch: Floats) -> Simd:
    """Gamma_d(dof_n/2)/Gamma_d(dof/2) (|scale|^dof/|scale_n|^dof_n (kappa/kappa_n)^d)^(1/2)."""
    d, kappa, n = b.width, hyper[b.hyper + KAPPA], load(table, SIZE)
    dof = hyper[b.hyper + SPARE_DOF] + d - 1
    prior_log_det = spread(0.0)
    if hyper[b.hyper + LEARNS_SCALE]:  # a learned scale is diagonal
        for a in range(d):
            prior_log_det += math.log(dof * hyper[b.hyper + MEAN + d + _row(a) + a])
    else:
        prior_log_det = _factorise_scale(b, hyper, table, spread(0.0), scratch)
    result = dof * prior_log_det - (n + dof) * _factorise_scale(b, hyper, table, n, scratch)
    result = 0.5 * (result + d * log(kappa / (n + kappa)))
    for a in range(d):
        result += log_gamma(0.5 * (n + (dof - a))) - math.lgamma(0.5 * (dof - a))
    return result


@subroutine
def _t_constant(b: Block, hyper: Floats, n: Simd, n_seen: int) -> Simd:
    kappa, dof = n + hyper[b.hyper + KAPPA], n + hyper[b.hyper + SPARE_DOF]
    ratio = log_gamma(0.5 * (dof + n_seen)) - log_gamma(0.5 * dof)
    return ratio + 0.5 * n_seen * log(kappa / (kappa + 1.0))


@subroutine
def _cache_constants(b: Block, hyper: Floats, table: Floats, log_det: Simd) -> None:
    at, n = b.cache + b.width + _row(b.width), load(table, SIZE)
    store(table, at, log_det)
    for left_out in range(2):
        constant = _t_constant(b, hyper, maximum(n - left_out, 0.0), b.width)
        store(table, at + 1 + left_out, constant - 0.5 * log_det)


@subroutine
def refresh(b: Block, hyper: Floats, table: Floats, scratch: Floats) -> None:
    """Compute the cache from the statistics, with P = L'^-1 D^-1 L^-1."""
    d, kappa, n = b.width, hyper[b.hyper + KAPPA], load(table, SIZE)
    _cache_constants(b, hyper, table, _factorise_scale(b, hyper, table, n, scratch))
    inverse, p = _row(d), b.cache + d
    for a in range(d):
        pulled = load(table, b.stats + a) + kappa * hyper[b.hyper + MEAN + a]
        store(table, b.cache + a, pulled / (n + kappa))
        for c in range(a):
            entry = spread(0.0)
            for e in range(c, a):
                entry -= load(scratch, _row(a) + e) * load(scratch, inverse + _row(e) + c)
            store(scratch, inverse + _row(a) + c, entry)
        store(scratch, inverse + _row(a) + a, spread(1.0))
        per_pivot = 1.0 / load(scratch, _row(a) + a)
        for c in range(a + 1):
            store(table, p + _row(a) + c, spread(0.0))
        for c in range(a + 1):
            left = load(scratch, inverse + _row(a) + c) * per_pivot
            for e in range(c + 1):
                right = load(scratch, inverse + _row(a) + e)
                store(table, p + _row(c) + e, load(table, p + _row(c) + e) + left * right)


@subroutine
def _pull(b: Block, rows: Rows, i: int, table: Floats, scratch: Floats, at: int) -> Simd:
    """Put r = x - mean (0 in gaps) at `at`, and P r after it. Return r' P r."""
    d, distance = b.width, spread(0.0)
    for a in range(d):
        x, p = rows.x[i, b.first + a], b.cache + d + _row(a)
        r = spread(0.0) if math.isnan(x) else x - load(table, b.cache + a)
        store(scratch, at + a, r)
        before = spread(0.0)
        for c in range(a):
            before += load(table, p + c) * load(scratch, at + c)
            store(scratch, at + d + c, load(scratch, at + d + c) + load(table, p + c) * r)
        own = before + load(table, p + a) * r
        store(scratch, at + d + a, own)
        distance += r * (own + before)
    return distance


@subroutine
def track(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, change: Simd, scratch: Floats
) -> bool:
    """Sherman-Morrison, after row i has joined (change 1) or left (-1). False if too inexact."""
    d, kappa, n = b.width, hyper[b.hyper + KAPPA], load(table, SIZE)
    weight = change * (n - change + kappa) / (n + kappa)
    growth = 1.0 + weight * _pull(b, rows, i, table, scratch, 0)
    if largest(maximum(growth, 1.0 / maximum(growth, TINY))) > 1e3:
        return False
    step, weight = change / (n + kappa), weight / growth
    for a in range(d):
        store(table, b.cache + a, load(table, b.cache + a) + step * load(scratch, a))
        p, left = b.cache + d + _row(a), weight * load(scratch, d + a)
        for c in range(a + 1):
            store(table, p + c, load(table, p + c) - left * load(scratch, d + c))
    _cache_constants(b, hyper, table, load(table, b.cache + d + _row(d)) + log(growth))
    return True


@subroutine
def _count_gaps(b: Block, rows: Rows, i: int) -> int:
    m = 0
    for a in range(b.width):
        m += math.isnan(rows.x[i, b.first + a])
    return m


@subroutine
def _eliminate_gaps(b: Block, rows: Rows, i: int, table: Floats, m: int, scratch: Floats) -> Simd:
    """Factorise [[P_mm, (P r)_m], [., r' P r]], whose last pivot is the seen cells' distance."""
    d = b.width
    vectors, entry, gap = _row(d + 2), 0, 0
    store(scratch, _row(m) + m, _pull(b, rows, i, table, scratch, vectors))
    for a in range(d):
        if math.isnan(rows.x[i, b.first + a]):
            for c in range(a + 1):
                if math.isnan(rows.x[i, b.first + c]):
                    store(scratch, entry, load(table, b.cache + d + _row(a) + c))
                    entry += 1
            store(scratch, _row(m) + gap, load(scratch, vectors + d + a))
            gap += 1
    return _factorise(scratch, m + 1, m)


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, own: Simd, scratch: Floats
) -> Simd:
    """A multivariate t. In its own lane, the row is left out by the determinant lemma."""
    d, kappa, n = b.width, hyper[b.hyper + KAPPA], load(table, SIZE)
    dof, constants = n + hyper[b.hyper + SPARE_DOF] + d, b.cache + d + _row(d)
    m = _count_gaps(b, rows, i) if rows.gappy[i] else 0
    if m > 0:
        log_det = load(table, constants) + _eliminate_gaps(b, rows, i, table, m, scratch)
        growth = 1.0 + (n + kappa) / (n + kappa + 1.0) * load(scratch, _row(m) + m)
        return _t_constant(b, hyper, n, d - m) - 0.5 * (log_det + (dof - m) * log(growth))
    distance = spread(0.0)
    for a in range(d):
        r, p = rows.x[i, b.first + a] - load(table, b.cache + a), b.cache + d + _row(a)
        store(scratch, a, r)
        half = 0.5 * load(table, p + a) * r
        for c in range(a):
            half += load(table, p + c) * load(scratch, c)
        distance += r * half
    sign = 1.0 - 2.0 * own
    growth = maximum(1.0 + 2.0 * sign * (n + kappa) / (n + sign + kappa) * distance, TINY)
    constant = if_positive(own, load(table, constants + 2), load(table, constants + 1))
    return constant - 0.5 * sign * (dof - 2.0 * own) * log(growth)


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
    """Draw the gaps from lane k's conditional t, by back substitution through the factors."""
    m = _count_gaps(b, rows, i)
    if m == 0:
        return
    _eliminate_gaps(b, rows, i, table, m, scratch)
    n, last = table[SIZE, k], _row(m)
    dof = n + hyper[b.hyper + SPARE_DOF] + b.width - m
    size = 1.0 + 1.0 / (n + hyper[b.hyper + KAPPA]) + scratch[last + m, k]
    size /= max(2.0 * rng.standard_gamma(dof / 2), 1e-100)
    gap = m
    for a in range(b.width - 1, -1, -1):
        if math.isnan(rows.x[i, b.first + a]):
            gap -= 1
            shift = math.sqrt(size / scratch[_row(gap) + gap, k]) * rng.standard_normal()
            shift -= scratch[last + gap, k]
            for later in range(gap + 1, m):
                shift -= scratch[_row(later) + gap, k] * scratch[last + later, k]
            scratch[last + gap, k] = shift
            rows.x[i, b.first + a] = table[b.cache + a, k] + shift


@subroutine
def redraw_cells(
    b: Block, rng: Generator, seen: Rows, rows: Rows, i: int, steps: Floats, eta: Floats, k: int
) -> None:
    """Given lane k's natural parameters, redraw each gap, and each value within its interval."""
    d = b.width
    for a in range(d):
        j = b.first + a
        if steps[j] == 0 and not math.isnan(seen.x[i, j]):
            continue
        linear, square = eta[b.stats + a, k], eta[b.stats + d + _row(a) + a, k]
        for c in range(d):
            if c != a:
                linear += eta[b.stats + d + _row(max(a, c)) + min(a, c), k] * rows.x[i, b.first + c]
        if math.isnan(seen.x[i, j]):
            rows.x[i, j] = -0.5 * linear / square + math.sqrt(-0.5 / square) * rng.standard_normal()
        else:
            old, new = rows.x[i, j], seen.x[i, j] + steps[j] * (rng.random() - 0.5)
            if accept(rng, (new - old) * (linear + square * (new + old))):
                rows.x[i, j] = new


KERNELS = Kernels(emit, score, log_marginal, (refresh, track), fill_gaps, redraw_cells)
