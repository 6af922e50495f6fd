"""Tools for summarising draws, whose labels mean nothing from one to the next."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def spaced_indices(n: int, most: float) -> NDArray[np.int64]:
    """At most this many indices below n, evenly spaced."""
    count = int(min(n, most))
    return (2 * np.arange(count) + 1) * n // max(1, 2 * count)


def spaced(items: Sequence[T], most: float) -> list[T]:
    """At most this many items, evenly spaced."""
    return [items[i] for i in spaced_indices(len(items), most)]


def best_overlaps(parts: NDArray[Any], others: NDArray[Any]) -> NDArray[np.float64]:
    """For each column of a 0/1 matrix, its best Jaccard overlap with a column of another."""
    parts, others = np.asarray(parts, dtype=np.float64), np.asarray(others, dtype=np.float64)
    both = parts.T @ others
    either = parts.sum(axis=0)[:, None] + others.sum(axis=0) - both
    return (both / np.maximum(either, 1)).max(axis=1, initial=0.0)


def contingency(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.int64]:
    """How many rows have each pair of labels."""
    shape = int(first.max()) + 1, int(second.max()) + 1
    cells = first.astype(np.int64) * shape[1] + second
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
