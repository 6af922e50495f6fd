"""What is settled about correlated noise before the chains run, and what the answer says of it."""

import math
from hashlib import blake2b
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.inference.summaries import spaced_indices
from latentia.models.features.correlated.pilot import (
    FEW_ROWS,
    PLAIN_RATIO,
    Residuals,
    ancillary,
    find_steps,
)
from latentia.models.features.correlated.sides import Mask, varies_more_without
from latentia.models.features.correlated.subspace import Subspace, find_subspace, scores_of
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.units import (
    Cells,
    Units,
    in_units_of_noise,
    noise_floors,
    scaled,
)

PILOT_ROWS = 5000
FEW_GAPS = 0.25  # of a row's cells
FLOOR_CELLS = 2 * 10**7  # that are read to find the steps between a column's values
RARE_COPY = 0.01  # a row's chance of having a copy, below which copies are taken for repeats
# The prior overstates the continuous variance, so that no feature gains by cutting off its tails:
# a little in all of its directions, and much in those that say nothing of the pilot's features.
WIDENING, ANCILLARY_WIDENING = 2.0, 30.0

Rows = NDArray[np.int64]
T = TypeVar("T", bound=np.generic)


class NoisePrior(NamedTuple):
    subspace: Subspace
    loadings: Matrix  # (dimensions, directions): the scores' continuous variation, by the pilot
    widened: Matrix  # (any number, directions): W'W is the prior's centre, but for the plain noise
    originals: Rows | None  # (rows,): each one's place among the distinct rows; None if all count

    def fitted(self, rows: NDArray[T]) -> NDArray[T]:
        """The rows that the sampler sees."""
        return rows if self.originals is None else rows[_firsts(self.originals)]

    def covariance(self) -> Matrix:
        """The centre of the prior on the covariance of the scores' noise."""
        return np.diag(self.subspace.plain) + self.widened.T @ self.widened

    def clear_loadings(self) -> Matrix:
        """The dimensions that plainly exceed the plain noise."""
        excess = (np.square(self.loadings) / self.subspace.plain).sum(axis=1)
        return self.loadings[1 + excess > PLAIN_RATIO]


def _firsts(originals: Rows) -> Rows:
    return np.unique(originals, return_index=True)[1]


def _originals(X: Cells) -> Rows | None:
    digests = np.array([blake2b(row.tobytes()).digest() for row in X], dtype=object)
    originals, distinct = pd.factorize(digests)
    return originals if 1 < len(distinct) < len(X) else None


def _floors(X: Cells, units: Units) -> Vector:
    rows = spaced_indices(len(X), max(FLOOR_CELLS // X.shape[1], 10))
    return noise_floors(scaled(X[rows], units))


def _copies_are_chance(X: Cells, units: Units, sigma: float) -> bool:
    """Whether rows with the same features would often be equal, as yes/no answers are.

    Two draws of normal noise round alike with the probability step/(2 sigma sqrt(pi)), at most 1.
    """
    alike = (_floors(X, units) / (sigma * math.sqrt(math.pi))).clip(max=1.0)
    return bool(np.log(alike[units.spreads > 0]).sum() > math.log(RARE_COPY / len(X)))


def _standard_scores(
    X: Cells, units: Units, subspace: Subspace, most: int
) -> tuple[Rows, Matrix, Vector]:
    """Up to `most` rows with few gaps, their scores over their plain noise, and that noise."""
    missing = np.isnan(X).mean(axis=1)
    rows = np.flatnonzero(missing <= max(FEW_GAPS, np.median(missing)))
    rows = rows[spaced_indices(len(rows), most)]
    plain = np.sqrt(subspace.plain / max(1 - missing[rows].mean(), FEW_GAPS))
    return rows, scores_of(X[rows], units, subspace).expected / plain, plain


def settle_noise(
    X: Cells, units: Units, *, is_table: bool, offset: bool, n_levels: int
) -> tuple[Units, NoisePrior]:
    """Measure each column's plain noise, find the subspace, and run the pilot search.

    Parameters
    ----------
    X : (rows, columns), in the user's units. Some column must vary.
    units : from `measure`.
    is_table : whether each column has plain noise of its own, where pixels share theirs.
    offset, n_levels : as in `Problem`.

    Returns
    -------
    Units in which the columns have equal plain noise, and the prior in those units.
    """
    originals = _originals(X)
    rows = X if originals is None else X[_firsts(originals)]
    units = in_units_of_noise(rows, units) if is_table else units
    floor = float(_floors(rows, units)[units.spreads > 0].max()) if is_table else 0.0
    subspace = find_subspace(rows, units, offset, floor)
    if originals is not None and _copies_are_chance(rows, units, subspace.sigma):
        rows, originals, subspace = X, None, find_subspace(X, units, offset, floor)
    _, y, plain = _standard_scores(rows, units, subspace, PILOT_ROWS)
    # The prior is the same for every seed, so that runs can be compared.
    features = find_steps(np.random.default_rng(0), y, n_levels)
    loadings = Residuals(y, features).excess()
    near = WIDENING**0.5 * loadings
    far = (ANCILLARY_WIDENING / WIDENING) ** 0.5 * ancillary(near, y, features)
    return units, NoisePrior(subspace, loadings * plain, np.vstack([near, far]) * plain, originals)


class NoiseSummary(NamedTuple):
    """What correlated noise adds to an answer."""

    X: Cells
    units: Units
    prior: NoisePrior
    n_levels: int

    def _scores(self, values: Matrix) -> tuple[Matrix, Matrix, Vector]:
        X = self.prior.fitted(self.X)
        rows, y, plain = _standard_scores(X, self.units, self.prior.subspace, len(X))
        return y, self.prior.fitted(values)[rows].T, plain

    def without_tails(self, values: Matrix) -> Matrix:
        """Drop the rare features that are only the far ends of the continuous variation."""
        y, features, _ = self._scores(values)
        reach, is_kept = Residuals(y, features).reach(), np.ones(len(features), bool)
        for j, feature in enumerate(features):
            rarer = min(np.count_nonzero(feature), np.count_nonzero(feature != self.n_levels))
            if reach and rarer < FEW_ROWS:
                others = Residuals(y, np.delete(features, j, axis=0))
                is_kept[j] = others.appraise(feature[None], self.n_levels).passes(reach)[0]
        return values[:, is_kept]

    def turns(self, values: Matrix, images: Matrix, otherwise: Mask) -> Mask:
        """Which features to turn over, so that an image has one where its pixels vary the more."""
        y, features, plain = self._scores(values)
        scores = Residuals(y, features).y * plain, self.prior.subspace.basis, plain**2
        return varies_more_without(*scores, features / self.n_levels, images, otherwise)

    def loadings(self, values: Matrix) -> Matrix:
        """(dimensions, columns): the continuous variation that these features leave.

        The rows are orthogonal, in the sampler's units. The longest comes first, and each has its
        largest entry positive.
        """
        y, features, plain = self._scores(values)
        excess = Residuals(y, features).excess(PLAIN_RATIO) * plain
        _, lengths, directions = np.linalg.svd(excess, full_matrices=False)
        loadings = (lengths[:, None] * directions) @ self.prior.subspace.basis
        return loadings * np.where(loadings.max(axis=1) < -loadings.min(axis=1), -1, 1)[:, None]
