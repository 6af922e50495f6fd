"""From the draws to one answer, and to the images that a set of values implies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.inference.matching import match_columns
from latentia.inference.sampler import Draw
from latentia.inference.summaries import spaced_indices
from latentia.models.features.linear.predict import Explanation
from latentia.models.features.linear.sampler import values_of
from latentia.models.features.linear.statistics import CONTINUOUS, Matrix, Vector
from latentia.models.features.linear.symmetry import (
    better_turned,
    facing_like,
    mostly_at_top,
    turned,
    without_redundant,
)
from latentia.models.features.linear.units import Units, blocks, scaled
from latentia.priors.histories import left_order_columns

MAX_MATCHED_DRAWS = 200
MAX_MATCHED_CELLS = 10**8
MIN_MATCHED_DRAWS = 16
AVERAGED_DRAWS = (4, 16)  # at least and at most
AVERAGED_CELLS = 2**21


class Consensus(NamedTuple):
    values: Matrix  # (rows, features)
    existence: Vector
    membership: Matrix


def _follow(reference: Matrix, draws: Sequence[Draw], n_levels: int, turns: bool) -> Consensus:
    """Means over the draws that have a feature like each column of `reference`."""
    most = np.clip(
        MAX_MATCHED_CELLS // max(reference.size, 1), MIN_MATCHED_DRAWS, MAX_MATCHED_DRAWS
    )
    chosen = spaced_indices(len(draws), int(most))
    sums, held = np.zeros((2, *reference.shape[::-1]))
    found = np.zeros(reference.shape[1])
    for index in chosen:
        values = values_of(draws[index])
        values = facing_like(reference, values, n_levels) if turns else values
        partner = match_columns(reference != 0, values != 0)
        matched = values.T[partner[partner >= 0]]
        sums[partner >= 0] += matched
        held[partner >= 0] += matched != 0
        found += partner >= 0
    membership = np.divide(held.T, found, out=(reference != 0).astype(float), where=found > 0)
    return Consensus(sums.T / np.maximum(held.T, 1), found / len(chosen), membership)


class Summariser(NamedTuple):
    X: NDArray[Any]
    units: Units
    sigma_background: float | None  # in the sampler's units; None if there is no background
    n_levels: int

    @property
    def offset(self) -> bool:
        return self.sigma_background is not None

    @property
    def turns(self) -> bool:
        return self.offset or self.n_levels == CONTINUOUS

    def best_values(
        self, draws: Sequence[Draw], chain: NDArray[np.int64], hyper: dict[str, float]
    ) -> Matrix:
        """The vote of the chain with the highest mean log joint, the commonest feature first."""
        log_joint = np.array([draw.log_joint for draw in draws])
        best = max(np.unique(chain), key=lambda index: log_joint[chain == index].mean())
        values = self._vote([draws[d] for d in np.flatnonzero(chain == best).tolist()])
        if self.turns and values.size:
            images = self.explain([(values, hyper)])[0].images
            background = images[0] + self.units.centre / self.units.steps
            which = better_turned(values, images[1:], background, self.n_levels)
            values = turned(values, which, self.n_levels)
        values = values[:, left_order_columns(values != 0)]
        return values[:, np.argsort(-np.count_nonzero(values, axis=0), kind="stable")]

    def some_settings(self, draws: Sequence[Draw]) -> list[tuple[Matrix, dict[str, float]]]:
        """The draws that predictions average over: fewer if their images are large."""
        cells = (1 + max(draw.size for draw in draws)) * self.X.shape[1]
        chosen = spaced_indices(len(draws), int(np.clip(AVERAGED_CELLS // cells, *AVERAGED_DRAWS)))
        return [(values_of(draws[d]), draws[d].hyperparameters) for d in chosen]

    def _vote(self, chain: Sequence[Draw]) -> Matrix:
        """The features of the chain's best draw that most of its draws have, by majority vote."""
        best = values_of(max(chain, key=lambda draw: draw.log_joint))
        if self.turns and self.n_levels != CONTINUOUS:
            best = turned(best, mostly_at_top(best, self.n_levels), self.n_levels)
        votes = _follow(best, chain, self.n_levels, self.turns)
        # Real features that most rows have can rotate into each other, and their means say little.
        values = best if self.n_levels == CONTINUOUS else np.round(votes.values)
        values = np.where(votes.membership > 0.5, values, 0.0)
        return without_redundant(values[:, votes.existence >= 0.5], self.offset)

    def follow(self, values: Matrix, draws: Sequence[Draw]) -> Consensus:
        return _follow(values, draws, self.n_levels, self.turns)

    def explain(self, settings: Sequence[tuple[Matrix, dict[str, float]]]) -> list[Explanation]:
        """The posterior of A for each pair of values and hyperparameters, in one pass over X."""
        n, d = self.X.shape
        blanks = [self._blank(values, hyper) for values, hyper in settings]
        for columns in blocks(d, n + max(len(e.images) for e in blanks) ** 2):
            x = scaled(self.X, self.units, columns)
            gaps = np.isnan(x)
            x[gaps] = 0.0
            for (values, _), e in zip(settings, blanks, strict=True):
                e.images[:, columns], inverses = self._regress(e, values, x, gaps)
                e.covariance[:] += inverses * e.sigma_x**2 / d
        return blanks

    def _blank(self, values: Matrix, hyper: dict[str, float]) -> Explanation:
        (n, k), unit, beta = values.shape, self.units.unit, hyper["beta"]
        return Explanation(
            images=np.zeros((1 + k, self.X.shape[1])),
            covariance=np.zeros((1 + k, 1 + k)),
            rates=(np.count_nonzero(values, axis=0) / (beta + n)).clip(1e-12, 1 - 1e-12),
            new_rate=float(hyper["alpha"] * beta / (beta + n)),
            sigma_x=float(hyper["sigma_x"] / unit),
            sigma_a=float(hyper["sigma_a"] / unit),
            n_levels=self.n_levels,
        )

    def _regress(
        self, e: Explanation, values: Matrix, x: Matrix, gaps: NDArray[np.bool_]
    ) -> tuple[Matrix, Matrix]:
        """Ridge regression of each column on its observed rows, and the sum of the inverses."""
        W = np.column_stack([np.full(len(x), float(self.offset)), values])
        sds = np.array([self.sigma_background or 1.0] + [e.sigma_a] * values.shape[1])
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
        inverses[0, 0] *= self.offset
        return images, inverses
