"""The moves that the parts of `LatentGaussian` bring to a collapsed chain."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.simd import WIDTH
from latentia.likelihoods.clusters import Clusters
from latentia.likelihoods.latent import factors
from latentia.likelihoods.latent.halves import Pooled
from latentia.likelihoods.latent.joint import JointPart
from latentia.likelihoods.latent.joint_step import update_joint
from latentia.likelihoods.latent.lone_step import update_lone
from latentia.likelihoods.latent.ordered import OrderedPart
from latentia.likelihoods.latent.powers import PowerColumns, update_powers
from latentia.likelihoods.latent.row_moves import LatentOffers
from latentia.likelihoods.latent.views import MIN_MASS
from latentia.likelihoods.protocol import SIZE, Block, Floats, Ints, Labels, Rows

MAX_POWER_MOVES = 32  # in a sweep
THRESHOLD_ROUNDS = 2  # in a sweep. Loadings and the latent values of answers follow each other.
# The number of factors changes about once in a hundred rounds of their moves. A round costs the
# cube of the columns for each group of clusters, and a sweep makes as many as this work allows.
FACTOR_WORK, MAX_FACTOR_ROUNDS = 2500, 6
N_LEVELS = 150  # of an annealed move
# The work of annealed moves, over that of the rest of a sweep. Clusters with shapes of their own
# depend little on S, so there plain splits and merges do nearly as well.
EFFORT_IF_ALIKE, EFFORT_IF_UNLIKE = 0.25, 0.05


class LoneMoves:
    """Given the partition: the latent values, and then the powers.

    `rounding` is the layout's. A stream's is 0, as its values stay put within their intervals.
    """

    def __init__(
        self, part: OrderedPart, index: int, b: Block, seen: Rows, rounding: Floats
    ) -> None:
        self.seen, self.first_hyper = seen, b.hyper + part.sides.n_hyper
        self.places = part.places(b)
        self.steps = rounding[b.first : b.first + part.width].astype(np.float64)
        self.learned_powers = np.flatnonzero(part.learns_power)
        self.columns = PowerColumns.of(index, part, b, seen, self.steps)

    def _update_latent(self, rng: Generator, c: Clusters, rows: Rows, labels: Labels) -> None:
        if self.steps.any():
            hyper = c.hyper[self.first_hyper :]
            update_lone(rng, c.tables, hyper, self.seen.x, rows.x, self.steps, labels, self.places)

    def update(self, rng: Generator, c: Clusters, rows: Rows, labels: Labels) -> float:
        self._update_latent(rng, c, rows, labels)
        if not len(moved := self.learned_powers):
            return 0.0
        if len(moved) > MAX_POWER_MOVES:
            moved = rng.permutation(moved)[:MAX_POWER_MOVES]
        return update_powers(rng, c, self.columns, self.seen.x, rows.x, labels, moved)


class JointMoves(LoneMoves):
    """Also the rows' weights and the shared covariance, which follows annealed moves."""

    def __init__(self, part: JointPart, index: int, b: Block, seen: Rows, rounding: Floats) -> None:
        super().__init__(part, index, b, seen, rounding)
        self.part, self.block, d = part, b, part.width
        self.statistics = slice(self.places[2], b.stats + part.n_statistics)
        self.work = N_LEVELS * (d**3 / 8 + 100 * d + 2500) + 100 * len(seen.x)
        self.effort = EFFORT_IF_ALIKE if part.may_be_close else EFFORT_IF_UNLIKE
        # A latent value is free to follow its cluster if its interval has an open end.
        limits = seen.x[:, b.first + part.at_weight + 1 : b.first + part.n_encoded]
        is_open = np.isinf(limits).sum(axis=0) > MIN_MASS * len(limits)
        self.holds_rows = bool(is_open.any() and self.steps.any())
        self._factors = part.factors_in(np.zeros(part.n_hyper), 0)
        self._owner: Floats | None = None  # the vector that `_factors` views

    def _factors_in(self, hyper: Floats, n_clusters: int) -> factors.Factors:
        if hyper is not self._owner or len(self._factors.sizes) != n_clusters // WIDTH + 1:
            self._factors = self.part.factors_in(hyper[self.first_hyper :], n_clusters)
            self._owner = hyper
        return self._factors

    def _update_latent(self, rng: Generator, c: Clusters, rows: Rows, labels: Labels) -> None:
        data = self.seen.x, rows.x, self.steps, labels, self.places
        for _ in range(THRESHOLD_ROUNDS if self.part.has_thresholds else 1):
            update_joint(rng, c.tables, c.hyper[self.first_hyper :], *data, self.part.has_shapes)
            groups, lanes = np.nonzero(c.tables[:, SIZE])
            sizes, stats = c.tables[groups, SIZE, lanes], c.tables[groups, self.statistics, lanes]
            f = self._factors_in(c.hyper, len(sizes))
            affordable = FACTOR_WORK // (len(f.sizes) * self.part.width**3)
            factors.update(rng, f, sizes, stats, min(max(affordable, 1), MAX_FACTOR_ROUNDS))

    def offers(self, c: Clusters) -> LatentOffers:
        return LatentOffers.of(self.part, self.block, c, self.steps)

    def _pooled(self, stats: Floats) -> Pooled:
        return Pooled.of(stats[:, SIZE], stats[:, self.statistics], self.part.width)

    def near_pairs(self, stats: Floats) -> Ints:
        return self._pooled(stats).near_pairs()

    def log_odds_of_halves(
        self,
        rng: Generator,
        stats: Floats,
        rows: Rows,
        members: Ints,
        guess: NDArray[np.bool_] | None,
    ) -> Floats:
        x = rows.x[members, self.places[0] :]
        z, weights = x[:, : self.part.width], x[:, self.part.at_weight]
        return self._pooled(stats).log_odds_of_halves(rng, z, weights, guess)

    def guess(self, hyper: Floats, stats: Floats) -> None:
        if self.part.has_thresholds:  # their noise is fixed, and their latent values follow S
            return
        f = self._factors_in(hyper, len(stats))
        noise, loadings = self._pooled(stats).principal_factors(len(f.loadings))
        f.noise[:], f.n_used[0], f.loadings[:] = noise.clip(2 * factors.MIN_NOISE), len(loadings), 0
        f.loadings[: len(loadings)] = loadings

    def anneal(self, rng: Generator, hyper: Floats, before: Floats, after: Floats) -> float:
        is_same = (before[:, None] == after).all(axis=2)
        stays, is_new = is_same.any(axis=1), ~is_same.any(axis=0)
        every = np.vstack([before, after[is_new]])
        f = self._factors_in(hyper, len(every))
        changes = np.zeros(f.shares.shape)
        changes.flat[1 : 1 + len(every)] = np.append(stays - 1.0, np.ones(is_new.sum()))
        sizes, stats = every[:, SIZE].copy(), every[:, self.statistics].copy()
        return factors.anneal(rng, f, sizes, stats, changes, N_LEVELS)
