"""An object or its absence? It shifts only where it is present, so there its pixels vary more."""

import numpy as np
from numpy.typing import NDArray

from latentia.models.features.correlated.pilot import FEW_ROWS
from latentia.models.features.linear.statistics import Matrix, Vector

UNEQUAL = 3.0  # a ratio of variances

Mask = NDArray[np.bool_]


def _lesser_variance(residuals: Matrix, metric: Matrix) -> float:
    """The variance under this metric, but for its first principal component's.

    That one is the light, which changes a bright background more than a dark object.
    """
    variances = np.sort(np.linalg.eigvals(residuals.T @ residuals @ metric).real)
    return float(variances[:-1].sum() / len(residuals))


def varies_more_without(
    residuals: Matrix,
    basis: NDArray[np.floating],
    plain: Vector,
    amounts: Matrix,
    images: Matrix,
    otherwise: Mask,
) -> Mask:
    """For each feature, whether its pixels vary more in the rows that lack it.

    Parameters
    ----------
    residuals : (rows, directions), the scores that the features leave.
    basis : (directions, pixels).
    plain : (directions,), the variance that plain noise gives each score.
    amounts : (features, rows), from 0 to 1.
    images : (features, pixels).
    otherwise : (features,), the answer where the two sides vary alike.
    """
    found = otherwise.copy()
    for j, (amount, image) in enumerate(zip(amounts, images, strict=True)):
        sides = residuals[amount == 0], residuals[amount == 1]
        if min(map(len, sides)) >= FEW_ROWS:
            local = basis * image.astype(basis.dtype)
            metric = local @ local.T
            without, within = (_lesser_variance(side, metric) for side in sides)
            if max(without, within) > max(
                UNEQUAL * min(without, within), metric.diagonal() @ plain
            ):
                found[j] = without > within
    return found
