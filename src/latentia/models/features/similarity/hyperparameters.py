"""The priors on the number of features and on their weights, which every likelihood shares."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import betaln

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64
from latentia.compute.variates import accept
from latentia.models.features.buffet import draw_alpha, expected_per_alpha

PRIOR_NAMES = ("alpha", "weight_shape", "weight_scale")
ALPHA, SHAPE, SCALE = range(3)
LOG_SHAPE_SD = 1 / 3  # The logs of the shape and the scale have mean 0, and the latter has sd 1.


def log_rates_by_size(n_items: int) -> NDArray[np.float64]:
    """The buffet's log rate of one column with 0 to `n_items` members, when alpha is 1."""
    sizes = np.arange(n_items + 1).clip(min=1)
    return betaln(sizes, n_items - sizes + 1)


def log_prior_of_features(
    members: NDArray[np.bool_], weights: NDArray[np.float64], hyper: NDArray[np.float64]
) -> float:
    """log p(features, weights | alpha, shape, scale). `members` is (features, items)."""
    (count, n_items), (alpha, shape, scale) = members.shape, hyper[: SCALE + 1].tolist()
    sizes = members.sum(axis=1)
    return float(
        betaln(sizes, n_items - sizes + 1).sum()
        - alpha * expected_per_alpha(n_items, 1.0, 2)
        + count * (math.log(alpha) - math.lgamma(shape) - shape * math.log(scale))
        + ((shape - 1) * np.log(weights) - weights / scale).sum()
        - math.lgamma(count + 1)
    )


@kernel(allocates=False)
def _log_weights_density(
    learned: NDArray[np.bool_], count: int, total: float, logs: float, shape: float, scale: float
) -> float:
    """log p(weights, log shape, log scale), from the sums of the weights and their logs."""
    density = (shape - 1) * logs - total / scale
    density -= count * (math.lgamma(shape) + shape * math.log(scale))
    if learned[SHAPE]:
        density -= 0.5 * (math.log(shape) / LOG_SHAPE_SD) ** 2
    if learned[SCALE]:
        density -= 0.5 * math.log(scale) ** 2
    return density


@kernel(allocates=False)
def redraw_priors(
    rng: Generator,
    hyper: NDArray[np.float64],
    learned: NDArray[np.bool_],
    weights: NDArray[np.float64],
    count: int,
    n_items: int,
) -> None:
    """Move those of alpha, the shape and the scale that are learned, given `count` weights."""
    if learned[ALPHA]:
        hyper[ALPHA] = draw_alpha(rng, count, n_items, 1.0, int64(2))
    total = logs = 0.0
    for k in range(count):
        total += weights[k]
        logs += math.log(weights[k])
    density = _log_weights_density(learned, count, total, logs, hyper[SHAPE], hyper[SCALE])
    for which in range(SHAPE, SCALE + 1):
        if learned[which]:
            shape, scale = hyper[SHAPE], hyper[SCALE]
            step = 2.4 * rng.standard_normal()
            if which == SCALE:
                scale *= math.exp(step / math.sqrt(1 + count * shape))
            else:
                shape *= math.exp(step / math.sqrt(LOG_SHAPE_SD**-2 + count / 2))
                if learned[SCALE]:  # Keeping the mean weight is a shear, whose Jacobian is 1.
                    scale *= hyper[SHAPE] / shape
            proposed = _log_weights_density(learned, count, total, logs, shape, scale)
            if accept(rng, proposed - density):
                hyper[SHAPE], hyper[SCALE], density = shape, scale, proposed
