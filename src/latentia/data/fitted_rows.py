"""Line up a table of further columns with the rows that a model was fitted to."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.messages import InputError
from latentia.data import tables


def fitted_rows(table: object, row_names: pd.Index) -> pd.DataFrame:
    """The table in the order of the fitted rows: by name if both have names, else as it comes.

    Raises
    ------
    InputError
        If it has other rows, or if its index and its order would match the rows differently.
    """
    frame = tables.as_table(table)
    frame = pd.DataFrame(frame.toarray()) if sparse.issparse(frame) else frame
    has_index = isinstance(table, pd.DataFrame | pd.Series)
    if has_index and (places := _places(frame.index, row_names)) is not None:
        return frame.iloc[places]
    if len(frame) != len(row_names):
        text = f"The table to describe has {len(frame):,} rows, and {len(row_names):,} were fitted."
        raise InputError(text, code="wrong_length")
    return frame


def _places(index: pd.Index, row_names: pd.Index) -> NDArray[np.intp] | None:
    """Each fitted row's place in the index, or None if the rows go by position."""
    if index.equals(row_names):
        return None
    given, fitted = (pd.Index(names.to_flat_index().map(str)) for names in (index, row_names))
    if given.equals(fitted):
        return None
    are_named = not (_are_positions(given) or _are_positions(fitted))
    if are_named and given.is_unique:
        places = given.get_indexer(fitted)
        if (places >= 0).all():
            return places
        if (places >= 0).any():
            text = f"The table to describe lacks the fitted row {fitted[places.argmin()]!r}."
            raise InputError(text, " Give it every fitted row.", code="wrong_rows")
    is_reordered = given.sort_values().equals(fitted.sort_values())
    is_shuffled = not _are_positions(given) and given.isin(_positions(len(given))).all()
    if len(given) == len(fitted) and (is_reordered or (is_shuffled and given.is_unique)):
        raise InputError(
            "The table's index is in another order than the fitted rows', so its rows could be "
            "matched by index or by position. Put them in the fitted order, and pass "
            "table.reset_index(drop=True) or the index that was fitted.",
            code="row_order",
        )
    return None


def _positions(n_rows: int) -> pd.Index:
    return pd.RangeIndex(n_rows).astype(str)


def _are_positions(names: pd.Index) -> bool:
    return bool((names.to_numpy() == _positions(len(names)).to_numpy()).all())
