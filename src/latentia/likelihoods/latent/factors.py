"""Moves of the covariance that clusters share, S = Lambda Lambda' + Psi, and of its factors.

A cluster's covariance is InverseWishart(dof, dof S), and is summed out. With n rows and the scatter
W, the cluster then has the likelihood |S|^(dof/2) |S + W/dof|^(-(dof + n)/2). A factor v, like a
column's noise, is a term of rank one in all these matrices. So given their inverses B without it,
its log likelihood is sum_k exponent_k log(1 + v' B_k v).

Clusters lie in lanes, eight to a group. Lane 0 has no rows, and stands for |S| itself.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.references import by_reference
from latentia.compute.simd import (
    WIDTH,
    aligned_zeros,
    lane,
    load,
    log,
    log_gamma,
    maximum,
    spread,
    store,
    total,
)
from latentia.compute.slice import log_density, slice_step
from latentia.compute.variates import accept, draw_index
from latentia.likelihoods.conjugate.gaussian_kernels import factorise, packed
from latentia.likelihoods.conjugate.reals import KAPPA, MEAN, SPARE_DOF
from latentia.likelihoods.protocol import Floats

MAX_FACTORS = 24
MORE_FACTORS = 0.5  # the prior odds of q + 1 factors to q
# A factor points anywhere, and its mean squared loading is log-normal. That is so wide a prior that
# a factor can be born too small for the data to notice, and then grow.
FACTOR_SIZE, FACTOR_SPREAD = 0.01, 3.0
BIRTH_SPREAD = 1.0  # of a new factor's log size, about that which the data can only just notice
# Where clusters may lie close, a column's noise variance is exponential. It charges tight clusters
# a nat or so in each column, or many of them could stand for one blob. Otherwise it is log-normal.
MEAN_NOISE, NOISE_SIZE, NOISE_SPREAD, MIN_NOISE = 0.5, 0.1, 2.0, 1e-7
MIN_SPARE_DOF, MAX_SPARE_DOF = 1.0, 1e5  # of dof - d + 1. At the ceiling, clusters have one shape.


class DofPrior(NamedTuple):
    """dof - d + 1 is log-normal."""

    median: float
    spread: float


@by_reference
class Factors(NamedTuple):
    """The state, as views of the hyperparameters, and working memory."""

    hyper: Floats  # from kappa on
    n_used: Floats  # (1,): the factors in use
    noise: Floats  # (d,): Psi
    loadings: Floats  # (most factors, d): Lambda', with zeros for unused factors
    learns_noise: NDArray[np.bool_]
    learns_dof: bool
    may_be_close: bool
    dof_prior: Floats  # its median and spread
    scatters: Floats  # (groups, packed(d), WIDTH)
    sizes: Floats  # (groups, WIDTH), as are the next three
    shares: Floats  # the power of each cluster's likelihood: 1, but in an annealed move
    exponents: Floats
    fits: Floats  # each cluster's log likelihood
    inverses: Floats  # like `scatters`
    pulls: Floats  # (2 groups, d, WIDTH): B v for each group, and then B u
    line: Floats  # (groups, 3, WIDTH): along a line, |S + W/dof| is a multiple of this quadratic
    direction: Floats  # (d,): u
    root: Floats  # (d, d): L, the Cholesky factor of the pooled covariance, which shapes proposals
    whitened: Floats  # (d,): L^-1 v
    shared: Floats  # (packed(d),)
    scratch: Floats  # (rows, WIDTH)

    @classmethod
    def of(
        cls,
        hyper: Floats,
        first: int,
        learns_noise: NDArray[np.bool_],
        learns_dof: bool,
        may_be_close: bool,
        dof_prior: DofPrior,
        k: int,
    ) -> "Factors":
        """With room for k clusters. `hyper[first]` is the count of factors."""
        d, groups = len(learns_noise), k // WIDTH + 1
        most, n_pairs = most_factors(d), d * (d + 1) // 2
        count, noise, loadings = np.split(hyper[first : first + 1 + d + most * d], [1, 1 + d])
        return cls(
            hyper,
            count,
            noise,
            loadings.reshape(most, d),
            learns_noise,
            learns_dof,
            may_be_close,
            np.array(dof_prior),
            scatters=aligned_zeros(groups, n_pairs),
            sizes=aligned_zeros(groups),
            shares=aligned_zeros(groups),
            exponents=aligned_zeros(groups),
            fits=aligned_zeros(groups),
            inverses=aligned_zeros(groups, n_pairs),
            pulls=aligned_zeros(2 * groups, d),
            line=aligned_zeros(groups, 3),
            direction=np.zeros(d),
            root=np.zeros((d, d)),
            whitened=np.zeros(d),
            shared=np.zeros(n_pairs),
            scratch=aligned_zeros(n_pairs + d),
        )


def most_factors(n_columns: int) -> int:
    return min(n_columns - 1, MAX_FACTORS)


@kernel(allocates=False)
def log_dof_prior(spare_dof: float, median: float, spread: float) -> float:
    """Of its logarithm, up to a constant."""
    return -0.5 * (math.log(spare_dof / median) / spread) ** 2


@kernel(allocates=False)
def log_noise_prior(noise: float, may_be_close: bool) -> float:
    """Of its logarithm, up to a constant."""
    if may_be_close:
        return math.log(noise) - noise / MEAN_NOISE
    return -0.5 * (math.log(noise / NOISE_SIZE) / NOISE_SPREAD) ** 2


@subroutine
def _log_factor_prior(squared_length: float, d: int) -> float:
    log_size = math.log(squared_length / (d * FACTOR_SIZE))
    return -0.5 * ((log_size / FACTOR_SPREAD) ** 2 + d * log_size)


@kernel(allocates=False)
def _dot(x: Floats, y: Floats) -> float:
    result = 0.0
    for a in range(len(x)):
        result += x[a] * y[a]
    return result


@subroutine
def _entry(a: int, c: int) -> int:
    return packed(max(a, c)) + min(a, c)


@kernel(allocates=False)
def _load_clusters(f: Factors, sizes: Floats, stats: Floats) -> None:
    """W = the rows' scatter + mass kappa/(mass + kappa) (their mean - the prior's mean)^2."""
    d, kappa, mean = len(f.noise), f.hyper[KAPPA], f.hyper[MEAN:]
    for slot in range(len(f.sizes) * WIDTH):
        g, place, is_used = slot // WIDTH, slot % WIDTH, 0 < slot <= len(sizes)
        sums = stats[slot - 1 if is_used else 0]
        f.sizes[g, place], f.shares[g, place] = is_used and sizes[slot - 1], is_used
        mass = sums[d + packed(d)]
        for a in range(d):
            gap = (sums[a] / mass - mean[a]) * mass * kappa / (mass + kappa)
            for c in range(a + 1):
                scatter = sums[d + packed(a) + c] - sums[a] * sums[c] / mass
                scatter = max(scatter, 0.0) if a == c else scatter
                scatter += gap * (sums[c] / mass - mean[c])
                f.scatters[g, packed(a) + c, place] = scatter * is_used


@kernel(allocates=False)
def _set_root(f: Factors, sizes: Floats, stats: Floats, changes: Floats) -> None:
    """Clusters that fade in or out count by half, so that a move and its reverse have one L."""
    d, root, n_rows = len(f.noise), f.root, 0.0
    for a in range(d):
        for c in range(a + 1):
            root[a, c] = 0.0
    for k in range(len(sizes)):
        weight = 1.0 - 0.5 * abs(changes[(k + 1) // WIDTH, (k + 1) % WIDTH])
        sums, n_rows = stats[k], n_rows + weight * (sizes[k] - 1.0)
        for a in range(d):
            mean = sums[a] / sums[d + packed(d)]
            for c in range(a + 1):
                root[a, c] += weight * (sums[d + packed(a) + c] - mean * sums[c])
    ridge = MIN_NOISE + (d / (n_rows + d)) ** 4  # matters only where rows are too few for L
    for a in range(d):
        for c in range(a + 1):
            entry = root[a, c] / (n_rows + 1.0) + ridge * (a == c) - _dot(root[a, :c], root[c])
            root[a, c] = math.sqrt(max(entry, MIN_NOISE)) if a == c else entry / root[c, c]


@kernel(allocates=False)
def _draw_like_a_row(rng: Generator, f: Factors, v: Floats) -> None:
    """v ~ N(0, L L')."""
    for a in range(len(v)):
        f.whitened[a] = rng.standard_normal()
        v[a] = _dot(f.whitened[: a + 1], f.root[a])


@kernel(allocates=False)
def _set_shared(f: Factors, without: int) -> None:
    """`shared` = S, without that factor; or with all, for -1."""
    d = len(f.noise)
    for a in range(d):
        for c in range(a + 1):
            f.shared[packed(a) + c] = f.noise[a] * (a == c)
    for factor in range(int(f.n_used[0])):
        v = f.loadings[factor]
        for a in range(d if factor != without else 0):
            row = f.shared[packed(a) :]
            for c in range(a + 1):
                row[c] += v[a] * v[c]


@subroutine
def _add_scatter(f: Factors, g: int, dof: float, matrix: Floats) -> None:
    for e in range(len(f.shared)):
        store(matrix, e, f.shared[e] + load(f.scatters[g], e) * (1.0 / dof))


@kernel(allocates=False)
def _fit_clusters(f: Factors, spare_dof: float) -> float:
    """Fill `fits`, less the terms without S or dof, from `shared`. Returns log|S|."""
    d, log_det_shared = len(f.noise), 0.0
    dof = spare_dof + d - 1
    for g in range(len(f.sizes)):
        _add_scatter(f, g, dof, f.scratch)
        log_det, n = factorise(f.scratch, d, d), load(f.sizes, g)
        if g == 0:
            log_det_shared = lane(log_det, 0)
        fit = 0.5 * (dof * log_det_shared - (dof + n) * log_det - n * (d * math.log(dof)))
        for a in range(d):
            fit += log_gamma(0.5 * (n + (dof - a))) - math.lgamma(0.5 * (dof - a))
        store(f.fits, g, fit)
    return log_det_shared


@subroutine
def _weighted_fit(f: Factors, weights: Floats) -> float:
    result = 0.0
    for g in range(len(f.fits)):
        result += total(load(weights, g) * load(f.fits, g))
    return result


@kernel(allocates=False)
def _copy_column(matrix: Floats, p: int, column: Floats, d: int) -> None:
    for a in range(d):
        store(column, a, load(matrix, _entry(a, p)))


@kernel(allocates=False)
def _subtract_outer(matrix: Floats, column: Floats, d: int) -> None:
    """matrix -= column[d] times the outer product of the column's first d entries."""
    e = 0
    for a in range(d):
        left = load(column, d) * load(column, a)
        for c in range(a + 1):
            store(matrix, e + c, load(matrix, e + c) - left * load(column, c))
        e += a + 1


@kernel(allocates=False)
def _invert_without(f: Factors, factor: int) -> None:
    """`inverses` = (S + W/dof)^-1 without the factor, by Beaton's sweep. Also sets `exponents`."""
    d, n_clusters = len(f.noise), 0.0
    dof = f.hyper[SPARE_DOF] + d - 1
    _set_shared(f, factor)
    for g in range(len(f.sizes)):
        matrix, column = f.inverses[g], f.scratch
        _add_scatter(f, g, dof, matrix)
        for p in range(d):
            _copy_column(matrix, p, column, d)
            per_pivot = 1.0 / maximum(load(column, p), 1e-3 * MIN_NOISE)
            store(column, d, per_pivot)
            _subtract_outer(matrix, column, d)
            for a in range(d):
                store(matrix, _entry(a, p), load(column, a) * per_pivot)
            store(matrix, _entry(p, p), -1.0 * per_pivot)
        for e in range(len(matrix)):
            store(matrix, e, -1.0 * load(matrix, e))
        store(f.exponents, g, -0.5 * load(f.shares, g) * (dof + load(f.sizes, g)))
        n_clusters += total(load(f.shares, g))
    f.exponents[0, 0] = 0.5 * dof * n_clusters


@kernel(allocates=False)
def _pull(f: Factors, v: Floats, first: int) -> None:
    """pulls[first + g] = B v."""
    for g in range(len(f.sizes)):
        for a in range(len(v)):
            sums = spread(0.0)
            for c in range(len(v)):
                sums += load(f.inverses[g], _entry(a, c)) * v[c]
            store(f.pulls[first + g], a, sums)


@kernel(allocates=False)
def _set_term(f: Factors, term: int, start: float, times: float, u: Floats, first: int) -> None:
    """line[term] = start + times u' pulls[first]."""
    for g in range(len(f.sizes)):
        sums = spread(0.0)
        for a in range(len(u)):
            sums += u[a] * load(f.pulls[first + g], a)
        store(f.line[g], term, start + times * sums)


@kernel(allocates=False)
def _fit_on_line(f: Factors, t: float) -> float:
    result = 0.0
    for g in range(len(f.sizes)):
        ratio = load(f.line[g], 0) + t * (load(f.line[g], 1) + t * load(f.line[g], 2))
        result += total(load(f.exponents, g) * log(maximum(ratio, 1e-300)))
    return result


class FactorLine(NamedTuple):
    """The factor v + t u. Its squared length is a quadratic in t."""

    factors: Factors
    vv: float
    uv: float
    uu: float
    is_radial: bool  # whether u is v, so that t rescales the factor


@implements(log_density, FactorLine)
@kernel(allocates=False)
def _log_density_on_line(line: FactorLine, x: float) -> float:
    """A factor is rescaled by exp(x), whose Jacobian is exp(d x)."""
    d, t = len(line.factors.noise), math.expm1(x) if line.is_radial else x
    prior = _log_factor_prior(line.vv + t * (2.0 * line.uv + t * line.uu), d)
    return _fit_on_line(line.factors, t) + prior + line.is_radial * d * x


@subroutine
def _choose_direction(rng: Generator, f: Factors, factor: int) -> bool:
    """Set u and B u. Returns whether u is the factor itself.

    Mostly u is one column's axis. Columns with little noise pin each other's loadings, so the
    factor also moves along itself, along another factor, and as the rows do.
    """
    d, groups, u = len(f.noise), len(f.sizes), f.direction
    choice = draw_index(rng, d + 2 + d // 2)
    other = factor if choice == d else draw_index(rng, int(f.n_used[0]))
    for a in range(d):
        u[a] = a == choice if choice < d else f.loadings[other, a]
    if choice > d + 1:
        _draw_like_a_row(rng, f, u)
    if choice >= d:
        _pull(f, u, groups)
        return other == factor and choice <= d + 1
    for g in range(groups):
        _copy_column(f.inverses[g], choice, f.pulls[groups + g], d)
    return False


@kernel(allocates=False)
def _n_rows(f: Factors) -> float:
    result = 1.0
    for g in range(len(f.sizes)):
        result += total(load(f.shares, g) * load(f.sizes, g))
    return result


@kernel(allocates=False)
def _update_factor(rng: Generator, f: Factors, factor: int) -> None:
    """Slice steps along lines."""
    d, groups, v, u = len(f.noise), len(f.sizes), f.loadings[factor], f.direction
    _invert_without(f, factor)
    _pull(f, v, int64(0))
    for _ in range(d + 2):
        is_radial = _choose_direction(rng, f, factor)
        _set_term(f, int64(0), 1.0, 1.0, v, int64(0))
        _set_term(f, int64(1), 0.0, 2.0, u, int64(0))
        _set_term(f, int64(2), 0.0, 1.0, u, groups)
        width = 0.5 if is_radial else 8.0 / math.sqrt(_n_rows(f) * f.line[0, 2, 0])
        line = FactorLine(f, _dot(v, v), _dot(u, v), _dot(u, u), is_radial)
        x = slice_step(rng, line, 0.0, width)
        t = math.expm1(x) if is_radial else x
        for a in range(d):
            v[a] += t * u[a]
            for g in range(groups):
                store(f.pulls[g], a, load(f.pulls[g], a) + t * load(f.pulls[groups + g], a))


class LogNoise(NamedTuple):
    factors: Factors
    present: float


@implements(log_density, LogNoise)
@kernel(allocates=False)
def _log_density_of_noise(target: LogNoise, x: float) -> float:
    noise = math.exp(x)
    if noise < MIN_NOISE:
        return -math.inf
    f = target.factors
    return _fit_on_line(f, noise - target.present) + log_noise_prior(noise, f.may_be_close)


@kernel(allocates=False)
def _update_noise(rng: Generator, f: Factors) -> None:
    d = len(f.noise)
    _invert_without(f, int64(-1))
    for _ in range(d):
        a = draw_index(rng, d)
        if not f.learns_noise[a]:
            continue
        for g in range(len(f.sizes)):
            store(f.line[g], 0, spread(1.0))
            store(f.line[g], 1, load(f.inverses[g], packed(a) + a))
            store(f.line[g], 2, spread(0.0))
        present = f.noise[a]
        f.noise[a] = math.exp(slice_step(rng, LogNoise(f, present), math.log(present), 1.0))
        change = f.noise[a] - present
        for g in range(len(f.sizes)):  # Sherman and Morrison's update
            _copy_column(f.inverses[g], a, f.scratch, d)
            store(f.scratch, d, change / (1.0 + change * load(f.scratch, a)))
            _subtract_outer(f.inverses[g], f.scratch, d)


class LogSpareDof(NamedTuple):
    factors: Factors


@implements(log_density, LogSpareDof)
@kernel(allocates=False)
def _log_density_of_dof(target: LogSpareDof, x: float) -> float:
    f, spare_dof = target.factors, math.exp(x)
    if not MIN_SPARE_DOF <= spare_dof <= MAX_SPARE_DOF:
        return -math.inf
    _fit_clusters(f, spare_dof)
    return _weighted_fit(f, f.shares) + log_dof_prior(spare_dof, f.dof_prior[0], f.dof_prior[1])


@kernel(allocates=False)
def _update_dof(rng: Generator, f: Factors) -> None:
    if f.learns_dof:
        _set_shared(f, int64(-1))
        x = slice_step(rng, LogSpareDof(f), math.log(f.hyper[SPARE_DOF]), 1.5)
        f.hyper[SPARE_DOF] = math.exp(x)


@subroutine
def _whiten(f: Factors, v: Floats) -> float:
    """Set `whitened`. Returns the log density of v's direction when uniform, over that under L."""
    d, w, log_det = len(v), f.whitened, 0.0
    for a in range(d):
        w[a] = (v[a] - _dot(w[:a], f.root[a])) / f.root[a, a]
        log_det += math.log(f.root[a, a])
    return log_det + 0.5 * d * math.log(_dot(w, w) / _dot(v, v))


@kernel(allocates=False)
def _birth_or_death(rng: Generator, f: Factors, like_a_row: bool) -> None:
    """A small factor is born, or one dies. No move looks at their order.

    Where columns are nearly collinear, only a direction that is drawn like a row has a chance.
    """
    d, count, v = len(f.noise), int(f.n_used[0]), f.direction
    is_birth = rng.random() < 0.5
    if count == (len(f.loadings) if is_birth else 0):
        return
    factor = count if is_birth else draw_index(rng, count)
    for a in range(d):
        v[a] = rng.standard_normal() if is_birth else f.loadings[factor, a]
    if is_birth and like_a_row:
        _draw_like_a_row(rng, f, v)
    _invert_without(f, factor)
    _pull(f, v, int64(0))
    _set_term(f, int64(0), 1.0, 0.0, v, int64(0))
    _set_term(f, int64(1), 0.0, 1.0, v, int64(0))
    _set_term(f, int64(2), 0.0, 0.0, v, int64(0))
    # The data notice a factor once v' S^-1 v is about the inverse root of the rows.
    gain, length = 0.0, f.line[0, 1, 0]
    if like_a_row:
        gain, length = _whiten(f, v), _dot(f.whitened, f.whitened)
    log_noticed = math.log(length * math.sqrt(_n_rows(f)))
    deviate = rng.standard_normal() if is_birth else log_noticed / BIRTH_SPREAD
    square = math.exp(BIRTH_SPREAD * deviate - log_noticed)  # of the scale of v; 1 for a death
    for a in range(d):
        v[a] *= math.sqrt(square)
    prior_deviate = math.log(_dot(v, v) / (d * FACTOR_SIZE)) / FACTOR_SPREAD
    gain += _fit_on_line(f, square) + math.log(MORE_FACTORS * BIRTH_SPREAD / FACTOR_SPREAD)
    gain += 0.5 * (deviate * deviate - prior_deviate * prior_deviate)
    if accept(rng, gain if is_birth else -gain):
        f.n_used[0] += 1 if is_birth else -1
        for a in range(d):
            f.loadings[factor, a] = v[a] if is_birth else f.loadings[count - 1, a]
            if not is_birth:
                f.loadings[count - 1, a] = 0.0


@kernel(allocates=False)
def _rotate(rng: Generator, f: Factors) -> None:
    """Turn pairs of factors. S stays as it is, so only their prior decides."""
    d, count = len(f.noise), int(f.n_used[0])
    for _ in range(count * (count - 1)):
        first, second = draw_index(rng, count), draw_index(rng, count - 1)
        u, v = f.loadings[first], f.loadings[second + (second >= first)]
        angle = math.exp(-3.0 * rng.random()) * rng.standard_normal()
        cos, sin, uu, vv = math.cos(angle), math.sin(angle), _dot(u, u), _dot(v, v)
        turned = cos * cos * uu + 2.0 * cos * sin * _dot(u, v) + sin * sin * vv
        gain = _log_factor_prior(turned, d) + _log_factor_prior(uu + vv - turned, d)
        if accept(rng, gain - _log_factor_prior(uu, d) - _log_factor_prior(vv, d)):
            for a in range(d):
                u[a], v[a] = cos * u[a] + sin * v[a], cos * v[a] - sin * u[a]


N_MOVES = 6
FACTORS_IN_A_LEVEL = 4  # that an annealed move updates, so that its cost is bounded


@kernel(allocates=False)
def _make_move(rng: Generator, f: Factors, move: int, n_factors: int) -> None:
    """Each is reversible, as its steps are picked at random. An annealed move needs that."""
    if move < 2:
        _birth_or_death(rng, f, move == 1)
    elif move == 2:
        for _ in range(min(int(f.n_used[0]), n_factors)):
            _update_factor(rng, f, draw_index(rng, int(f.n_used[0])))
    elif move == 3:
        _update_noise(rng, f)
    elif move == 4:
        _rotate(rng, f)
    else:
        _update_dof(rng, f)


@kernel(allocates=False)
def _store_shared(f: Factors) -> None:
    """Write S and log|S| among the hyperparameters."""
    d = len(f.noise)
    _set_shared(f, int64(-1))
    for e in range(packed(d)):
        f.hyper[MEAN + d + e] = f.shared[e]
    f.hyper[MEAN + d + packed(d) + WIDTH] = _fit_clusters(f, f.hyper[SPARE_DOF])


@kernel(allocates=False)
def anneal(
    rng: Generator, f: Factors, sizes: Floats, stats: Floats, changes: Floats, n_levels: int
) -> float:
    """Move S and dof, while the clusters whose `changes` are 1 fade in and those of -1 fade out.

    `changes` is laid out like `Factors.shares`. Returns the log weight of annealed importance
    sampling (Neal 2001), less the change in the log likelihood under the first S and dof.
    """
    _load_clusters(f, sizes, stats)
    _set_root(f, sizes, stats, changes)
    log_weight, at_first = 0.0, 0.0
    for g in range(len(changes)):
        store(f.shares, g, load(f.shares, g) - maximum(load(changes, g), 0.0))
    for level in range(n_levels):
        _set_shared(f, int64(-1))
        _fit_clusters(f, f.hyper[SPARE_DOF])
        change = _weighted_fit(f, changes)
        log_weight, at_first = log_weight + change / n_levels, at_first if level else change
        if level == n_levels - 1:
            break
        for g in range(len(changes)):
            store(f.shares, g, load(f.shares, g) + load(changes, g) * (1.0 / n_levels))
        _make_move(rng, f, draw_index(rng, N_MOVES), int64(FACTORS_IN_A_LEVEL))
    _store_shared(f)
    return log_weight - at_first


@kernel(allocates=False)
def _make_rounds(
    rng: Generator, f: Factors, sizes: Floats, stats: Floats, no_changes: Floats, n_rounds: int
) -> None:
    _load_clusters(f, sizes, stats)
    _set_root(f, sizes, stats, no_changes)
    for step in range(n_rounds * N_MOVES):
        _make_move(rng, f, step % N_MOVES, int64(MAX_FACTORS))
    _store_shared(f)


def update(rng: Generator, f: Factors, sizes: Floats, stats: Floats, n_rounds: int = 1) -> None:
    """Make each move once in each round, given these clusters."""
    _make_rounds(rng, f, sizes.copy(), stats.copy(), np.zeros(f.shares.shape), n_rounds)
