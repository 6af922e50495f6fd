"""The operations of `simd` in NumPy, for stepping through kernels under NUMBA_DISABLE_JIT=1."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Operand = Floats | float

_LANES = np.arange(8)


class Vector(np.ndarray):
    """Eight doubles. As with a number, `a += b` makes a new one and changes no other name."""

    def __iadd__(self, other: Operand) -> Self:  # type: ignore[override, misc]
        return self + other  # type: ignore[return-value]

    def __isub__(self, other: Operand) -> Self:  # type: ignore[override, misc]
        return self - other  # type: ignore[return-value]

    def __imul__(self, other: Operand) -> Self:  # type: ignore[override, misc]
        return self * other  # type: ignore[return-value]

    def __itruediv__(self, other: Operand) -> Self:  # type: ignore[override, misc]
        return self / other  # type: ignore[return-value]


def spread(value: Operand) -> Vector:
    return np.full(len(_LANES), value, dtype=np.float64).view(Vector)


def _place(table: Floats, row: int) -> slice:
    first = int(row) * (len(_LANES) if table.ndim > 1 else 1)
    return slice(first, first + len(_LANES))


def load(table: Floats, row: int) -> Vector:
    return spread(table.reshape(-1)[_place(table, row)])


def store(table: Floats, row: int, value: Vector) -> None:
    table.reshape(-1)[_place(table, row)] = value


def sparse_product(entries: NDArray[np.void], first: int, dense: Floats) -> Vector:
    indices, counts = entries[first : first + len(_LANES)].view(np.int32).reshape(-1, 2).T
    return spread(counts * dense.reshape(-1)[indices])


def lane(value: Vector, index: int) -> float:
    return value[index]


def one_hot(index: int) -> Vector:
    return spread(1.0 * (index == _LANES))


def add_from(value: Vector, index: int, amount: float) -> Vector:
    return value + amount * (index <= _LANES)  # type: ignore[return-value]


def if_positive(test: Operand, then: Operand, otherwise: Operand) -> Vector:
    return spread(np.where(test > 0, then, otherwise))


def maximum(a: Operand, b: Operand) -> Vector:
    return spread(np.where(a > b, a, b))


def total(value: Vector) -> float:
    return np.asarray(value).sum()


def largest(value: Vector) -> float:
    return np.asarray(value).max()


def running_sum(value: Vector) -> Vector:
    return spread(np.cumsum(value))


def count_at_most(value: Vector, limit: Operand) -> int:
    return int(np.count_nonzero(value <= limit))


def log(value: Operand) -> Vector:
    """Unused lanes may hold anything, so NumPy's warnings about them are silenced."""
    with np.errstate(all="ignore"):
        return spread(np.log(value))


def exp(value: Operand) -> Vector:
    with np.errstate(all="ignore"):
        return if_positive(value + 600.0, np.exp(value), 0.0)
