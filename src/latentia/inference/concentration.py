"""The move for a partition prior's alpha, under a Gamma(1, 1) prior."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.slice import log_density, slice_step
from latentia.priors.seating import Seating, log_partition


class ConcentrationTarget(NamedTuple):
    seating: Seating
    sizes: NDArray[np.float64]


@implements(log_density, ConcentrationTarget)
@kernel(allocates=False)
def _log_density(target: ConcentrationTarget, log_alpha: float) -> float:
    alpha = math.exp(log_alpha)
    seating = Seating(alpha, target.seating.discount, target.seating.limit)
    return log_partition(seating, target.sizes) - alpha + log_alpha


@kernel(allocates=False)
def draw_concentration(rng: Generator, seating: Seating, sizes: NDArray[np.float64]) -> float:
    """A new alpha. Slice sampling serves the discounted and finite priors too."""
    target = ConcentrationTarget(seating, sizes)
    return math.exp(slice_step(rng, target, math.log(seating.alpha), 2.0))
