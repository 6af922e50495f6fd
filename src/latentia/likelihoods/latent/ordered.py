"""What the parts of `LatentGaussian` share: the way between the user's columns and latent ones.

Rows are encoded as `kernels` lays them out, but with `views`' v for the latent values and
their limits, until `warped` applies a draw's powers.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtr

from latentia.data import tables
from latentia.data.column_kinds import ORDINAL, YES_NO
from latentia.likelihoods.conjugate.discrete import Shares
from latentia.likelihoods.latent.kernels import N_SIDES
from latentia.likelihoods.latent.views import (
    View,
    centre_and_unit,
    log_power_prior,
    standardise,
    unwarp,
)
from latentia.likelihoods.protocol import (
    SPECIAL,
    Block,
    Components,
    Floats,
    Hyper,
    Ints,
    Moves,
    Part,
    Rows,
)

_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(15)
FAR_KAPPA = 0.12  # over the columns: a ceiling that keeps clusters from patching a misfit
MAX_V = 115.0  # squares of its warps stay finite


@dataclass
class OrderedPart(Part):
    """Columns with point masses come first. So do their hyperparameters; the powers are last."""

    views: list[dict[str, Any]]
    column_kinds: list[str]  # ORDINAL is for levels in words, of which only the order is known

    is_latent = True

    @cached_property
    def view(self) -> list[View]:
        return [View(**saved) for saved in self.views]

    @cached_property
    def sides(self) -> Shares:
        return Shares([view.sides for view in self.view if len(view.sides)])

    @cached_property
    def quantiles(self) -> Floats:
        return np.column_stack([view.quantiles for view in self.view])

    @cached_property
    def learns_power(self) -> NDArray[np.bool_]:
        return np.array([view.learns_power for view in self.view])

    @cached_property
    def at_weight(self) -> int:
        return self.width + self.sides.n

    @cached_property
    def has_limits(self) -> bool:
        return any(view.step for view in self.view)

    @cached_property
    def width(self) -> int:
        return len(self.views)

    @property
    def kinds(self) -> list[str]:
        return self.column_kinds

    @property
    def block_shape(self) -> tuple[int, int]:
        return self.at_weight, self.sides.n

    @property
    def n_encoded(self) -> int:
        return self.at_weight + 1 + 2 * self.width * self.has_limits

    @cached_property
    def rounding(self) -> Floats:
        return np.pad([view.step for view in self.view], (0, self.n_encoded - self.width))

    @cached_property
    def n_hyper(self) -> int:
        return len(self.hyperparameters())

    def places(self, b: Block) -> Ints:
        """Its first column, its weight's among its own, and its latent values' first statistic."""
        return np.array([b.first, self.at_weight, b.stats + self.sides.n_statistics])

    def moves(self, index: int, b: Block, seen: Rows, rounding: Floats) -> Moves:
        # The moves call on the kernels of every family, whose registry imports this module.
        from latentia.likelihoods.latent.moves import LoneMoves

        return LoneMoves(self, index, b, seen, rounding)

    def latent_scores(self, x: Floats) -> Floats:
        """The latent values, and then whether each cell is at its lower and its upper mass."""
        sides = x[:, self.width : self.at_weight] % N_SIDES
        return np.hstack([x[:, : self.width], sides == 1, sides == 2])

    def _values(self, table: tables.Table) -> Floats:
        if ORDINAL not in self.kinds:
            return self.schema.numbers(table, self.columns)
        return np.column_stack([
            self.schema.codes(table, j) + 1 if kind == ORDINAL else self.schema.numbers(table, [j])
            for j, kind in zip(self.columns, self.kinds, strict=True)
        ])  # fmt: skip

    def encode(self, table: tables.Table) -> Floats:
        values, d = self._values(table), self.width
        x = np.full((len(values), self.n_encoded), np.nan)
        x[:, self.at_weight] = np.nan if self.fills_gaps else 1.0
        for a, view in enumerate(self.view):
            y = view.numbered(values[:, a])
            if len(view.sides):
                side = view.side_of(y)
                x[:, d + a], y = N_SIDES * a + side, np.where(side > 0, np.nan, y)
            with np.errstate(over="ignore"):
                x[:, a] = view.to_v(y)
            if self.has_limits:
                x[:, self.at_weight + 1 + a :: d] = np.column_stack(view.limits(y))
        self._refuse_far(table, values, np.abs(x[:, :d]) > MAX_V)
        return x

    def _refuse_far(self, table: tables.Table, values: Floats, far: NDArray[np.bool_]) -> None:
        tables.refuse_cells(
            table, self.columns, values, far, "that is too far from the fitted data"
        )

    def _numbers(self, x: Floats) -> Floats:
        """Each view's y, from encoded rows."""
        y = np.column_stack([view.from_v(v) for view, v in zip(self.view, x.T, strict=False)])
        for a, view in enumerate(self.view[: self.sides.n]):
            side = x[:, self.width + a] - N_SIDES * a
            y[side == 1, a], y[side == 2, a] = view.low, view.high
        return y

    def _columns(self, y: Floats) -> list[Any]:
        """The user's columns, in which whole numbers stay whole and ratings keep their levels."""
        columns = []
        for j, view, kind, cells in zip(self.columns, self.view, self.kinds, y.T, strict=True):
            values = view.in_units(cells.round() if view.is_whole else cells)
            is_coded = kind in (ORDINAL, YES_NO)
            columns.append(
                self.schema.decode(j, values - (kind == ORDINAL)) if is_coded else values
            )
        return columns

    def decode(self, x: Floats) -> list[Any]:
        return self._columns(self._numbers(x))

    def estimates(self, mean: Floats, variance: Floats) -> tuple[list[Any], Floats]:
        """As with `Discrete`, a column of 0 and 1 gets the probability of 1."""
        y = [view.numbered(cells) for view, cells in zip(self.view, mean.T, strict=True)]
        columns = self._columns(np.column_stack(y).clip(*self._support))
        for a, j in enumerate(self.columns):
            if self.kinds[a] == YES_NO and not isinstance(self.schema.levels[j][0], str | bool):
                columns[a] = mean[:, a]
        return columns, np.sqrt(variance)

    @cached_property
    def _support(self) -> Floats:
        return np.array([(view.low, view.high) for view in self.view]).T

    def profile(self, x: Floats, members: Any) -> tuple[Floats, Floats, Floats]:
        y = [
            view.in_units(cells) for view, cells in zip(self.view, self._numbers(x).T, strict=True)
        ]
        each = zip(self.view, y, strict=True)
        y = [
            cells.round() if view.is_whole and not len(view.levels) else cells
            for view, cells in each
        ]
        return super().profile(np.column_stack(y), members)

    def log_base(self, x: Floats) -> Floats:
        slopes = (view.log_slope(v) for view, v in zip(self.view, x.T, strict=False))
        return sum((np.nan_to_num(slope - np.log(np.pi) / 2) for slope in slopes), np.zeros(len(x)))

    def _warp(self, hyper: Floats) -> tuple[Floats, Floats, Floats]:
        powers = hyper[-self.width :]
        return powers, *centre_and_unit(self.quantiles, powers)

    def warped(self, hyper: Floats, x: Floats) -> tuple[Floats, Floats]:
        scales, z, log_slopes = np.array(self._warp(hyper)), x.copy(), np.zeros(len(x))
        standardise(z, 0, scales, log_slopes)
        for limits in range(self.at_weight + 1, self.n_encoded, self.width):
            standardise(z, limits, scales, np.zeros(len(x)))
        return z, log_slopes

    @cached_property
    def _marginal_powers(self) -> list[float]:
        return [float(view.power) for view in self.view]

    def log_special_prior(self, hyper: Floats) -> float:
        return sum(map(log_power_prior, hyper[-self.width :].tolist(), self._marginal_powers))

    def jitter(self, rng: Generator, x: Floats) -> None:
        if self.has_limits:
            self.move_within_intervals(x, rng.random((len(x), self.width)))

    def move_within_intervals(self, x: Floats, shares: Floats) -> None:
        z, (lower, upper) = x[:, : self.width], np.split(x[:, self.at_weight + 1 :], 2, axis=1)
        lower, upper = np.maximum(lower, z - 1), np.minimum(upper, z + 1)
        z += np.nan_to_num(lower - z + (upper - lower) * shares)

    def _log_warp_slopes(self, hyper: Floats, x: Floats) -> Floats:
        """For each row, the log Jacobian of its exact values' warps."""
        powers, _, unit = self._warp(hyper)
        v = x[:, : self.width]
        slopes = np.where(v < 0, powers - 2, powers) * v - np.log(unit)
        return np.nansum(slopes[:, self.rounding[: self.width] == 0], axis=1)

    def log_latent_base(self, hyper: Floats, seen: Floats, x: Floats) -> float:
        """Only exact values have a Jacobian, whose fixed part is left out."""
        exact = seen[:, : self.width][:, self.rounding[: self.width] == 0]
        return float(self._log_warp_slopes(hyper, seen).sum() - np.nansum(np.abs(exact)))

    def frozen(self, draws: Floats) -> Self:
        """A power is its draws' mean, or 1 if they leave that likely: no bend is the best guess."""
        mean, sd = draws[:, -self.width :].mean(axis=0), draws[:, -self.width :].std(axis=0)
        powers = np.where(np.abs(mean - 1) < 3 * sd, 1.0, mean).tolist()
        each = zip(self.views, powers, strict=True)
        return replace(self, views=[v | {"power": p, "learns_power": False} for v, p in each])

    def _latent_hyperparameters(self) -> list[Hyper]:
        raise NotImplementedError

    def hyperparameters(self) -> list[Hyper]:
        powers = [Hyper(view.power, SPECIAL if view.learns_power else None) for view in self.view]
        sides = self.sides.hyperparameters(None, first_column=self.width)
        return [*sides, *self._latent_hyperparameters(), *powers]

    def named(self, hyper: Floats) -> dict[str, Any]:
        return {"power": hyper[-self.width :].copy()} | self.sides.named(hyper)

    def _latent(self, c: Components) -> Components:
        """Without the point masses."""
        stats, hyper = c.stats[:, self.sides.n_statistics :], c.hyper[self.sides.n_hyper :]
        return Components(c.sizes, stats, hyper)

    def _latent_moments(self, c: Components, z: Floats, k: Ints) -> tuple[Floats, Floats]:
        """The means and variances of the gaps among warped rows' latent values."""
        raise NotImplementedError

    def _draw_latent(self, rng: Generator, c: Components, z: Floats, k: Ints) -> Floats:
        raise NotImplementedError

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        """In the user's units, by quadrature over a normal with the latent value's moments."""
        z, (powers, centre, unit) = self.warped(c.hyper, x)[0], self._warp(c.hyper)
        means, variances = self._latent_moments(self._latent(c), z, k)
        masses, sides = _MASSES / _MASSES.sum(), self.sides.means(c)
        for a, view in enumerate(self.view):
            i = np.flatnonzero(np.isnan(z[:, a]))
            mean, sd = means[i, a, None], np.sqrt(variances[i, a, None])
            if len(view.levels):  # a rating's latent value is its t, and its levels have no power
                below = ndtr((view.knots[1, 1:-1] - mean) / sd)
                y, p = view.levels, np.diff(below, prepend=0.0, append=1.0)
            else:
                y = view.from_v(unwarp(centre[a] + unit[a] * (mean + sd * _NODES), powers[a]))
                p = np.broadcast_to(masses, y.shape)
            if len(view.sides):
                by_side = sides[k[i], N_SIDES * a : N_SIDES * (a + 1)] * (view.sides > 0)
                by_side /= by_side.sum(axis=1, keepdims=True)
                y = np.hstack([y, np.broadcast_to([view.low, view.high], (len(i), 2))])
                p = np.hstack([p * by_side[:, :1], by_side[:, 1:]])
            means[i, a] = (p * y).sum(axis=1)
            variances[i, a] = (p * (y - means[i, a, None]) ** 2).sum(axis=1)
        return means, variances

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        z, (powers, centre, unit) = self.warped(c.hyper, x)[0][:, : self.width], self._warp(c.hyper)
        drawn = x.copy()
        z = self._draw_latent(rng, self._latent(c), z, k)
        drawn[:, : self.width] = unwarp(centre + unit * z, powers)
        sides = self.sides.draw(rng, c, k)
        occurs = np.concatenate([[], *(view.sides for view in self.view)])[sides.astype(np.int64)]
        drawn[:, self.width : self.at_weight] = np.where(occurs, sides, sides - sides % N_SIDES)
        return drawn
