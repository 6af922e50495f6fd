"""What `CRPMixture` found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.likelihoods.protocol import Likelihood
from latentia.results.base import Result

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class FittedRows(NamedTuple):
    """What takes the rows themselves."""

    probabilities: Callable[[], Floats]  # (rows, clusters)
    cells: Callable[[Ints], pd.DataFrame]  # these rows, in the user's terms
    quantities: Callable[[Ints], Floats]  # the same, with the columns of `components`
    simulate: Callable[[int], pd.DataFrame]  # so many rows from the model, like `cells`


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClusterResult(Result):
    likelihood: Likelihood
    labels: Ints
    uncertainty: Floats
    outliers: Ints  # positions
    row_names: pd.Index
    frequencies: Floats  # how many rows of the fit each row is
    weights: Floats  # what each weighs in shares and profiles
    relevance: Callable[[], pd.Series]
    components: pd.DataFrame  # each cluster's means and shares
    contrasts: pd.DataFrame  # their standardised differences from all rows
    quantity_columns: Ints  # for each column of those two, the table's column that it comes from
    count_probabilities: dict[int, float]  # of the number of kinds
    loadings: pd.DataFrame | None  # None if the likelihood has no place for dimensions
    dimension_probabilities: dict[int, float]
    partitions: Sequence[NDArray[Any]]  # each draw's labels, with each row repeated by frequency
    hierarchy: Callable[[], Floats]
    groups: Callable[[int], tuple[Ints, pd.DataFrame]]  # each cluster's group, and their summary
    rows: FittedRows | None  # None if they stayed on workers, or out of the file
    n_groups: int | None = None  # the cut that was asked for
