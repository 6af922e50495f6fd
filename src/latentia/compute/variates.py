"""Random draws for kernels, where NumPy's own do not compile or compile slowly."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel


@kernel(allocates=False, inline=True)
def draw_index(rng: Generator, n: int) -> int:
    """Uniform on 0 .. n - 1."""
    return min(int(rng.random() * n), n - 1)


@kernel(allocates=False)
def shuffle(rng: Generator, items: NDArray[np.integer], n: int) -> None:
    """Put the first n items in random order."""
    for i in range(n - 1, 0, -1):
        j = draw_index(rng, i + 1)
        items[i], items[j] = items[j], items[i]


@kernel(allocates=False)
def draw_weighted(rng: Generator, weights: NDArray[np.float64], n: int) -> int:
    """An index below n, with probability proportional to its weight."""
    total = 0.0
    for k in range(n):
        total += weights[k]
    remaining = rng.random() * total
    last_possible = 0
    for k in range(n):
        if weights[k] > 0:
            last_possible = k
            remaining -= weights[k]
            if remaining < 0:
                break
    return last_possible


@kernel(allocates=False)
def draw_log_weighted(rng: Generator, log_weights: NDArray[np.float64], n: int) -> int:
    """An index below n, with probability proportional to exp(log weight). Overwrites them."""
    top = -math.inf
    for k in range(n):
        top = max(top, log_weights[k])
    for k in range(n):
        gap = log_weights[k] - top
        log_weights[k] = math.exp(gap) if gap > -40.0 else 0.0  # below a double's precision
    return draw_weighted(rng, log_weights, n)


@kernel(allocates=False)
def log_sum_exp(values: NDArray[np.float64], n: int) -> float:
    """log sum exp of the first n values."""
    top = -math.inf
    for k in range(n):
        top = max(top, values[k])
    if math.isinf(top):
        return top
    total = 0.0
    for k in range(n):
        total += math.exp(values[k] - top)
    return top + math.log(total)


@kernel(allocates=False)
def draw_log_gamma(rng: Generator, shape: float) -> float:
    """The log of a Gamma(shape, 1) draw, by G(a) = G(a + 1) U^(1/a), which cannot underflow."""
    return math.log(rng.standard_gamma(shape + 1.0)) - rng.standard_exponential() / shape


@kernel(allocates=False, inline=True)
def accept(rng: Generator, log_ratio: float) -> bool:
    """The Metropolis test: true with probability min(1, exp(log_ratio)), and false for NaN."""
    return math.log1p(-rng.random()) <= log_ratio
