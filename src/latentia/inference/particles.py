"""Weights and resampling, for every particle filter."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.simd import WIDTH, if_positive, load, spread, total
from latentia.compute.variates import log_sum_exp

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

SURPRISE, NOVELTY, COUNT = range(3)  # the columns of the figures that a step gives for its rows
UNNAMED = -1
NEGLIGIBLE = 1e-100  # of the total weight; products of smaller numbers would underflow


@kernel(allocates=False)
def normalise(log_weights: Floats, weights: Floats) -> float:
    """Make the weights sum to 1, in both forms, and return the log of their sum before."""
    log_total = log_sum_exp(log_weights, len(log_weights))
    for p in range(len(log_weights)):
        log_weights[p] -= log_total
        weights[p] = math.exp(log_weights[p])
    return log_total


@kernel(allocates=False)
def effective_size(weights: Floats) -> float:
    """1/sum w^2, for weights that sum to 1."""
    squares = 0.0
    for weight in weights:
        squares += weight * weight
    return 1.0 / squares


@kernel(allocates=False)
def resample(rng: Generator, weights: Floats, chosen: Ints) -> None:
    """Systematic resampling: each of n draws is 1/n of the total weight past the last."""
    n, p, offset = len(chosen), 0, rng.random()
    last = len(weights) - 1
    while last > 0 and weights[last] == 0:
        last -= 1
    reached = weights[0]
    for q in range(n):
        while p < last and reached <= (q + offset) / n:
            p += 1
            reached += weights[p]
        chosen[q] = p


@subroutine
def _divide(weights: Floats, level: float) -> tuple[int, float]:
    """How many weights reach the level, and the sum of the others."""
    above, rest = spread(0.0), spread(0.0)
    for start in range(0, len(weights), WIDTH):
        some = load(weights, start)
        above += if_positive(level - some, 0.0, 1.0)
        rest += if_positive(level - some, some, 0.0)
    return int(total(above)), total(rest)


@kernel(allocates=False)
def resample_optimally(
    rng: Generator, weights: Floats, mass: float, chosen: Ints, log_weights: Floats
) -> int:
    """Keep at most n = len(chosen) candidates, none twice (Fearnhead and Clifford 2003).

    With c such that sum min(w/c, 1) = n, a candidate stays with probability min(w/c, 1), and then
    weighs max(w, c), which is unbiased. Returns how many stay, whose weights sum to 1.
    `weights` sum to `mass`, and are padded with zeros to a multiple of WIDTH.
    """
    n = len(chosen)
    level, floor, known = mass / n, NEGLIGIBLE * mass, -1
    while level > floor:
        above, rest = _divide(weights, level)
        if above <= known or above >= n:
            break
        known, level = above, rest / (n - above)
    level = max(level, floor)
    count, gap, log_level = 0, rng.random() * level, math.log(level / mass)
    for start in range(0, len(weights), WIDTH):
        together = total(load(weights, start))
        if together <= gap:
            gap -= together
            continue
        for j in range(start, start + WIDTH):
            weight = weights[np.uint64(j)]
            if weight >= level:
                log_weight = math.log(weight / mass)
            else:
                gap -= weight
                if gap >= 0:
                    continue
                gap, log_weight = gap + level, log_level
            if count < n:
                chosen[count], log_weights[count] = j, log_weight
                count += 1
    return count


@kernel(allocates=False)
def trace_back(parents: NDArray[np.int32], paths: NDArray[np.int32]) -> None:
    """paths[t, p]: which particle the last step's p was after t steps. It has one more row."""
    for p in range(parents.shape[1]):
        paths[len(parents), p] = p
    for t in range(len(parents) - 1, -1, -1):
        for p in range(parents.shape[1]):
            paths[t, p] = parents[t, paths[t + 1, p]]
