"""The result of `HiddenCauses`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latentia.results.base import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CauseResult(Result):
    features: NDArray[np.bool_]  # (signs, causes): causes of several signs come first
    links: NDArray[np.float64]  # (causes, signs): the probability of each
    activations: NDArray[np.float64]  # (cases, causes)
    case_names: list[str] | None  # None if the cases are only numbered
