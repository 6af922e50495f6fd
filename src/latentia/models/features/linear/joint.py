"""The joint density of the whole state, and the moves on its hyperparameters."""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.models.features.buffet import (
    draw_alpha,
    draw_beta,
    expected_per_alpha,
    log_alpha_prior,
    log_beta_prior,
)
from latentia.models.features.linear.columns import LinearColumns, log_column_prior
from latentia.models.features.linear.scales import log_scale_prior, redraw_scale
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    CONTINUOUS,
    SIGMA_A,
    SIGMA_X,
    LinearStatistics,
    log_evidence,
)


@kernel(allocates=False)
def redraw_hyperparameters(
    rng: Generator, s: LinearStatistics, n: int, learned: NDArray[np.bool_]
) -> None:
    """`learned` is indexed like `hyper`. No slot may be empty."""
    k, hyper, least = s.used[0] - s.first, s.hyper, np.int64(1)
    if learned[ALPHA]:
        hyper[ALPHA] = draw_alpha(rng, k, n, hyper[BETA], least)
    if learned[BETA]:
        hyper[BETA] = draw_beta(rng, s.sizes[s.first :], k, n, hyper[ALPHA], hyper[BETA], least)
    for which in range(SIGMA_X, SIGMA_A + 1):
        if learned[which]:
            redraw_scale(rng, s, n, which)


@kernel(allocates=False)
def log_joint(s: LinearStatistics, c: LinearColumns, learned: NDArray[np.bool_]) -> float:
    """log p(X, W, hyperparameters) up to a constant, with equal columns told apart.

    Where a feature and its complement fit alike, it counts on its likelier side.
    """
    n, hyper = c.x.shape[0], s.hyper
    total = log_evidence(s, n) - hyper[ALPHA] * expected_per_alpha(n, hyper[BETA], np.int64(1))
    for j in range(s.first, s.used[0]):
        log_prior = log_column_prior(s, c.values[j], 0.0)
        if s.first and s.n_levels != CONTINUOUS:
            log_prior = max(log_prior, log_column_prior(s, c.values[j], float(s.n_levels)))
        total += log_prior
    if learned[ALPHA]:
        total += log_alpha_prior(hyper[ALPHA])
    if learned[BETA]:
        total += log_beta_prior(hyper[BETA])
    for which in range(SIGMA_X, SIGMA_A + 1):
        if learned[which]:
            total += log_scale_prior(which, hyper[which])
    return total
