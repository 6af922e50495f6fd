"""The results of the particle filters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.results.base import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StreamResult(Result):
    history: pd.DataFrame  # what was said of each kept row when it arrived
    n_rows: int  # kept or not
    names: NDArray[np.int64]  # of the clusters or features, rising
    log_evidence: float
    effective_size: float
    n_particles: int  # the most that are kept
    is_rejuvenated: bool


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StreamingMixtureResult(StreamResult):
    likelihood: object
    labels: NDArray[np.int64]  # (kept rows,)
    components: pd.DataFrame  # a line for each name
    contrasts: pd.DataFrame  # the same, as standardised differences from all rows


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StreamingFeaturesResult(StreamResult):
    features: NDArray[np.bool_]  # (kept rows, names)
    components: NDArray[np.float64]  # (names, columns)
    background: NDArray[np.float64]  # (columns,)
    loadings: NDArray[np.float64]  # (dimensions, columns): of the continuous variation
    sigma_x: float
    max_features: int
