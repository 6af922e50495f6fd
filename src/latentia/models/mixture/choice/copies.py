"""Rows of measurements that are exact copies. They are no evidence of a narrow cluster.

Rounded values also coincide by chance. But then rows that are one step apart are as common, and so
those tell the two cases apart.
"""

import numpy as np
import pandas as pd

from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.protocol import Floats, Ints

MAX_NEIGHBOURS = 0.2  # the share of distinct rows with another one step away, for copies to count


def _share_with_neighbours(others: Ints, values: Floats) -> float:
    """Of distinct rows, those with another that differs only by one step in `values`."""
    step = np.diff(np.unique(values[~np.isnan(values)])).min(initial=np.inf)
    order = np.lexsort((values, others))
    is_near = (np.diff(others[order]) == 0) & (np.diff(values[order]) < 1.5 * step)
    return float(is_near.sum() / len(values))


def _patterns(typed: TypedColumns, columns: list[int]) -> Ints:
    """A number for each row, which rows share if they agree in these columns."""
    if not columns:
        return np.zeros(typed.n_rows, np.int64)
    hashes = pd.util.hash_pandas_object(typed.table.iloc[:, columns], index=False)
    return pd.factorize(hashes)[0]


def originals_of(typed: TypedColumns, columns: list[int], measured: list[int]) -> Ints | None:
    """For each row, the first row of which it is a copy; or None if no row is a copy.

    A row that is at a bound in every measurement, such as all zeros, is a point mass and no copy.
    """
    if typed.is_sparse or not measured:
        return None
    patterns = _patterns(typed, columns)
    firsts = np.unique(patterns, return_index=True)[1]
    if len(firsts) == typed.n_rows:
        return None
    x = typed.numbers(measured)
    finest = int(pd.DataFrame(x[firsts]).nunique().to_numpy().argmax())
    others = _patterns(typed, [j for j in columns if j != measured[finest]])
    if _share_with_neighbours(others[firsts], x[firsts, finest]) > MAX_NEIGHBOURS:
        return None
    is_inside = ((x > np.nanmin(x, axis=0)) & (x < np.nanmax(x, axis=0))).any(axis=1)
    originals = np.where(is_inside, firsts[patterns], np.arange(typed.n_rows))
    return originals if (originals != np.arange(typed.n_rows)).any() else None
