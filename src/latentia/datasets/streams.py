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
    """`make_clusters`, in an order in which the clusters begin at even intervals and then go on."""
    rng = as_generator(random_state)
    table, labels = make_clusters(n_rows, n_clusters, random_state=rng, **columns)
    order = np.argsort(rng.uniform(0.8 * labels / n_clusters, 1.0))
    return table.iloc[order].reset_index(drop=True), labels[order]
