"""Ordered columns that vary together within a cluster, along dimensions that clusters share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

from latentia.compute.simd import WIDTH, aligned_zeros
from latentia.likelihoods.conjugate.gaussian import Conditional, Posterior, packed_pairs, unpack
from latentia.likelihoods.conjugate.reals import (
    KAPPA,
    MEAN,
    SPARE_DOF,
)
from latentia.likelihoods.latent import cluster_draws, factors
from latentia.likelihoods.latent.intervals import score_intervals
from latentia.likelihoods.latent.kernels import (
    LOG_SIZES,
    LOG_WEIGHT_PRIORS,
    LOG_WEIGHTS,
    TAILS,
    WEIGHTS,
)
from latentia.likelihoods.latent.ordered import FAR_KAPPA, OrderedPart
from latentia.likelihoods.latent.row_draws import redraw_joint_rows
from latentia.likelihoods.protocol import (
    SPECIAL,
    Block,
    Components,
    Dimensions,
    Drawn,
    Floats,
    Hyper,
    Ints,
    Labels,
    Moves,
    Rows,
    fixed_or_log_normal,
    to_filled_simd_tables,
)

# Kappa's ceiling, where clusters have one shape. With few columns to differ in, it falls.
CLOSE_KAPPA, FEW_COLUMNS = 0.5, 4
# Its range if all columns are yes/no. They would hide closer clusters, which the posterior would
# then hold on no evidence; and farther ones answer no more surely.
YES_NO_KAPPAS = (0.06, 0.1)
# The log-normal of dof - d + 1: its median over d + 2, and its spread. See `kept_apart`.
OPEN_DOF, UNLIKE_DOF = (10.0, 2.5), (2.0, 1.0)
ALIKE_DOF = 2.0  # times its prior's median: beyond it, the data speak for one shape
MIN_SIGNAL = 0.5  # of a reported dimension, over the variance that a column shares with no other
YES_NO_NOISE = 0.5  # a threshold leaves the scale of its latent value free, so this fixes it
WIDE = 9  # columns. With fewer, a covariance costs little and the chain's splits suffice.
FIRST_SHARED, FIRST_CLUSTERS = 0.05, 30


def _dimensions_of(covariance: Floats, min_signal: float) -> Dimensions:
    """They are counted from the covariance, as a factor of one column is only more noise.

    Scaled by what no other column explains, it has at most one eigenvalue above 1 for each real
    factor (Guttman 1954).
    """
    unique = 1 / np.diag(np.linalg.inv(covariance))
    variances, directions = np.linalg.eigh(covariance / np.sqrt(np.outer(unique, unique)))
    unique, signals = unique / np.diag(covariance), (variances - 1).clip(0)
    loadings = np.sqrt(np.outer(unique, signals)) * directions
    return Dimensions(loadings[:, signals > 0], unique, int((signals > min_signal).sum()))


@dataclass
class JointPart(OrderedPart):
    """Covariances are InverseWishart(dof, dof S), where S = Lambda Lambda' + Psi.

    After the hyperparameters that `kernels` reads come the tail, and the state of `factors`.
    """

    may_be_close: bool = True  # whether the prior lets clusters lie close: see `kept_apart`

    fills_gaps = has_shared_factors = redraws_rows = True

    @property
    def _n_moments(self) -> int:
        return self.width * (self.width + 3) // 2

    @cached_property
    def has_scale(self) -> NDArray[np.bool_]:
        """For each column, whether it has over two values, and so says how far they spread."""
        return np.array([len(view.levels) != 2 for view in self.view])

    @property
    def has_shapes(self) -> bool:
        """Whether clusters may differ in covariance, and rows have heavy tails."""
        return bool(self.has_scale.any())

    @property
    def has_thresholds(self) -> bool:
        return not self.has_scale.all()

    @cached_property
    def finest_first(self) -> Ints:
        """The columns: exact ones, then rounded amounts, then ratings from the longest down."""
        levels = [len(view.levels) or np.inf for view in self.view]
        return np.lexsort((np.negative(levels), self.rounding[: self.width] > 0))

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

    def _kappa_prior(self) -> Hyper:
        if self.may_be_close and not self.has_shapes:
            least, most = YES_NO_KAPPAS
            return fixed_or_log_normal(None, (least * most) ** 0.5, 2.0, floor=least, ceiling=most)
        d = self.width
        most = CLOSE_KAPPA * min(1, d / FEW_COLUMNS) if self.may_be_close else FAR_KAPPA / d
        return fixed_or_log_normal(None, most / 2, 2.0, ceiling=most)

    def _latent_hyperparameters(self) -> list[Hyper]:
        d = self.width
        # Chains widen a narrow S, but a wide one hides tight clusters, which lie k^(-1/d) apart.
        noise = np.where(self.has_scale, FIRST_SHARED * FIRST_CLUSTERS ** (-2 / d), YES_NO_NOISE)
        spare_dof = d + 2.0 if self.has_shapes else factors.MAX_SPARE_DOF
        shared = [
            *np.zeros(d),  # the prior's mean
            *np.diag(noise)[packed_pairs(d)],
            *LOG_WEIGHT_PRIORS[-1],
            np.log(noise).sum(),
            TAILS[-1],
            0.0,  # the count of factors
            *noise,
            *np.zeros(d * factors.most_factors(d)),
        ]
        return [
            self._kappa_prior(),
            Hyper(spare_dof, SPECIAL),
            Hyper(1.0),
            *(Hyper(value, SPECIAL) for value in shared),
        ]

    def shapes_differ(self, draws: Floats) -> bool:
        log_dof = np.log(draws[:, self.sides.n_hyper + SPARE_DOF]).mean()
        return bool(log_dof < np.log(ALIKE_DOF * self.dof_prior.median))

    def kept_apart(self) -> Self:
        """Where shapes differ, close clusters would only patch the misfit of a normal."""
        return replace(self, may_be_close=not self.has_shapes)

    @cached_property
    def dof_prior(self) -> factors.DofPrior:
        times, spread = OPEN_DOF if self.may_be_close else UNLIKE_DOF
        return factors.DofPrior(times * (self.width + 2), spread)

    def moves(self, index: int, b: Block, seen: Rows, rounding: Floats) -> Moves:
        from latentia.likelihoods.latent.moves import JointMoves  # see `OrderedPart.moves`

        return JointMoves(self, index, b, seen, rounding)

    @property
    def factor_state(self) -> slice:
        """Where the count of factors, the noise and the loadings lie among the hyperparameters."""
        first = self.sides.n_hyper + self._at_tail + 1
        return slice(first, first + 1 + self.width * (1 + factors.most_factors(self.width)))

    def factors_in(self, latent_hyper: Floats, n_clusters: int) -> factors.Factors:
        """Views of the factors' state in this vector, with working memory for so many clusters."""
        learned = self.has_scale, self.has_shapes, self.may_be_close, self.dof_prior
        return factors.Factors.of(latent_hyper, self._at_tail + 1, *learned, n_clusters)

    def shared_covariance(self, hyper: Floats) -> Floats:
        return unpack(hyper[self.sides.n_hyper + MEAN + self.width :], self.width)

    def _noise(self, hyper: Floats) -> Floats:
        return hyper[self.factor_state][1 : 1 + self.width]

    def covariance_within(self, c: Components, kinds: Ints) -> tuple[Floats, float]:
        """The kinds' pooled covariance, and how far it follows their rows, and not S.

        A kind of several clusters also varies by the distances between them.
        """
        d, sizes, stats = self.width, c.sizes, self._latent(c).stats
        dof = c.hyper[self.sides.n_hyper + SPARE_DOF] + d - 1
        means = stats[:, :d] / stats[:, self._n_moments, None]
        shares, of_row = sizes / sizes.sum(), 1 / (dof + sizes)
        scatter = unpack(shares * of_row @ stats[:, d : self._n_moments], d)
        scatter -= (shares * of_row * stats[:, :d].T) @ means
        alike = (kinds[:, None] == kinds) * sizes
        gaps = means - alike @ means / alike.sum(axis=1, keepdims=True)
        shrunk = dof * (shares @ of_row) * self.shared_covariance(c.hyper) + scatter
        return shrunk + (shares * gaps.T) @ gaps, float(shares @ (sizes * of_row))

    def dimensions(self, c: Components, kinds: Ints) -> Dimensions:
        covariance, follows_rows = self.covariance_within(c, kinds)
        # Noise alone seems to have factors of this size (Marchenko and Pastur 1967).
        chance = (1 + np.sqrt(self.width / c.sizes.sum())) ** 2 - 1
        return _dimensions_of(covariance, MIN_SIGNAL + follows_rows * chance)

    def latent_columns(self, hyper: Floats, x: Floats) -> Floats:
        return self.warped(hyper, x)[0][:, : self.width]

    def named(self, hyper: Floats) -> dict[str, Any]:
        latent = hyper[self.sides.n_hyper :]
        n_shared = _dimensions_of(self.shared_covariance(hyper), MIN_SIGNAL).n_reported
        named = {"kappa": latent[KAPPA], "dof": latent[SPARE_DOF] + self.width - 1}
        named |= {"tail": latent[self._at_tail], "dimensions": n_shared}
        return named | super().named(hyper)

    def _posterior(self, c: Components) -> Posterior:
        return Posterior.of(self.width, c, c.stats[:, self._n_moments])

    def set_tail(self, latent_hyper: Floats, place: int) -> None:
        at = self._at_tail
        latent_hyper[at], latent_hyper[at - 1 - WIDTH : at - 1] = (
            TAILS[place],
            LOG_WEIGHT_PRIORS[place],
        )

    @property
    def n_wide(self) -> int:
        return self.width if self.width >= WIDE else 0

    def _draw_clusters(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        """`cluster_draws.draw_clusters`'s result, and its working memory."""
        eta, d = np.empty((len(c.sizes), self._n_moments + 2)), self.width
        work, (sizes, stats) = np.empty((2 * d + 2, d)), map(np.ascontiguousarray, c[:2])
        cluster_draws.draw_clusters(rng, sizes, stats, c.hyper, eta, work)
        return eta, work

    def update_special(self, rng: Generator, c: Components) -> None:
        """Gibbs steps for the tail and the prior's mean, and then the moves of S."""
        c = self._latent(c)
        if self.has_shapes:
            fits = LOG_WEIGHT_PRIORS @ c.stats[:, -WIDTH:].sum(axis=0)
            self.set_tail(c.hyper, int((fits + rng.gumbel(size=len(TAILS))).argmax()))
        eta, work = self._draw_clusters(rng, c)
        cluster_draws.draw_prior_mean(rng, eta.sum(axis=0), c.hyper, work)
        factors.update(rng, self.factors_in(c.hyper, len(c.sizes)), c.sizes, c.stats)

    def log_special_prior(self, hyper: Floats) -> float:
        """It leaves out the loadings, whose densities in different numbers cannot be compared."""
        latent, d = hyper[self.sides.n_hyper :], self.width
        result = (
            factors.log_dof_prior(latent[SPARE_DOF], *self.dof_prior)
            - (latent[MEAN:][:d] ** 2).sum() / 2
        )
        result += sum(factors.log_noise_prior(x, self.may_be_close) for x in self._noise(hyper))
        return result + super().log_special_prior(hyper)

    @property
    def has_log_probabilities(self) -> bool:
        return self.has_limits

    def _predictive_tables(self, c: Components) -> Floats:
        """Each cluster's Student t for a new row, as `score_intervals` takes it.

        The row's weight is taken for one more scale of a t, whose variability adds to the others.
        """
        mean, kappa, spare_dof, root = self._posterior(c)
        inverse, size = np.linalg.inv(root), 1 + 1 / kappa
        a, b = packed_pairs(self.width)
        scale = (inverse.swapaxes(1, 2) @ inverse)[:, a, b]
        dof = 1 / (1 / spare_dof + 1 / (c.hyper[self._at_tail] * size**2))
        each = np.column_stack([mean, scale * (size / spare_dof)[:, None], dof])
        return to_filled_simd_tables(each)

    def _score_intervals(self, c: Components, z: Floats, chosen: Ints) -> tuple[Floats, Floats]:
        d, clusters = self.width, self._predictive_tables(c)
        limits = np.split(z[:, self.at_weight + 1 :], 2, axis=1)
        lower, upper = (np.where(np.isnan(limit), z[:, :d], limit) for limit in limits)
        scores, moments = np.empty((len(z), len(clusters), WIDTH)), np.empty((2, len(chosen), d))
        work = aligned_zeros(self._n_moments + d)
        score_intervals(clusters, lower, upper, chosen, work, scores, moments)
        return scores.reshape(len(z), len(clusters) * WIDTH)[:, : len(c.sizes)], moments

    def log_probabilities(self, c: Components, x: Floats) -> Floats:
        z = self.warped(c.hyper, x)[0]
        scores = self._score_intervals(self._latent(c), z, np.zeros(0, np.int64))[0]
        log_shares = np.log(np.vstack([self.sides.means(c).T, np.ones(len(c.sizes))]))
        sides = np.nan_to_num(x[:, self.width : self.at_weight], nan=-1).astype(np.int64)
        return scores + log_shares[sides].sum(axis=1) + self._log_warp_slopes(c.hyper, x)[:, None]

    def log_exact_base(self, x: Floats) -> Floats:
        """An interval's probability is spread over its width, to compare with a density.

        A censored value has no width. Like a point mass, it keeps its probability.
        """
        result = np.zeros(len(x))
        for view, v in zip(self.view, x.T, strict=False):
            if view.step:
                low, high = view.to_v(np.array([view.low, view.high]))
                term = np.where((v <= low) | (v >= high), 0.0, -np.log(view.step))
            else:
                term = view.log_slope(v)
            result += np.where(np.isnan(v), 0.0, term)
        return result

    def _log_weight_prior(self, c: Components) -> Floats:
        return c.hyper[MEAN + self._n_moments :][:WIDTH]

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        latent, d = self._latent(c), self.width
        eta = self._draw_clusters(rng, latent)[0]
        each = 0 * eta[:, :1] + self._log_weight_prior(latent) + d * LOG_WEIGHTS / 2
        constant = eta[:, -1] - d * np.log(2) / 2
        return np.hstack([self.sides.draw_natural(rng, c), eta[:, :-1], each]), constant

    def redraw_rows(
        self,
        rng: Generator,
        b: Block,
        drawn: Drawn,
        seen: Rows,
        rows: Rows,
        labels: Labels,
        tables: Floats,
    ) -> None:
        redraw_joint_rows(rng, drawn, seen, rows, labels, self.places(b), self.width, tables)

    def _log_odds_of_weights(self, c: Components, t: Conditional) -> Floats:
        size, n_seen = 1 / WEIGHTS + t.per_kappa, self.width - t.mean.shape[1]
        fit = n_seen * np.log(size) + t.dof * np.log1p(t.distance / size)
        return self._log_weight_prior(c) - fit / 2

    def _latent_moments(self, c: Components, z: Floats, k: Ints) -> tuple[Floats, Floats]:
        if self.has_limits:
            means, variances = self._score_intervals(c, z, k.astype(np.int64))[1]
            return means, variances
        z = z[:, : self.width]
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
