"""Ordered columns that stand alone: they have no covariance with the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from latentia.likelihoods.conjugate.reals import (
    FIRST_VARIANCE,
    KAPPA,
    SPARE_DOF,
    draw_column_natural,
    t_variance,
)
from latentia.likelihoods.latent.factors import MIN_NOISE
from latentia.likelihoods.latent.kernels import VARIANCES
from latentia.likelihoods.latent.ordered import FAR_KAPPA, OrderedPart
from latentia.likelihoods.protocol import (
    EXPONENTIAL,
    SWITCH,
    Components,
    Floats,
    Hyper,
    Ints,
    fixed_or_log_normal,
)

MEAN_VARIANCE = 0.5  # of a column within a cluster, under its exponential prior


@dataclass
class LonePart(OrderedPart):
    """Columns that are independent within a cluster. An irrelevant one is standard normal."""

    @property
    def n_statistics(self) -> int:
        return self.sides.n_statistics + 3 * self.width

    def _latent_hyperparameters(self) -> list[Hyper]:
        columns, most = range(self.width), FAR_KAPPA / self.width
        return [
            fixed_or_log_normal(None, most / 2, 2.0, ceiling=most),
            fixed_or_log_normal(None, 3.0, 1.0, floor=1.0),
            *(
                Hyper(FIRST_VARIANCE, EXPONENTIAL, MEAN_VARIANCE, floor=MIN_NOISE, column=j)
                for j in columns
            ),
            *(Hyper(1.0, SWITCH, column=j) for j in columns),
        ]

    def _is_relevant(self, c: Components) -> Floats:
        return c.hyper[VARIANCES + self.width :][: self.width]

    def named(self, hyper: Floats) -> dict[str, Any]:
        latent = hyper[self.sides.n_hyper :]
        return {"kappa": latent[KAPPA], "dof": latent[SPARE_DOF]} | super().named(hyper)

    def relevance(self, c: Components) -> Floats:
        by_bounds = np.pad(self.sides.relevant(c.hyper), (0, self.width - self.sides.n))
        return np.maximum(self._is_relevant(self._latent(c)), by_bounds)

    def _posterior(self, c: Components) -> tuple[Floats, ...]:
        """Posterior mean, kappa, dof and scale, each (clusters, columns).

        Irrelevant columns are fixed at N(0, 1).
        """
        n, sums, squares = c.stats[:, ::3], c.stats[:, 1::3], c.stats[:, 2::3]
        kappa, dof, variances = (
            c.hyper[KAPPA],
            c.hyper[SPARE_DOF],
            c.hyper[VARIANCES:][: self.width],
        )
        scale = dof * variances + np.maximum(squares - sums**2 / (n + kappa), 0)
        pairs = zip(
            (sums / (n + kappa), n + kappa, n + dof, scale), (0, 1e15, 1e15, 1e15), strict=True
        )
        return tuple(np.where(self._is_relevant(c), value, sure) for value, sure in pairs)

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        mean, kappa, dof, scale = self._posterior(self._latent(c))
        variance = scale / np.maximum(rng.chisquare(dof), 1e-200)
        eta, constant = draw_column_natural(rng, mean, kappa, variance)
        return np.hstack([self.sides.draw_natural(rng, c), eta]), constant

    def _latent_moments(self, c: Components, z: Floats, k: Ints) -> tuple[Floats, Floats]:
        mean, kappa, dof, scale = self._posterior(c)
        return mean[k], t_variance(scale * (1 + 1 / kappa) / dof, dof)[k]

    def _draw_latent(self, rng: Generator, c: Components, z: Floats, k: Ints) -> Floats:
        mean, kappa, dof, scale = self._posterior(c)
        return mean[k] + np.sqrt(scale * (1 + 1 / kappa) / dof)[k] * rng.standard_t(dof[k])
