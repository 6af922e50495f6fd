"""Answers about new rows, in the user's units, averaged over several draws."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

from latentia.models.features.linear.predictive import (
    Explanation,
    Guesses,
    cell_moments,
    guess,
    own_variances,
    stratified,
)
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.units import Units, blocks, scaled

MIN_GUESSES = 16  # for one row under one draw
TOTAL_GUESSES = 256  # for one row under all draws
MAX_SAMPLED_GUESSES = 4096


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
