"""Amounts, counts and ratings, as monotone views of a latent Gaussian with heavy tails."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax, softmax

from latentia.compute.simd import WIDTH
from latentia.core.memory import require_memory
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.conjugate.gaussian import Conditional, Posterior, packed_pairs
from latentia.likelihoods.conjugate.reals import (
    FIRST_VARIANCE,
    KAPPA,
    MEAN,
    SPARE_DOF,
    draw_column_natural,
    t_variance,
)
from latentia.likelihoods.latent import column_shapes, shared_covariance
from latentia.likelihoods.latent.kernels import LOG_SIZES, LOG_WEIGHTS, VARIANCES, WEIGHTS
from latentia.likelihoods.latent.ordered import OrderedPart
from latentia.likelihoods.latent.shared_covariance import (
    DOF_SPREAD,
    MEAN_VARIANCE,
    MIN_PIVOT,
    MIN_SPARE_DOF,
)
from latentia.likelihoods.protocol import (
    EXPONENTIAL,
    SPECIAL,
    SWITCH,
    Components,
    Floats,
    Hyper,
    Ints,
    Labels,
    Likelihood,
    Part,
    Start,
    fixed_or_log_normal,
)

MAX_KAPPA = 0.12  # over the columns. Beyond it, clusters that hardly differ could patch any misfit
WIDE = 9  # columns. With fewer, a covariance costs little and the chain's splits suffice.
FIRST_SHARED, FIRST_CLUSTERS = 0.05, 30
TAILS = np.geomspace(2.0, 40.0, 64)  # the degrees of freedom that the weights can have, all alike
LOG_WEIGHT_PRIORS = log_softmax(TAILS[:, None] / 2 * (LOG_WEIGHTS - WEIGHTS), axis=1)


@dataclass(frozen=True, repr=False, eq=False)
class LatentGaussian(Likelihood):
    """Ordered columns of any shape: skewed, bounded, with exact zeros, counted or rated."""

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        joint, lone = column_shapes.ordered_columns(typed, columns)
        size = 1200.0 * WIDTH * len(joint) ** 2
        require_memory(size, f"a full covariance of {len(joint):,} columns")
        parts: list[Part] = []
        for part_type, found in ((JointPart, joint), (LonePart, lone)):
            if found := sorted(found, key=lambda column: not len(column.view.sides)):
                places, views, in_words = zip(*found, strict=True)
                parts.append(part_type(self, [*places], [v._asdict() for v in views], [*in_words]))
        return parts


def _pooled_covariance(z: Floats, weights: Floats, labels: Labels) -> Floats:
    members = weights[:, None] * (labels[:, None] == np.arange(labels.max() + 1))
    rest = z - (members.T @ z / members.sum(axis=0)[:, None])[labels]
    return (rest.T * weights) @ rest / len(z) + 1e-4 * np.eye(z.shape[1])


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
            *[Hyper(0.0, SPECIAL)] * d,
            *(Hyper(first * on, SPECIAL) for on in a == b),
            *(Hyper(p, SPECIAL) for p in LOG_WEIGHT_PRIORS[-1]),
            Hyper(d * np.log(first), SPECIAL),  # log|S|
            Hyper(TAILS[-1], SPECIAL),
        ]

    def named(self, hyper: Floats) -> dict[str, Any]:
        latent, d = hyper[self.sides.n_hyper :], self.width
        named = {
            "kappa": latent[KAPPA],
            "dof": latent[SPARE_DOF] + d - 1,
            "tail": latent[self._at_tail],
        }
        return named | super().named(hyper)

    def _posterior(self, c: Components) -> Posterior:
        return Posterior.of(self.width, c, c.stats[:, self._n_moments])

    def set_tail(self, latent_hyper: Floats, place: int) -> None:
        at = self._at_tail
        latent_hyper[at], latent_hyper[at - 1 - WIDTH : at - 1] = (
            TAILS[place],
            LOG_WEIGHT_PRIORS[place],
        )

    def _set_shared(self, hyper: Floats, spare_dof: float, shared: Floats) -> None:
        latent, d = hyper[self.sides.n_hyper :], self.width
        latent[SPARE_DOF], latent[MEAN + d : MEAN + self._n_moments] = (
            spare_dof,
            shared[packed_pairs(d)],
        )
        latent[self._at_tail - 1] = np.linalg.slogdet(shared)[1]

    def _log_volume_of_shared(self, hyper: Floats, sizes: Floats) -> float:
        """Of S's posterior, less a constant. A cluster tells it as much as dof rows, at most."""
        latent, d = hyper[self.sides.n_hyper :], self.width
        dof = latent[SPARE_DOF] + d - 1
        rows = d + 1 + (sizes * dof / (sizes + dof)).sum()
        return (d + 1) * (latent[self._at_tail - 1] - d * np.log(rows) / 2) / 2

    @property
    def n_wide(self) -> int:
        return self.width if self.width >= WIDE else 0

    def gain_of_start(self, x: Floats, present: Start, proposed: Start) -> float:
        """The proposed clusters get their pooled covariance as S, and the best dof."""
        d = self.width
        shared = _pooled_covariance(x[:, :d], x[:, self.at_weight], proposed.labels)

        def log_mass(start: Start) -> float:
            """The log joint, with S taken as a mode and summed out by Laplace's method."""
            return start.log_joint() + self._log_volume_of_shared(start.hyper, start.sizes)

        def with_dof(spare_dof: float) -> float:
            self._set_shared(proposed.hyper, spare_dof, shared)
            return log_mass(proposed)

        # A drawn S lies below its mode by half its number of entries.
        before = log_mass(present) + d * (d + 1) / 4
        return with_dof(max(d * 2.0 ** np.arange(8), key=with_dof)) - before

    def _draw_clusters(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        """`shared_covariance.draw_clusters`'s result, and its working memory."""
        eta, d = np.empty((len(c.sizes), self._n_moments + 2)), self.width
        work, (sizes, stats) = np.empty((2 * d + 2, d)), map(np.ascontiguousarray, c[:2])
        shared_covariance.draw_clusters(rng, sizes, stats, c.hyper, eta, work)
        return eta, work

    def update_special(self, rng: Generator, c: Components) -> None:
        """Gibbs steps for the tail, and for the prior's mean and S given drawn clusters."""
        c = self._latent(c)
        fits = LOG_WEIGHT_PRIORS @ c.stats[:, -WIDTH:].sum(axis=0)
        self.set_tail(c.hyper, int((fits + rng.gumbel(size=len(TAILS))).argmax()))
        eta, work = self._draw_clusters(rng, c)
        shared_covariance.update_prior(rng, eta.sum(axis=0), len(eta), c.hyper, work)

    def log_special_prior(self, hyper: Floats) -> float:
        latent, d = hyper[self.sides.n_hyper + MEAN :], self.width
        squares = (
            latent[:d] @ latent[:d] + (d + 1) / MEAN_VARIANCE * latent[d + self._diagonal].sum()
        )
        return super().log_special_prior(hyper) - squares / 2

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
        latent = hyper[self.sides.n_hyper :]
        return {"kappa": latent[KAPPA], "dof": latent[SPARE_DOF]} | super().named(hyper)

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
