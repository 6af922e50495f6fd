"""Rows whose clusters turn up one after another."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.options import as_generator
from latentia.datasets.mixtures import make_clusters


def make_stream(
    n_rows: int = 600, n_clusters: int = 4, *, random_state: Any = None, **columns: Any
) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """Make the rows of `make_clusters`, in an order in which the clusters begin one after another.

    The clusters begin at even intervals, and each goes on to the end.

    Parameters
    ----------
    n_rows : int, default=600
        The number of rows.
    n_clusters : int, default=4
        The number of clusters.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.
    **columns : dict
        The `n_reals`, `n_yes_no`, `n_categorical` and `separation` of `make_clusters`.

    Returns
    -------
    table : DataFrame of shape (n_rows, n_columns)
        The rows, in their order of arrival.
    labels : ndarray of int of shape (n_rows,)
        Each row's cluster.
    """
    rng = as_generator(random_state)
    table, labels = make_clusters(n_rows, n_clusters, random_state=rng, **columns)
    order = np.argsort(rng.uniform(0.8 * labels / n_clusters, 1.0))
    return table.iloc[order].reset_index(drop=True), labels[order]
