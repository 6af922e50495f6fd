"""A chain's state under correlated noise.

The scores are Y = W A + E. Each row of E is N(0, Sigma), with Sigma ~ InverseWishart(dof, scale),
and row k of A is N(0, (t_k sigma_a/sigma_x)^2 Sigma). Given Sigma, the whitened scores follow the
model with independent noise of the fixed size sigma_x, so all of its moves apply to them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from latentia.models.features.correlated.noise import NoisePrior
from latentia.models.features.correlated.subspace import Scores
from latentia.models.features.linear.state import LinearState, Problem
from latentia.models.features.linear.statistics import (
    SIGMA_A,
    SIGMA_BACKGROUND,
    SIGMA_X,
    Matrix,
    Vector,
    log_evidence,
)


@dataclass(frozen=True, eq=False)
class CorrelatedProblem:
    scores: Scores
    scale: Matrix  # (directions, directions): of the inverse Wishart prior
    dof: float
    hyper: Vector  # as in `Problem`, with sigma_x fixed
    learned: NDArray[np.bool_]
    offset: bool
    n_levels: int

    @classmethod
    def of(
        cls,
        scores: Scores,
        prior: NoisePrior,
        hyper: Vector,
        learned: NDArray[np.bool_],
        offset: bool,
        n_levels: int,
    ) -> Self:
        """The prior is centred on what the pilot found, and weighs about as much as the rows.

        sigma_x gives the whitened scores a root mean square of about 1, as sigma_a's prior expects.
        """
        dof = sum(scores.values.shape) + 2
        centre = prior.covariance()
        hyper, learned = hyper.copy(), learned.copy()
        mean_square = np.linalg.inv(centre).diagonal() @ prior.subspace.variances / len(centre)
        hyper[SIGMA_X], learned[SIGMA_X] = max(float(mean_square), 1.0) ** -0.5, False
        return cls(scores, dof * centre, dof, hyper, learned, offset, n_levels)

    @cached_property
    def complete_products(self) -> Matrix:
        """Y'Y, over the rows without gaps."""
        y = np.delete(self.scores.values, self.scores.incomplete, axis=0)
        return y.T @ y

    def whitened(self, x: Matrix) -> Problem:
        no_gaps = np.zeros((0, x.shape[1]), dtype=np.bool_)
        options = self.hyper, self.learned, self.offset, self.n_levels
        return Problem(x, no_gaps, *options, has_scales=True)


class CorrelatedState(LinearState):
    """The cells `c.x` are the scores `y`, whitened: y = c.x @ root.T/sigma_x."""

    def __init__(
        self,
        model: CorrelatedProblem,
        values: Matrix,
        hyper: Vector,
        imputed: Matrix | None = None,
        scales: Vector | None = None,
        scale_spread: float = 1.0,
    ) -> None:
        """`imputed` has the true scores of the rows with gaps."""
        self.model, self.y = model, model.scores.values.copy()
        if imputed is not None:
            self.y[model.scores.incomplete] = imputed
        self.root = hyper[SIGMA_X] * np.eye(self.y.shape[1])
        super().__init__(model.whitened(self.y.copy()), values, hyper, None, scales, scale_spread)

    def whiten(self, root: Matrix) -> None:
        """Take root @ root.T for the noise's covariance."""
        s, c, k = self.s, self.c, self.s.used[0]
        whitening = s.hyper[SIGMA_X] * np.linalg.inv(root).T
        np.matmul(self.y, whitening, out=c.x)
        if len(self.model.scores.incomplete):  # their scores and values may have moved
            s.cross[:k] = c.values[:k] @ c.x
        else:
            s.cross[:k] = self._cross() @ whitening
        s.scatter[0], self.root = np.vdot(whitening, self._products() @ whitening), root

    def _products(self) -> Matrix:
        """Y'Y."""
        y = self.y[self.model.scores.incomplete]
        return self.model.complete_products + y.T @ y

    def _cross(self) -> Matrix:
        """W'Y."""
        return self.s.cross[: self.s.used[0]] @ self.root.T / self.s.hyper[SIGMA_X]

    def _prior_widths(self) -> Vector:
        """Each row of A's standard deviation, over the noise's."""
        hyper = self.s.hyper
        sds = np.append([hyper[SIGMA_BACKGROUND]] * self.s.first, self.scales * hyper[SIGMA_A])
        return sds / hyper[SIGMA_X]

    def score_images(self) -> Matrix:
        """The posterior mean of A, in the units of the scores."""
        return self.images() @ self.root.T / self.s.hyper[SIGMA_X]

    def posterior_scale(self) -> Matrix:
        """The scale of Sigma's posterior, with A summed out. Its dof is the prior's plus n."""
        images, k = self.score_images(), self.s.used[0]
        precision = self.s.gram[:k, :k] + np.diag(self._prior_widths() ** -2.0)
        explained = images.T @ (self._cross() - precision @ images / 2)
        return self.model.scale + self._products() - explained - explained.T

    def redraw_covariance(self, rng: Generator) -> None:
        """A Gibbs step on Sigma, by Bartlett's decomposition of its inverse."""
        count = len(self.root)
        bartlett = np.tril(rng.standard_normal((count, count)), -1)
        dofs = self.model.dof + len(self.y) - np.arange(count)
        np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(dofs)))
        root = np.linalg.cholesky(self.posterior_scale())
        self.whiten(solve_triangular(bartlett, root.T, lower=True, check_finite=False).T)

    def log_joint(self) -> float:
        """With Sigma summed out as well as A, so that it does not depend on `root`."""
        s, (n, count), dof = self.s, self.y.shape, self.model.dof
        log_prior = super().log_joint() - log_evidence(s, n)
        log_volume = np.linalg.slogdet(self.posterior_scale())[1]
        log_occam = 2 * np.log(s.factor.diagonal()[: s.used[0]] * self._prior_widths()).sum()
        return float(log_prior - 0.5 * (count * log_occam + (dof + n) * log_volume))
