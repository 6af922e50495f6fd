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
    """Without noise, the data are `background + values @ components`."""

    values: NDArray[np.float64]  # (rows, features)
    components: NDArray[np.float64]  # (features, columns), with images flattened
    background: NDArray[np.float64]  # (columns,)

    @property
    def features(self) -> NDArray[np.bool_]:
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
    """A table with standard normal features, each in 15% to 35% of the rows; and the truth."""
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
    """6 x 6 images, each with some of four shapes in its corners; and the truth.

    After the demonstration in Griffiths and Ghahramani (2011).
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
