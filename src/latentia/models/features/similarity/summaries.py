"""What the draws of additive clustering say: each feature's odds, one best set, and the fit."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from latentia.inference.sampler import Draw
from latentia.models.features.similarity.sampler import feature_keys

LEAST_LISTED = 0.05  # a rarer feature is listed only if it is in the best set
MAX_AVERAGED = 2000


class FeatureTable(NamedTuple):
    members: NDArray[np.bool_]  # (items, features), the most probable first
    probability: NDArray[np.float64]
    weight: NDArray[np.float64]  # given that the feature exists
    best: NDArray[np.bool_]


def tabulate(draws: Sequence[Draw], constant: bool) -> FeatureTable:
    """Identical columns of a draw are one feature. One that every item has is part of a constant.

    The best set is the draw with the fewest expected differences from the others.
    """
    n = len(draws[0].structure["features"])
    hidden = set(feature_keys(np.ones((n, int(constant)), dtype=np.bool_)))
    weights: dict[bytes, float] = defaultdict(float)
    chances: dict[bytes, float] = defaultdict(float)
    sets = []
    for draw in draws:
        keys = feature_keys(draw.structure["features"])
        for key, weight in zip(keys, draw.structure["weights"].tolist(), strict=True):
            weights[key] += weight / len(draws)
        sets.append([key for key in dict.fromkeys(keys) if key not in hidden])
        for key in sets[-1]:
            chances[key] += 1 / len(draws)
    best = set(max(sets, key=lambda keys: sum(chances[key] - 0.5 for key in keys)))
    listed = [key for key, chance in chances.items() if chance >= LEAST_LISTED or key in best]
    listed.sort(key=lambda key: (-round(chances[key], 2), -weights[key] / chances[key]))
    packed = np.frombuffer(b"".join(listed), dtype=np.uint8).reshape(len(listed), (n + 7) // 8)
    return FeatureTable(
        members=np.unpackbits(packed, axis=1, count=n).T.astype(np.bool_),
        probability=np.array([min(1.0, chances[key]) for key in listed]),
        weight=np.array([weights[key] / chances[key] for key in listed]),
        best=np.array([key in best for key in listed], dtype=np.bool_),
    )


def fit_of(features: NDArray[np.bool_], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """sum_k w_k f_ik f_jk."""
    return (features * weights) @ features.T


def mean_fit(draws: Sequence[Draw]) -> NDArray[np.float64]:
    used = draws[:: -(-len(draws) // MAX_AVERAGED)]
    total = sum(fit_of(draw.structure["features"], draw.structure["weights"]) for draw in used)
    mean = np.asarray(total + sum(draw.hyperparameters["constant"] for draw in used)) / len(used)
    return (mean + mean.T) / 2


def least_squares(
    similarities: NDArray[np.float64], features: NDArray[np.bool_], constant: bool
) -> tuple[NDArray[np.float64], float]:
    """The best weights of at least zero, and the constant, from the normal equations."""
    observed, F = ~np.isnan(similarities), features.astype(np.float64)
    centre = float(np.nanmean(similarities)) if constant else 0.0
    if F.shape[1] == 0:
        return np.zeros(0), centre
    shared = [((observed[np.ix_(m, m)] @ F[m]) * F[m]).sum(axis=0) for m in features.T]
    gram, pairs = np.array(shared), np.diagonal(shared)
    if constant:
        gram -= np.outer(pairs, pairs) / observed.sum()
    sums = ((np.nan_to_num(similarities - centre) @ F) * F).sum(axis=0)
    root = cholesky(gram + 1e-9 * max(1.0, pairs.max()) * np.eye(len(gram)))
    weights = nnls(root, solve_triangular(root, sums, trans="T"), maxiter=30 * len(gram))[0]
    return weights, centre - float(weights @ pairs / observed.sum()) if constant else 0.0


def r_squared(similarities: NDArray[np.float64], fitted: NDArray[np.float64]) -> float:
    """The share of the observed pairs' variance that is accounted for."""
    return float(1 - np.nanmean((similarities - fitted) ** 2) / np.nanvar(similarities))
