"""The results of `AdditiveClustering`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.results.base import Result

SURE = 0.9  # An item is doubtful unless it is this likely to have a feature, or to lack it.


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SimilarityResult(Result):
    members: NDArray[np.bool_]  # (items, features), for each row of the summary
    membership: NDArray[np.float64]  # likewise: P(the item has the feature | it exists)
    fitted: NDArray[np.float64]  # (items, items): the posterior mean
    found: bool | None  # whether held-out data are predicted well; None if there was no time


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MatrixResult(SimilarityResult):
    observed: NDArray[np.float64] | None  # (items, items); None if saved without data
    held_out: NDArray[np.float64]  # (items, items): from chains that never saw the pair
    simulate: Callable[[Generator], NDArray[np.float64]]  # (items, items), from a random draw
    sigma: float
    constant: float
    r2: float
    best_r2: float
    held_out_r2: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ChoiceResult(SimilarityResult):
    # (trials, 2 or 3): each answer's probability, the given one first, from chains that never saw
    # the trial. NaN for a trial that was not tested.
    held_out: NDArray[np.float64]
    held_out_accuracy: float
