"""A column's history is the column read as a binary number, the first row the highest bit."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentia.core.messages import InputError


def as_feature_matrix(Z: Any) -> NDArray[np.bool_]:
    try:
        matrix = np.asarray(Z)
    except ValueError as error:
        raise InputError(
            "A feature matrix must have rows of equal length.", code="bad_structure"
        ) from error
    if matrix.ndim != 2:
        raise InputError(
            f"A feature matrix has 2 dimensions, not {matrix.ndim}.", code="bad_structure"
        )
    if matrix.dtype != bool and not ((matrix == 0) | (matrix == 1)).all():
        raise InputError("A feature matrix may hold only 0 and 1.", code="bad_structure")
    return matrix.astype(bool, copy=False)


def _histories(Z: NDArray[np.bool_]) -> list[bytes]:
    """Bytes compare as the binary numbers do, however many rows there are."""
    return [column.tobytes() for column in np.packbits(Z.T, axis=1)]


def left_order_columns(Z: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The indices of the columns that are not empty, by falling history."""
    order = sorted(np.flatnonzero(Z.any(axis=0)), key=_histories(Z).__getitem__, reverse=True)
    return np.array(order, dtype=np.int64)


def left_order(Z: Any) -> NDArray[np.bool_]:
    """Put a feature matrix in left-ordered form, which is the same for any order of its columns.

    A column's history is the column read as a binary number, with the first row as the highest bit.

    Parameters
    ----------
    Z : array-like of shape (n_rows, n_features)
        A matrix of 0 and 1, or of bool, that says which row has which feature.

    Returns
    -------
    ndarray of bool of shape (n_rows, n_used_features)
        The columns that are not empty, sorted by falling history.

    Examples
    --------
    >>> from latentia.priors import left_order
    >>> left_order([[0, 0, 1], [1, 0, 1]]).astype(int).tolist()
    [[1, 0], [1, 1]]
    """
    matrix = as_feature_matrix(Z)
    return matrix[:, left_order_columns(matrix)]


def log_repeats(Z: NDArray[np.bool_]) -> float:
    """log prod_h K_h!, where K_h columns have the history h."""
    return sum(math.lgamma(count + 1) for count in Counter(_histories(Z)).values())
