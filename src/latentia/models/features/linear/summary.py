"""From the draws to one answer, and to the images that a set of values implies."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.inference.halting import out_of_time
from latentia.inference.matching import match_columns
from latentia.inference.sampler import Draw
from latentia.inference.summaries import spaced
from latentia.models.features.correlated.noise import NoiseSummary
from latentia.models.features.linear.predict import Explanation
from latentia.models.features.linear.sampler import values_of
from latentia.models.features.linear.statistics import CONTINUOUS, Matrix, Vector
from latentia.models.features.linear.symmetry import (
    better_turned,
    directions_of,
    edges_of,
    facing_like,
    mostly_at_top,
    turned,
    without_redundant,
)
from latentia.models.features.linear.units import Units, blocks, scaled
from latentia.priors.histories import left_order_columns

MATCHED_DRAWS = (16, 200)  # at least and at most
FEW_DRAWS = 4  # once time is up
STUCK = 4.0  # standard deviations of the log joint
MAX_MATCHED_CELLS = 10**8
AVERAGED_DRAWS = (16, 32)  # as many as there are features, within these limits
AVERAGED_CELLS = 2**21


class Setting(NamedTuple):
    """All that the posterior of A depends on: one draw, or the best answer."""

    values: Matrix  # (rows, features)
    scales: Vector  # (features,): over sigma_a
    hyper: dict[str, float]
    noise: Vector | None = None  # (modelled columns,): over sigma_x
    scale_spread: float = 0.0


class Consensus(NamedTuple):
    values: Matrix  # (rows, features)
    existence: Vector
    membership: Matrix
    scales: Vector


def _scales_of(draw: Draw) -> Vector:
    return draw.structure.get("scales", np.ones(draw.size)).astype(np.float64)


def _spread_of(draw: Draw) -> float:
    return float(draw.structure.get("scale_spread", [0.0])[0])


def _likeness(first: Matrix, second: Matrix) -> Matrix:
    """Tanimoto's overlap of each pair of columns, which for zeros and ones is Jaccard's."""
    both = np.abs(first.T @ second)
    either = np.square(first).sum(axis=0)[:, None] + np.square(second).sum(axis=0) - both
    return both / np.maximum(either, 1e-300)


class Matcher(NamedTuple):
    """Follows features from draw to draw, whichever way each is turned."""

    offset: bool
    n_levels: int

    @property
    def turns(self) -> bool:
        return self.offset or self.n_levels == CONTINUOUS

    def _facing(self, directions: Matrix, values: Matrix) -> Matrix:
        return facing_like(directions, values, self.n_levels) if self.turns else values

    def follow(self, reference: Matrix, draws: Sequence[Draw]) -> Consensus:
        """Means over the draws that have a feature like each column of `reference`."""
        most = np.clip(MAX_MATCHED_CELLS // max(reference.size, 1), *MATCHED_DRAWS)
        chosen = spaced(draws, FEW_DRAWS if out_of_time() else most)
        sums, held = np.zeros((2, *reference.shape[::-1]))
        found, log_scales = np.zeros((2, reference.shape[1]))
        directions, has = directions_of(reference), np.asfortranarray(reference != 0, np.float32)
        for draw in chosen:
            values = self._facing(directions, values_of(draw))
            partner = match_columns(has, values != 0)
            is_found, partner = partner >= 0, partner[partner >= 0]
            for j, other in zip(np.flatnonzero(is_found), partner, strict=True):
                sums[j] += values[:, other]
                held[j] += values[:, other] != 0
            log_scales[is_found] += np.log(_scales_of(draw)[partner])
            found += is_found
        membership = np.divide(held.T, found, out=(reference != 0).astype(float), where=found > 0)
        scales = np.exp(log_scales / np.maximum(found, 1))
        return Consensus(sums.T / np.maximum(held.T, 1), found / len(chosen), membership, scales)

    def vote(self, reference: Matrix, votes: Consensus) -> Matrix:
        # Real features that most rows have can rotate into each other, and their means say little.
        values = reference if self.n_levels == CONTINUOUS else np.round(votes.values)
        return np.where(votes.membership > 0.5, values, 0.0)

    def answer_of(self, chain: Sequence[Draw]) -> Matrix:
        """The features of the chain's best draw that most of its draws have, by majority vote."""
        best = values_of(max(chain, key=lambda draw: draw.log_joint))
        if self.turns and self.n_levels != CONTINUOUS:
            best = turned(best, mostly_at_top(best, self.n_levels), self.n_levels)
        votes = self.follow(best, chain)
        return without_redundant(self.vote(best, votes)[:, votes.existence >= 0.5], self.offset)

    def stability(self, values: Matrix, answers: Sequence[Matrix]) -> Vector:
        """Each feature's best overlap with one of each answer, averaged over the answers."""
        directions = directions_of(values)
        each = [_likeness(values, self._facing(directions, other)) for other in answers]
        return np.mean([overlap.max(axis=1, initial=0.0) for overlap in each], axis=0).clip(max=1.0)

    def consensus(self, chains: Sequence[Sequence[Draw]], answers: Sequence[Matrix]) -> Matrix:
        """The most typical of the chains' answers, and what else most draws have; all draws vote.

        A chain whose log joint is plainly below another's is stuck, and cannot be the typical one.
        """
        traces = [np.array([draw.log_joint for draw in chain]) for chain in chains]
        means, spread = np.array([t.mean() for t in traces]), max(t.std() for t in traces)
        sound = compress(answers, means >= means.max() - STUCK * spread)
        values = max(sound, key=lambda a: (2 * self.stability(a, answers) - 1).sum())
        n_typical, draws = values.shape[1], [draw for chain in chains for draw in chain]
        for other in answers:
            is_new = match_columns(other != 0, self._facing(directions_of(other), values) != 0) < 0
            values = np.hstack([values, other[:, is_new]])
        is_kept = np.arange(values.shape[1]) < n_typical
        if not is_kept.all():
            values = values[:, is_kept | (self.follow(values, draws).existence > 0.5)]
        return without_redundant(self.vote(values, self.follow(values, draws)), self.offset)


class Summariser(NamedTuple):
    X: NDArray[Any]
    units: Units
    sigma_background: float  # in the sampler's units
    modelled: NDArray[np.bool_]  # (columns,)
    matcher: Matcher
    image_shape: tuple[int, ...] | None = None
    shared_noise: NoiseSummary | None = None  # of correlated noise

    def best(
        self, values: Matrix, draws: Sequence[Draw], hyper: dict[str, float]
    ) -> tuple[Setting, Consensus]:
        """These features as they read best, the commonest first, and what the draws say of them."""
        n_levels, noise = self.matcher.n_levels, None
        if self.shared_noise is not None:
            values = self.shared_noise.without_tails(values)
        if "noise" in draws[0].structure:
            each = [draw.structure["noise"] for draw in spaced(draws, MATCHED_DRAWS[1])]
            noise = np.median(each, axis=0)
        scales = self.matcher.follow(values, spaced(draws, MATCHED_DRAWS[0])).scales
        if spread := float(np.median([*map(_spread_of, draws)])):
            # a feature of one row only adds to its noise, and must double it
            added = np.square(values * scales * hyper["sigma_a"] / hyper["sigma_x"]).sum(axis=0)
            is_kept = (np.count_nonzero(values, axis=0) > 1) | (added > 1)
            values, scales = values[:, is_kept], scales[is_kept]
        if self.matcher.turns and values.size:
            images = self.explain([Setting(values, scales, hyper, noise)])[0].images
            values = turned(values, self._turns(values, images), n_levels)
        values = values[:, left_order_columns(values != 0)]
        values = values[:, np.argsort(-np.count_nonzero(values, axis=0), kind="stable")]
        found = self.matcher.follow(values, draws)
        return Setting(values, found.scales, hyper, noise, spread), found

    def _turns(self, values: Matrix, images: Matrix) -> NDArray[np.bool_]:
        """Which features read better when they are turned over."""
        shown = np.vstack([images[0] + self.units.centre / self.units.steps, images[1:]])
        if self.matcher.n_levels != CONTINUOUS:
            shown = edges_of(shown, self.image_shape)
        turns = better_turned(values, shown[1:], shown[0], self.matcher.n_levels)
        if self.shared_noise is None or self.image_shape is None:
            return turns
        return self.shared_noise.turns(values, images[1:], turns)

    def some_settings(self, draws: Sequence[Draw]) -> list[Setting]:
        """The draws that predictions average over: fewer if their images are large."""
        count = 1 + max(draw.size for draw in draws)
        room = 0 if out_of_time() else AVERAGED_CELLS // (count * self.X.shape[1])
        most = np.clip(room, FEW_DRAWS, np.clip(count, *AVERAGED_DRAWS))
        return [
            Setting(
                values_of(d),
                _scales_of(d),
                d.hyperparameters,
                d.structure.get("noise"),
                _spread_of(d),
            )
            for d in spaced(draws, most)
        ]

    def explain(self, settings: Sequence[Setting]) -> list[Explanation]:
        """The posterior of A for each setting, in one pass over X."""
        n, d = self.X.shape
        blanks = [*map(self._blank, settings)]
        for columns in blocks(d, n + max(len(e.images) for e in blanks) ** 2):
            x = scaled(self.X, self.units, columns)
            gaps = np.isnan(x)
            x[gaps] = 0.0
            for setting, e in zip(settings, blanks, strict=True):
                e.images[:, columns], inverses = self._regress(e, setting, x, gaps)
                e.covariance[:] += inverses * e.sigma_x**2 / d
        return blanks

    def _blank(self, setting: Setting) -> Explanation:
        values, hyper, noise = setting.values, setting.hyper, None
        if setting.noise is not None:
            noise = np.ones(len(self.modelled))
            noise[self.modelled] = setting.noise
        (n, k), unit, beta = values.shape, self.units.unit, hyper["beta"]
        return Explanation(
            images=np.zeros((1 + k, self.X.shape[1])),
            covariance=np.zeros((1 + k, 1 + k)),
            rates=(np.count_nonzero(values, axis=0) / (beta + n)).clip(1e-12, 1 - 1e-12),
            new_rate=float(hyper["alpha"] * beta / (beta + n)),
            sigma_x=float(hyper["sigma_x"] / unit),
            sigma_a=float(hyper["sigma_a"] / unit),
            n_levels=self.matcher.n_levels,
            noise=noise,
            scale_spread=setting.scale_spread,
        )

    def _regress(
        self, e: Explanation, setting: Setting, x: Matrix, gaps: NDArray[np.bool_]
    ) -> tuple[Matrix, Matrix]:
        """Ridge regression of each column on its observed rows, and the sum of the inverses."""
        W = np.column_stack([np.full(len(x), float(self.matcher.offset)), setting.values])
        sds = np.append(self.sigma_background, e.sigma_a * setting.scales)
        gram, cross = W.T @ W, W.T @ x
        ridge = np.diag(np.maximum((e.sigma_x / sds) ** 2, 1e-13 * gram.diagonal()))
        inverse = np.linalg.inv(gram + ridge)
        holed = np.flatnonzero(gaps.any(axis=0))
        images, inverses = inverse @ cross, inverse * (x.shape[1] - len(holed))
        if len(holed):
            seen = (~gaps[:, holed].T).astype(np.float64)
            grams = np.stack([seen @ (W * column[:, None]) for column in W.T], axis=1)
            each = np.linalg.inv(grams + ridge)
            images[:, holed] = np.einsum("dkl,ld->kd", each, cross[:, holed])
            inverses += each.sum(axis=0)
        inverses[0, 0] *= self.matcher.offset
        return images, inverses
