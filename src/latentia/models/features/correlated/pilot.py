"""A pilot search, which tells the continuous variation of the scores from their steps.

A normal likelihood alone cannot. It prefers a staircase of features to any variation that is skewed
or has heavy tails, as the shifts of an object have, and with enough rows it always finds one. So
the search asks of each candidate whether the rows fall into groups with a valley between them.
What such features leave, beyond plain noise, centres the prior on the noise's covariance.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import bdtr, entr

from latentia.inference.halting import out_of_time
from latentia.models.features.linear.start import independent_sources, to_values
from latentia.models.features.linear.statistics import Matrix, Vector

ROUNDS = 4
RANK_STEP = 1.5  # independent components are sought among ever fewer directions, by this factor
REFINEMENTS = 4
EM_STEPS = 4
FEW_ROWS = 10  # too few to show a valley
VALLEY_WIDTH = 1 / 3  # of a step
VALLEY_LEVEL = 0.02  # of the binomial test
SHARP = 0.12  # the most that amounts may stray from a level, in steps, for it to count as constant
LEAST_NEW = 0.4  # of a candidate's variance, that the other features must leave
NESTED = 0.9  # the share of its rows that make it a part of another feature
CLEAR_LEVEL = 0.001  # the test's level when that is all there is to go by
PLAIN_RATIO = 1.5  # variance up to this multiple of the plain noise's counts as plain
LEAST_SEPARATION = 3.5  # in plain noise; a normal variable cut this far apart exceeds PLAIN_RATIO
REACH_QUANTILE, REACH_FACTOR = 0.9, 1.5


class Appraisal(NamedTuple):
    """Of each candidate, given some other features."""

    gain: Vector  # in log likelihood under normal noise, less the cost of saying who has it
    has_valley: NDArray[np.bool_]  # fewer rows lie between its levels than at them
    is_clear: NDArray[np.bool_]  # the valley is beyond doubt, and not made by another's edge
    is_plain: NDArray[np.bool_]  # it stands out, and leaves only plain noise in its direction
    is_likely: NDArray[np.bool_]  # its levels and plain noise fit far better than one normal
    length: Vector  # of its image

    def passes(self, reach: float) -> NDArray[np.bool_]:
        """It is clear or likely, or it shows two signs of three."""
        signs = [self.has_valley, self.is_plain, self.length > reach]
        return self.is_clear | self.is_likely | (np.sum(signs, axis=0) >= 2)


class Residuals:
    """The scores less the part that some features and their mean explain.

    The scores are in units of their plain noise.
    """

    def __init__(self, y: Matrix, features: Matrix) -> None:
        known = np.vstack([np.ones(len(y)), features])
        self.features, self.known = features, np.linalg.qr(known.T)[0]
        self.y = y - self.known @ (self.known.T @ y)
        # Ridge regression of a candidate z on the scores has the coefficients z @ solver.
        self.solver = self.y @ np.linalg.inv(self.y.T @ self.y + np.eye(y.shape[1]))

    def refined(self, candidates: Matrix, n_levels: int) -> Matrix:
        """Alternate between Fisher's discriminant and the nearest level."""
        for _ in range(REFINEMENTS):
            fitted = candidates @ self.solver @ self.y.T + candidates @ self.known @ self.known.T
            candidates = _rounded(fitted, n_levels)
        return candidates

    def appraise(self, candidates: Matrix, n_levels: int) -> Appraisal:
        n, count = self.y.shape
        new = candidates - candidates @ self.known @ self.known.T
        squares = np.square(new).sum(axis=1)
        is_new, squares = squares > 1e-6, squares.clip(min=1e-6)
        coefficients = new @ self.solver
        fitted = coefficients @ self.y.T
        explained = ((fitted * new).sum(axis=1) / squares).clip(1e-9, 1 - 1e-12)
        shares = [(candidates == level).mean(axis=1) for level in range(n_levels + 1)]
        gain = -0.5 * n * np.log1p(-explained) - n * entr(shares).sum(axis=0)

        # A row's amount is judged by the other rows, as it would otherwise fit itself.
        leverage = (self.solver * self.y).sum(axis=1) + np.square(self.known).sum(axis=1)
        left_out = new - (new - fitted) / (1 - leverage).clip(min=1e-9)
        slopes = ((left_out * new).sum(axis=1) / squares).clip(min=1e-9)
        amounts = candidates + left_out / slopes[:, None] - new

        plain = np.square(coefficients).sum(axis=1) / explained**2
        freedom = max(n - self.known.shape[1] - 1, 1)
        left = np.square(fitted / explained[:, None] - new).sum(axis=1) / freedom
        is_plain = (left < PLAIN_RATIO * plain) & (plain < LEAST_SEPARATION**-2)
        length = np.linalg.norm(new @ self.y, axis=1) / squares
        # A near copy of another feature would borrow its valley.
        is_distinct = is_new & (squares > LEAST_NEW * n * candidates.var(axis=1))
        chance = np.where(is_distinct, _valley_p_value(amounts), 1.0)
        errors, has = np.square(amounts - candidates), candidates != 0
        strays = [
            (errors * side).sum(axis=1) / side.sum(axis=1).clip(min=1) for side in (has, ~has)
        ]
        # A pixel at the edge of a shifting object is covered or not, which makes a shallow valley
        # among the rows that have the object.
        is_part = (_nested_share(candidates, self.features) > NESTED).any(axis=1)
        is_clear = (chance < CLEAR_LEVEL) & (~is_part | (np.maximum(*strays) < SHARP**2))
        # Faint features leave no valley. The charge is for the search, and for two more parameters.
        evidence = _log_likelihood_ratio(amounts, candidates, plain, n_levels) - count - math.log(n)
        is_common = np.minimum(has.sum(axis=1), (~has).sum(axis=1)) >= FEW_ROWS
        is_likely = (
            (evidence > 0) & is_distinct & is_common & ~is_part & (left < PLAIN_RATIO * plain)
        )
        return Appraisal(
            gain, chance < VALLEY_LEVEL, is_clear, is_plain & is_new, is_likely, length
        )

    def excess(self, least: float = 1.0) -> Matrix:
        """(dimensions, directions): L'L is the covariance that plain noise cannot account for.

        A dimension counts if its variance is over `least`, and over what chance would give.
        """
        n, count = len(self.y) - self.known.shape[1], self.y.shape[1]
        variances, vectors = np.linalg.eigh(self.y.T @ self.y / max(n, 1))
        is_real = variances > max((1 + (count / max(n, 1)) ** 0.5) ** 2, least)
        return (vectors[:, is_real] * np.sqrt(variances[is_real] - 1)).T[::-1]

    def reach(self) -> float:
        """A length that the rows' continuous variation seldom comes near."""
        loadings = self.excess(PLAIN_RATIO)
        directions = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
        lengths = np.linalg.norm(self.y @ directions.T, axis=1)
        return REACH_FACTOR * float(np.quantile(lengths, REACH_QUANTILE))


def ancillary(loadings: Matrix, y: Matrix, features: Matrix) -> Matrix:
    """The loadings, less what least squares would take for amounts of the features.

    Noise along the result, however strong, leaves the features as easy to tell as they were.
    """
    images = np.linalg.lstsq((features - features.mean(axis=1, keepdims=True)).T, y)[0]
    weighed = np.linalg.solve(loadings.T @ loadings + np.eye(y.shape[1]), images.T)
    return loadings - loadings @ weighed @ np.linalg.pinv(images @ weighed) @ images


def _valley_p_value(amounts: Matrix) -> Vector:
    """With one mode, at least as many rows would lie halfway between 0 and 1 as at the rarer."""
    without, halfway, with_it = (
        (np.abs(amounts - centre) < VALLEY_WIDTH / 2).sum(axis=1) for centre in (0.0, 0.5, 1.0)
    )
    return bdtr(halfway, halfway + np.minimum(without, with_it), 0.5)


def _log_likelihood_ratio(amounts: Matrix, start: Matrix, noise: Vector, n_levels: int) -> Vector:
    """Of evenly spaced levels with this noise variance, fitted by EM, to a single normal."""
    levels = np.arange(n_levels + 1.0)[:, None, None]
    u = (amounts - amounts.mean(axis=1, keepdims=True)) / np.sqrt(noise.clip(min=1e-12))[:, None]
    shares = (start == levels).astype(np.float64)
    for _ in range(EM_STEPS):
        rates = shares.mean(axis=2, keepdims=True).clip(min=1e-12)
        centred = levels - (rates * levels).sum(axis=0)
        step = ((shares * u).mean(axis=2, keepdims=True) * centred).sum(axis=0)
        step /= (rates * centred**2).sum(axis=0).clip(min=1e-12)
        fits = np.log(rates) - np.square(u - step * centred) / 2
        best = fits.max(axis=0)
        shares = np.exp(fits - best)
        shares /= (totals := shares.sum(axis=0))
    normal = -(1 + np.log(u.var(axis=1).clip(min=1e-12))) / 2
    return (best + np.log(totals) - normal[:, None]).sum(axis=1)


def _nested_share(candidates: Matrix, features: Matrix) -> Matrix:
    """(candidates, features): the share of a candidate's rows that lie on one side of a feature."""
    has = (candidates != 0).astype(np.float64)
    shares = has @ (features != 0).T / has.sum(axis=1, keepdims=True).clip(min=1)
    is_even = np.abs((features != 0).mean(axis=1) - 0.5) < 0.25
    return np.where(is_even, np.maximum(shares, 1 - shares), shares)


def _rounded(sources: Matrix, n_levels: int) -> Matrix:
    return np.reshape([to_values(source, n_levels) for source in sources], sources.shape)


def _candidates(rng: Generator, residuals: Residuals, n_levels: int) -> Matrix:
    """(candidates, rows): rounded independent components.

    Among many directions, independent components single out odd rows, and miss common features.
    """
    y = residuals.y - residuals.y.mean(axis=0)
    vectors, singular, _ = np.linalg.svd(y, full_matrices=False)
    rank = int((singular**2 > PLAIN_RATIO * len(y)).sum())
    found = [np.zeros((0, len(y)))]
    while rank and not out_of_time():
        found.append(independent_sources(rng, vectors[:, :rank].T * len(y) ** 0.5))
        rank = int(rank / RANK_STEP + rng.random() / 3)
    return residuals.refined(_rounded(np.vstack(found), n_levels), n_levels)


def _confirmed(y: Matrix, features: Matrix, n_levels: int) -> Matrix:
    """Drop the worst of the features that fail beside the others, until all pass."""
    while len(features):
        reach, failures = Residuals(y, features).reach(), []
        for j in range(len(features)):
            others = Residuals(y, np.delete(features, j, axis=0))
            features[j] = others.refined(features[j : j + 1], n_levels)[0]
            found = others.appraise(features[j : j + 1], n_levels)
            failures.append(np.inf if found.passes(reach)[0] else found.gain[0])
        if min(failures) == np.inf:
            break
        features = np.delete(features, np.argmin(failures), axis=0)
    return features


def find_steps(rng: Generator, y: Matrix, n_levels: int) -> Matrix:
    """(features, rows): the features of these scores, which are in units of their plain noise."""
    features = np.zeros((0, len(y)))
    for attempt in range(ROUNDS):
        before = len(features)
        candidates = _candidates(rng, Residuals(y, features), n_levels)
        while len(candidates) and len(features) < y.shape[1] and not out_of_time():
            found = Residuals(y, features).appraise(candidates, n_levels)
            # The reach is not known until the features are, so rare ones are taken on trial, last.
            passes = found.has_valley | found.is_likely
            passes = passes if passes.any() else found.is_plain
            if not passes.any():
                break
            best = np.where(passes, found.gain, -np.inf).argmax()
            features = np.vstack([features, candidates[best]])
            candidates = np.delete(candidates, best, axis=0)
        features = _confirmed(y, features, n_levels)
        if len(features) <= before and attempt > 0:
            break
    return features
