"""The seating rule of the CRP, the Pitman-Yor process and the finite Dirichlet mixture."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64


class Seating(NamedTuple):
    alpha: float
    discount: float
    limit: float  # the number of classes, or 0 for no limit


@kernel(allocates=False, inline=True)
def discount_of(seating: Seating) -> float:
    """A table of m has weight m - d. Dirichlet(alpha/k) weights are the case d = -alpha/k."""
    return -seating.alpha / seating.limit if seating.limit else seating.discount


@kernel(allocates=False, inline=True)
def new_table_weight(seating: Seating, n_tables: int) -> float:
    """alpha + d K, which is exactly 0 once every one of k classes is in use."""
    if seating.limit:
        return seating.alpha * max(0.0, 1.0 - n_tables / seating.limit)
    return seating.alpha + seating.discount * n_tables


@kernel(allocates=False)
def log_partition(seating: Seating, sizes: NDArray[np.float64]) -> float:
    """prod_k (alpha + d k) Gamma(m_k - d)/Gamma(1 - d), times Gamma(alpha)/Gamma(alpha + N).

    Tables of size 0 are ignored.
    """
    d = discount_of(seating)
    total, n, n_tables = 0.0, 0.0, int64(0)
    for size in sizes:
        if size > 0:
            total += math.log(new_table_weight(seating, n_tables))
            total += math.lgamma(size - d) - math.lgamma(1.0 - d)
            n += size
            n_tables += 1
    return total + math.lgamma(seating.alpha) - math.lgamma(seating.alpha + n)


@kernel(allocates=False)
def draw_seats(
    rng: Generator, seating: Seating, labels: NDArray[np.int64], sizes: NDArray[np.float64]
) -> None:
    """Seat the customers one by one. `sizes` starts at zero, with room for every table."""
    d, n_tables = discount_of(seating), int64(0)
    for i in range(len(labels)):
        remaining = rng.random() * (i + seating.alpha) - new_table_weight(seating, n_tables)
        k = n_tables
        if remaining >= 0:
            k = 0
            while k < n_tables - 1 and remaining >= sizes[k] - d:
                remaining -= sizes[k] - d
                k += 1
        labels[i] = k
        sizes[k] += 1
        n_tables = max(n_tables, k + 1)


@kernel(allocates=False)
def expected_tables(seating: Seating, n: int) -> float:
    """E[K] by recursion: the chance of a new table is linear in K."""
    d, expected = discount_of(seating), 0.0
    for i in range(n):
        expected += (seating.alpha + d * expected) / (i + seating.alpha)
    return expected
