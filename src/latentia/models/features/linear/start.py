"""A first guess at the features: independent components, rounded to the values allowed."""

import numpy as np
from numpy.random import Generator

from latentia.models.features.linear.position import Problem
from latentia.models.features.linear.statistics import CONTINUOUS, Matrix, Vector

MAX_RANK = 60
ROTATIONS = 60
NEGLIGIBLE = 1e-4  # of the largest singular value


def principal_scores(x: Matrix) -> tuple[Vector, Matrix]:
    """The singular values of the centred rows, and each one's scores at unit variance."""
    centred = x - x.mean(axis=0)
    is_wide = x.shape[1] > len(x)
    squares, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    singular = np.sqrt(squares[::-1].clip(min=0.0))
    vectors = vectors[:, ::-1][:, : min(MAX_RANK, (singular > NEGLIGIBLE * singular[0]).sum())]
    scores = vectors if is_wide else centred @ vectors
    return singular, (scores / np.maximum(scores.std(axis=0), 1e-300)).T


def signal_rank(singular: Vector, n: int, n_columns: int) -> int:
    """How many singular values stand above noise of unknown size (Gavish and Donoho 2014).

    It counts too few if more than half of them are signal.
    """
    aspect = min(n, n_columns) / max(n, n_columns)
    edge = np.polyval([0.56, -0.95, 1.82, 1.43], aspect) * np.median(singular)
    return min(int((singular > max(edge, NEGLIGIBLE * singular[0])).sum()), MAX_RANK)


def _independent(rng: Generator, scores: Matrix) -> Matrix:
    """FastICA on skewness and kurtosis together: a 0/1 source can lack either, but not both."""
    rotation = rng.normal(size=(len(scores), len(scores)))
    for _ in range(ROTATIONS):
        left, _, right = np.linalg.svd(rotation)
        rotation = left @ right
        sources = rotation @ scores
        squares = sources * sources
        skew = (squares * sources).mean(axis=1, keepdims=True)
        kurtosis = (squares * squares).mean(axis=1, keepdims=True) - 3
        pull = squares * (skew + kurtosis / 3 * sources)
        rotation = pull @ scores.T / scores.shape[1] - kurtosis * rotation
    return sources


def to_values(source: Vector, n_levels: int) -> Vector:
    """The nearest allowed values, up to a shift and a stretch, with zero the commoner end."""
    if n_levels == CONTINUOUS:
        centred = source - np.median(source)
        is_on = np.abs(centred) > min(3.7 * np.median(np.abs(centred)), 0.5 * centred.std())
        return centred * is_on / np.sqrt(np.mean(centred[is_on] ** 2)) if is_on.any() else centred
    base, step = source.min(), np.ptp(source) / n_levels
    values = np.zeros_like(source)
    for _ in range(8):  # Lloyd's algorithm, on evenly spaced levels
        if not step > 0:
            break
        values = np.clip(np.round((source - base) / step), 0, n_levels)
        step = np.mean((values - values.mean()) * source) / max(values.var(), 1e-300)
        base = source.mean() - step * values.mean()
    return n_levels - values if (values == n_levels).sum() > (values == 0).sum() else values


def first_values(rng: Generator, problem: Problem, scores: Matrix) -> Matrix:
    """(features, rows): a feature for each of these principal components."""
    x, n_levels, scores = problem.x, problem.n_levels, scores[: problem.max_features]
    if len(scores) == 0:
        return scores
    values = np.array([to_values(source, n_levels) for source in _independent(rng, scores)])
    if not problem.offset and n_levels != CONTINUOUS:
        # With no background to absorb it, a feature the wrong way up enters the mean negatively.
        images = np.linalg.lstsq((values - values.mean(axis=1, keepdims=True)).T, x)[0]
        upside_down = np.linalg.lstsq(images.T, x.mean(axis=0))[0] < 0
        values[upside_down] = n_levels - values[upside_down]
    return values


def decode(x: Matrix, images: Matrix, sigma_x: float, n_levels: int) -> Matrix:
    """(features, rows): ridge regression of each row on the images, rounded."""
    covariance = np.linalg.pinv(images @ images.T + sigma_x**2 * np.eye(len(images)))
    values = covariance @ (images @ x.T)
    if n_levels != CONTINUOUS:
        return np.clip(np.round(values), 0, n_levels)
    return values * (np.abs(values) > 2.5 * sigma_x * np.sqrt(np.diag(covariance))[:, None])
