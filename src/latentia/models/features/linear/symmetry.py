"""Descriptions that fit alike: a feature can be turned over with its image, or told twice.

Real values can change sign. Levels can be mirrored, and so 0 and 1 exchanged, when there is a
background to make up the difference.
"""

import numpy as np
from numpy.typing import NDArray

from latentia.models.features.linear.statistics import CONTINUOUS, Matrix, Vector

NEAR_HALF = 0.15


def on_rarer_side(Z: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Complement the columns that most rows have. In a tie, the first row goes without."""
    return Z ^ (2 * Z.sum(axis=0) + Z[0] > len(Z))


def turned(values: Matrix, which: NDArray[np.bool_], n_levels: int) -> Matrix:
    """Both kinds of turn are n_levels - value, since CONTINUOUS is 0."""
    return np.where(which, n_levels - values, values)


def mostly_at_top(values: Matrix, n_levels: int) -> NDArray[np.bool_]:
    """The columns of levels that the prior would rather see turned."""
    return (values == n_levels).sum(axis=0) > (values == 0).sum(axis=0)


def directions_of(reference: Matrix) -> Matrix:
    """Its columns, centred and of length 1."""
    centred = reference - reference.mean(axis=0)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-300)


def facing_like(directions: Matrix, values: Matrix, n_levels: int) -> Matrix:
    """Turn each column that runs against the one of `directions` most like it."""
    if directions.shape[1] == 0:
        return values
    likeness = directions.T @ values
    which = likeness.max(axis=0) + likeness.min(axis=0) < 0
    return turned(values, which, n_levels) if which.any() else values


def edges_of(rows: Matrix, image_shape: tuple[int, ...] | None) -> Matrix:
    """Differences of neighbouring pixels, since a plain picture is one with few edges.

    The rows of a table are returned as they are.
    """
    if image_shape is None or image_shape[0] * image_shape[1] == 1:
        return rows
    pictures = rows.reshape(len(rows), *image_shape)
    return np.hstack([np.diff(pictures, axis=axis).reshape(len(rows), -1) for axis in (1, 2)])


def better_turned(
    values: Matrix, images: Matrix, background: Vector, n_levels: int
) -> NDArray[np.bool_]:
    """Settle what the posterior leaves open, in the way that reads best.

    Real values take the sign that makes their image's largest entry positive. A feature that
    about half the rows have is turned if its image is a hole cut out of the background.
    """
    if n_levels == CONTINUOUS:
        return images.max(axis=1) + images.min(axis=1) < 0
    lead = (values == 0).mean(axis=0) - (values == n_levels).mean(axis=0)
    is_open = lead / 2 <= min(NEAR_HALF, 1.5 / np.sqrt(len(values)))  # 3 standard errors
    centred = n_levels * (images - images.mean(axis=1, keepdims=True))
    lengths, which = np.square(centred).sum(axis=1) + 1e-300, np.zeros(len(images), dtype=bool)
    for _ in range(2 * int(is_open.sum())):  # one at a time, for each turn changes the background
        hole = -(centred @ background) / lengths
        gain = np.where(is_open & (np.abs(hole - 1) < 0.5), (2 * hole - 1) * lengths, 0.0)
        if gain[j := gain.argmax()] <= 0:
            break
        background, which[j] = background + centred[j], not which[j]
        centred[j] *= -1
    return which


def without_redundant(values: Matrix, offset: bool) -> Matrix:
    """Drop the columns that rarer ones add up to, such as copies: they cannot improve the fit."""
    centred = values - offset * values.mean(axis=0)
    left = centred.T @ centred
    lengths, is_kept = left.diagonal().copy(), np.zeros(len(left), dtype=bool)
    for j in np.argsort(lengths, kind="stable"):
        if left[j, j] > 1e-9 * lengths[j]:
            is_kept[j] = True
            left -= np.outer(left[j], left[j]) / left[j, j]
    return values[:, is_kept]
