"""The sufficient statistics of X = W A + noise with A summed out, and their updates by one row.

W is Z times its values, after a column of ones if there is a background. With L the diagonal of
sigma_x^2 / (prior variance of each row of A), A's columns have the posterior covariance
sigma_x^2 M and the mean M W'X, where M = (W'W + L)^-1 (Doshi-Velez and Ghahramani 2009).
A slot that no row uses is a column of zeros, which changes no probability.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.references import by_reference

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]

ALPHA, BETA, SIGMA_X, SIGMA_A, SIGMA_BACKGROUND = range(5)
CONTINUOUS = 0  # in place of a number of levels; binary values have one level
MAX_CANCELLATION = 1e5  # a rank-one update that would lose more digits is redone from scratch


@by_reference
class LinearStatistics(NamedTuple):
    gram: Matrix  # (slots, slots): W'W
    cross: Matrix  # (slots, width): W'X
    scatter: Vector  # (1,): the sum of X's squares
    sizes: NDArray[np.int64]  # (slots,): the rows that use each slot
    used: NDArray[np.int64]  # (1,): slots from here on are empty, and their entries unset
    hyper: Vector  # indexed by ALPHA ... SIGMA_BACKGROUND
    inverse: Matrix  # (slots, slots): M
    mean: Matrix  # (slots, width): M W'X
    first: int  # the first slot that is a feature: 1 if there is a background
    n_levels: int
    n_folded: int  # columns of zeros beyond the width, left by rotating wide data
    scales: Vector  # (slots,): each feature's prior standard deviation, over sigma_a
    scale_spread: Vector  # (1,): the standard deviation of their logarithms; 0 holds them all at 1
    # Scratch space, which statistics of one shape can share.
    factor: Matrix  # (slots, slots)
    gain: Vector  # (slots,): M w
    residual: Vector  # (width,)
    order: NDArray[np.int64]  # (slots,)


def empty_statistics(
    slots: int,
    width: int,
    hyper: Vector,
    *,
    offset: bool,
    n_levels: int = 1,
    n_folded: int = 0,
    scale_spread: float = 0.0,
) -> LinearStatistics:
    """The statistics of no rows. Call `refactorise` before the first row move."""
    return LinearStatistics(
        gram=np.zeros((slots, slots)),
        cross=np.zeros((slots, width)),
        scatter=np.zeros(1),
        sizes=np.zeros(slots, dtype=np.int64),
        used=np.array([offset], dtype=np.int64),
        hyper=np.array(hyper, dtype=np.float64),
        inverse=np.zeros((slots, slots)),
        mean=np.zeros((slots, width)),
        first=int(offset),
        n_levels=int(n_levels),
        n_folded=int(n_folded),
        scales=np.ones(slots),
        scale_spread=np.array([scale_spread], dtype=np.float64),
        factor=np.zeros((slots, slots)),
        gain=np.zeros(slots),
        residual=np.zeros(width),
        order=np.zeros(slots, dtype=np.int64),
    )


@kernel(allocates=False, vectorise=True, inline=True)
def dot(a: Vector, b: Vector, n: int) -> float:
    total = 0.0
    for d in range(n):
        total += a[d] * b[d]
    return total


@kernel(allocates=False, vectorise=True, inline=True)
def add_multiple(target: Vector, factor: float, source: Vector, n: int) -> None:
    for d in range(n):
        target[d] += factor * source[d]


@kernel(allocates=False, inline=True)
def set_multiple(target: Vector, factor: float, source: Vector, n: int) -> None:
    for d in range(n):
        target[d] = factor * source[d]


@kernel(allocates=False, inline=True)
def set_zero(target: Vector, n: int) -> None:
    for d in range(n):
        target[d] = 0.0


@kernel(allocates=False, inline=True)
def ridge(s: LinearStatistics, j: int) -> float:
    prior_sd = s.hyper[SIGMA_A] * s.scales[j] if j >= s.first else s.hyper[SIGMA_BACKGROUND]
    return (s.hyper[SIGMA_X] / prior_sd) ** 2


@kernel(allocates=False)
def _cholesky(s: LinearStatistics) -> float:
    """Factorise W'W + L into `factor`, and return log |W'W + L| - log |L|."""
    log_ratio = 0.0
    for j in range(s.used[0]):
        row = s.factor[j]
        for i in range(j):
            row[i] = (s.gram[j, i] - dot(row, s.factor[i], i)) / s.factor[i, i]
        least = ridge(s, j)  # no pivot is smaller, whatever rounding says
        pivot = max(s.gram[j, j] - dot(row, row, j), 0.0) + least
        row[j] = math.sqrt(pivot)
        log_ratio += math.log(pivot / least)
    return log_ratio


@kernel(allocates=False)
def _solve_lower(factor: Matrix, k: int, rows: Matrix, width: int) -> None:
    for j in range(k):
        for i in range(j):
            add_multiple(rows[j], -factor[j, i], rows[i], width)
        set_multiple(rows[j], 1.0 / factor[j, j], rows[j], width)


@kernel(allocates=False)
def _solve_upper(factor: Matrix, k: int, rows: Matrix, width: int) -> None:
    for j in range(k - 1, -1, -1):
        for i in range(j + 1, k):
            add_multiple(rows[j], -factor[i, j], rows[i], width)
        set_multiple(rows[j], 1.0 / factor[j, j], rows[j], width)


@kernel(allocates=False)
def log_evidence(s: LinearStatistics, n: int) -> float:
    """log p(X | W) for the n rows counted. It spoils `mean`, until `refactorise`."""
    k, width = s.used[0], s.cross.shape[1]
    log_determinant = _cholesky(s)
    for j in range(k):
        set_multiple(s.mean[j], 1.0, s.cross[j], width)
    _solve_lower(s.factor, k, s.mean, width)
    unexplained = s.scatter[0]
    for j in range(k):
        unexplained -= dot(s.mean[j], s.mean[j], width)
    variance = s.hyper[SIGMA_X] ** 2
    spread = n * math.log(2 * math.pi * variance) + log_determinant
    return -0.5 * ((width + s.n_folded) * spread + unexplained / variance)


@kernel(allocates=False)
def refactorise(s: LinearStatistics) -> None:
    """Compute `inverse` and `mean` afresh, which ends any drift."""
    k = s.used[0]
    log_evidence(s, k)  # for the factor and the first half of the solve; the count is of no matter
    _solve_upper(s.factor, k, s.mean, s.cross.shape[1])
    for j in range(k):
        set_zero(s.inverse[j], k)
        s.inverse[j, j] = 1.0
    _solve_lower(s.factor, k, s.inverse, k)
    _solve_upper(s.factor, k, s.inverse, k)


@kernel(allocates=False)
def clear_slot(s: LinearStatistics, j: int) -> None:
    """Set a slot that no row uses to its prior, exactly."""
    for i in range(s.used[0]):
        s.gram[i, j] = s.gram[j, i] = s.inverse[i, j] = s.inverse[j, i] = 0.0
    set_zero(s.cross[j], s.cross.shape[1])
    set_zero(s.mean[j], s.cross.shape[1])
    s.inverse[j, j] = 1.0 / ridge(s, j)
    s.sizes[j] = 0


@kernel(allocates=False, inline=True)
def project_row(s: LinearStatistics, w: Vector, x: Vector) -> float:
    """Set `gain` to M w and `residual` to x - mean'w, and return w'M w."""
    k, width = s.used[0], len(x)
    set_zero(s.gain, k)
    set_multiple(s.residual, 1.0, x, width)
    for j in range(k):
        if w[j] != 0.0:
            add_multiple(s.gain, w[j], s.inverse[j], k)
            add_multiple(s.residual, -w[j], s.mean[j], width)
    return dot(w, s.gain, k)


@kernel(allocates=False)
def count_row(s: LinearStatistics, w: Vector, x: Vector, sign: float) -> None:
    """Add (sign 1.0) or remove (sign -1.0) a row x, whose values in the slots are w."""
    k, width = s.used[0], len(x)
    divisor = 1.0 + sign * project_row(s, w, x)
    s.scatter[0] += sign * dot(x, x, width)
    for j in range(k):
        if w[j] != 0.0:
            s.sizes[j] += int(sign)
            add_multiple(s.gram[j], sign * w[j], w, k)
            add_multiple(s.cross[j], sign * w[j], x, width)
        step = sign * s.gain[j] / divisor
        add_multiple(s.inverse[j], -step, s.gain, k)
        add_multiple(s.mean[j], step, s.residual, width)
    for j in range(k):
        if w[j] != 0.0 and s.sizes[j] == 0:
            clear_slot(s, j)
    if not 1.0 / MAX_CANCELLATION < divisor < MAX_CANCELLATION:
        refactorise(s)
