"""What `CRPMixture` found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.likelihoods.protocol import Likelihood
from latentia.results.base import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClusterResult(Result):
    likelihood: Likelihood
    labels: NDArray[np.int64]
    uncertainty: NDArray[np.float64]
    row_names: pd.Index
    components: pd.DataFrame  # each cluster's means and shares
    contrasts: pd.DataFrame  # their standardised differences from all rows
    partitions: Sequence[NDArray[Any]]  # each draw's labels
