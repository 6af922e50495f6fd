"""What `LatentFeatures` found."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentia.results.base import Result

Floats = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FeatureResult(Result):
    values: Floats  # (rows, features): Z * V of the best answer
    membership: Floats  # (rows, features)
    components: Floats  # (features, columns)
    background: Floats  # (columns,)
    column_units: Floats  # (columns,): the amounts by which effects on columns are compared
    sigma_x: float
    row_names: list[Any] | None
    is_8_bit: bool  # whether the cells were whole numbers from 0 to 255 by type

    @property
    def features(self) -> NDArray[np.bool_]:
        return self.values != 0
