"""Slice sampling (Neal 2003) of one number, for any hyperparameter."""

from typing import Any

from numpy.random import Generator

from latentia.compute.compiled import operation, subroutine
from latentia.compute.variates import draw_index

MAX_STEPS_OUT = 32
MAX_SHRINKS = 200


@operation
def log_density(target: Any, x: float) -> float:
    """The target's log density at x, up to a constant, and with any Jacobian."""
    raise NotImplementedError


@subroutine
def slice_step(rng: Generator, target: Any, x: float, width: float) -> float:
    """A new x that leaves the target invariant. `width` must not depend on x.

    A density of NaN counts as zero.
    """
    level = log_density(target, x) - rng.standard_exponential()
    left = x - width * rng.random()
    right = left + width
    steps_left = draw_index(rng, MAX_STEPS_OUT)
    for _ in range(steps_left):
        if not log_density(target, left) > level:
            break
        left -= width
    for _ in range(MAX_STEPS_OUT - 1 - steps_left):
        if not log_density(target, right) > level:
            break
        right += width
    for _ in range(MAX_SHRINKS):
        proposal = left + (right - left) * rng.random()
        if log_density(target, proposal) > level:
            return proposal
        if proposal < x:
            left = proposal
        else:
            right = proposal
    return x
