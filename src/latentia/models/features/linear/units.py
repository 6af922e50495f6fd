"""From the user's matrix to the sampler's: centred, scaled, and no wider than it is long.

Wide data are read in blocks of columns, so that images are never held whole as doubles.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.inference.summaries import spaced_indices
from latentia.models.features.linear.start import first_noise
from latentia.models.features.linear.statistics import Matrix, Vector

BLOCK_CELLS = 2**21
MEASURED_CELLS = 2 * 10**7
MIN_NOISE = 1e-3  # of a column's spread

Cells = NDArray[np.floating | np.unsignedinteger]  # pixels keep their narrow types


class Units(NamedTuple):
    centre: Vector
    steps: Vector  # what 1 for the sampler is in each column
    unit: float  # the same for sigma_x and sigma_a
    spreads: Vector  # each column's root mean square, for the sampler; theirs together is 1


def blocks(count: int, cells_each: int) -> Iterator[slice]:
    """Slices that cut `count` rows or columns into pieces of a few megabytes."""
    step = max(8, BLOCK_CELLS // cells_each)
    return (slice(start, start + step) for start in range(0, count, step))


def measure(X: NDArray[Any], offset: bool, standardise: bool = False) -> Units:
    """Every column must have a value somewhere."""
    centre, spreads = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for columns in blocks(X.shape[1], len(X)):
        block = X[:, columns].astype(np.float64)
        if offset:
            lowest = np.nanmin(block, axis=0)  # first, so that a constant column becomes exactly 0
            block -= lowest
            mean = np.nanmean(block, axis=0)
            block -= mean
            centre[columns] = lowest + mean
        peak = np.nanmax(np.abs(block), axis=0)
        block /= np.where(peak > 0, peak, 1.0)
        spreads[columns] = peak * np.sqrt(np.nanmean(np.square(block, out=block), axis=0))
    if standardise or not spreads.any():
        return Units(centre, np.where(spreads > 0, spreads, 1.0), 1.0, np.sign(spreads))
    unit = spreads.max() * np.sqrt(np.mean((spreads[spreads > 0] / spreads.max()) ** 2))
    return Units(centre, np.full_like(centre, unit), float(unit), spreads / unit)


def scaled(X: NDArray[Any], units: Units, columns: Any = slice(None)) -> Matrix:
    block = np.subtract(X[:, columns], units.centre[columns], dtype=np.float64, order="C")
    block /= units.steps[columns]
    return block


def noise_floors(x: Matrix) -> Vector:
    """The least noise of each column, in which NaN is missing.

    It is half the column's smallest step. With less, features that only spell out a rating or a
    yes/no answer would gain, and without bound as the noise fell.
    """
    floors = np.empty(x.shape[1])
    for columns in blocks(x.shape[1], len(x)):
        spreads = np.sqrt(np.nansum(np.square(x[:, columns]), axis=0) / len(x))
        least = MIN_NOISE * np.where(spreads > 0, spreads, 1.0)
        gaps = np.diff(np.sort(x[:, columns], axis=0), axis=0)
        steps = gaps.min(axis=0, where=gaps > 1e-6 * least, initial=np.inf)
        floors[columns] = np.maximum(least, np.where(steps < np.inf, steps, 0) / 2)
    return floors


def in_units_of_noise(X: Cells, units: Units) -> Units:
    """Units in which the columns that vary have one noise level, by an estimate from some rows."""
    kept = units.spreads > 0
    rows = spaced_indices(len(X), np.clip(MEASURED_CELLS // len(kept), 100, 1000))
    x, noise = scaled(X[rows], units, kept), np.ones(len(kept))
    noise[kept] = first_noise(np.nan_to_num(x), noise_floors(x), np.isnan(x))
    noise[kept] /= np.exp(np.log(noise[kept]).mean())
    size = np.sqrt(np.mean(np.square(units.spreads / noise)[kept]))
    spreads = units.spreads / (noise * size)
    return Units(units.centre, units.steps * noise * size, float(units.unit * size), spreads)


def fold(X: NDArray[Any], units: Units, kept: NDArray[np.bool_]) -> tuple[Matrix, int]:
    """The kept columns, scaled, and how many columns of zeros are left off their end.

    Complete columns matter only through their Gram matrix X X'. If they outnumber the rows, they
    are replaced by its square root, which is the same as rotating them.
    """
    n = len(X)
    complete = kept & ~np.isnan(X).any(axis=0)
    if complete.sum() <= n:
        return scaled(X, units, slice(None) if kept.all() else kept), 0
    gram, indices = np.zeros((n, n)), np.flatnonzero(complete)
    for columns in blocks(len(indices), n):
        block = scaled(X, units, indices[columns])
        gram += block @ block.T
    squares, vectors = np.linalg.eigh(gram)
    root = vectors * np.sqrt(squares.clip(min=0.0))
    with_gaps = scaled(X, units, kept & ~complete)
    return np.ascontiguousarray(np.hstack([root, with_gaps])), len(indices) - n
