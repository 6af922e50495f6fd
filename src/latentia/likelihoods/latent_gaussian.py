"""Amounts, counts and ratings, as monotone views of a latent Gaussian with heavy tails."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax, softmax

from latentia.compute.simd import WIDTH
from latentia.core.memory import require_memory
from latentia.data import tables
from latentia.likelihoods import evidence, shared_covariance
from latentia.likelihoods.gaussian import Conditional, Posterior, packed_pairs
from latentia.likelihoods.latent_kernels import LOG_SIZES, LOG_WEIGHTS, VARIANCES, WEIGHTS
from latentia.likelihoods.ordered import OrderedPart
from latentia.likelihoods.protocol import (
    EXPONENTIAL,
    OWN,
    SWITCH,
    Components,
    Floats,
    Hyper,
    Ints,
    Likelihood,
    Part,
    fixed_or_log_normal,
)
from latentia.likelihoods.reals import (
    FIRST_VARIANCE,
    KAPPA,
    MEAN,
    SPARE_DOF,
    draw_column_natural,
    t_variance,
)
from latentia.likelihoods.shared_covariance import (
    DOF_SPREAD,
    MEAN_VARIANCE,
    MIN_PIVOT,
    MIN_SPARE_DOF,
)

MAX_KAPPA = 0.12  # over the columns. Beyond it, clusters that hardly differ could patch any misfit
FIRST_SHARED, FIRST_CLUSTERS = 0.05, 30
TAILS = np.geomspace(2.0, 40.0, 64)  # the degrees of freedom that the weights can have, all alike
LOG_WEIGHT_PRIORS = log_softmax(TAILS[:, None] / 2 * (LOG_WEIGHTS - WEIGHTS), axis=1)


@dataclass(frozen=True, repr=False, eq=False)
class LatentGaussian(Likelihood):
    """Ordered columns of any shape: skewed, bounded, with exact zeros, counted or rated."""

    def _bind(self, table: tables.Table, columns: list[int]) -> list[Part]:
        joint, lone = evidence.ordered_columns(table, columns)
        size = 1200.0 * WIDTH * len(joint) ** 2
        require_memory(size, f"a full covariance of {len(joint):,} columns")
        parts: list[Part] = []
        for kind, found in ((JointPart, joint), (LonePart, lone)):
            if found := sorted(found, key=lambda column: not len(column.view.sides)):
                places, views, in_words = zip(*found, strict=True)
                parts.append(kind(self, [*places], [v._asdict() for v in views], [*in_words]))
        return parts


def _kappa(n_columns: int) -> Hyper:
    most = MAX_KAPPA / n_columns
    return fixed_or_log_normal(None, most / 2, 2.0, ceiling=most)


@dataclass
class JointPart(OrderedPart):
    """Covariances are InverseWishart(dof, dof S), and S is Wishart(d + 1) with the mean I/2."""

    fills_gaps = True

    @property
    def _n_moments(self) -> int:
        return self.width * (self.width + 3) // 2

    @cached_property
    def _diagonal(self) -> Ints:
        return np.flatnonzero(np.equal(*packed_pairs(self.width)))

    @property
    def _at_tail(self) -> int:
        return MEAN + self._n_moments + WIDTH + 1

    @property
    def n_statistics(self) -> int:
        return self.sides.n_statistics + self._n_moments + 1 + WIDTH

    @property
    def n_cached(self) -> int:
        return self._n_moments + LOG_SIZES + WIDTH

    @property
    def n_scratch(self) -> int:
        return 2 * (self.width + 2) ** 2

    @property
    def auxiliary(self) -> slice:
        return slice(self.at_weight, self.at_weight + 1)

    @property
    def summed_out(self) -> slice:
        return slice(self.width)

    def _latent_hyperparameters(self) -> list[Hyper]:
        d, (a, b) = self.width, packed_pairs(self.width)
        # Chains widen a narrow S, but a wide one hides tight clusters, which lie k^(-1/d) apart.
        first = FIRST_SHARED * FIRST_CLUSTERS ** (-2 / d)
        return [
            _kappa(d),
            fixed_or_log_normal(None, d + 2.0, DOF_SPREAD, floor=MIN_SPARE_DOF),
            Hyper(1.0),
            *[Hyper(0.0, OWN)] * d,
            *(Hyper(first * on, OWN) for on in a == b),
            *(Hyper(p, OWN) for p in LOG_WEIGHT_PRIORS[-1]),
            Hyper(d * np.log(first), OWN),  # log|S|
            Hyper(TAILS[-1], OWN),
        ]

    def named(self, hyper: Floats) -> dict[str, Any]:
        own, d = hyper[self.sides.n_hyper :], self.width
        named = {"kappa": own[KAPPA], "dof": own[SPARE_DOF] + d - 1, "tail": own[self._at_tail]}
        return named | super().named(hyper)

    def _posterior(self, c: Components) -> Posterior:
        return Posterior.of(self.width, c, c.stats[:, self._n_moments])

    def set_tail(self, latent_hyper: Floats, place: int) -> None:
        at = self._at_tail
        latent_hyper[at], latent_hyper[at - 1 - WIDTH : at - 1] = (
            TAILS[place],
            LOG_WEIGHT_PRIORS[place],
        )

    def set_shared(self, hyper: Floats, spare_dof: float, shared: Floats) -> None:
        own, d = hyper[self.sides.n_hyper :], self.width
        own[SPARE_DOF], own[MEAN + d : MEAN + self._n_moments] = spare_dof, shared[packed_pairs(d)]
        own[self._at_tail - 1] = np.linalg.slogdet(shared)[1]

    def log_volume_of_shared(self, hyper: Floats, sizes: Floats) -> float:
        """Of S's posterior, less a constant. A cluster tells it as much as dof rows, at most."""
        own, d = hyper[self.sides.n_hyper :], self.width
        dof = own[SPARE_DOF] + d - 1
        rows = d + 1 + (sizes * dof / (sizes + dof)).sum()
        return (d + 1) * (own[self._at_tail - 1] - d * np.log(rows) / 2) / 2

    def _draw_clusters(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        """`shared_covariance.draw_clusters`'s result, and its working memory."""
        eta, d = np.empty((len(c.sizes), self._n_moments + 2)), self.width
        work, (sizes, stats) = np.empty((2 * d + 2, d)), map(np.ascontiguousarray, c[:2])
        shared_covariance.draw_clusters(rng, sizes, stats, c.hyper, eta, work)
        return eta, work

    def update_own(self, rng: Generator, c: Components) -> None:
        """Gibbs steps for the tail, and for the prior's mean and S given drawn clusters."""
        c = self._latent(c)
        fits = LOG_WEIGHT_PRIORS @ c.stats[:, -WIDTH:].sum(axis=0)
        self.set_tail(c.hyper, int((fits + rng.gumbel(size=len(TAILS))).argmax()))
        eta, work = self._draw_clusters(rng, c)
        shared_covariance.update_prior(rng, eta.sum(axis=0), len(eta), c.hyper, work)

    def log_own_prior(self, hyper: Floats) -> float:
        own, d = hyper[self.sides.n_hyper + MEAN :], self.width
        squares = own[:d] @ own[:d] + (d + 1) / MEAN_VARIANCE * own[d + self._diagonal].sum()
        return super().log_own_prior(hyper) - squares / 2

    def for_midpoints(self, c: Components) -> Floats:
        """Latent values can be tied more closely than their intervals' middles are."""
        if not self.has_limits:
            return c.stats
        c = c._replace(stats=c.stats.copy())
        (sizes, stats, hyper), d, (a, b) = self._latent(c), self.width, packed_pairs(self.width)
        used, products = sizes > 0, slice(d, self._n_moments)
        mass, dof = stats[used, self._n_moments, None], sizes[used, None] + hyper[SPARE_DOF]
        mean = stats[used, :d] / mass
        scatter = stats[used, products] - mass * mean[:, a] * mean[:, b]
        prior = (hyper[SPARE_DOF] + d - 1) * hyper[MEAN + d + self._diagonal]
        sd = np.sqrt((scatter[:, self._diagonal].clip(0) + prior) / dof)
        mean, slope, rest = self._midpoint_moments(c.hyper, mean, sd)
        scatter *= slope[:, a] * slope[:, b]
        scatter[:, self._diagonal] += dof * rest
        stats[used, :d] = mass * mean
        stats[used, products] = scatter + mass * mean[:, a] * mean[:, b]
        return c.stats

    def _log_weight_prior(self, c: Components) -> Floats:
        return c.hyper[MEAN + self._n_moments :][:WIDTH]

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        latent, d = self._latent(c), self.width
        eta = self._draw_clusters(rng, latent)[0]
        each = 0 * eta[:, :1] + self._log_weight_prior(latent) + d * LOG_WEIGHTS / 2
        constant = eta[:, -1] - d * np.log(2) / 2
        return np.hstack([self.sides.draw_natural(rng, c), eta[:, :-1], each]), constant

    def _log_odds_of_weights(self, c: Components, t: Conditional) -> Floats:
        size, n_seen = 1 / WEIGHTS + t.per_kappa, self.width - t.mean.shape[1]
        fit = n_seen * np.log(size) + t.dof * np.log1p(t.distance / size)
        return self._log_weight_prior(c) - fit / 2

    def _latent_moments(self, c: Components, z: Floats, k: Ints) -> tuple[Floats, Floats]:
        means, variances = np.zeros(z.shape), np.zeros(z.shape)
        for t in self._posterior(c).conditionals(z, k):
            inflation = softmax(self._log_odds_of_weights(c, t), axis=1) @ (1 / WEIGHTS[:, None])
            means[t.cells], variances[t.cells] = t.mean, t.variance(inflation)
        return means, variances

    def _draw_latent(self, rng: Generator, c: Components, z: Floats, k: Ints) -> Floats:
        drawn = np.zeros(z.shape)
        for t in self._posterior(c).conditionals(z, k):
            log_odds = self._log_odds_of_weights(c, t)
            chosen = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)
            drawn[t.cells] = t.draw(rng, 1 / WEIGHTS[chosen, None])
        return drawn


@dataclass
class LonePart(OrderedPart):
    """Columns that are independent within a cluster. An irrelevant one is standard normal."""

    @property
    def n_statistics(self) -> int:
        return self.sides.n_statistics + 3 * self.width

    def _latent_hyperparameters(self) -> list[Hyper]:
        columns = range(self.width)
        return [
            _kappa(self.width),
            fixed_or_log_normal(None, 3.0, 1.0, floor=1.0),
            *(
                Hyper(FIRST_VARIANCE, EXPONENTIAL, MEAN_VARIANCE, floor=MIN_PIVOT, column=j)
                for j in columns
            ),
            *(Hyper(1.0, SWITCH, column=j) for j in columns),
        ]

    def _is_relevant(self, c: Components) -> Floats:
        return c.hyper[VARIANCES + self.width :][: self.width]

    def named(self, hyper: Floats) -> dict[str, Any]:
        own = hyper[self.sides.n_hyper :]
        return {"kappa": own[KAPPA], "dof": own[SPARE_DOF]} | super().named(hyper)

    def relevance(self, c: Components) -> Floats:
        by_bounds = np.pad(self.sides.relevant(c.hyper), (0, self.width - self.sides.n))
        return np.maximum(self._is_relevant(self._latent(c)), by_bounds)

    def _posterior(self, c: Components) -> tuple[Floats, ...]:
        """The mean, kappa, dof and scale. An irrelevant column's leave no doubt."""
        n, sums, squares = c.stats[:, ::3], c.stats[:, 1::3], c.stats[:, 2::3]
        kappa, dof, variances = (
            c.hyper[KAPPA],
            c.hyper[SPARE_DOF],
            c.hyper[VARIANCES:][: self.width],
        )
        scale = dof * variances + np.maximum(squares - sums**2 / (n + kappa), 0)
        own = zip(
            (sums / (n + kappa), n + kappa, n + dof, scale), (0, 1e15, 1e15, 1e15), strict=True
        )
        return tuple(np.where(self._is_relevant(c), value, sure) for value, sure in own)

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
