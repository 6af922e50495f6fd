"""The result of `HiddenCauses`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.results.base import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CauseResult(Result):
    features: NDArray[np.bool_]  # (signs, causes): causes of several signs come first
    links: NDArray[np.float64]  # (causes, signs): the probability of each
    strengths: NDArray[np.float64]  # (causes, signs): each link's mean, given that it exists
    if_off: NDArray[np.float64]  # (causes, signs): the sign's probability when the cause is off
    if_on: NDArray[np.float64]  # and when it is on
    ranked_signs: list[NDArray[np.intp]]  # each cause's signs, from the one that it raises most
    leaks: NDArray[np.float64]  # (signs,): the chance of each when no shared cause is on
    activations: NDArray[np.float64]  # (cases, causes)
    values: NDArray[np.uint8] | None  # (cases, signs): 0, 1, or 2 for a gap; None without data
    simulate: Callable[[Generator, int], NDArray[np.int64]]  # so many new cases
    case_names: list[str] | None  # None if the cases are only numbered
