"""The prior's part of every sampler on the Indian buffet process.

The columns of Z are a Poisson process: a given column with m ones among n rows turns up at the rate
alpha beta B(m, n - m + beta). A move that adds, drops or alters columns therefore needs only
`log_column_rate`. Models that cannot see features of one member pass `min_members=2`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.slice import log_density, slice_step

ALPHA_SHAPE = 1.0  # alpha ~ Gamma(shape, rate)
ALPHA_RATE = 1.0
LOG_BETA_SD = 1.5  # log beta ~ N(0, sd^2)
_SUMMED_TERMS = 32


@kernel(allocates=False, inline=True)
def log_shared_odds(others: int, n: int, beta: float) -> float:
    """The log prior odds that one of n rows has a feature that `others` of the rest have."""
    return math.log(others / (beta + n - 1 - others))


@kernel(allocates=False, inline=True)
def singleton_rate(n: int, alpha: float, beta: float) -> float:
    """The Poisson mean of the number of features that one of n rows has to itself."""
    return alpha * beta / (beta + n - 1)


@kernel(allocates=False)
def log_column_rate(m: int, n: int, alpha: float, beta: float) -> float:
    """log alpha beta B(m, n - m + beta): the rate of one particular column with m ones."""
    return (
        math.log(alpha * beta) + math.lgamma(m) + math.lgamma(n - m + beta) - math.lgamma(n + beta)
    )


@kernel(allocates=False, inline=True)
def _digamma_of_large(x: float) -> float:
    r = 1.0 / (x * x)
    return math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r / 252))


@kernel(allocates=False)
def expected_per_alpha(n: int, beta: float, min_members: int) -> float:
    """E[K+]/alpha = sum_i beta/(beta + i - 1), less the singletons if `min_members` is 2."""
    total = 0.0
    for i in range(min(n, _SUMMED_TERMS)):
        total += beta / (beta + i)
    if n > _SUMMED_TERMS:
        total += beta * (_digamma_of_large(beta + n) - _digamma_of_large(beta + _SUMMED_TERMS))
    if min_members > 1:
        total -= n * beta / (beta + n - 1)
    return max(total, 0.0)


@kernel(allocates=False)
def log_buffet(
    sizes: NDArray[np.int64], k: int, n: int, alpha: float, beta: float, min_members: int
) -> float:
    """log P(Z) from the first k column sums, with equal columns told apart (no 1/K_h!).

    Columns with fewer than `min_members` ones, such as free slots, are passed over.
    """
    total = -alpha * expected_per_alpha(n, beta, min_members)
    for j in range(k):
        if sizes[j] >= min_members:
            total += log_column_rate(sizes[j], n, alpha, beta)
    return total


@kernel(allocates=False)
def draw_alpha(rng: Generator, count: int, n: int, beta: float, min_members: int) -> float:
    """alpha given `count` features: Gamma(shape + count, rate + E[K+]/alpha)."""
    rate = ALPHA_RATE + expected_per_alpha(n, beta, min_members)
    return max(rng.standard_gamma(ALPHA_SHAPE + count) / rate, 1e-300)


@kernel(allocates=False, inline=True)
def log_alpha_prior(alpha: float) -> float:
    """The prior density of alpha, up to a constant."""
    return (ALPHA_SHAPE - 1.0) * math.log(alpha) - ALPHA_RATE * alpha


@kernel(allocates=False, inline=True)
def log_beta_prior(beta: float) -> float:
    """The prior density of log beta, up to a constant."""
    return -0.5 * (math.log(beta) / LOG_BETA_SD) ** 2


class BuffetBetaTarget(NamedTuple):
    sizes: NDArray[np.int64]
    k: int
    n: int
    alpha: float
    min_members: int


@implements(log_density, BuffetBetaTarget)
@kernel(allocates=False)
def _log_beta_density(t: BuffetBetaTarget, log_beta: float) -> float:
    beta = math.exp(log_beta)
    return log_beta_prior(beta) + log_buffet(t.sizes, t.k, t.n, t.alpha, beta, t.min_members)


@kernel(allocates=False)
def draw_beta(
    rng: Generator,
    sizes: NDArray[np.int64],
    k: int,
    n: int,
    alpha: float,
    beta: float,
    min_members: int,
) -> float:
    """A slice step on log beta, given the first k column sums."""
    target = BuffetBetaTarget(sizes, k, n, alpha, min_members)
    return math.exp(slice_step(rng, target, math.log(beta), LOG_BETA_SD))
