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
from latentia.likelihoods.conjugate.reals import KAPPA, LEARNS_SCALE, MEAN, SPARE_DOF
from latentia.likelihoods.protocol import SIZE, Block, Floats, Ints, Kernels, Rows

TINY = 1e-15  # the relative size below which a difference is rounding error


@subroutine
def packed(a: int) -> int:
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
        store(value, n + d + packed(a), x[a] * head)
        for c in range(WIDTH, a + 1, WIDTH):
            store(value, n + d + packed(a) + c, x[a] * load(value, n + c))
    for entry in range(d + packed(d)):
        index[uint64(n + entry)] = b.stats + entry
    return n + d + packed(d)


@subroutine
def factorise(m: Floats, size: int, n_pivots: int) -> Simd:
    """Replace a matrix by L and D of L D L', and return the log product of the first pivots."""
    log_det, spare = spread(0.0), packed(size)
    for a in range(size):
        start = load(m, packed(a) + a)
        pivot = start
        for c in range(a):
            entry = load(m, packed(a) + c)
            for e in range(c):
                entry -= load(m, spare + e) * load(m, packed(c) + e)
            store(m, spare + c, entry)
            ratio = entry / load(m, packed(c) + c)
            store(m, packed(a) + c, ratio)
            pivot -= entry * ratio
        pivot = maximum(pivot, maximum(TINY * start, 1e-300))
        store(m, packed(a) + a, pivot)
        if a < n_pivots:
            log_det += log(pivot)
    return log_det


@subroutine
def factorise_scale(b: Block, hyper: Floats, table: Floats, n: Simd, scratch: Floats) -> Simd:
    """Of scale + scatter + n kappa/(n + kappa) (mean - prior mean)^2: the prior's if n = 0."""
    d, kappa, means = b.width, hyper[b.hyper + KAPPA], b.hyper + MEAN
    factor = hyper[b.hyper + SPARE_DOF] + d - 1 if hyper[b.hyper + LEARNS_SCALE] else 1.0
    used, per_row, shrink = (
        if_positive(n, 1.0, 0.0),
        1.0 / maximum(n, 1e-3),
        n * kappa / (n + kappa),
    )
    for a in range(d):
        sum_a = load(table, b.stats + a)
        gap_a = shrink * (sum_a * per_row - hyper[means + a])
        for c in range(a + 1):
            mean_c = load(table, b.stats + c) * per_row
            scatter = used * (load(table, b.stats + d + packed(a) + c) - sum_a * mean_c)
            if c == a:
                scatter = maximum(scatter, 0.0)
            prior = factor * hyper[means + d + packed(a) + c]
            store(scratch, packed(a) + c, prior + scatter + gap_a * (mean_c - hyper[means + c]))
    return factorise(scratch, d, d)


@subroutine
def log_marginal(
    b: Block, hyper: Floats, table: Floats, first: int, last: int, scratch: Floats
) -> Simd:
    """Gamma_d(dof_n/2)/Gamma_d(dof/2) (|scale|^dof/|scale_n|^dof_n (kappa/kappa_n)^d)^(1/2).

    For one column of several, it is only the factors that depend on that column's prior.
    """
    d, kappa, n = b.width, hyper[b.hyper + KAPPA], load(table, SIZE)
    dof = hyper[b.hyper + SPARE_DOF] + d - 1
    prior_log_det = spread(0.0)
    if hyper[b.hyper + LEARNS_SCALE]:  # a learned scale is diagonal
        for a in range(d):
            prior_log_det += math.log(dof * hyper[b.hyper + MEAN + d + packed(a) + a])
    else:
        prior_log_det = factorise_scale(b, hyper, table, spread(0.0), scratch)
    result = dof * prior_log_det - (n + dof) * factorise_scale(b, hyper, table, n, scratch)
    if last - first < d:
        return 0.5 * result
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
    at, n = b.cache + b.width + packed(b.width), load(table, SIZE)
    store(table, at, log_det)
    for left_out in range(2):
        constant = _t_constant(b, hyper, maximum(n - left_out, 0.0), b.width)
        store(table, at + 1 + left_out, constant - 0.5 * log_det)


@subroutine
def refresh(b: Block, hyper: Floats, table: Floats, scratch: Floats) -> None:
    _cache_constants(b, hyper, table, invert_scale(b, hyper, table, load(table, SIZE), scratch))


@subroutine
def invert_scale(b: Block, hyper: Floats, table: Floats, n: Simd, scratch: Floats) -> Simd:
    """Cache the mean and P = L'^-1 D^-1 L^-1, for rows of total weight n. Returns log|scale|."""
    d, kappa = b.width, hyper[b.hyper + KAPPA]
    log_det = factorise_scale(b, hyper, table, n, scratch)
    inverse, p = packed(d), b.cache + d
    for a in range(d):
        pulled = load(table, b.stats + a) + kappa * hyper[b.hyper + MEAN + a]
        store(table, b.cache + a, pulled / (n + kappa))
        for c in range(a):
            entry = spread(0.0)
            for e in range(c, a):
                entry -= load(scratch, packed(a) + e) * load(scratch, inverse + packed(e) + c)
            store(scratch, inverse + packed(a) + c, entry)
        store(scratch, inverse + packed(a) + a, spread(1.0))
        per_pivot = 1.0 / load(scratch, packed(a) + a)
        for c in range(a + 1):
            store(table, p + packed(a) + c, spread(0.0))
        for c in range(a + 1):
            left = load(scratch, inverse + packed(a) + c) * per_pivot
            for e in range(c + 1):
                right = load(scratch, inverse + packed(a) + e)
                store(table, p + packed(c) + e, load(table, p + packed(c) + e) + left * right)
    return log_det


@subroutine
def pull(b: Block, rows: Rows, i: int, table: Floats, scratch: Floats, at: int) -> Simd:
    """Put r = x - mean (0 in gaps) at `at`, and P r after it. Return r' P r."""
    d, result = b.width, spread(0.0)
    for a in range(d):
        x, p = rows.x[i, b.first + a], b.cache + d + packed(a)
        r = spread(0.0) if math.isnan(x) else x - load(table, b.cache + a)
        store(scratch, at + a, r)
        before = spread(0.0)
        for c in range(a):
            before += load(table, p + c) * load(scratch, at + c)
            store(scratch, at + d + c, load(scratch, at + d + c) + load(table, p + c) * r)
        pulled = before + load(table, p + a) * r
        store(scratch, at + d + a, pulled)
        result += r * (pulled + before)
    return result


@subroutine
def track(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, change: Simd, scratch: Floats
) -> bool:
    kappa_n = load(table, SIZE) + hyper[b.hyper + KAPPA]
    tracked, log_det = update_inverse(b, rows, i, table, change, kappa_n, scratch)
    _cache_constants(b, hyper, table, log_det)
    return tracked


@subroutine
def update_inverse(
    b: Block, rows: Rows, i: int, table: Floats, change: Simd, kappa_n: Simd, scratch: Floats
) -> tuple[bool, Simd]:
    """Sherman-Morrison, after row i has joined with the weight `change`, or left if that is < 0.

    Returns whether it was exact enough to be done, and log|scale|.
    """
    d, log_det = b.width, load(table, b.cache + b.width + packed(b.width))
    weight = change * (kappa_n - change) / kappa_n
    growth = 1.0 + weight * pull(b, rows, i, table, scratch, 0)
    if largest(maximum(growth, 1.0 / maximum(growth, TINY))) > 1e3:
        return False, log_det
    step, weight = change / kappa_n, weight / growth
    for a in range(d):
        store(table, b.cache + a, load(table, b.cache + a) + step * load(scratch, a))
        p, left = b.cache + d + packed(a), weight * load(scratch, d + a)
        for c in range(a + 1):
            store(table, p + c, load(table, p + c) - left * load(scratch, d + c))
    return True, log_det + log(growth)


@subroutine
def count_gaps(b: Block, rows: Rows, i: int) -> int:
    m = 0
    for a in range(b.width):
        m += math.isnan(rows.x[i, uint64(b.first + a)])
    return m


@subroutine
def eliminate_gaps(b: Block, rows: Rows, i: int, table: Floats, m: int, scratch: Floats) -> Simd:
    """Factorise [[P_mm, (P r)_m], [., r' P r]], whose last pivot is the seen cells' distance."""
    d = b.width
    vectors, entry, gap = packed(d + 2), 0, 0
    store(scratch, packed(m) + m, pull(b, rows, i, table, scratch, vectors))
    for a in range(d):
        if math.isnan(rows.x[i, b.first + a]):
            for c in range(a + 1):
                if math.isnan(rows.x[i, b.first + c]):
                    store(scratch, entry, load(table, b.cache + d + packed(a) + c))
                    entry += 1
            store(scratch, packed(m) + gap, load(scratch, vectors + d + a))
            gap += 1
    return factorise(scratch, m + 1, m)


@subroutine
def distance(b: Block, rows: Rows, i: int, table: Floats, scratch: Floats) -> Simd:
    """r' P r, for a row without gaps. Two rows of P share each pass over r."""
    d, x, result = b.width, rows.x[i], spread(0.0)
    p, odd = b.cache + d, d & 1
    if odd:
        r = x[uint64(b.first)] - load(table, b.cache)
        store(scratch, 0, r)
        result, p = 0.5 * r * r * load(table, p), p + 1
    for a in range(odd, d, 2):
        r = x[uint64(b.first + a)] - load(table, b.cache + a)
        s = x[uint64(b.first + a + 1)] - load(table, b.cache + a + 1)
        store(scratch, a, r)
        store(scratch, a + 1, s)
        q = p + a + 1
        upper = 0.5 * load(table, p + a) * r
        lower = 0.5 * load(table, q + a + 1) * s + load(table, q + a) * r
        for c in range(a):
            upper += load(table, p + c) * load(scratch, c)
            lower += load(table, q + c) * load(scratch, c)
        result += r * upper + s * lower
        p = q + a + 2
    return 2.0 * result


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, scratch: Floats
) -> Simd:
    """A multivariate t. In its own lane, the row is left out by the determinant lemma."""
    d, kappa, n = b.width, hyper[b.hyper + KAPPA], load(table, SIZE)
    dof, constants = n + hyper[b.hyper + SPARE_DOF] + d, b.cache + d + packed(d)
    m = count_gaps(b, rows, i) if rows.gappy[i] else 0
    if m > 0:
        log_det = load(table, constants) + eliminate_gaps(b, rows, i, table, m, scratch)
        growth = 1.0 + (n + kappa) / (n + kappa + 1.0) * load(scratch, packed(m) + m)
        return _t_constant(b, hyper, n, d - m) - 0.5 * (log_det + (dof - m) * log(growth))
    sign, far = 1.0 - 2.0 * holds_row, distance(b, rows, i, table, scratch)
    growth = maximum(1.0 + sign * (n + kappa) / (n + sign + kappa) * far, TINY)
    constant = if_positive(holds_row, load(table, constants + 2), load(table, constants + 1))
    return constant - 0.5 * sign * (dof - 2.0 * holds_row) * log(growth)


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
    m = count_gaps(b, rows, i)
    if m == 0:
        return
    eliminate_gaps(b, rows, i, table, m, scratch)
    n, last = table[SIZE, k], packed(m)
    dof = n + hyper[b.hyper + SPARE_DOF] + b.width - m
    size = 1.0 + 1.0 / (n + hyper[b.hyper + KAPPA]) + scratch[last + m, k]
    draw_gaps(b, rng, rows, i, table, k, m, dof, size, scratch)


@subroutine
def draw_gaps(
    b: Block,
    rng: Generator,
    rows: Rows,
    i: int,
    table: Floats,
    k: int,
    m: int,
    dof: float,
    size: float,
    scratch: Floats,
) -> None:
    """From lane k's conditional t, by back substitution through `eliminate_gaps`' factors."""
    last = packed(m)
    size /= max(2.0 * rng.standard_gamma(dof / 2), 1e-100)
    gap = m
    for a in range(b.width - 1, -1, -1):
        if math.isnan(rows.x[i, b.first + a]):
            gap -= 1
            shift = math.sqrt(size / scratch[packed(gap) + gap, k]) * rng.standard_normal()
            shift -= scratch[last + gap, k]
            for later in range(gap + 1, m):
                shift -= scratch[packed(later) + gap, k] * scratch[last + later, k]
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
        linear, square = eta[b.stats + a, k], eta[b.stats + d + packed(a) + a, k]
        for c in range(d):
            if c != a:
                linear += (
                    eta[b.stats + d + packed(max(a, c)) + min(a, c), k] * rows.x[i, b.first + c]
                )
        if math.isnan(seen.x[i, j]):
            rows.x[i, j] = -0.5 * linear / square + math.sqrt(-0.5 / square) * rng.standard_normal()
        else:
            old, new = rows.x[i, j], seen.x[i, j] + steps[j] * (rng.random() - 0.5)
            if accept(rng, (new - old) * (linear + square * (new + old))):
                rows.x[i, j] = new


KERNELS = Kernels(emit, score, log_marginal, (refresh, track), fill_gaps, redraw_cells)
