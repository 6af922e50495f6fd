"""Rows and images that are sums of known features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.core.memory import require_memory
from latentia.core.options import (
    as_generator,
    bad_option,
    check_choice,
    check_fraction,
    check_whole,
)

_SHAPES = ("010 111 010", "111 101 111", "100 110 111", "101 010 101")


class FeatureTruth(NamedTuple):
    """The planted features of `make_features`, `make_blocks` and `make_scenes`.

    Without noise, the data are `background + values @ components`.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features)
        How much of each feature each row has.
    components : ndarray of shape (n_features, n_columns)
        What each feature adds to each column. Images are flattened.
    background : ndarray of shape (n_columns,)
        What a row with no features looks like.
    features : ndarray of bool of shape (n_rows, n_features)
        Which row has which feature.
    """

    values: NDArray[np.float64]  # (rows, features)
    components: NDArray[np.float64]  # (features, columns), with images flattened
    background: NDArray[np.float64]  # (columns,)

    @property
    def features(self) -> NDArray[np.bool_]:
        """Which row has which feature."""
        return self.values != 0


def check_noise(noise: float) -> None:
    if not 0 <= noise < np.inf:
        raise bad_option("noise", "a finite number from 0 up", noise)


def make_features(
    n_rows: int = 400,
    n_columns: int = 50,
    n_features: int = 6,
    *,
    noise: float = 0.5,
    values: str = "binary",
    n_levels: int = 3,
    random_state: Any = None,
) -> tuple[NDArray[np.float64], FeatureTruth]:
    """Make a table whose rows are sums of planted features, plus noise.

    Each feature is in 15% to 35% of the rows. What it adds to each column is standard normal, and
    so is the background.

    Parameters
    ----------
    n_rows : int, default=400
        The number of rows.
    n_columns : int, default=50
        The number of columns.
    n_features : int, default=6
        The number of features.
    noise : float, default=0.5
        The standard deviation of the noise.
    values : "binary", "levels" or "continuous", default="binary"
        How much of a feature a row can have: exactly 1, a whole number from 1 to `n_levels`, or a
        draw from N(0, 1).
    n_levels : int, default=3
        The highest level for `values="levels"`.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    X : ndarray of shape (n_rows, n_columns)
        The table.
    truth : FeatureTruth
        The features, and which row has which.
    """
    for name, count in (("n_rows", n_rows), ("n_columns", n_columns), ("n_levels", n_levels)):
        check_whole(name, count)
    check_whole("n_features", n_features, least=0)
    check_choice("values", values, ("binary", "levels", "continuous"))
    check_noise(noise)
    require_memory(24.0 * (n_rows + n_features) * (n_columns + n_features), "a table of this size")
    rng, shape = as_generator(random_state), (n_rows, n_features)
    amounts = (rng.random(shape) < rng.uniform(0.15, 0.35, n_features)).astype(np.float64)
    if values == "levels":
        amounts *= rng.integers(1, n_levels + 1, shape)
    elif values == "continuous":
        amounts *= rng.normal(size=shape)
    truth = FeatureTruth(
        amounts, rng.normal(size=(n_features, n_columns)), rng.normal(size=n_columns)
    )
    X = truth.background + amounts @ truth.components
    return X + noise * rng.normal(size=X.shape), truth


def make_blocks(
    n_images: int = 200, *, noise: float = 0.3, prevalence: float = 0.4, random_state: Any = None
) -> tuple[NDArray[np.float64], FeatureTruth]:
    """Make small images, each with some of four shapes in its corners.

    They follow the demonstration in Griffiths and Ghahramani (2011).

    Parameters
    ----------
    n_images : int, default=200
        The number of images.
    noise : float, default=0.3
        The standard deviation of the noise. A shape's pixels are 1, and the others 0.
    prevalence : float, default=0.4
        The probability that an image has a given shape.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    images : ndarray of shape (n_images, 6, 6)
        The images.
    truth : FeatureTruth
        The shapes, and which image has which.
    """
    check_whole("n_images", n_images)
    check_fraction("prevalence", prevalence)
    check_noise(noise)
    require_memory(1000.0 * n_images, f"{n_images:,} images")
    rng, shapes = as_generator(random_state), np.zeros((4, 2, 3, 2, 3))
    for k, shape in enumerate(_SHAPES):
        shapes[k, k // 2, :, k % 2] = [[int(cell) for cell in line] for line in shape.split()]
    present = (rng.random((n_images, 4)) < prevalence).astype(np.float64)
    truth = FeatureTruth(present, shapes.reshape(4, 36), np.zeros(36))
    X = present @ truth.components + noise * rng.normal(size=(n_images, 36))
    return X.reshape(-1, 6, 6), truth
