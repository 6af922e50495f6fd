"""Many correlated columns, such as embeddings: a few factors, and noise in each column.

The factors' directions are measured once, as the principal components that stand out from the
noise. Clusters differ in their rows' scores on them, which are `LatentGaussian`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.utils.extmath import randomized_svd

from latentia.data import tables
from latentia.data.column_kinds import NUMBER
from latentia.data.schema import Schema
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.latent.joint import MIN_SIGNAL, JointPart
from latentia.likelihoods.latent.views import STANDARD, View, unwarp, view_of_amount, warp
from latentia.likelihoods.protocol import (
    Block,
    Components,
    Dimensions,
    Floats,
    Hyper,
    Ints,
    Likelihood,
    Moves,
    Part,
    Rows,
)

MAX_RANK = 32
ROWS_PER_FACTOR = 5
MAX_MEASURED = 5000  # rows
MIN_NOISE = 0.01  # of a column's variance
SCORE = View(
    np.zeros(0),
    np.array([[0.0, 1.0]] * 2),
    STANDARD,
    0.0,
    False,
    -1e6,
    1e6,
    np.zeros(0),
    1.0,
    False,
)


def _view(cells: Floats) -> View:
    """A power that is fitted to a whole column flattens clusters, so only amounts get one."""
    view = view_of_amount(cells, (False, False))
    return view if cells.min() >= 0 else view._replace(power=1.0)


def _standardised(x: Floats) -> tuple[list[View], Floats, Floats, Floats]:
    """The views, their centres and units, and the rows that are measured, with 0 in the gaps."""
    views = [_view(cells[~np.isnan(cells)]) for cells in x.T]
    v = np.column_stack([view.to_v(cells) for view, cells in zip(views, x.T, strict=True)])
    z = warp(v, np.array([view.power for view in views]))
    centre, unit = np.nanmean(z, axis=0), np.nanstd(z, axis=0)
    unit[unit == 0] = 1.0
    z = np.nan_to_num((z - centre) / unit)[:: 1 + len(z) // MAX_MEASURED]
    return views, centre, unit, z


def _factors(z: Floats, rank: int | None) -> tuple[Floats, Floats]:
    """Each column's noise, and (columns, rank) loadings in units of that noise.

    Singular values of noise alone stay below sqrt(n) + sqrt(d) (Marchenko and Pastur).
    """
    (n, d), noise = z.shape, np.ones(z.shape[1])
    most = min(n, d, rank) if rank else max(1, min(MAX_RANK, n // ROWS_PER_FACTOR, d // 2))
    for last in (False, False, False, True):
        u, s, directions = randomized_svd(z / noise, most, random_state=0)
        q = most if rank else max(1, int((s > 1.05 * (n**0.5 + d**0.5)).sum()))
        if not last:
            rest = z - (u[:, :q] * s[:q]) @ directions[:q] * noise
            variance = (rest**2).sum(axis=0) * d / max((n - q - 1) * (d - q), 1)
            noise = np.sqrt(variance.clip(MIN_NOISE, 1))
    return noise, directions[:q].T * np.maximum(s[:q] / n**0.5, 1e-3)


@dataclass
class LowRankPart(Part):
    """A row is encoded as its scores, as their part has them, and then its standardised columns."""

    views: list[dict[str, Any]]
    centre: Floats
    unit: Floats
    loadings: Floats
    n_measured: int  # the rows from which the loadings come
    may_be_close: bool = True

    fills_gaps = has_shared_factors = is_latent = redraws_rows = True

    @classmethod
    def measured(
        cls, likelihood: Likelihood, typed: TypedColumns, columns: list[int], rank: int | None
    ) -> Self:
        """With `rank` components of these columns, or with those that stand out."""
        views, centre, unit, z = _standardised(typed.numbers(columns))
        noise, loadings = _factors(z, rank)
        stored = [view._replace(quantiles=np.zeros(0))._asdict() for view in views]
        return cls(likelihood, columns, stored, centre, unit * noise, loadings, len(z))

    @cached_property
    def scores(self) -> JointPart:
        q = self.loadings.shape[1]
        views, schema = [SCORE._asdict()] * q, Schema.of(range(q))
        kinds = [NUMBER] * q
        return JointPart(
            self.likelihood, [*range(q)], views, kinds, self.may_be_close, schema=schema
        )

    @cached_property
    def _view(self) -> list[View]:
        return [View(**saved) for saved in self.views]

    @cached_property
    def _powers(self) -> Floats:
        return np.array([view.power for view in self._view])

    def _split(self, x: Floats) -> list[Floats]:
        return np.split(x, [self.scores.n_encoded], axis=1)

    block_shape = property(lambda self: self.scores.block_shape)
    n_statistics = property(lambda self: self.scores.n_statistics)
    n_cached = property(lambda self: self.scores.n_cached)
    n_scratch = property(lambda self: self.scores.n_scratch)
    auxiliary = property(lambda self: self.scores.auxiliary)
    summed_out = property(lambda self: self.scores.summed_out)
    n_wide = property(lambda self: self.scores.n_wide)
    n_encoded = property(lambda self: self.scores.n_encoded + self.width)
    redraw_rows = property(lambda self: self.scores.redraw_rows)
    has_shapes = property(lambda self: self.scores.has_shapes)

    def shapes_differ(self, draws: Floats) -> bool:
        return self.scores.shapes_differ(draws)

    def kept_apart(self) -> Self:
        return replace(self, may_be_close=False)

    def moves(self, index: int, b: Block, seen: Rows, rounding: Floats) -> Moves:
        return self.scores.moves(index, b, seen, rounding)

    def latent_scores(self, x: Floats) -> Floats:
        return self.scores.latent_scores(x)

    def _dimensions_of(self, covariance: Floats) -> Dimensions:
        """The directions in which scores vary by more than noise alone would seem to."""
        lengths = np.linalg.norm(self.loadings, axis=0)
        variances, directions = np.linalg.eigh(covariance * np.outer(lengths, lengths))
        axes = self.loadings / lengths @ directions * np.sqrt((variances - 1).clip(0))
        chance = (1 + np.sqrt(self.width / self.n_measured)) ** 2
        unique = 1 / (1 + (axes**2).sum(axis=1))
        count = int((variances > chance + MIN_SIGNAL).sum())
        return Dimensions(axes * np.sqrt(unique)[:, None], unique, count)

    def dimensions(self, c: Components, kinds: Ints) -> Dimensions:
        return self._dimensions_of(self.scores.covariance_within(c, kinds)[0])

    def latent_columns(self, hyper: Floats, x: Floats) -> Floats:
        return self._split(x)[1]

    def _least_squares(self, z: Floats) -> Floats:
        """Scores from each row's seen cells. With under two for each factor, they are gaps."""
        w, seen = self.loadings, ~np.isnan(z)
        pull = np.einsum("ij,jk->ik", np.nan_to_num(z), w)  # BLAS would round by the batch
        scores = pull / (w**2).sum(axis=0)
        for i in np.flatnonzero(~seen.all(axis=1)):
            near = w[seen[i]]
            is_known = len(near) >= 2 * w.shape[1]
            scores[i] = (
                np.linalg.lstsq(near.T @ near, pull[i], rcond=None)[0] if is_known else np.nan
            )
        return scores

    def encode(self, table: tables.Table) -> Floats:
        x = tables.numbers(table, self.columns)
        with np.errstate(over="ignore"):
            v = np.column_stack(
                [view.to_v(cells) for view, cells in zip(self._view, x.T, strict=True)]
            )
            z = (warp(v, self._powers) - self.centre) / self.unit
        far = np.abs(z) > 1e40
        tables.refuse_cells(table, self.columns, x, far, "that is too far from the fitted data")
        return np.hstack([self.scores.encode(pd.DataFrame(self._least_squares(z))), z])

    def _values(self, z: Floats) -> Floats:
        v = unwarp(self.centre + self.unit * z, self._powers)
        return np.column_stack(
            [view.from_v(cells) for view, cells in zip(self._view, v.T, strict=True)]
        )

    def _columns(self, y: Floats) -> list[Any]:
        return [
            cells.round() if view.is_whole else cells
            for view, cells in zip(self._view, y.T, strict=True)
        ]

    def decode(self, x: Floats) -> list[Any]:
        return self._columns(self._values(self._split(x)[1]))

    def estimates(self, mean: Floats, variance: Floats) -> tuple[list[Any], Floats]:
        return self._columns(mean), np.sqrt(variance)

    def profile(self, x: Floats, members: Any) -> tuple[Floats, Floats, Floats]:
        return super().profile(self._values(self._split(x)[1]), members)

    def log_base(self, x: Floats) -> Floats:
        """What the scores leave is standard normal, in the directions that they do not span."""
        (encoded, z), w = self._split(x), self.loadings
        scores, seen = np.column_stack(self.scores.decode(encoded)), ~np.isnan(z)
        v = unwarp(self.centre + self.unit * z, self._powers)
        slopes = np.column_stack(
            [view.log_slope(c) for view, c in zip(self._view, v.T, strict=True)]
        )
        slopes += np.where(v < 0, self._powers - 2, self._powers) * v - np.log(self.unit)
        result = np.nansum(slopes, axis=1) + self.scores.log_base(encoded)
        for i, pattern in _by_pattern(seen):
            rest, near = z[np.ix_(i, pattern)], w[pattern]
            if np.isnan(scores[i[0], 0]):  # too few cells to tell the cluster
                covariance = near @ near.T + np.eye(len(near))
                squares, free = (np.linalg.solve(covariance, rest.T).T * rest).sum(1), len(near)
            else:
                covariance, free = near.T @ near, len(near) - w.shape[1]
                squares = ((rest - scores[i] @ near.T) ** 2).sum(axis=1)
            result[i] -= (squares + free * np.log(2 * np.pi) + np.linalg.slogdet(covariance)[1]) / 2
        return result

    def warped(self, hyper: Floats, x: Floats) -> tuple[Floats, Floats]:
        encoded, z = self._split(x)
        encoded, log_slope = self.scores.warped(hyper, encoded)
        return np.hstack([encoded, z]), log_slope

    def log_latent_base(self, hyper: Floats, seen: Floats, x: Floats) -> float:
        return 0.0  # no term changes

    def hyperparameters(self) -> list[Hyper]:
        return self.scores.hyperparameters()

    def named(self, hyper: Floats) -> dict[str, Any]:
        shared = self._dimensions_of(self.scores.shared_covariance(hyper))
        named = self.scores.named(hyper) | {"dimensions": shared.n_reported}
        return {name: value for name, value in named.items() if name != "power"}

    def update_special(self, rng: Generator, c: Components) -> None:
        self.scores.update_special(rng, c)

    def log_special_prior(self, hyper: Floats) -> float:
        return self.scores.log_special_prior(hyper)

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        return self.scores.draw_natural(rng, c)

    def _towards_seen(self, guess: Floats, z: Floats, is_unknown: Any) -> Floats:
        """Rows too sparse to have scores follow their cells, by the whole table's regression."""
        for i, pattern in _by_pattern(~np.isnan(z) & is_unknown[:, None]):
            near, miss = self.loadings[pattern], (z - guess)[np.ix_(i, pattern)]
            guess[i] += (
                miss @ np.linalg.solve(near @ near.T + np.eye(len(near)), near) @ self.loadings.T
            )
        return guess

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        """By three-point quadrature, with a row's unknown scores taken as uncorrelated."""
        (encoded, z), w = self._split(x), self.loadings
        mean, variance = self.scores.moments(c, encoded, k)
        known = np.column_stack(self.scores.decode(encoded))
        centre = np.where(np.isnan(known), mean, known) @ w.T
        centre = self._towards_seen(centre, z, np.isnan(known[:, 0]))
        reach = np.sqrt(3 * (1 + variance @ (w**2).T))
        y = np.array([self._values(centre + side * reach) for side in (-1, 0, 1)])
        mean = np.average(y, axis=0, weights=[1, 4, 1])
        return mean, np.average((y - mean) ** 2, axis=0, weights=[1, 4, 1])

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        encoded, z = self._split(x)
        drawn = np.where(np.isnan(encoded), self.scores.complete(rng, c, encoded, k), encoded)
        noise = rng.standard_normal(z.shape)
        directions = self.loadings / np.linalg.norm(self.loadings, axis=0)
        noise -= noise @ directions @ directions.T
        guess = np.column_stack(self.scores.decode(drawn)) @ self.loadings.T + noise
        return np.hstack([drawn, self._towards_seen(guess, z, np.isnan(encoded[:, 0]))])


def _by_pattern(seen: Any) -> list[tuple[Ints, Ints]]:
    """Rows that have the same cells, and those cells."""
    alike: dict[bytes, list[int]] = {}
    for i, key in enumerate(np.packbits(seen, axis=1)):
        alike.setdefault(key.tobytes(), []).append(i)
    return [(np.array(rows), np.flatnonzero(seen[rows[0]])) for rows in alike.values()]
