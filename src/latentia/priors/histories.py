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
    """Drop the empty columns of a 0/1 matrix, and sort the rest by falling history."""
    matrix = as_feature_matrix(Z)
    return matrix[:, left_order_columns(matrix)]


def log_repeats(Z: NDArray[np.bool_]) -> float:
    """log prod_h K_h!, where K_h columns have the history h."""
    return sum(math.lgamma(count + 1) for count in Counter(_histories(Z)).values())
