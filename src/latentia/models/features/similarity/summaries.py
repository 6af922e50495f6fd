"""The similarities that features imply, and how well they fit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from latentia.inference.sampler import Draw
from latentia.inference.summaries import spaced
from latentia.models.features.similarity.choice_sampler import choice_probabilities

MAX_AVERAGED = 2000
MAX_PREDICTING = 200


def fit_of(features: NDArray[np.bool_], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """sum_k w_k f_ik f_jk."""
    return (features * weights) @ features.T


def mean_fit(draws: Sequence[Draw]) -> NDArray[np.float64]:
    used = draws[:: -(-len(draws) // MAX_AVERAGED)]
    total = sum(fit_of(draw.structure["features"], draw.structure["weights"]) for draw in used)
    mean = np.asarray(total + sum(draw.hyperparameters.get("constant", 0) for draw in used)) / len(
        used
    )
    return (mean + mean.T) / 2


def mean_chances(draws: Sequence[Draw], pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    """The predictive probability of each of the `offered_pairs`."""
    used = spaced(draws, MAX_PREDICTING)
    fits = (fit_of(draw.structure["features"], draw.structure["weights"]) for draw in used)
    return np.asarray(sum(choice_probabilities(fit, pairs) for fit in fits)) / len(used)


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
