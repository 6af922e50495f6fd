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

    cells: Callable[[Ints], pd.DataFrame]  # these rows, in the user's terms
    measures: Callable[[Ints], Floats]  # the same, with the columns of `Parts.contrasts`
    simulate: Callable[[int], pd.DataFrame]  # so many rows from the model, like `cells`
    misfit: Callable[[], pd.DataFrame]
    scores: Callable[[], Floats]  # (rows, dimensions)


class Parts(NamedTuple):
    """The clusters, or the groups that were asked for. The last two need the fitted rows."""

    labels: Ints
    summary: pd.DataFrame  # its index is named "cluster" or "group"
    components: pd.DataFrame  # each part's means and shares
    contrasts: pd.DataFrame  # standardised differences from all rows, with ratings as means
    probabilities: Callable[[], Floats]  # (rows, parts)
    profiles: Callable[[], pd.DataFrame | None]  # with intervals, unless an old file lacks them


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClusterResult(Result):
    likelihood: Likelihood
    clusters: Parts
    groups: Parts | None
    cut: Callable[[int], Parts | None]  # so many groups, if there can be
    uncertainty: Floats
    outliers: Ints  # positions
    row_names: pd.Index
    frequencies: Floats  # how many rows of the fit each row is
    weights: Floats  # what each weighs in shares and profiles
    relevance: Callable[[], pd.Series]
    measure_columns: Ints  # for each column of the contrasts, the table's column that it comes from
    count_probabilities: dict[int, float]  # of the number of kinds
    loadings: pd.DataFrame | None  # None if the likelihood has no place for dimensions
    has_scores: bool  # whether there are dimensions, and the model can score rows on them
    dimension_probabilities: dict[int, float]
    partitions: Sequence[NDArray[Any]]  # each draw's labels, with each row repeated by frequency
    hierarchy: Callable[[], Floats]
    rows: FittedRows | None  # None if they stayed on workers, or out of the file
    comparison: pd.DataFrame | None = None  # from `compare`, if the verb was asked for it
