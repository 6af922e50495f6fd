"""What the draws expect of a new row.

A new row has a known feature with probability m_k/(beta + N), and Poisson(alpha beta/(beta + N))
features of its own, whose images are summed out.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import stats
from scipy.special import ndtr, ndtri, softmax

from latentia.models.features.linear.new_rows import (
    NewRowPrior,
    NewRows,
    Stack,
    ValueParticles,
    draw_particles,
)
from latentia.models.features.linear.statistics import CONTINUOUS, Matrix, Vector
from latentia.models.features.linear.units import Units, blocks, scaled

QUANTILES = 6
PILOT_PARTICLES = 4
MIN_PARTICLES, MAX_PARTICLES = 256, 1024  # for one row under all draws
MAX_SAMPLED_PARTICLES = 4096


class Explanation(NamedTuple):
    """One draw, or the best answer, in the sampler's units."""

    images: Matrix  # (1 + features, columns): the mean of A, after the background or zeros
    covariance: Matrix  # (1 + features, 1 + features): of a typical column of `images`
    rates: Vector  # (features,): the prior probability that a new row has each
    new_rate: float
    sigma_x: float
    sigma_a: float
    n_levels: int
    noise: Vector | None = None  # (columns,): each column's, over sigma_x; None if all are alike
    scale_spread: float = 0.0  # the standard deviation of a new feature's log scale
    loadings: Matrix | None = None  # (dimensions, columns): of correlated noise, if there is any
    n_rows: float = math.inf  # that the loadings were estimated from

    @property
    def shared(self) -> Matrix:
        return self.images[:0] if self.loadings is None else self.loadings

    @property
    def relative_noise(self) -> Vector:
        return np.ones(self.images.shape[1]) if self.noise is None else self.noise


def own_variances(e: Explanation) -> tuple[Vector, Vector]:
    """The variances that a row's own features can add, rising from 0, and their log probabilities.

    Where a row has several, which is rare, they are taken to share one scale.
    """
    counts = np.arange(1, 5 + min(int(2 * e.new_rate + 4 * e.new_rate**0.5), 60))
    log_probs, squares = stats.poisson.logpmf(counts, e.new_rate), counts.astype(np.float64)
    if e.n_levels != 1:
        middles = (np.arange(QUANTILES) + 0.5) / QUANTILES
        if e.n_levels == CONTINUOUS:
            squares = stats.chi2.ppf(middles, counts[:, None]).ravel()
        else:
            levels = np.random.default_rng(0).integers(1, e.n_levels + 1, (1000, len(counts)))
            sums = np.cumsum(levels**2, axis=1)
            squares = np.quantile(sums, middles, axis=0, method="nearest").T.ravel()
        log_probs = np.repeat(log_probs - np.log(QUANTILES), QUANTILES)
    variances = squares * e.sigma_a**2
    if e.scale_spread:  # a grid, about as fine as the cells can tell variances apart
        step, logs, sd = (8 / (8 + e.images.shape[1])) ** 0.5, np.log(variances), 2 * e.scale_spread
        least = min(np.log(0.02 * step * e.sigma_x**2), logs.min())
        grid = np.arange(least, logs.max() + 7 * sd, step)
        below = ndtr((grid[:, None] + step / 2 - logs) / sd)
        bins = np.diff(below, axis=0, prepend=0.0) @ np.exp(log_probs)
        variances, log_probs = np.exp(grid), np.log(bins.clip(min=1e-300))
    order = np.argsort(variances, kind="stable")
    return np.append(0.0, variances[order]), np.append(-e.new_rate, log_probs[order])


def _stratified(rng: Generator, n_features: int, n_particles: int) -> NDArray[np.float64]:
    """Uniforms and normals. All rows share them, so that no row's answer hangs on another."""
    strata = np.broadcast_to(np.arange(n_particles), (2, n_features, n_particles))
    random = (rng.permuted(strata, axis=2) + rng.uniform(0.001, 0.999, strata.shape)) / n_particles
    random[1] = ndtri(random[1])
    return np.ascontiguousarray(random)


class NoiseScores(NamedTuple):
    """Given a row's values w, its scores on the loadings are normal, about `mean - w @ slopes`."""

    mean: Matrix  # (rows, dimensions)
    slopes: Stack  # (rows, features, dimensions)
    covariance: Stack  # (rows, dimensions, dimensions), when the cells have the variance sigma_x^2
    widening: Vector  # (rows,): of the cells' variance, since the loadings are only estimates


class RowSampler:
    """Particles for new rows under one draw. The rarest features, least Gaussian, come first."""

    def __init__(self, rng: Generator, e: Explanation, n_particles: int) -> None:
        order = np.argsort(e.rates, kind="stable")
        self.slots, self.noise, rates = np.append(0, 1 + order), e.relative_noise, e.rates[order]
        self.images = e.images[self.slots] / self.noise
        self.loadings, self.n_rows = e.shared / (self.noise * e.sigma_x), e.n_rows
        levels = np.arange(1, e.n_levels + 1) if e.n_levels else np.array([-1, 1])
        means = rates * levels.mean()
        precisions = 1 / np.maximum(rates * np.mean(levels**2) - means**2, 0.01)
        covariance = np.ascontiguousarray(e.covariance[np.ix_(self.slots, self.slots)])
        noise, own = float(e.sigma_x**2), own_variances(e)
        self.prior = NewRowPrior(rates, means, precisions, covariance, noise, *own, int(e.n_levels))
        self.rounds = [_stratified(rng, len(order), n) for n in (PILOT_PARTICLES, n_particles)]

    def _sums(self, x: Matrix) -> tuple[NewRows, NoiseScores, Vector]:
        """With the correlated noise summed out, by Woodbury's identity; and log |Sigma|/2."""
        k, seen = len(self.images) - 1, ~np.isnan(x)
        both = np.vstack([self.images[1:], self.loadings])
        x = np.where(seen, x / self.noise - self.images[0], 0.0)
        products, cells = np.repeat((both @ both.T)[None], len(x), axis=0), seen.sum(axis=1)
        for i in np.flatnonzero(cells < x.shape[1]):
            products[i] = (both * seen[i]) @ both.T
        pulls, crossed = x @ both.T, products[:, k:, :k]
        covariance = np.linalg.inv(products[:, k:, k:] + np.eye(len(self.loadings)))
        mean = np.einsum("nc,ncd->nd", pulls[:, k:], covariance)
        slopes = crossed.transpose(0, 2, 1) @ covariance
        likeness = products[:, :k, :k] - slopes @ crossed
        pull = pulls[:, :k] - np.einsum("nc,nck->nk", mean, crossed)
        length = np.einsum("nd,nd->n", x, x) - np.einsum("nc,nc->n", mean, pulls[:, k:])
        widening = self._widening(likeness, pull, mean, slopes)
        sums = likeness / widening[:, None, None], pull / widening[:, None], length / widening
        log_volume = (cells * np.log(widening) - np.linalg.slogdet(covariance)[1]) / 2
        log_volume += np.einsum("nd,d->n", seen, np.log(self.noise))
        scores = NoiseScores(mean, slopes, covariance, widening)
        return NewRows(*sums, 1.0 * cells), scores, log_volume

    def _widening(self, likeness: Stack, pull: Matrix, mean: Matrix, slopes: Stack) -> Vector:
        """1 + h'h/n, as in a regression on the scores h, taken at a ridge estimate of w."""
        if len(self.loadings) == 0:
            return np.ones(len(pull))
        prior, ridge = self.prior, self.prior.noise * self.prior.precisions
        w = np.linalg.solve(likeness + np.diag(ridge), (pull + ridge * prior.means)[..., None])
        scores = mean - (slopes * w).sum(axis=1)
        return 1 + np.square(scores).sum(axis=1) / (prior.noise * self.n_rows)

    def particles(self, x: Matrix) -> tuple[ValueParticles, NoiseScores]:
        """For the rows of x, whose gaps are summed out. A pilot round finds their variances."""
        (rows, scores, log_volume), guessed = self._sums(x), np.full(len(x), self.prior.noise)
        for random in self.rounds:
            shape = len(x), random.shape[2]
            arrays = *np.empty((3, *shape)), *np.empty((3, len(x)))
            found = ValueParticles(np.ones((*shape, len(self.slots))), *arrays)
            draw_particles(self.prior, rows, guessed, random, found)
            guessed = found.variance
        found.log_density[:] -= log_volume
        order = np.argsort(self.slots)
        scores = scores._replace(slopes=scores.slopes[:, order[1:] - 1])
        return found._replace(values=found.values[:, :, order]), scores


class Predictor(NamedTuple):
    """Answers in the user's units, averaged over several draws."""

    explanations: Sequence[Explanation]
    units: Units

    def _particles(
        self, X: NDArray[Any], most: int = MAX_PARTICLES
    ) -> Iterator[tuple[slice, Explanation, ValueParticles, NoiseScores]]:
        rng = np.random.default_rng(0)  # the same question always gets the same answer
        for e in self.explanations:
            k = len(e.images)
            n = max(8, int(np.clip(16 * k, MIN_PARTICLES, most)) // len(self.explanations))
            sampler = RowSampler(rng, e, n)
            for rows in blocks(len(X), X.shape[1] + 3 * (k + len(e.shared)) ** 2 + n * (k + 3)):
                yield rows, e, *sampler.particles(scaled(X[rows], self.units))

    def expected_values(self, X: NDArray[Any], *, presence: bool) -> Matrix:
        """For one explanation: each row's mean values, or its chance of having each feature."""
        found = np.empty((len(X), len(self.explanations[0].rates)))
        for rows, _, p, _ in self._particles(X):
            values = p.values[:, :, 1:]
            found[rows] = np.einsum("np,npk->nk", p.weights, values != 0 if presence else values)
        return found.clip(max=1.0) if presence or self.explanations[0].n_levels == 1 else found

    def density_and_novelty(self, X: NDArray[Any]) -> tuple[Vector, Vector]:
        log_total, novelty = np.full(len(X), -np.inf), np.zeros(len(X))
        for rows, _, p, _ in self._particles(X):
            log_total[rows] = np.logaddexp(log_total[rows], p.log_density)
            novelty[rows] += np.exp(p.log_density - log_total[rows]) * (p.novelty - novelty[rows])
        log_jacobian = -np.einsum("nd,d->n", ~np.isnan(X), np.log(self.units.steps))
        return log_total - np.log(len(self.explanations)) + log_jacobian, novelty

    def moments(self, X: NDArray[Any], *, with_std: bool) -> tuple[Matrix, Matrix]:
        """The predictive mean and standard deviation, which apply to the missing cells.

        The draws count equally. Weighed by how well each fits the row, one of so few would
        outweigh the rest by chance.
        """
        mean, variance, count = np.zeros(X.shape), np.zeros(X.shape), np.zeros((len(X), 1))
        for rows, e, p, scores in self._particles(X, MIN_PARTICLES):
            count[rows] += 1
            values = np.einsum("np,npk->nk", p.weights, p.values)
            step, gap = 1 / count[rows], _cell_means(e, scores, values) - mean[rows]
            mean[rows] += step * gap
            if with_std:
                its_variance = _cell_variances(e, p, scores, values) + (1 - step) * gap**2
                variance[rows] += step * (its_variance - variance[rows])
        return self.units.centre + self.units.steps * mean, self.units.steps * np.sqrt(variance)

    def sample(self, rng: Generator, n: int, known: Vector) -> Matrix:
        """n rows, given the cells of `known` that are not NaN."""
        x, cells = scaled(known[None], self.units), np.count_nonzero(~np.isnan(known))
        n_particles = int(np.clip(4 * n, MIN_PARTICLES, MAX_SAMPLED_PARTICLES))
        samplers = [RowSampler(rng, e, n_particles) for e in self.explanations]
        found = [sampler.particles(x) for sampler in samplers]
        counts = rng.multinomial(n, softmax([p.log_density[0] for p, _ in found]))
        drawn = []
        for e, sampler, (p, scores), count in zip(
            self.explanations, samplers, found, counts, strict=True
        ):
            which = rng.choice(n_particles, count, p=p.weights[0])
            variances = p.known[0, which, None] + sampler.prior.own
            misfit = cells * np.log(variances) + p.squares[0, which, None] / variances
            own = (sampler.prior.log_own - misfit / 2 + rng.gumbel(size=misfit.shape)).argmax(
                axis=1
            )
            sd = np.sqrt(variances[np.arange(count), own, None] * scores.widening)
            root = np.linalg.cholesky(scores.covariance[0])
            shared = rng.normal(size=(count, len(root))) @ root.T @ e.shared / e.sigma_x
            noise = sampler.noise * rng.normal(size=shared.shape) + shared
            drawn.append(_cell_means(e, scores, p.values[0, which]) + sd * noise)
        rows = self.units.centre + self.units.steps * rng.permutation(np.vstack(drawn))
        return np.where(np.isnan(known), rows, known)


def _cell_means(e: Explanation, scores: NoiseScores, values: Matrix) -> Matrix:
    """Given the values, the correlated noise of the observed cells carries over to the others."""
    expected = scores.mean - (values[:, None, 1:] @ scores.slopes)[:, 0]
    return values @ e.images + expected @ e.shared / e.sigma_x


def _cell_variances(
    e: Explanation, p: ValueParticles, scores: NoiseScores, mean_values: Matrix
) -> Matrix:
    """The predictive variance of every cell, were it missing."""
    centred = (p.values - mean_values[:, None])[:, :, 1:]
    noise = p.variance * scores.widening
    effects = np.concatenate([centred, -centred @ scores.slopes], axis=2)
    covariance = (effects * p.weights[:, :, None]).transpose(0, 2, 1) @ effects
    k, images = centred.shape[2], np.vstack([e.images[1:], e.shared / e.sigma_x])
    covariance[:, k:, k:] += noise[:, None, None] * scores.covariance
    variance = noise[:, None] * e.relative_noise**2
    for j, image in enumerate(images):
        variance += (covariance[:, j] @ images) * image
    return variance
