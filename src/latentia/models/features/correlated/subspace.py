"""The directions in which the rows vary by more than plain noise, and the rows' scores on them.

Features and correlated noise both lie in this subspace. What is left of a row is plain noise, and
says nothing of its features, so the sampler sees only the scores.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from latentia.inference.halting import out_of_time
from latentia.models.features.linear.new_rows import Stack
from latentia.models.features.linear.start import MAX_RANK, NEGLIGIBLE
from latentia.models.features.linear.state import MIN_SIGMA_X
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.units import Cells, Units, blocks, fold, scaled

LEAST_DIRECTIONS = 6  # a narrow table has too few columns to tell its signal from its noise
SPARE_DIRECTIONS = 2
ROWS_PER_DIRECTION = (3, 50)  # fewer cannot estimate a covariance; with more, a direction is cheap
FILLING_ROUNDS = 10
TRACY_WIDOM = 2.0  # that law's 99th percentile
EXACT_WIDTH = 500  # of a matrix whose singular vectors are all computed
LEAST_SEEN = 1e-5  # the share of a direction that counts as seen, when all its cells are missing


class Subspace(NamedTuple):
    """In the sampler's units."""

    basis: NDArray[np.float32]  # (directions, columns): orthonormal rows
    sigma: float  # the standard deviation of the plain noise in a cell
    plain: Vector  # (directions,): the variance that plain noise gives each score
    variances: Vector  # (directions,): each score's whole variance


class Scores(NamedTuple):
    values: Matrix  # (rows, directions): by least squares, from each row's observed cells
    expected: Matrix  # the same, drawn towards the centre where gaps leave them in doubt
    incomplete: NDArray[np.int64]  # (rows with gaps,)
    error_roots: Stack  # (rows with gaps, directions, directions): R R' is the error's covariance

    def errors(self, part: slice) -> Stack:
        return self.error_roots[part] @ self.error_roots[part].transpose(0, 2, 1)


def _leading(x: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """The leading singular vectors and values."""
    if min(x.shape) > EXACT_WIDTH:
        return randomized_svd(x, MAX_RANK + 1, n_oversamples=20, random_state=0)
    squares, vectors = np.linalg.eigh(x.T @ x if len(x) >= x.shape[1] else x @ x.T)
    singular = np.sqrt(squares[::-1][: MAX_RANK + 1].clip(min=0.0))
    singular = singular[singular > NEGLIGIBLE * singular[0]]
    vectors = vectors[:, ::-1][:, : len(singular)]
    if len(x) >= x.shape[1]:
        return x @ vectors / singular, singular, vectors.T
    return vectors, singular, (x.T @ vectors / singular).T


def _edge_margin(n: int, width: int) -> float:
    """How far the top squared singular value of unit noise may pass its edge (Johnstone 2001)."""
    return TRACY_WIDOM * (n**0.5 + width**0.5) * (n**-0.5 + width**-0.5) ** (1 / 3)


def _rank_and_variance(
    squares: Vector, total: float, n: int, width: int, least: float
) -> tuple[int, float]:
    """How many components pass the edge of the noise's spectrum, and the variance that they leave.

    Each is set against what it and the weaker ones hold (as in Kritchman and Nadler 2008). Noise of
    variance v in an n by d matrix has squared singular values up to v (sqrt n + sqrt d)^2.
    """
    taken = np.arange(len(squares) + 1)
    rows, columns = (n - taken).clip(min=1), (width - taken).clip(min=1)
    variances = (total - np.append(0.0, squares.cumsum())).clip(min=0.0) / (rows * columns)
    variances = variances.clip(min=least)
    edges = variances * (np.sqrt(rows) + np.sqrt(columns)) ** 2
    rank = int(taken[1:][squares > edges[:-1]].max(initial=0))
    rank = min(rank, MAX_RANK, _most_directions(n))
    return rank, float(variances[rank])


def _most_directions(n: int) -> int:
    return max(n // ROWS_PER_DIRECTION[0], min(n, LEAST_DIRECTIONS))


def find_subspace(X: Cells, units: Units, offset: bool, floor: float = 0.0) -> Subspace:
    """The leading principal components. Gaps are filled from those, in a few rounds.

    Parameters
    ----------
    X : (rows, columns), in the user's units.
    units : in which all columns have about the same noise.
    offset : whether the rows share a background, so that they are centred first.
    floor : the least standard deviation that the noise is taken to have.
    """
    modelled = units.spreads > 0
    x, n_folded = fold(X, units, modelled)
    n, width, gaps = len(x) - offset, x.shape[1] + n_folded, np.isnan(x)
    x[gaps], seen = 0.0, 1 - gaps.sum() / (len(x) * width)
    least = max(floor, MIN_SIGMA_X) ** 2 * seen
    for _ in range(FILLING_ROUNDS):
        x -= x.mean(axis=0) * offset
        left, singular, right = _leading(x)
        rank, variance = _rank_and_variance(singular**2, float(np.vdot(x, x)), n, width, least)
        if not gaps.any() or out_of_time():
            break
        shrunk = (singular - variance * (n + width) / singular)[:rank].clip(min=0.0)
        np.copyto(x, (left[:, :rank] * shrunk) @ right[:rank], where=gaps)
    variance /= seen
    wanted = max(rank + SPARE_DIRECTIONS, LEAST_DIRECTIONS, n // ROWS_PER_DIRECTION[1])
    count = min(wanted, MAX_RANK, _most_directions(n), len(singular))

    basis = np.zeros((count, X.shape[1]))
    for columns in blocks(X.shape[1], len(X)):
        basis[:, columns] = (left[:, :count] / singular[:count]).T @ scaled(X, units, columns)
    basis[:, ~modelled] = 0.0
    basis[:, np.isnan(X).any(axis=0) & modelled] = right[:count, gaps.any(axis=0)]
    variances = singular[:count] ** 2 / n
    plain = variance * _inflation(variances / variance - _edge_margin(n, width) / n, width / n)
    return Subspace(basis.astype(np.float32), math.sqrt(variance), plain, variances)


def _inflation(eigenvalues: Vector, aspect: float) -> Vector:
    """How much more noise a score has than a cell, as its direction was fitted to these rows.

    A direction of true variance t over the noise's has the eigenvalue (1 + t)(1 + aspect/t) in the
    sample, and its scores have the noise (1 + aspect/t)^2 (Benaych-Georges and Nadakuditi 2012).
    """
    half = ((eigenvalues - 1 - aspect) / 2).clip(min=math.sqrt(aspect))
    return (1 + aspect / (half + np.sqrt((half**2 - aspect).clip(min=0.0)))) ** 2


def scores_of(X: Cells, units: Units, subspace: Subspace) -> Scores:
    """With B the basis on a row's observed cells, its scores' error is sigma^2 ((B B')^-1 - I)."""
    count = len(subspace.basis)
    values, incomplete, roots = np.empty((len(X), count)), [], []
    basis = subspace.basis.astype(np.float64)
    for rows in blocks(len(X), X.shape[1]):
        x = scaled(X[rows], units)
        gaps = np.isnan(x)
        values[rows] = np.where(gaps, 0.0, x) @ basis.T
        for i in np.flatnonzero(gaps.any(axis=1)):
            unseen, vectors = np.linalg.eigh(basis[:, gaps[i]] @ basis[:, gaps[i]].T)
            root = vectors * np.sqrt(1 / (1 - unseen).clip(LEAST_SEEN, 1.0) - 1)
            values[rows.start + i] += values[rows.start + i] @ root @ root.T
            incomplete.append(rows.start + i)
            roots.append(subspace.sigma * root)
    gappy = np.array(incomplete, dtype=np.int64)
    scores = Scores(values, values.copy(), gappy, np.reshape(roots, (len(gappy), count, count)))
    for part in blocks(len(gappy), count**2):
        covariances = np.diag(subspace.variances) + scores.errors(part)
        weighed = np.linalg.solve(covariances, values[gappy[part], :, None])[..., 0]
        scores.expected[gappy[part]] = weighed * subspace.variances
    return scores
