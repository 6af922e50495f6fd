"""The two noise scales, for data whose cells have a root mean square of 1 about their centre."""

import math
from typing import NamedTuple

from numpy.random import Generator

from latentia.compute.compiled import implements, kernel
from latentia.inference.slice import log_density, slice_step
from latentia.models.features.linear.statistics import SIGMA_X, LinearStatistics, log_evidence

MEDIAN_SIGMA_X = 0.5
LOG_SIGMA_X_SD = 1.5
MIN_SIGMA_X = 1e-3  # noiseless data would otherwise drive it to zero


@kernel(allocates=False, inline=True)
def log_scale_prior(which: int, sigma: float) -> float:
    """The density of log sigma: sigma_x is log-normal above a floor, sigma_a^2 ~ InvGamma(1, 1)."""
    if which != SIGMA_X:
        return -2.0 * math.log(sigma) - 1.0 / sigma**2
    if sigma < MIN_SIGMA_X:
        return -math.inf
    return -0.5 * (math.log(sigma / MEDIAN_SIGMA_X) / LOG_SIGMA_X_SD) ** 2


class LinearScaleTarget(NamedTuple):
    s: LinearStatistics
    n: int
    which: int


@implements(log_density, LinearScaleTarget)
@kernel(allocates=False)
def _log_scale_density(t: LinearScaleTarget, log_sigma: float) -> float:
    t.s.hyper[t.which] = math.exp(log_sigma)
    return log_scale_prior(t.which, t.s.hyper[t.which]) + log_evidence(t.s, t.n)


@kernel(allocates=False)
def redraw_scale(rng: Generator, s: LinearStatistics, n: int, which: int) -> None:
    """A slice step on SIGMA_X or SIGMA_A, with A summed out. It spoils `inverse` and `mean`."""
    terms = (s.cross.shape[1] + s.n_folded) * (n if which == SIGMA_X else s.used[0] - s.first)
    width = 3.0 / math.sqrt(1.0 + terms)
    target = LinearScaleTarget(s, n, which)
    s.hyper[which] = math.exp(slice_step(rng, target, math.log(s.hyper[which]), width))
