"""What the draws expect of a new row.

A new row has a known feature with probability m_k/(beta + N), and Poisson(alpha beta/(beta + N))
features of its own. Its values are summed out by importance sampling. The proposal treats them as
Gaussian, draws them one by one, and puts back each one's true prior as its turn comes.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, ndtri, softmax
from scipy.stats import chi2, poisson

from latentia.models.features.linear.statistics import CONTINUOUS, Matrix, Vector
from latentia.models.features.linear.units import Units, blocks, scaled

QUANTILES = 6
MIN_GUESSES = 16  # for one row under one draw
TOTAL_GUESSES = 256  # for one row under all draws
MAX_SAMPLED_GUESSES = 4096


class Explanation(NamedTuple):
    images: Matrix  # (1 + features, columns): the mean of A, after the background or zeros
    covariance: Matrix  # (1 + features, 1 + features): the covariance of a column of `images`
    rates: Vector  # (features,): the prior probability that a new row has each
    new_rate: float
    sigma_x: float
    sigma_a: float
    n_levels: int


class Guesses(NamedTuple):
    """Weighted guesses at the values of some rows."""

    values: NDArray[np.float64]  # (rows, guesses, 1 + features), after a 1 for the background
    joint: NDArray[np.float64]  # (own variances, rows, guesses), summing to 1 for each row
    variance: NDArray[np.float64]  # the same shape: of a cell about `values @ images`
    log_density: Vector  # (rows,)

    @property
    def weights(self) -> Matrix:
        return self.joint.sum(axis=0)

    @property
    def novelty(self) -> Vector:
        """The probability of a feature of the row's own."""
        return self.joint[1:].sum(axis=(0, 2)).clip(max=1.0)


def stratified(rng: Generator, n_guesses: int, e: Explanation) -> NDArray[np.float64]:
    """(2, features, guesses) uniforms. All rows share them, so no row's answer hangs on another."""
    strata = np.broadcast_to(np.arange(n_guesses), (2, len(e.rates), n_guesses))
    return (rng.permuted(strata, axis=2) + rng.uniform(0.001, 0.999, strata.shape)) / n_guesses


def own_variances(e: Explanation) -> tuple[Vector, Vector]:
    """The variances that a row's own features can add, and their log probabilities."""
    counts = np.arange(1, 5 + min(int(2 * e.new_rate + 4 * e.new_rate**0.5), 60))
    log_probs, squares = poisson.logpmf(counts, e.new_rate), counts.astype(np.float64)
    if e.n_levels != 1:
        middles = (np.arange(QUANTILES) + 0.5) / QUANTILES
        if e.n_levels == CONTINUOUS:
            squares = chi2.ppf(middles, counts[:, None]).ravel()
        else:
            levels = np.random.default_rng(0).integers(1, e.n_levels + 1, (1000, len(counts)))
            sums = np.cumsum(levels**2, axis=1)
            squares = np.quantile(sums, middles, axis=0, method="nearest").T.ravel()
        log_probs = np.repeat(log_probs - np.log(QUANTILES), QUANTILES)
    return np.append(0.0, squares * e.sigma_a**2), np.append(-e.new_rate, log_probs)


def _relaxed_prior(e: Explanation) -> tuple[Vector, Vector]:
    """The mean and variance of the Gaussian that stands in for each value's prior."""
    if e.n_levels == CONTINUOUS:
        return np.zeros_like(e.rates), np.ones_like(e.rates)
    levels = np.arange(1, e.n_levels + 1)
    mean = e.rates * levels.mean()
    return mean, np.maximum(e.rates * np.mean(levels**2) - mean**2, 0.05)


def _propose(
    e: Explanation, precision: NDArray[Any], pull: Matrix, uniforms: NDArray[Any]
) -> tuple[NDArray[np.float64], Matrix]:
    """Guesses at the values, and log prior/proposal, given the likelihood's Gaussian terms."""
    prior_mean, prior_variance = _relaxed_prior(e)
    covariance = np.linalg.inv(precision + np.diag(1 / prior_variance))
    mean = np.einsum("nkl,nl->nk", covariance, pull + prior_mean / prior_variance)
    root = np.linalg.cholesky((covariance + covariance.transpose(0, 2, 1)) / 2)
    (n, k), n_guesses = pull.shape, uniforms.shape[2]
    values, shocks = np.ones((n, n_guesses, 1 + k)), np.zeros((n, k, n_guesses))
    log_ratio = np.zeros((n, n_guesses))
    for j, rate in enumerate(e.rates):
        centre = mean[:, j, None] + (root[:, j, None, :j] @ shocks[:, :j])[:, 0]
        sd = root[:, j, j, None]
        if e.n_levels == CONTINUOUS:
            log_odds = np.log(rate / (1 - rate)) + 0.5 * (centre / sd) ** 2 + np.log(sd)
            on = expit(log_odds)
            is_on = uniforms[0, j] < on
            normal = ndtri(uniforms[1, j])
            value = is_on * (centre + sd * normal)
            slab = np.log(rate * sd) + 0.5 * (normal**2 - value**2)
            log_ratio += np.where(is_on, slab, np.log1p(-rate)) - np.log(
                np.where(is_on, on, 1 - on)
            )
        else:
            levels = np.arange(e.n_levels + 1.0)[:, None, None]
            log_prior = np.log([1 - rate] + [rate / e.n_levels] * e.n_levels)
            relaxed = -0.5 * (levels - prior_mean[j]) ** 2 / prior_variance[j]
            fit = -0.5 * ((levels - centre) / sd) ** 2
            chances = softmax(log_prior[:, None, None] - relaxed + fit, axis=0)
            value = (chances.cumsum(axis=0)[:-1] < uniforms[0, j]).sum(axis=0)
            log_ratio += log_prior[value] - np.log(np.take_along_axis(chances, value[None], 0)[0])
        values[:, :, 1 + j], shocks[:, j] = value, (value - centre) / sd
    return values, log_ratio


def guess(e: Explanation, x: Matrix, uniforms: NDArray[Any]) -> Guesses:
    """Guesses for the rows of x. NaN cells are summed out."""
    images, seen, own = e.images[1:], ~np.isnan(x), own_variances(e)
    x = np.where(seen, x - e.images[0], 0.0)
    k, cells = len(images), seen.sum(axis=1)
    likeness = np.repeat((images @ images.T)[None], len(x), axis=0)
    for i in np.flatnonzero(cells < x.shape[1]):
        likeness[i] = images[:, seen[i]] @ images[:, seen[i]].T
    pull, length = x @ images.T, np.einsum("nd,nd->n", x, x)
    # A row that the features fit badly is noisier than sigma_x, and its proposal must be wider.
    slack = e.sigma_x**2 + 1e-10 * np.square(images).sum()
    fitted = np.linalg.solve(likeness + slack * np.eye(k), pull[:, :, None])[:, :, 0]
    left_over = (length - np.einsum("nk,nk->n", fitted, pull)) / np.maximum(cells, 1)
    noise = np.maximum(slack, left_over)[:, None]
    values, log_ratio = _propose(e, likeness / noise[:, :, None], pull / noise, uniforms)
    w = values[:, :, 1:]
    squares = (
        length[:, None] + np.einsum("ngk,ngk->ng", w @ likeness - 2 * pull[:, None], w)
    ).clip(0)
    known = e.sigma_x**2 + np.einsum("ngk,ngk->ng", values @ e.covariance, values).clip(0)
    variance = own[0][:, None, None] + known
    log_joint = own[1][:, None, None] + log_ratio
    log_joint -= 0.5 * (cells[:, None] * np.log(2 * np.pi * variance) + squares / variance)
    top = log_joint.max(axis=(0, 2))
    joint = np.exp(log_joint - top[:, None])
    total = joint.sum(axis=(0, 2))
    log_density = top + np.log(total / uniforms.shape[2])
    return Guesses(values, joint / total[:, None], variance, log_density)


def cell_moments(e: Explanation, g: Guesses, with_variance: bool) -> tuple[Matrix, Matrix | float]:
    """The predictive mean and variance of every cell, were it missing."""
    mean = np.einsum("ng,ngk->nk", g.weights, g.values)
    if not with_variance:
        return mean @ e.images, 0.0
    centred = g.values - mean[:, None]
    covariance = (centred * g.weights[:, :, None]).transpose(0, 2, 1) @ centred
    variance = (g.joint * g.variance).sum(axis=(0, 2))[:, None]
    for j, image in enumerate(e.images):
        variance = variance + (covariance[:, j] @ e.images) * image
    return mean @ e.images, variance


class Predictor(NamedTuple):
    explanations: Sequence[Explanation]
    units: Units

    def _guesses(self, X: NDArray[Any]) -> Iterator[tuple[slice, Explanation, Guesses]]:
        rng = np.random.default_rng(0)  # the same question always gets the same answer
        n_guesses = max(MIN_GUESSES, TOTAL_GUESSES // len(self.explanations))
        for e in self.explanations:
            uniforms, k = stratified(rng, n_guesses, e), len(e.images)
            cells = X.shape[1] + k * k + n_guesses * (k + len(own_variances(e)[0]))
            for rows in blocks(len(X), cells):
                yield rows, e, guess(e, scaled(X[rows], self.units), uniforms)

    def _shares(self, X: NDArray[Any], log_total: Vector) -> Iterator[tuple[Any, ...]]:
        """`_guesses`, with each draw's share of the density so far: the step of a running mean."""
        for rows, e, g in self._guesses(X):
            log_total[rows] = np.logaddexp(log_total[rows], g.log_density)
            yield rows, e, g, np.exp(g.log_density - log_total[rows])

    def expected_values(self, X: NDArray[Any], *, presence: bool) -> Matrix:
        """For one explanation: each row's mean values, or its chance of having each feature."""
        found = np.empty((len(X), len(self.explanations[0].rates)))
        for rows, _, g in self._guesses(X):
            values = g.values[:, :, 1:]
            found[rows] = np.einsum("ng,ngk->nk", g.weights, values != 0 if presence else values)
        return found.clip(max=1.0) if presence or self.explanations[0].n_levels == 1 else found

    def density_and_novelty(self, X: NDArray[Any]) -> tuple[Vector, Vector]:
        log_total, novelty = np.full(len(X), -np.inf), np.zeros(len(X))
        for rows, _, g, share in self._shares(X, log_total):
            novelty[rows] += share * (g.novelty - novelty[rows])
        log_jacobian = -np.einsum("nd,d->n", ~np.isnan(X), np.log(self.units.steps))
        return log_total - np.log(len(self.explanations)) + log_jacobian, novelty

    def moments(self, X: NDArray[Any], *, with_std: bool) -> tuple[Matrix, Matrix]:
        """The predictive mean and standard deviation, which apply to the missing cells."""
        mean, variance = np.zeros(X.shape), np.zeros(X.shape)
        for rows, e, g, share in self._shares(X, np.full(len(X), -np.inf)):
            its_mean, its_variance = cell_moments(e, g, with_std)
            step, gap = share[:, None], its_mean - mean[rows]
            mean[rows] += step * gap
            if with_std:
                variance[rows] += step * (its_variance + (1 - step) * gap**2 - variance[rows])
        return self.units.centre + self.units.steps * mean, self.units.steps * np.sqrt(variance)

    def sample(self, rng: Generator, n: int, known: Vector) -> Matrix:
        """n rows, given the cells of `known` that are not NaN."""
        x = scaled(known[None], self.units)
        n_guesses = int(np.clip(4 * n, TOTAL_GUESSES, MAX_SAMPLED_GUESSES))
        found = [guess(e, x, stratified(rng, n_guesses, e)) for e in self.explanations]
        counts = rng.multinomial(n, softmax([g.log_density[0] for g in found]))
        drawn = []
        for e, g, count in zip(self.explanations, found, counts, strict=True):
            joint = g.joint[:, 0]
            picks = rng.choice(joint.size, count, p=joint.ravel() / joint.sum())
            own, which = np.unravel_index(picks, joint.shape)
            sd = np.sqrt(g.variance[own, 0, which])[:, None]
            drawn.append(g.values[0, which] @ e.images + sd * rng.normal(size=(count, len(known))))
        rows = self.units.centre + self.units.steps * rng.permutation(np.vstack(drawn))
        return np.where(np.isnan(known), rows, known)
