"""What `LatentFeatures` found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.results.base import Result

Floats = NDArray[np.float64]


class FitCheck(NamedTuple):
    """Some rows and columns of the data, and as many simulated. The real figures come first."""

    edges: Floats  # (bins + 1,): in standard deviations from a column's mean
    densities: Floats  # (2, bins): of the cells
    correlations: Floats  # (2, pairs of columns): of their ranks


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FeatureResult(Result):
    values: Floats  # (rows, features): Z * V of the best answer
    membership: Floats  # (rows, features)
    components: Floats  # (features, columns)
    background: Floats  # (columns,)
    loadings: Floats  # (dimensions, columns): of the continuous variation, the strongest first
    noise: Floats  # (columns,): each one's standard deviation
    sigma_x: float
    row_names: list[Any] | None
    is_8_bit: bool  # whether the cells were whole numbers from 0 to 255 by type
    fit_check: Callable[[], FitCheck]

    @property
    def features(self) -> NDArray[np.bool_]:
        return self.values != 0
