"""Moves that rewrite one feature in terms of itself or another, for all rows at once.

They cross between descriptions that fit equally well, such as a feature and its complement.
"""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import math

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel
from latentia.compute.variates import draw_index
from latentia.models.features.linear.columns import (
    LinearColumns,
    install,
    log_column_prior,
    restore,
)
from latentia.models.features.linear.statistics import CONTINUOUS, LinearStatistics, log_evidence


@kernel(allocates=False)
def propose_levels(
    s: LinearStatistics, c: LinearColumns, j: int, other: int, step: float, mirror: bool
) -> None:
    """Add `step` times another feature, modulo the levels, or mirror the levels.

    For binary values these are exclusive or, and the complement.
    """
    top = float(s.n_levels)
    for i in range(c.x.shape[0]):
        value = c.values[j, i] + step * c.values[other, i]
        value += (top + 1.0) * (int(value < 0.0) - int(value > top))
        c.proposed[0, i] = top - value if mirror else value


@kernel(allocates=False)
def _propose_reals(
    rng: Generator, s: LinearStatistics, c: LinearColumns, j: int, other: int
) -> float:
    """Stretch a feature's values, or shear them along another's. Returns the log Jacobian."""
    step = rng.standard_normal() / math.sqrt(s.sizes[j])
    stretch = 1.0 if other != j else math.exp(step)
    shear = step if other != j else 0.0
    for i in range(c.x.shape[0]):
        value = c.values[j, i]
        c.proposed[0, i] = stretch * value + shear * c.values[other, i] if value != 0.0 else 0.0
    return s.sizes[j] * math.log(stretch)


@kernel(allocates=False)
def try_proposed(s: LinearStatistics, c: LinearColumns, j: int, least_gain: float) -> bool:
    """Put `proposed[0]` in slot j if the log joint gains more than `least_gain`."""
    n, which = c.x.shape[0], np.int64(0)
    gain = log_column_prior(s, c.proposed[which], 0.0) - log_column_prior(s, c.values[j], 0.0)
    if math.isinf(gain):
        return False
    gain -= log_evidence(s, n)
    install(s, c, j, which)
    if gain + log_evidence(s, n) > least_gain:
        return True
    restore(s, c, j, which)
    return False


@kernel(allocates=False)
def recombine(rng: Generator, s: LinearStatistics, c: LinearColumns, n_tries: int) -> None:
    """Each proposal is as likely as its inverse."""
    k = s.used[0] - s.first
    for _ in range(n_tries if k else 0):
        j = other = s.first + draw_index(rng, k)
        if rng.random() < 0.5:
            other = s.first + draw_index(rng, k)
        log_jacobian = 0.0
        if s.n_levels == CONTINUOUS:
            log_jacobian = _propose_reals(rng, s, c, j, other)
        else:
            step = 0.0 if other == j else 2.0 * draw_index(rng, np.int64(2)) - 1.0
            propose_levels(s, c, j, other, step, other == j or rng.random() < 0.25)
        try_proposed(s, c, j, -rng.standard_exponential() - log_jacobian)
